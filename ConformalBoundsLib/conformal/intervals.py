"""Metric-guided conformal intervals. `symmetric` is Algorithm 1 of Cheung et al.

Each method takes a cohort, the new patient's sample values and α, and returns the two ends.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from ConformalBoundsLib.conformal.ranks import exact, kth, scores_needed
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array

Ends = tuple[float, float]


@dataclass(frozen=True)
class Cohort:
    """One metric's truths, shape (n,), and each patient's sample values, of any length.

    `removed` counts patients who were taken out after their samples were seen. Each scores +∞.
    """

    truths: Array
    samples: Sequence[ArrayLike]
    removed: int = 0

    def quantiles(self, level: Fraction) -> Array:
        if len({np.size(values) for values in self.samples}) == 1:
            return np.asarray(
                np.quantile(np.array(self.samples, dtype=float), float(level), axis=1)
            )
        return np.array([_quantile(values, level) for values in self.samples])

    def kth(self, scores: Array, alpha: Fraction) -> float:
        return kth(np.append(scores, [math.inf] * self.removed), alpha)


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


def _quantile(values: ArrayLike, level: Fraction) -> float:
    return float(np.quantile(np.asarray(values, dtype=float), float(level)))


def _symmetric(cohort: Cohort, case: ArrayLike, alpha: Fraction) -> Ends:
    below = cohort.quantiles(alpha / 2) - cohort.truths
    above = cohort.truths - cohort.quantiles(1 - alpha / 2)
    margin = cohort.kth(np.maximum(below, above), alpha)
    return _quantile(case, alpha / 2) - margin, _quantile(case, 1 - alpha / 2) + margin


def _lower(cohort: Cohort, case: ArrayLike, alpha: Fraction) -> Ends:
    margin = cohort.kth(cohort.quantiles(alpha) - cohort.truths, alpha)
    return _quantile(case, alpha) - margin, math.inf


def _upper(cohort: Cohort, case: ArrayLike, alpha: Fraction) -> Ends:
    margin = cohort.kth(cohort.truths - cohort.quantiles(1 - alpha), alpha)
    return -math.inf, _quantile(case, 1 - alpha) + margin


def _asymmetric(cohort: Cohort, case: ArrayLike, alpha: Fraction) -> Ends:
    return _lower(cohort, case, alpha / 2)[0], _upper(cohort, case, alpha / 2)[1]


def _shifted(cohort: Cohort, case: ArrayLike, alpha: Fraction) -> Ends:
    """Contains the full-conformal set of |r − median(r)| − h, for residuals r from the midpoint."""
    lows, highs = cohort.quantiles(alpha / 2), cohort.quantiles(1 - alpha / 2)
    low, high = _quantile(case, alpha / 2), _quantile(case, 1 - alpha / 2)

    def reach(residuals: Array) -> float:
        # The new patient and the removed ones may have any residual; +∞ reaches furthest.
        ordered = np.append(np.sort(residuals), [math.inf] * (cohort.removed + 1))
        median = float(np.median(ordered))
        if math.isinf(median):
            return math.inf
        margin = cohort.kth(np.abs(residuals - median) - (highs - lows) / 2, alpha)
        return max(median + (high - low) / 2 + margin, float(ordered[len(ordered) // 2]))

    residuals = cohort.truths - (lows + highs) / 2
    return (low + high) / 2 - reach(-residuals), (low + high) / 2 + reach(residuals)


METHODS: dict[str, Callable[[Cohort, ArrayLike, Fraction], Ends]] = {
    "symmetric": _symmetric,
    "asymmetric": _asymmetric,
    "upper": _upper,
    "lower": _lower,
    "shifted": _shifted,
}


def check_choice(alpha: float, method: str) -> None:
    """Refuse an α or a method that no interval has."""
    if method not in METHODS:
        raise UserError(f"There is no method '{method}'. Choose one of: {', '.join(METHODS)}.")
    if not 0 < alpha <= 0.5:
        raise UserError(
            f"α is {alpha:g}, which looks like a coverage or a percentage. α is the share of "
            "patients whom the interval may miss, above 0 and at most 0.5: "
            "use 0.1 for 90% coverage."
        )


def interval(cohort: Cohort, case: ArrayLike, alpha: float, method: str = "symmetric") -> Interval:
    """The interval that holds a new patient's truth with probability at least 1 − α.

    >>> cohort = Cohort(np.array([11.0, 22.0, 27.0]), [[10, 10], [20, 20], [30, 30]])
    >>> interval(cohort, [50, 50], alpha=0.25)
    Interval(lower=47.0, upper=53.0)
    """
    check_choice(alpha, method)
    for values in (cohort.truths, case, *cohort.samples):
        if not np.isfinite(np.asarray(values, dtype=float)).all():
            raise UserError("A truth or a sample value is not a finite number.")
    return Interval(*METHODS[method](cohort, case, exact(alpha)))


def patients_needed(alpha: float, method: str, removed: int = 0) -> int:
    """The smallest cohort, removed patients included, that gives a finite bound.

    >>> patients_needed(0.1, "symmetric"), patients_needed(0.1, "asymmetric")
    (9, 19)
    """
    needed = scores_needed(exact(alpha) / (2 if method == "asymmetric" else 1), removed)
    return max(needed, 2 * removed + 2) if method == "shifted" else needed
