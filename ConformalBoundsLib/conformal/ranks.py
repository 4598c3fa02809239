"""Which score a conformal interval takes, in exact arithmetic."""

import bisect
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ConformalBoundsLib.volume import Array


def exact(alpha: float | Fraction) -> Fraction:
    """α as it was typed: 0.42 is 21/50, not the nearest binary fraction."""
    return Fraction(str(alpha))


@dataclass(frozen=True)
class Level:
    """Coverage of 1 − α: on average over cohorts or, with `confidence`, for that share of them."""

    alpha: Fraction
    confidence: float | None = None

    def for_one_side(self) -> "Level":
        return Level(self.alpha / 2, self.confidence and (1 + self.confidence) / 2)


def rank(n: int, alpha: float | Fraction, confidence: float | None = None) -> int:
    """k = ⌈(n + 1)(1 − α)⌉, or the least k with BetaCDF(1 − α; k, n + 1 − k) ≤ 1 − confidence.

    >>> rank(49, 0.42), rank(22, 0.1, confidence=0.9), rank(21, 0.1, confidence=0.9)
    (29, 22, 22)
    """
    if confidence is None:
        return math.ceil((n + 1) * (1 - exact(alpha)))
    coverage, doubt = float(1 - exact(alpha)), float(1 - exact(confidence)) * (1 + 1e-12)
    return 1 + bisect.bisect_left(
        range(1, n + 1), True, key=lambda k: scipy.special.betainc(k, n + 1 - k, coverage) <= doubt
    )


def kth(
    scores: ArrayLike,
    alpha: float | Fraction,
    confidence: float | None = None,
    left_out: Array | None = None,
) -> Array | float:
    """The k-th smallest score, or +∞ when there are fewer than k.

    >>> kth([3, 1, 2], 0.25), kth([3, 1, 2], 0.2)
    (3.0, inf)
    """
    n = np.size(scores) - (left_out is not None)
    return smallest(scores, rank(n, alpha, confidence), left_out)


def smallest(values: ArrayLike, k: int, left_out: Array | None = None) -> Array | float:
    """The k-th smallest value, or +∞. With `left_out`, it is given without each of those in turn.

    >>> smallest([30, 10, 20], 2, left_out=np.array([0, 1, 2]))
    array([20., 30., 30.])
    """
    values = np.asarray(values, dtype=float)
    own, next_ = np.append(np.sort(values), [math.inf] * 2)[min(k - 1, len(values)) :][:2]
    if left_out is None:
        return float(own)
    return np.asarray(np.where(values[left_out] <= own, next_, own))


def scores_needed(
    alpha: float | Fraction, infinite: int = 0, confidence: float | None = None
) -> int:
    """The fewest scores whose k-th is finite, when this many of them are +∞.

    >>> scores_needed(0.1), scores_needed(0.1, infinite=1), scores_needed(0.1, confidence=0.9)
    (9, 19, 22)
    """
    if confidence is None:
        return math.ceil((infinite + 1) / exact(alpha)) - 1
    return bisect.bisect_left(
        range(10**9), True, key=lambda n: rank(n, alpha, confidence) <= n - infinite
    )
