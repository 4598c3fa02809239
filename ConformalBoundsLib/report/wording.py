"""How numbers, intervals and promises are put into words, for every front end alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from ConformalBoundsLib.metrics.names import recognised, unit_of
from ConformalBoundsLib.report.names import plain_name
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds, MetricBounds
from ConformalBoundsLib.workflow.calibration.own_plan import AS_GIVEN
from ConformalBoundsLib.workflow.calibration.reasons import refusals_in_words
from ConformalBoundsLib.workflow.folders.hand_changes import NOT_APPLIED
from ConformalBoundsLib.workflow.folders.steered import Steering
from ConformalBoundsLib.workflow.protocol.limits import EXCEEDED, MET

ENDS = ("lower", "upper")
FULL_SCAN = (
    "The truth here is this imager's own full scan, not a CT. An error that a full scan makes too "
    "is not covered."
)
EDITED = (
    "The guarantee is for the automatic contours. The edited intervals have the same margins and "
    "no guarantee, so a limit is met only if it is met with both."
)
SYNTHETIC = (
    "A steered volume is synthetic: one of many that fit the scan. It is no sample, "
    "and changes no interval."
)


def _formatter(name: str, metric: MetricBounds) -> Callable[[float, str], str]:
    """All of a metric's numbers get the decimals that give its samples three or four digits."""
    size = max(map(abs, metric.values.values()))
    decimals = min(max(2 - math.floor(math.log10(size)), 0), 9) if size else 2
    step, unit = Decimal(1).scaleb(-decimals), unit_of(name)

    def format_(value: float, rounding: str) -> str:
        if math.isinf(value):
            return "∞" if value > 0 else "−∞"
        steps = (Decimal(f"{value:.12g}") / step).to_integral_value(rounding) + 0
        return f"{steps * step:.{decimals}f} {unit}".strip()

    return format_


def value_text(name: str, metric: MetricBounds, value: float) -> str:
    return _formatter(name, metric)(value, ROUND_HALF_EVEN)


def end_text(name: str, metric: MetricBounds, end: str) -> str:
    """Rounded outwards, to contain the interval, and clipped to what is physically possible."""
    rounding = ROUND_FLOOR if end == "lower" else ROUND_CEILING
    value = getattr(metric.interval, end)
    if (known := recognised(name)) and math.isfinite(value):
        value = min(max(value, known.possible[0]), known.possible[1])
    return _formatter(name, metric)(value, rounding)


def missed_text(name: str, metric: MetricBounds, truth: float) -> str:
    """By how much. The truth itself may seem to lie inside, as the ends are rounded outwards."""
    miss = max(metric.interval.lower - truth, truth - metric.interval.upper)
    return f"Truth outside by {float(f'{miss:.2g}'):g} {unit_of(name)}".strip()


def interval_text(name: str, metric: MetricBounds) -> str:
    if metric.interval.status != "bounded":
        return metric.interval.status
    lower, upper = (end_text(name, metric, end) for end in ENDS)
    if math.isinf(metric.interval.lower):
        return f"at most {upper}"
    if math.isinf(metric.interval.upper):
        return f"at least {lower}"
    return f"{lower.split(' ')[0]} to {upper}"


def plan_text(metric: MetricBounds) -> str:
    """Whose plan a dose metric is of, or nothing."""
    whose = "reference plan, " if metric.is_planned else ""
    return f"{whose}{metric.plan.description}" if metric.plan else ""


def headline(name: str, answer: CaseBounds) -> str:
    metric = answer.metrics[name]
    truth = "" if metric.truth is None else f" (truth {value_text(name, metric, metric.truth)})"
    plan = f"; {plan_text(metric)}" if metric.plan else ""
    text = f"{interval_text(name, metric)}{truth}"
    if answer.edited:
        text = f"edited {interval_text(name, answer.edited[name])}; automatic {text}"
    return f"{plain_name(name)}: {text}{plan}"


def nearest_sample(metric: MetricBounds, end: str) -> int | None:
    return metric.retrieval.lower_sample if end == "lower" else metric.retrieval.upper_sample


def nearest_text(name: str, metric: MetricBounds, end: str, number: int) -> str:
    """A sample can lie well inside the bound that it stands for, so both numbers are given."""
    value = value_text(name, metric, metric.values[number])
    return f"nearest {end} bound: {value}; bound {end_text(name, metric, end)}"


def steered_title(answer: CaseBounds, steering: Steering, end: str) -> str:
    name, own = steering.metric, steering.ends[end]
    value, bound = (value_text(name, answer.metrics[name], v) for v in (own.value, own.bound))
    kind = "SYNTHETIC" if steering.is_current(answer) else "OUT OF DATE: SYNTHETIC"
    whose = " with the automatic contours" if answer.edited else ""
    return f"{kind} {end} bound of {name}{whose} at α = {steering.alpha:g}: {value}; bound {bound}"


def steered_text(answer: CaseBounds, steering: Steering, end: str) -> str:
    own = steering.ends[end]
    return (
        f"{steered_title(answer, steering, end)}; misfit ratio {own.misfit_ratio:.2f}, "
        f"or {own.local_misfit_ratio:.2f} on the rays through the change."
        f"{'' if own.reached else f' NOT REACHED. {own.why}'}"
    )


def retrieval_remarks(metric: MetricBounds) -> list[str]:
    found, lines = metric.retrieval, []
    if found.lower_sample is not None and found.lower_sample == found.upper_sample:
        lines.append(
            f"Sample {found.lower_sample} is the nearest to both ends, "
            "so both bounds show the same image."
        )
    if not found.inliers:
        lines.append("Every sample is an outlier: none lies inside the interval.")
    return [*lines, "An inlier's value is inside the interval. Its image can still be wrong."]


def limits_text(metric: MetricBounds) -> str:
    return " and ".join(map(str, metric.limits))


def verdict_text(metric: MetricBounds, truth: str) -> str:
    plan = "the reference plan" if metric.is_planned else "your plan"
    if metric.rests_on_engine:
        return "our dose engine's error could change the verdict: check in your planning system"
    kept = f"{plan} meets the limit" if metric.plan else "the limit is met"
    subject = f"{plan} on a {truth}" if metric.plan else f"a {truth}"
    caution = "; your treatment plan is not checked" if metric.is_planned else ""
    breaks = "exceed" if all(limit.is_upper for limit in metric.limits) else "break"
    return {
        MET: f"{subject} would meet this limit{caution}",
        EXCEEDED: f"{subject} would {breaks} this limit",
    }.get(metric.verdict or "", f"this scan cannot show that {kept}: get a {truth}")


def _verdict_in_full(name: str, answer: CaseBounds) -> str:
    metric = answer.metrics[name]
    text = verdict_text(metric, answer.truth.noun)
    if name in answer.lost:
        text = f"it is met with the automatic contours, but not with the edited ones; {text}"
    elif answer.edited and metric.verdict == EXCEEDED:
        text = f"with the automatic contours, {text}"
    return text


def _limit_line(name: str, answer: CaseBounds) -> str:
    metric = answer.metrics[name]
    return f"{name} {limits_text(metric)}, {metric.verdict}: {_verdict_in_full(name, answer)}."


def edit_line(answer: CaseBounds) -> str:
    """Which contours were edited, or nothing."""
    if not (answer.edit and answer.edited):
        return ""
    return f"EDITED CONTOURS: {', '.join(answer.edit.structures)}, from {answer.edit.source}."


def coverage_text(alpha: float) -> str:
    return f"{(1 - alpha) * 100:.4g}%"


def meaning(name: str, answer: CaseBounds, commissioned: CaseBounds) -> str:
    """One sentence on a metric's verdict, or else on its interval."""
    if commissioned.metrics[name].limits:
        text = _verdict_in_full(name, commissioned)
        return f"{text[0].upper()}{text[1:]}."
    if answer.caveats or answer.metrics[name].interval.status != "bounded":
        return ""
    whose = "the automatic" if answer.edited else "such an"
    return (
        f"For at least {coverage_text(answer.alpha)} of patients like the cohort's, {whose} "
        f"interval holds what a {answer.truth.noun} would give."
    )


@dataclass(frozen=True)
class Weakness:
    """A reason to trust the verdicts less. Several may share a title."""

    title: str
    text: str


def weaknesses(answer: CaseBounds, commissioned: CaseBounds) -> list[Weakness]:
    """The gravest come first."""
    stale = [doubt for doubt in answer.doubts if doubt == NOT_APPLIED]
    exploratory = (
        f"The verdicts stay those of the commissioned {coverage_text(commissioned.alpha)} "
        f"and {commissioned.method} method."
    )
    unsure = [name for name, own in commissioned.metrics.items() if own.rests_on_engine]
    found = {
        "Out of date": stale,
        "No guarantee": answer.caveats,
        "No limit can count as met": [doubt for doubt in answer.doubts if doubt not in stale],
        "Unlike the cohort": answer.unlike,
        "Edited contours": [f"{edit_line(answer)} {EDITED}"] if answer.edited else [],
        "Some metrics are missing": refusals_in_words(answer.refused),
        "No interval": _why_no_interval(answer),
        "The dose engine's error matters": [
            f"It could change the verdict on {plain_name(name)}." for name in unsure
        ],
        "Exploratory": [exploratory] if answer.exploratory else [],
        "Remarks": [note for note in answer.notes if note not in answer.unlike],
    }
    return [Weakness(title, text) for title, texts in found.items() for text in texts]


def _statuses(answer: CaseBounds) -> set[str]:
    return {own.interval.status for own in (*answer.metrics.values(), *answer.edited.values())}


def _why_no_interval(answer: CaseBounds) -> list[str]:
    lines, fewest = [], min(own.patients for own in answer.metrics.values())
    if "unbounded" in _statuses(answer):
        lines.append(
            f"Unbounded: the {answer.method} method at α = {answer.alpha:g} needs "
            f"{answer.patients_needed} patients, and the cohort has {fewest}."
        )
    if "empty" in _statuses(answer):
        lines.append(
            "An empty interval has its lower end above its upper one. "
            "It says nothing about this patient."
        )
    return lines


def statements(answer: CaseBounds) -> list[str]:
    """What the intervals mean, and all that limits that."""
    truth, sizes = answer.truth.noun, {n: own.patients for n, own in answer.metrics.items()}
    lines = [f"NO GUARANTEE. {caveat}" for caveat in answer.caveats]
    lines += [f"{edit_line(answer)} {EDITED}"] if answer.edited else []
    lines += [_limit_line(name, answer) for name, own in answer.metrics.items() if own.limits]
    lines += [f"NOT BOUNDED. {text}" for text in refusals_in_words(answer.refused)]
    lines += [AS_GIVEN, *answer.own_plan.remarks] if answer.own_plan else []
    lines += [FULL_SCAN] if answer.truth.is_full_scan else []
    lines += [f"{doubt} No limit can count as met." for doubt in answer.doubts]
    if not answer.caveats and _statuses(answer) != {"unbounded"}:
        scope = "for all the metrics at once" if answer.joint else "for each metric on its own"
        lines.append(
            f"For at least {(1 - answer.alpha) * 100:g}% of patients like the cohort's "
            f"{answer.patients}, such an interval holds what a {truth} would give "
            f"({answer.method} method). That is an average over patients, {scope}."
        )
        if answer.confidence:
            lines.append(
                f"This holds with {answer.confidence * 100:g}% confidence for this "
                "calibration, not only on average over cohorts."
            )
        if answer.joint:
            lines.append(
                f"Inliers on every metric: {', '.join(map(str, answer.joint_inliers)) or 'none'}."
            )
    lines += [
        f"{name} is calibrated on {size} patients. The others' images lack what it needs."
        for name, size in sizes.items()
        if size < answer.patients
    ]
    lines += _why_no_interval(answer)
    if answer.exploratory:
        lines.append(
            "Exploratory: α or the method is not the commissioned one. "
            "Do not change them to get the verdict that you want."
        )
    if any(metric.truth is not None for metric in answer.metrics.values()):
        lines.append(
            "This is a rehearsal: the full CT is known, and its value is shown as the truth."
            + (" It is of the automatic contours, not the edited ones." if answer.edited else "")
        )
    return lines + answer.notes
