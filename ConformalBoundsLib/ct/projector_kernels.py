"""Joseph's projector and its exact transpose, for the CPU.

Why it is fast: all the rays of one detector column share one path in the x-y plane, and z is the
contiguous axis. So a step along that path adds two whole z columns, which vectorises. The stretch
from z to detector rows costs more, and `group` neighbouring steps may share one. Its arithmetic
vectorises too. What is left is one copy for each row, of two floats as one 64-bit word.

Frames are in voxel indices: the source, pixel [0, 0], a step in u and a step in v.
"""

import math

import numpy as np
from numba import njit, prange

from ConformalBoundsLib.volume import Array

_inline = njit(inline="always", fastmath=True, error_model="numpy")
_kernel = njit(parallel=True, nogil=True, fastmath=True, cache=True, error_model="numpy")
Path = tuple[int, float, float, float, float]
Rows = tuple[int, int]
Scratch = tuple[Array, Array, Array, Array]

PAD = 2  # zeros on each side of a z column, so that the stretch needs no bounds test


@_inline
def _path(frame: Array, column: int) -> Path:
    """The major axis; the minor index, and the share of the way to the detector, at step s.

    Each of the last two is a pair (a, b), meaning a + b·s.
    """
    dx = frame[1, 0] + column * frame[2, 0] - frame[0, 0]
    dy = frame[1, 1] + column * frame[2, 1] - frame[0, 1]
    major = 0 if abs(dx) >= abs(dy) else 1
    along, across = (dx, dy) if major == 0 else (dy, dx)
    start = frame[0, major]
    return (
        major,
        frame[0, 1 - major] - start * across / along,
        across / along,
        -start / along,
        1 / along,
    )


@_inline
def _between(start: float, slope: float, low: float, high: float, count: int) -> tuple[int, int]:
    """The range of i in [0, count) for which start + slope·i lies between low and high."""
    if abs(slope) < 1e-9:
        return 0, count if low < start < high else 0
    a, b = (low - start) / slope, (high - start) / slope
    return max(math.ceil(min(a, b)), 0), min(math.floor(max(a, b)) + 1, count)


@_inline
def _step_lengths(out: Array, frame: Array, column: int, spacing: Array, share: float) -> None:
    """Millimetres that each ray of a column travels in one step."""
    dx = (frame[1, 0] + column * frame[2, 0] - frame[0, 0]) * spacing[0] * share
    dy = (frame[1, 1] + column * frame[2, 1] - frame[0, 1]) * spacing[1] * share
    flat = np.float32(dx * dx + dy * dy)
    rise = np.float32((frame[1, 2] - frame[0, 2]) * spacing[2] * share)
    rise_per_row = np.float32(frame[3, 2] * spacing[2] * share)
    for row in range(len(out)):
        out[row] = np.sqrt(flat + (rise + np.float32(row) * rise_per_row) ** 2)


@_inline
def _scratch(depth: int, rows: int) -> Scratch:
    """Each row's z index and its share of the next; then two values for each row, and each z."""
    cells, shares = np.empty(rows, np.uint32), np.empty(rows, np.float32)
    return (
        cells,
        shares,
        np.empty(2 * rows, np.float32),
        np.empty(2 * (depth + 2 * PAD), np.float32),
    )


@_inline
def _stretch(frame: Array, share: float, depth: int, cells: Array, shares: Array) -> Rows:
    """The first of the rows that meet the volume, and their count. `cells` gets their padded z."""
    start = frame[0, 2] + share * (frame[1, 2] - frame[0, 2])
    slope = share * frame[3, 2]
    first, stop = _between(start, slope, -1.0, depth, len(cells))
    lowest = np.float32(start + PAD + slope * first)
    for row in range(stop - first):
        height = lowest + np.float32(slope) * np.float32(np.int32(row))
        cells[row] = np.int32(height)
        shares[row] = height - np.float32(np.int32(height))
    return first, max(stop - first, 0)


@_kernel
def forward(volume: Array, frames: Array, spacing: Array, group: int, out: Array) -> None:
    """Write the line integrals of `volume` into `out`, shape (views, u, v)."""
    views, columns, rows = out.shape
    depth = volume.shape[2]
    for task in prange(views * columns):
        view, column = np.int64(task) // columns, np.int64(task) % columns
        frame, line = frames[view], out[view, column]
        padded = np.zeros(depth + 2 * PAD, np.float32)
        total = padded[PAD:]
        cells, shares, by_row, by_cell = _scratch(depth, rows)
        row_pairs, cell_pairs = by_row.view(np.uint64), by_cell.view(np.uint64)
        line[:] = 0
        major, minor0, minor1, share0, share1 = _path(frame, column)
        width = volume.shape[1 - major]
        first, stop = _between(minor0, minor1, -1.0, width, volume.shape[major])
        for base in range(first - first % group, stop, group):
            for step in range(max(base, first), min(base + group, stop)):
                position = minor0 + minor1 * step
                near = math.floor(position)
                a = np.float32(near + 1 - position if 0 <= near < width else 0)
                b = np.float32(position - near if -1 <= near < width - 1 else 0)
                i, j = min(max(near, 0), width - 1), min(max(near + 1, 0), width - 1)
                xa, ya, xb, yb = (step, i, step, j) if major == 0 else (i, step, j, step)
                for z in range(depth):
                    total[z] += a * volume[xa, ya, z] + b * volume[xb, yb, z]
            share = share0 + share1 * (base + (group - 1) / 2)
            low, count = _stretch(frame, share, depth, cells, shares)
            for k in range(len(padded) - 1):
                by_cell[2 * k], by_cell[2 * k + 1] = padded[k], padded[k + 1] - padded[k]
            for row in range(count):
                row_pairs[row] = cell_pairs[cells[row]]
            for row in range(count):
                line[np.uintp(low + row)] += by_row[2 * row] + shares[row] * by_row[2 * row + 1]
            for z in range(depth):
                total[z] = 0
        _step_lengths(shares, frame, column, spacing, share1)
        for row in range(rows):
            line[row] *= shares[row]


@_kernel
def adjoint(
    projections: Array, frames: Array, spacing: Array, group: int, slabs: int, out: Array
) -> None:
    """Add the transpose of `forward` to `out`.

    Each thread owns a slab of x, so no two write one voxel and every voxel's sum has one order,
    whatever the number of threads.
    """
    views, columns, rows = projections.shape
    depth = out.shape[2]
    for slab in prange(slabs):
        left = np.int64(slab) * out.shape[0] // slabs
        right = (np.int64(slab) + 1) * out.shape[0] // slabs
        total, line = np.empty(depth, np.float32), np.empty(rows, np.float32)
        cells, shares, by_row, by_cell = _scratch(depth, rows)
        row_pairs, cell_pairs = by_row.view(np.uint64), by_cell.view(np.uint64)
        for task in range(views * columns):
            view, column = task // columns, task % columns
            frame = frames[view]
            major, minor0, minor1, share0, share1 = _path(frame, column)
            begin, end = (0, out.shape[1]) if major == 0 else (left, right)
            first, stop = _between(minor0, minor1, begin - 1.0, end, out.shape[major])
            if major == 0:
                first, stop = max(first, left), min(stop, right)
            if first >= stop:
                continue
            _step_lengths(line, frame, column, spacing, share1)
            for row in range(rows):
                line[row] *= projections[view, column, row]
            for base in range(first - first % group, stop, group):
                share = share0 + share1 * (base + (group - 1) / 2)
                low, count = _stretch(frame, share, depth, cells, shares)
                for row in range(count):
                    value = line[np.uintp(low + row)]
                    by_row[2 * row + 1] = above = shares[row] * value
                    by_row[2 * row] = value - above
                for z in range(depth):
                    total[z] = 0
                # Rows so far apart never share a z index, so one copy cannot overwrite another.
                apart = int(min(1.01 / abs(share * frame[3, 2]), count)) + 1
                for phase in range(apart):
                    for k in range(len(by_cell)):
                        by_cell[k] = 0
                    for row in range(np.uint32(phase), np.uint32(count), np.uint32(apart)):
                        cell_pairs[cells[row]] = row_pairs[row]
                    for z in range(depth):
                        total[z] += by_cell[2 * (z + PAD)] + by_cell[2 * (z + PAD) - 1]
                for step in range(max(base, first), min(base + group, stop)):
                    position = minor0 + minor1 * step
                    near = math.floor(position)
                    for index in range(max(near, begin), min(near + 2, end)):
                        weight = np.float32(1 - abs(position - index))
                        x, y = (step, index) if major == 0 else (index, step)
                        for z in range(depth):
                            out[x, y, z] += weight * total[z]
