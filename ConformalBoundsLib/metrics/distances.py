"""Hausdorff distances from contours to the one that an ensemble votes for."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box

VOTE_SPACING_MM = 2.0


def _cropped(structure: Volume) -> Volume:
    return structure.crop(bounding_box(structure.values > 0, margin=1))


def majority_vote(structures: Sequence[Volume]) -> Volume:
    """Above one half where more than half of the structures are."""
    parts = [_cropped(structure) for structure in structures]
    low = np.min([part.grid.low_mm for part in parts], axis=0)
    high = np.max([part.grid.high_mm for part in parts], axis=0)
    grid = Grid.covering(low, high, [VOTE_SPACING_MM] * 3)
    shares = np.sort([part.rebinned(grid).values for part in parts], axis=0)
    return Volume(shares[(len(parts) - 1) // 2], grid)


def _surface_mm(structure: Volume) -> Array:
    """Points between voxels where the share passes one half, at an even density."""
    if not (structure.values > 0.5).any():
        raise AnatomyError(
            "A contour, or the samples' majority vote, is empty. It has no Hausdorff distance."
        )
    part = _cropped(structure)
    part = part.rebinned(Grid.covering(part.grid.low_mm, part.grid.high_mm, [VOTE_SPACING_MM] * 3))
    level, points = np.pad(part.values, 1) - 0.5, []
    for axis in range(3):
        here, after = np.delete(level, -1, axis), np.delete(level, 0, axis)
        crossed = (here > 0) != (after > 0)
        indices = np.argwhere(crossed) - 1.0
        indices[:, axis] += here[crossed] / (here[crossed] - after[crossed])
        points.append(indices)
    return np.asarray(np.concatenate(points) * VOTE_SPACING_MM + part.grid.origin_mm)


def hausdorff_mm(first: Volume, second: Volume, percentile: float = 100) -> float:
    """The larger of the two directed distances between the surfaces, each at this percentile."""
    a, b = _surface_mm(first), _surface_mm(second)
    return max(
        float(np.percentile(KDTree(to).query(start)[0], percentile))
        for start, to in ((a, b), (b, a))
    )
