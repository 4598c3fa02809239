"""Finding a case's intervals and verdicts from a calibration, for any α and method."""

from collections.abc import Sequence
from dataclasses import replace

from ConformalBoundsLib.anatomy.names import same_name
from ConformalBoundsLib.conformal.intervals import interval
from ConformalBoundsLib.conformal.retrieval import retrieve
from ConformalBoundsLib.errors import MismatchError, NotImaged
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds, MetricBounds
from ConformalBoundsLib.workflow.calibration.caveats import caveats_of, cut_doubts, unlikeness
from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
from ConformalBoundsLib.workflow.calibration.reasons import refusals_in_words, without_repeats
from ConformalBoundsLib.workflow.protocol.limits import (
    CANNOT_TELL,
    EXCEEDED,
    MET,
    Limits,
    parse_limits,
    verdict,
)


def limits_for(calibration: Calibration, limits: Sequence[str]) -> dict[str, Limits]:
    """The protocol's limits. A given limit is added, or replaces the protocol's."""
    given, protocol = parse_limits(limits, calibration.metrics), calibration.protocol
    if protocol is None:
        return given
    return parse_limits([*protocol.limits, *limits], protocol.metrics)


def answer(
    calibration: Calibration,
    case: Case,
    alpha: float | None = None,
    method: str | None = None,
    limits: Sequence[str] = (),
) -> CaseBounds:
    """α and method default to the commissioned ones. An edit can only take a `met` away."""
    alpha = calibration.alpha if alpha is None else alpha
    method = method or calibration.method
    if (edit := case.edit) and edit.structures:  # it may have been made with fewer metrics
        case = replace(case, values={m: own for m, own in case.values.items() if m in edit.values})
    found = _bounds(calibration, case, alpha, method, limits)
    if edit is None:
        return found
    found = replace(found, edit=edit, notes=[*edit.notes, *found.notes])
    if not edit.structures:
        return found
    doubts = without_repeats([*edit.doubts, *case.doubts])
    after = replace(case, values=edit.values, doubts=doubts, truth={})
    edited = _bounds(calibration, after, alpha, method, limits)
    lost = [
        n for n, own in found.metrics.items() if own.verdict == MET != edited.metrics[n].verdict
    ]
    verdicts = {n: CANNOT_TELL if n in lost else own.verdict for n, own in found.metrics.items()}
    without, with_edit = (
        {name: replace(metric, verdict=verdicts[name]) for name, metric in own.metrics.items()}
        for own in (found, edited)
    )
    return replace(found, metrics=without, edited=with_edit, lost=lost, doubts=edited.doubts)


def _bounds(
    calibration: Calibration, case: Case, alpha: float, method: str, limits: Sequence[str]
) -> CaseBounds:
    columns = _matched_columns(calibration, case)
    limit_values, caveats = limits_for(calibration, limits), caveats_of(calibration, case)
    doubts = [*case.doubts, *cut_doubts(calibration, case)]
    metrics, cohorts, protocol = {}, calibration.cohorts(), calibration.protocol
    own_plan = OwnPlan(**case.own_plan) if case.own_plan else None
    dose = protocol and (protocol.with_own_plan() if own_plan else protocol).dose
    for name, column in columns.items():
        values, limit = case.values[column], limit_values.get(name, ())
        ends = interval(cohorts[name], list(values.values()), alpha, method, calibration.confidence)
        word = None if not limit else CANNOT_TELL if caveats else verdict(ends, limit)
        word = CANNOT_TELL if word == MET and doubts else word
        is_unsure = bool(
            own_plan and word in (MET, EXCEEDED) and own_plan.could_change(column, ends, limit)
        )
        word = CANNOT_TELL if is_unsure else word
        plan = dose if dose and parse_metric(name).needs_dose else None
        is_planned = bool(plan and protocol and not (protocol.brings_dose or own_plan))
        truth, size = case.truth.get(column), cohorts[name].size
        metrics[name] = MetricBounds(
            ends,
            retrieve(values, ends),
            values,
            truth,
            limit,
            word,
            plan,
            is_planned,
            size,
            is_unsure,
        )
    # Unless the cohort's scans were short, a protocol's other metrics were left out on purpose.
    is_chosen = protocol and not any(patient.cuts for patient in calibration.patients)
    left_out = protocol.metrics if protocol and is_chosen else ()
    unlike = unlikeness(calibration, case, columns)
    notes = [
        *unlike,
        *case.notes,
        *(
            f"{m} is not bounded: the case has no values of it."
            for m in calibration.metrics
            if m not in columns and m not in case.missing
        ),
        *(
            f"{m} is not bounded: the calibration lacks it."
            for m in case.values
            if m not in columns.values() and m not in left_out
        ),
    ]
    return CaseBounds(
        alpha=alpha,
        method=method,
        exploratory=(alpha, method) != (calibration.alpha, calibration.method),
        patients=calibration.size,
        patients_needed=calibration.patients_needed(alpha, method),
        caveats=caveats,
        notes=notes,
        doubts=doubts,
        metrics=metrics,
        confidence=calibration.confidence,
        joint=bool(calibration.scales),
        truth=calibration.truth,
        refused=case.missing,
        own_plan=own_plan,
        unlike=unlike,
    )


def _matched_columns(calibration: Calibration, case: Case) -> dict[str, str]:
    """The case's name for each metric. A case that does not match is refused."""
    if changed := case.process and calibration.differences_from(case.process):
        raise MismatchError(
            f"The case was not processed as the cohort was: {'; '.join(changed)}. "
            "Bound it again from its scan, or use the calibration that it was made with."
        )
    calibration.check_functions(case.functions_digest)
    columns = {
        name: found for name in calibration.metrics if (found := same_name(name, case.values))
    }
    if not columns and case.missing:
        raise NotImaged(" ".join(refusals_in_words(case.missing)))
    if not columns:
        raise MismatchError(
            f"The case has none of the calibration's metrics ({', '.join(calibration.metrics)}). "
            f"It has: {', '.join(case.values)}. Use the same names."
        )
    calibration.check_sample_count(len(next(iter(case.values.values()))))
    calibration.check_patient(case.digests)
    return columns
