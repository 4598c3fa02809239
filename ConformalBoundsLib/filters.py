"""Image operations that the segmenter and the planner share, with sizes in millimetres."""

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.volume import Array, Grid

IN_SLICE = ndimage.generate_binary_structure(3, 1) & (np.arange(3) == 1)
HULL_DIRECTIONS = 24


def blurred(values: Array, grid: Grid, sigma_mm: float | tuple[float, float, float]) -> Array:
    sigma = np.divide(sigma_mm, grid.spacing_mm)
    return ndimage.gaussian_filter(values, sigma, output=np.float32, mode="nearest", truncate=3)


def ramp(values: Array, zero_at: float | Array, one_at: float | Array) -> Array:
    """A threshold that a small change in the values cannot make jump."""
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1).astype(np.float32, copy=False)


def largest_component(mask: Array) -> Array:
    labels, count = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel())[1:].argmax() if count else mask


def filled_in_slices(mask: Array) -> Array:
    """Fill whatever the mask encloses within an axial slice."""
    labels, count = ndimage.label(~mask, IN_SLICE)
    outside = np.zeros(count + 1, bool)
    for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        outside[edge] = True
    outside[0] = False
    return ~outside[labels]


def depth_in_hull_mm(mask: Array, grid: Grid) -> Array:
    """How far each voxel lies inside the convex hull of its slice's mask; negative outside."""
    x, y, _ = grid.mesh_mm()
    filled = mask.any(axis=1)
    front = np.where(filled, y.ravel()[mask.argmax(axis=1)], 1e6)
    back = np.where(filled, y.ravel()[::-1][mask[:, ::-1].argmax(axis=1)], -1e6)
    depth = np.full(grid.shape, np.inf, np.float32)
    for angle in (np.arange(HULL_DIRECTIONS) + 0.5) * 2 * np.pi / HULL_DIRECTIONS:
        cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        reach = (cos * x[:, 0] + sin * (back if sin > 0 else front)).max(axis=0)
        np.minimum(depth, reach.astype(np.float32) - (cos * x + sin * y), out=depth)
    return depth


def centre_mm(weights: Array, grid: Grid) -> Array:
    totals = [weights.sum(axis=other, dtype=float) for other in ((1, 2), (0, 2), (0, 1))]
    return np.array([np.average(grid.centres_mm(a), weights=totals[a]) for a in range(3)])


def quantile_mm(weights: Array, grid: Grid, axis: int, level: float) -> float:
    """The position along an axis below which this share of the weight lies."""
    totals = weights.sum(axis=tuple(a for a in range(3) if a != axis), dtype=float)
    edges = grid.low_mm[axis] + grid.spacing_mm[axis] * np.arange(len(totals) + 1)
    return float(np.interp(level * totals.sum(), np.append(0, totals.cumsum()), edges))
