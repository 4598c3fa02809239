"""The tables of a validation that every study or table has. Each is a list of rows."""

import math

import numpy as np
import scipy

from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.conformal.intervals import DEFAULT_METHOD, METHODS
from ConformalBoundsLib.conformal.ranks import exact, rank
from ConformalBoundsLib.conformal.retrieval import retrieve
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.workflow.calibration.answer import limits_for
from ConformalBoundsLib.workflow.folders.samples import Measurements
from ConformalBoundsLib.workflow.protocol.limits import CANNOT_TELL, MET, Limits, verdict
from ConformalBoundsLib.workflow.validation.baseline import AS_PUBLISHED, SORTED
from ConformalBoundsLib.workflow.validation.trials import Trial, run_trial
from ConformalBoundsLib.workflow.validation.validate import Validation

Rows = list[Json]
MAIN = DEFAULT_METHOD
LONGEST = 3


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def scores(trial: Trial, method: str) -> Json:
    """The pixel-wise volumes are no samples, so they have no outliers."""
    length, span = trial.lengths.mean(), np.ptp(trial.cases.truths)
    return {
        "coverage": float(trial.covered.mean()),
        "length": finite(length),
        "outlier_share": None if method in (AS_PUBLISHED, SORTED) else trial.outlier_share,
        "length_over_range": finite(length / span) if span else None,
    }


def methods(found: Validation) -> Rows:
    return [
        {"metric": metric, "method": method, **scores(trial, method)}
        for metric, trials in found.trials.items()
        for method, trial in trials.items()
    ]


def held_out_limits(n: int, tested: int, alpha: float, method: str) -> tuple[int, int]:
    """The central 95% of how many are covered, if all the patients are exchangeable.

    Coverage given the cohort is Beta(k, n + 1 − k), so the count is beta-binomial.

    >>> held_out_limits(19, 100, 0.1, "symmetric")
    (72, 99)
    """
    sides = METHODS[method].sides
    outside = sides * (n + 1 - rank(n, exact(alpha) / sides))
    if outside == 0:
        return tested, tested
    low, high = scipy.stats.betabinom.ppf([0.025, 0.975], tested, n + 1 - outside, outside)
    return int(low), int(high)


def held_out(found: Validation) -> Rows:
    rows = []
    for metric, trials in found.trials.items() if found.is_held_out else ():
        size, tested = found.cohort.cohorts[metric].size, len(found.patients[metric])
        for method in METHODS:
            low, high = held_out_limits(size, tested, found.alpha, method)
            covered = int(trials[method].covered.sum())
            counts = {
                "covered": covered,
                "of": tested,
                "fewest_expected": low,
                "most_expected": high,
            }
            rows.append({"metric": metric, "method": method, **counts, "too_few": covered < low})
    return rows


def biases(found: Validation) -> Rows:
    rows = []
    for metric, trials in found.trials.items():
        cases = trials[MAIN].cases
        samples = [np.asarray(own) for own in cases.samples]
        errors = np.array([own.mean() for own in samples]) - cases.truths
        error = (
            scipy.stats.sem(errors) * scipy.stats.t.ppf(0.975, len(errors) - 1)
            if len(errors) > 1
            else math.inf
        )
        rows.append(
            {
                "metric": metric,
                "bias": float(errors.mean()),
                "plus_or_minus": finite(error),
                "worst_error": float(errors[np.abs(errors).argmax()]),
                "spread_of_samples": float(np.mean([own.std() for own in samples])),
            }
        )
    return rows


def limit_name(metric: str, limits: Limits) -> str:
    return metric + ", ".join(f"{own.relation}{own.value:g}" for own in limits)


def verdicts(found: Validation) -> Rows:
    rows, folders = [], found.tested.folders
    doubted = [bool((folder.record(1) or Measurements()).doubts) for folder in folders]
    for metric, limits in limits_for(found.cohort.calibration, []).items():
        if trial := found.trials.get(metric, {}).get(MAIN):
            words = np.array([verdict(ends, limits) for ends in trial.intervals])
            unsure = words == CANNOT_TELL
            has_doubt = [doubted[n] for n in found.patients[metric]] if doubted else False
            kept = [all(own.holds_for(y) for own in limits) for y in trial.cases.truths]
            rows.append(
                {
                    "limit": limit_name(metric, limits),
                    "cannot_tell": float(unsure.mean()),
                    "with_doubts": float((unsure | (words == MET) & has_doubt).mean()),
                    "wrong": float((~unsure & ((words == MET) != kept)).mean()),
                }
            )
    return rows


def subgroups(found: Validation) -> Rows:
    rows = []
    for (attribute, value), members in found.subgroups.items():
        for metric, trials in found.trials.items():
            own = members[found.patients[metric]]
            covered, count = int(trials[MAIN].covered[own].sum()), int(own.sum())
            if not count:
                continue
            limits = scipy.stats.binomtest(covered, count).proportion_ci()
            rows.append(
                {"attribute": attribute, "value": value, "metric": metric, "patients": count}
                | {"coverage": covered / count, "from": limits.low, "to": limits.high}
            )
    return rows


def intervals(found: Validation) -> Rows:
    return [
        {
            "patient": found.tested.labels[index].code,
            "metric": metric,
            "method": method,
            "truth": float(trial.cases.truths[n]),
        }
        | {"lower": finite(trial.lower[n]), "upper": finite(trial.upper[n])}
        | {"covered": bool(trial.lower[n] <= trial.cases.truths[n] <= trial.upper[n])}
        for metric, trials in found.trials.items()
        for method, trial in trials.items()
        for n, index in enumerate(found.patients[metric])
    ]


def longest(found: Validation) -> Rows:
    return [
        {
            "metric": metric,
            "patient": found.tested.labels[found.patients[metric][n]].code,
            "length": finite(trial.lengths[n]),
        }
        | {"range_of_samples": float(np.ptp(np.asarray(trial.cases.samples[n])))}
        for metric, trial in ((m, trials[MAIN]) for m, trials in found.trials.items())
        for n in np.argsort(-trial.lengths, kind="stable")[:LONGEST]
    ]


def retrieval_by_size(found: Validation) -> Rows:
    """With only the first few samples of each patient, in the cohort and in the test."""
    rows = []
    for metric, trials in found.trials.items():
        groups = found.cohort.cohorts[metric], trials[MAIN].cases
        most = min(np.size(own) for group in groups for own in group.samples)
        for size in np.unique(np.geomspace(min(2, most), most, 6).round().astype(int)).tolist():
            past, cases = (
                Cohort(g.truths, np.array([np.asarray(own)[:size] for own in g.samples]), g.removed)
                for g in groups
            )
            trial = run_trial(past, cases, found.places_for(metric), found.alpha, MAIN)
            nearest = map(
                retrieve,
                (dict(enumerate(own)) for own in np.asarray(cases.samples)),
                trial.intervals,
            )
            errors = [e for r in nearest for e in (r.lower_error_percent, r.upper_error_percent)]
            if known := [abs(error) for error in errors if error is not None]:
                rows.append(
                    {"metric": metric, "samples": size, "error_percent": float(np.median(known))}
                )
    return rows
