"""Image operations that the segmenter and the planner share, with sizes in millimetres."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy

from ConformalBoundsLib.separable import filtered
from ConformalBoundsLib.volume import Array, Grid

IN_SLICE = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)[..., None] & (np.arange(3) == 1)
ACROSS = (0, 1)  # the axes of a slice
HULL_DIRECTIONS = 24


def blurred(values: Array, grid: Grid, sigma_mm: float | tuple[float, float, float]) -> Array:
    """A Gaussian blur of finite values. It is several times as fast as scipy's."""
    sigmas = np.divide(sigma_mm, grid.spacing_mm).tolist()
    along_x, along_y, along_z = map(_gaussian_matrix, values.shape, sigmas)
    return filtered(values, along_x, along_y, along_z if sigmas[2] else None)


@lru_cache(maxsize=64)
def _gaussian_matrix(size: int, sigma: float) -> Array:
    identity = np.eye(size, dtype=np.float32)
    return scipy.ndimage.gaussian_filter(identity, (sigma, 0), mode="nearest", truncate=3)


def grown(mask: Array, axes: tuple[int, ...] = (0, 1, 2), times: int = 1) -> Array:
    """With the neighbours along these axes: scipy's binary dilation, by fast shifts."""
    for _ in range(times):
        old, mask = mask, mask.copy()
        for axis in axes:
            source, target = old.swapaxes(0, axis), mask.swapaxes(0, axis)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
    return mask


def grown_in_box(mask: Array, reach: Sequence[int]) -> Array:
    """With a box around each voxel, which reaches this many voxels each way along each axis."""
    for axis, times in enumerate(reach):
        mask = grown(mask, (axis,), times)
    return mask


def range_nearby(values: Array) -> tuple[Array, Array]:
    """The least and the greatest of each voxel and its six neighbours."""
    found = values.copy(), values.copy()
    for extreme, choose in zip(found, (np.minimum, np.maximum), strict=True):
        for axis in range(3):
            source, target = values.swapaxes(0, axis), extreme.swapaxes(0, axis)
            choose(target[1:], source[:-1], out=target[1:])
            choose(target[:-1], source[1:], out=target[:-1])
    return found


def ramp(values: Array, zero_at: float | Array, one_at: float | Array) -> Array:
    """A threshold that a small change in the values cannot make jump."""
    shares = np.asarray(values - zero_at, np.float32)
    shares /= one_at - zero_at
    return shares.clip(0, 1, out=shares)


def voxels(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def within_hull(mask: Array, grid: Grid, margin_mm: float = 0) -> Array:
    """The voxels inside the convex hull of their slice's mask, or less than a margin beyond it."""
    x, y = grid.centres_mm(0)[:, None], grid.centres_mm(1)
    # Counting along y from each end is faster than searching across the memory's order.
    counts = np.arange(1, len(y) + 1, dtype=np.min_scalar_type(len(y)))[:, None]
    to_back, to_front = (mask * counts).max(axis=1), (mask * counts[::-1]).max(axis=1)
    front, back = np.append(1e6, y[::-1])[to_front], np.append(-1e6, y)[to_back]
    # Each side of the hull limits y from one end, in every row of voxels.
    first, last = np.full(back.shape, -np.inf), np.full(back.shape, np.inf)
    for angle in (np.arange(HULL_DIRECTIONS) + 0.5) * 2 * np.pi / HULL_DIRECTIONS:
        cos, sin = np.cos(angle), np.sin(angle)
        reach = (cos * x + sin * (back if sin > 0 else front)).max(axis=0) + margin_mm - 1e-6
        if sin > 0:
            last = np.minimum(last, (reach - cos * x) / sin)
        else:
            first = np.maximum(first, (reach - cos * x) / sin)
    before = np.searchsorted(y, first, side="right").astype(counts.dtype)[:, None]
    within = np.searchsorted(y, last).astype(counts.dtype)[:, None]
    return np.asarray((counts > before) & (counts <= within))


def profile(weights: Array, axis: int) -> Array:
    """The total at each position along an axis. Matrix products add the rows up."""
    if axis == 0:
        columns = np.asarray(weights, np.float32) @ np.ones(weights.shape[2], np.float32)
        return np.asarray(columns.sum(axis=1, dtype=float))
    return np.asarray(_side_view(weights).sum(axis=2 - axis, dtype=float))


def _side_view(weights: Array) -> Array:
    return np.tensordot(np.ones(len(weights), np.float32), np.asarray(weights, np.float32), 1)


def centre_mm(weights: Array, grid: Grid) -> Array:
    weights = np.asarray(weights, np.float32)
    side = _side_view(weights)[None]
    totals = profile(weights, 0), profile(side, 1), profile(side, 2)
    return np.array([np.average(grid.centres_mm(a), weights=totals[a]) for a in range(3)])


def quantiles_mm(weights: Array, grid: Grid, axis: int, levels: Sequence[float]) -> Array:
    """The positions along an axis below which these shares of the weight lie."""
    totals = profile(weights, axis)
    edges = grid.low_mm[axis] + grid.spacing_mm[axis] * np.arange(len(totals) + 1)
    below = np.append(0, totals.cumsum())
    return np.asarray(np.interp(np.multiply(levels, totals.sum()), below, edges))


def quantile_mm(weights: Array, grid: Grid, axis: int, level: float) -> float:
    return float(quantiles_mm(weights, grid, axis, [level])[0])
