"""The rib cage, as a soft convex hull of what lies inside it."""

import numpy as np
from numba import njit
from scipy import ndimage

from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.volume import Array, Grid

SOFTNESS_MM = 2.5
ANGLES = np.linspace(np.pi, 2 * np.pi, 19)  # left, through the front, to the right


def distance_outside_hull_mm(share: Array, grid: Grid) -> Array:
    """Distance from the convex hull of each slice and all those above it; negative inside.

    The hull's reach in each direction is a soft maximum, which moves smoothly with partial volumes.
    """
    middle = centre_mm(share, grid)
    x, y = (grid.centres_mm(axis) - middle[axis] for axis in range(2))
    along_x, along_y = np.outer(x, np.cos(ANGLES)), np.outer(y, np.sin(ANGLES))
    # What the soft maximum adds to a disc of a thorax's size.
    excess = np.log(
        SOFTNESS_MM * np.sqrt(2 * np.pi * 100 * SOFTNESS_MM) / np.prod(grid.spacing_mm[:2])
    )
    rows = np.exp(along_y.T / SOFTNESS_MM) @ share.astype(float)
    totals = np.einsum("xa,xaz->az", np.exp(along_x / SOFTNESS_MM), rows)
    with_above = np.maximum.accumulate(totals[:, ::-1], axis=1)[:, ::-1]
    reach = SOFTNESS_MM * (np.log(with_above + 1e-9) - excess)
    reach = ndimage.gaussian_filter1d(reach, 4 / grid.spacing_mm[2], mode="nearest")
    distance = np.full(grid.shape, -np.inf, np.float32)
    _beyond_sides(
        (along_x[:, None] + along_y).astype(np.float32), reach.astype(np.float32), distance
    )
    return distance


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _beyond_sides(heights: Array, reach: Array, distance: Array) -> None:
    """The largest of heights[x, y, side] − reach[side, z], without an array for each side."""
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            column = distance[i, j]
            for side in range(len(reach)):
                height, own = heights[i, j, side], reach[side]
                for k in range(len(column)):
                    column[k] = max(column[k], height - own[k])
