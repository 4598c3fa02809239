"""A watershed from seeds. ITK's `MorphologicalWatershedFromMarkers` is the reference.

Why it is fast: the relief has few levels, so each level's queue is a linked list.
"""

import numpy as np
from numba import njit

from ConformalBoundsLib.filters import grown
from ConformalBoundsLib.volume import Array

BORDER = 255


def watershed(relief: Array, seeds: Array) -> Array:
    """Give each voxel without a seed the label that floods it first. The relief is integers."""
    free = seeds == 0
    shore = np.flatnonzero(np.pad(grown(free) & ~free, 1))
    labels = np.pad(seeds.astype(np.uint8), 1, constant_values=BORDER)
    levels = np.pad((relief - relief.min()).astype(np.uint16), 1)
    steps = np.array([-labels.strides[0], -labels.strides[1], -1, 1, *labels.strides[1::-1]])
    first, last = np.full((2, int(levels.max()) + 1), -1, np.intp)
    _flood(
        labels.ravel(), levels.ravel(), shore, steps, first, last, np.empty(labels.size, np.int32)
    )
    return labels[1:-1, 1:-1, 1:-1]


@njit(inline="always")
def _queue(voxel: int, level: int, first: Array, last: Array, following: Array) -> None:
    if first[level] < 0:
        first[level] = voxel
    else:
        following[last[level]] = voxel
    last[level], following[voxel] = voxel, -1


@njit(cache=True, nogil=True)
def _flood(
    labels: Array,
    levels: Array,
    shore: Array,
    steps: Array,
    first: Array,
    last: Array,
    following: Array,
) -> None:
    for voxel in shore:
        _queue(voxel, levels[voxel], first, last, following)
    for level in range(len(first)):
        voxel = first[level]
        while voxel >= 0:
            for n in range(6):
                neighbour = voxel + steps[n]
                if not labels[neighbour]:
                    labels[neighbour] = labels[voxel]
                    _queue(neighbour, max(levels[neighbour], level), first, last, following)
            voxel = following[voxel]
