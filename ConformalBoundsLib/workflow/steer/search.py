"""The direction that changes a metric most for its misfit, and how far to go along it.

Near the sample, moves with weights w change the metric by about d·w, and the misfit by wᵀGw. The
least misfit for any change lies along G⁻¹d. That is only a direction: the amount comes from a root
search on the real pipeline.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ConformalBoundsLib.volume import Array

MOST_TRIALS = 8


def direction(slopes: Array, changes: Sequence[Array]) -> Array:
    """Weights that raise the metric by about 1. `changes` is what each move does to the rays."""
    rays = np.array([change.ravel() for change in changes])
    gram = (rays @ rays.T).astype(float)
    # Without this, a move that the scan hardly sees would do all the work, and look unnatural.
    gram += np.diag(gram.diagonal() + 0.3 * gram.diagonal().mean() + 1e-9)
    weights = np.linalg.solve(gram, slopes)
    return np.asarray(weights / (weights @ slopes) if slopes.any() else weights)


def furthest(is_allowed: Callable[[float], bool], known: float, wanted: float) -> float:
    """The amount nearest `wanted` that is allowed, given that `known` is."""
    if is_allowed(wanted):
        return wanted
    for _ in range(6):
        middle = (known + wanted) / 2
        known, wanted = (middle, wanted) if is_allowed(middle) else (known, middle)
    return known


def search(
    gap_at: Callable[[float], float],
    allowed: Callable[[float, float], float],
    first_gap: float,
    tolerance: float,
) -> tuple[float, bool]:
    """The amount whose gap to the bound is smallest, and whether a limit stopped the search.

    A gap is the metric less the bound, and grows by about 1 for each unit of the amount. It is NaN
    where the pipeline refuses the volume.
    """
    gaps, limited = {0.0: first_gap}, False
    near, far = 0.0, None  # the last amounts that fell short of the bound, and that went past it
    for _ in range(MOST_TRIALS):
        if min(map(abs, gaps.values())) <= tolerance:
            break
        if far is not None:
            share = gaps[near] / (gaps[near] - gaps[far]) if far in gaps else 0.5
            amount = near + (far - near) * min(max(share, 0.1), 0.9)
        elif limited:
            break
        else:
            slope = (gaps[near] - first_gap) / near if near else 1
            wanted = near - gaps[near] / max(slope, 0.25)
            amount = allowed(near, wanted)
            limited = amount != wanted
        gap = gap_at(amount)
        if not math.isnan(gap):
            gaps[amount] = gap
        near, far = (amount, far) if gap * first_gap > 0 else (near, amount)
    return min(gaps, key=lambda amount: abs(gaps[amount])), limited and far is None
