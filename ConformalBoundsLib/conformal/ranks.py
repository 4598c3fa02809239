"""Which score a conformal interval takes, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike


def exact(alpha: float | Fraction) -> Fraction:
    """α as it was typed: 0.42 is 21/50, not the nearest binary fraction."""
    return Fraction(str(alpha))


def rank(n: int, alpha: float | Fraction) -> int:
    """k = ⌈(n + 1)(1 − α)⌉.

    >>> rank(49, 0.42)
    29
    """
    return math.ceil((n + 1) * (1 - exact(alpha)))


def kth(scores: ArrayLike, alpha: float | Fraction) -> float:
    """The k-th smallest score, or +∞ when there are fewer than k.

    >>> kth([3, 1, 2], 0.25), kth([3, 1, 2], 0.2)
    (3.0, inf)
    """
    ordered = np.sort(np.asarray(scores, dtype=float))
    k = rank(len(ordered), alpha)
    return float(ordered[k - 1]) if k <= len(ordered) else math.inf


def scores_needed(alpha: float | Fraction, infinite: int = 0) -> int:
    """The fewest scores whose k-th is finite, when this many of them are +∞.

    >>> scores_needed(0.1), scores_needed(0.1, infinite=1)
    (9, 19)
    """
    return math.ceil((infinite + 1) / exact(alpha)) - 1
