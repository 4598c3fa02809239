"""The connected parts of a mask, and the holes in it.

Why it is fast: a part is kept as runs of voxels along the last axis, and never as an image of
labels. `scipy.ndimage.label` and `binary_fill_holes` are the references.
"""

import numpy as np
from numba import njit

from ConformalBoundsLib.volume import Array

_kernel = njit(cache=True, nogil=True)


class Parts:
    """A mask's parts, whose voxels share faces. They are numbered from 0, by their first voxel.

    With `in_planes`, nothing is joined along the first axis.
    """

    def __init__(self, mask: Array, in_planes: bool = False) -> None:
        self._shape = mask.shape
        lines = _bytes(mask).reshape(-1, mask.shape[2])
        count = np.count_nonzero(lines[:, 0]) + np.count_nonzero(lines[:, 1:] > lines[:, :-1])
        self._runs = runs = np.empty((count, 3), np.intp)
        first = np.empty(len(lines), np.intp)
        self.count = _find_runs(lines, mask.shape[1], in_planes, runs, first)
        self.sizes = np.bincount(runs[:, 2], runs[:, 1] - runs[:, 0], self.count)

    def overlaps(self, mask: Array) -> Array:
        """How many voxels of each part lie in another mask."""
        totals = np.zeros(self.count, np.intp)
        _add_overlaps(self._runs, _bytes(np.broadcast_to(mask, self._shape)).ravel(), totals)
        return totals

    def where(self, chosen: Array) -> Array:
        """The mask of the parts for which `chosen` is true."""
        mask = np.zeros(self._shape, bool)
        _paint(self._runs[chosen[self._runs[:, 2]]], mask.ravel())
        return mask

    def only(self, number: int) -> Array:
        return self.where(np.arange(self.count) == number)


def largest_component(mask: Array) -> Array:
    parts = Parts(mask)
    return parts.only(int(parts.sizes.argmax()) if parts.count else 0)


def filled_in_slices(mask: Array) -> Array:
    """Fill whatever the mask encloses within an axial slice."""
    filled = np.pad(np.ones(mask.shape, np.uint8), ((1, 1), (1, 1), (0, 0)))
    walls = _bytes(mask)
    while _drain(walls, filled, 1) | _drain(walls, filled, -1):
        pass
    return np.asarray(filled[1:-1, 1:-1] > 0)


def _bytes(mask: Array) -> Array:
    """Always of one type, so that each kernel is compiled once."""
    return np.require(mask, bool, ["C", "W"]).view(np.uint8)


@njit(inline="always")
def _root(runs: Array, run: int) -> int:
    while runs[run, 2] != run:
        runs[run, 2] = runs[runs[run, 2], 2]
        run = runs[run, 2]
    return run


@_kernel
def _find_runs(lines: Array, per_plane: int, in_planes: bool, runs: Array, first: Array) -> int:
    """Give each run its start, its end and its part. `first` gets each line's first run."""
    length, count = lines.shape[1], 0
    for line in range(len(lines)):
        first[line], voxels, k = count, lines[line], 0
        while k < length:
            if voxels[np.uintp(k)]:
                runs[count, 0], runs[count, 2] = line * length + k, count
                while k < length and voxels[np.uintp(k)]:
                    k += 1
                runs[count, 1] = line * length + k
                count += 1
            k += 1
        for across_planes in range(2):
            back = per_plane if across_planes else 1
            if (in_planes or line < back) if across_planes else line % per_plane == 0:
                continue
            own, other, shift = first[line], first[line - back], back * length
            while own < count and other < first[line - back + 1]:
                if runs[own, 0] < runs[other, 1] + shift and runs[other, 0] + shift < runs[own, 1]:
                    a, b = _root(runs, own), _root(runs, other)
                    runs[max(a, b), 2] = min(a, b)
                if runs[own, 1] < runs[other, 1] + shift:
                    own += 1
                else:
                    other += 1
    parts = 0
    for run in range(count):  # a run's parent comes before it, and so has its number already
        is_first = runs[run, 2] == run
        runs[run, 2] = parts if is_first else runs[runs[run, 2], 2]
        parts += is_first
    return parts


@_kernel
def _add_overlaps(runs: Array, voxels: Array, totals: Array) -> None:
    for run in range(len(runs)):
        total = 0
        for n in range(runs[run, 0], runs[run, 1]):
            total += voxels[np.uintp(n)]
        totals[runs[run, 2]] += total


@_kernel
def _paint(runs: Array, voxels: Array) -> None:
    for run in range(len(runs)):
        for n in range(runs[run, 0], runs[run, 1]):
            voxels[np.uintp(n)] = True


@_kernel
def _drain(walls: Array, filled: Array, step: int) -> bool:
    """Empty what touches the outside, from one corner of every slice at once. Says if any was."""
    nx, ny, nz = walls.shape
    changed = np.uint8(0)
    for a in range(nx):
        i = a + 1 if step > 0 else nx - a
        for b in range(ny):
            j = b + 1 if step > 0 else ny - b
            here, wall = filled[i, j], walls[i - 1, j - 1]
            beside, before = filled[i - step, j], filled[i, j - step]
            for k in range(nz):
                kept = np.uint8(here[k] & (wall[k] | (beside[k] & before[k])))
                changed = np.uint8(changed | (kept ^ here[k]))
                here[k] = kept
    return bool(changed)
