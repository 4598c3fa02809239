"""Metric-guided conformal intervals. `symmetric` is Algorithm 1 of Cheung et al.

Each method takes a cohort and some new patients, whose truths it does not look at, and returns
their lower and upper ends.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.conformal.ranks import Level, exact, rank, scores_needed
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array

Ends = tuple[Array, Array]


@dataclass(frozen=True)
class Interval:
    """A closed interval. Lower above upper means that it is empty."""

    lower: float
    upper: float

    @property
    def status(self) -> str:
        if self.lower > self.upper:
            return "empty"
        return "unbounded" if math.isinf(self.lower) and math.isinf(self.upper) else "bounded"

    def __contains__(self, value: float) -> bool:
        return self.lower <= value <= self.upper


def band(patients: Cohort, level: Level) -> Ends:
    """The samples' own α/2 and 1 − α/2 quantiles, which promise nothing."""
    return patients.quantiles(level.alpha / 2), patients.quantiles(1 - level.alpha / 2)


def _symmetric(cohort: Cohort, cases: Cohort, level: Level) -> Ends:
    def score(past: Cohort) -> Array:
        low, high = band(past, level)
        return np.maximum(low - past.truths, past.truths - high)

    (low, high), margin = band(cases, level), cohort.margin(score, level)
    return low - margin, high + margin


def _lower(cohort: Cohort, cases: Cohort, level: Level) -> Ends:
    margin = cohort.margin(lambda past: past.quantiles(level.alpha) - past.truths, level)
    return cases.quantiles(level.alpha) - margin, np.full(len(cases.truths), math.inf)


def _upper(cohort: Cohort, cases: Cohort, level: Level) -> Ends:
    margin = cohort.margin(lambda past: past.truths - past.quantiles(1 - level.alpha), level)
    return np.full(len(cases.truths), -math.inf), cases.quantiles(1 - level.alpha) + margin


def _asymmetric(cohort: Cohort, cases: Cohort, level: Level) -> Ends:
    side = level.for_one_side()
    return _lower(cohort, cases, side)[0], _upper(cohort, cases, side)[1]


def _shifted(cohort: Cohort, cases: Cohort, level: Level) -> Ends:
    """Contains the full-conformal set of |r − median(r)| − h, for residuals r from the midpoint."""
    (lows, highs), (low, high) = band(cohort, level), band(cases, level)

    def reach(residuals: Array) -> Array:
        # The new patient and the removed ones may have any residual; +∞ reaches furthest.
        below, above = (cohort.ranked(residuals, (cohort.size + n) // 2) for n in (2, 3))
        medians, furthest = np.add(below, above) / 2, np.full(len(low), math.inf)
        for median in np.unique(medians[np.isfinite(medians)]):  # several, if cases are left out
            scores = np.abs(residuals - median) - (highs - lows) / 2
            margin = cohort.ranked(scores, rank(cohort.size, level.alpha))
            furthest = np.where(medians == median, median + (high - low) / 2 + margin, furthest)
        return np.asarray(np.maximum(furthest, above))

    residuals = cohort.truths - (lows + highs) / 2
    return (low + high) / 2 - reach(-residuals), (low + high) / 2 + reach(residuals)


@dataclass(frozen=True)
class Method:
    """`sides` is how many scores share α. `fewest` is the least cohort, given those removed.

    `ends` may pool the cohort's patients only by `Cohort.margin` and `Cohort.ranked`.
    A method that `allows_joint` takes its margin from `Cohort.margin` alone, as a confidence needs.
    """

    ends: Callable[[Cohort, Cohort, Level], Ends]
    sides: int = 1
    allows_joint: bool = True
    fewest: Callable[[int], int] = lambda removed: 1


DEFAULT_METHOD = "symmetric"
METHODS = {
    DEFAULT_METHOD: Method(_symmetric),
    "asymmetric": Method(_asymmetric, sides=2),
    "upper": Method(_upper),
    "lower": Method(_lower),
    "shifted": Method(_shifted, allows_joint=False, fewest=lambda removed: 2 * removed + 2),
}


def check_choice(
    alpha: float, method: str, confidence: float | None = None, joint: bool = False
) -> None:
    """Refuse a choice that no interval has."""
    if method not in METHODS:
        raise UserError(f"There is no method '{method}'. Choose one of: {', '.join(METHODS)}.")
    if not 0 < alpha <= 0.5:
        raise UserError(
            f"α is {alpha:g}, which looks like a coverage or a percentage. α is the share of "
            "patients whom the interval may miss, above 0 and at most 0.5: "
            "use 0.1 for 90% coverage."
        )
    if confidence is not None and not 0.5 <= confidence < 1:
        raise UserError(
            f"The confidence is {confidence:g}. It is the share of cohorts for which the coverage "
            "holds, at least 0.5 and below 1: use 0.9 for 90%."
        )
    if not METHODS[method].allows_joint and (joint or confidence is not None):
        raise UserError(
            f"The {method} method cannot make a joint promise, or one with a confidence. "
            "Use the symmetric method."
        )


def intervals(
    cohort: Cohort, cases: Cohort, alpha: float, method: str, confidence: float | None = None
) -> Ends:
    check_choice(alpha, method, confidence, bool(cohort.peers))
    return METHODS[method].ends(cohort, cases, Level(exact(alpha), confidence))


def interval(
    cohort: Cohort,
    case: ArrayLike,
    alpha: float,
    method: str = DEFAULT_METHOD,
    confidence: float | None = None,
) -> Interval:
    """The interval that holds a new patient's truth with probability at least 1 − α.

    >>> cohort = Cohort(np.array([11.0, 22.0, 27.0]), [[10, 10], [20, 20], [30, 30]])
    >>> interval(cohort, [50, 50], alpha=0.25)
    Interval(lower=47.0, upper=53.0)
    """
    lower, upper = intervals(cohort, Cohort(np.zeros(1), [case]), alpha, method, confidence)
    return Interval(lower.item(), upper.item())


def patients_needed(
    alpha: float, method: str, removed: int = 0, confidence: float | None = None
) -> int:
    """The smallest cohort, removed patients included, that gives a finite bound.

    >>> patients_needed(0.1, "symmetric"), patients_needed(0.1, "asymmetric")
    (9, 19)
    """
    level = Level(exact(alpha), confidence)
    level = level.for_one_side() if METHODS[method].sides == 2 else level
    needed = scores_needed(level.alpha, removed, level.confidence)
    return max(needed, METHODS[method].fewest(removed))
