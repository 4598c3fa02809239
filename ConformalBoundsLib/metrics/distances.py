"""Hausdorff distances from contours to the one that an ensemble votes for."""

from collections.abc import Sequence

import numpy as np
import scipy

from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.volume import Array, Grid, Volume

VOTE_SPACING_MM = 2.0


def majority_vote(structures: Sequence[Volume]) -> Volume:
    """Above one half where more than half of the structures are."""
    parts = [structure.trimmed() for structure in structures]
    grid = Grid.around([part.grid for part in parts], [VOTE_SPACING_MM] * 3)
    shares = np.sort([part.rebinned(grid).values for part in parts], axis=0)
    return Volume(shares[(len(parts) - 1) // 2], grid)


def _surface_mm(structure: Volume) -> Array:
    """Points between voxels where the share passes one half, at an even density."""
    if not (structure.values > 0.5).any():
        raise AnatomyError(
            "A contour, or the samples' majority vote, is empty. It has no Hausdorff distance."
        )
    part = structure.trimmed()
    part = part.rebinned(Grid.around([part.grid], [VOTE_SPACING_MM] * 3))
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
    distances = scipy.spatial.KDTree(b).query(a)[0], scipy.spatial.KDTree(a).query(b)[0]
    return max(float(np.percentile(one_way, percentile)) for one_way in distances)
