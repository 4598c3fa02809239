"""The filter, the regulariser's gradient and the optimiser's step, for the CPU.

Why they are fast: each is one or two vectorised passes over memory, where the same arithmetic on
whole arrays takes a dozen.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from ConformalBoundsLib.volume import Array

_kernel = njit(parallel=True, nogil=True, fastmath=True, cache=True, error_model="numpy")
BLOCK = 4096


@_kernel
def add_variation_gradient(
    volume: Array, weight: np.float32, rounding: np.float32, scratch: Array, gradient: Array
) -> None:
    """Add the gradient of weight · Σ √(|∇x|² + rounding²), with forward differences."""
    nx, ny, nz = volume.shape
    for plane in prange(nx):
        i: Any = np.int64(plane)
        for j in range(ny):
            here = volume[i, j]
            right = volume[min(i + 1, nx - 1), j]
            back = volume[i, min(j + 1, ny - 1)]
            out, above = scratch[i, j], here[1:]
            for k in range(nz):
                out[k] = (right[k] - here[k]) ** 2 + (back[k] - here[k]) ** 2 + rounding * rounding
            for k in range(nz - 1):
                out[k] += (above[k] - here[k]) ** 2
            for k in range(nz):
                out[k] = weight / np.sqrt(out[k])
    for plane in prange(nx):
        i = np.int64(plane)
        i0, i1 = max(i - 1, 0), min(i + 1, nx - 1)
        for j in range(ny):
            j0, j1 = max(j - 1, 0), min(j + 1, ny - 1)
            here, out, own = volume[i, j], gradient[i, j], scratch[i, j]
            for k in range(nz):
                out[k] += (
                    own[k] * (here[k] - volume[i1, j, k] + here[k] - volume[i, j1, k])
                    + scratch[i0, j, k] * (here[k] - volume[i0, j, k])
                    + scratch[i, j0, k] * (here[k] - volume[i, j0, k])
                )
            above, out_above = here[1:], out[1:]
            for k in range(nz - 1):
                out[k] += own[k] * (here[k] - above[k])
            for k in range(nz - 1):
                out_above[k] += own[k] * (above[k] - here[k])


@_kernel
def add_where_below(volume: Array, limit: np.float32, pull: Array, gradient: Array) -> None:
    for i in prange(len(volume)):
        for j in range(volume.shape[1]):
            here, out, own = volume[i, j], gradient[i, j], pull[i, j]
            for k in range(len(here)):
                out[k] += own if here[k] < limit else np.float32(0)


@_kernel
def adam_step(values: Array, gradient: Array, mean: Array, square: Array, settings: Array) -> None:
    """One step on flat arrays, which also clears the gradient.

    `settings` holds the bias-corrected rate, the two decay factors and the values' lower limit.
    """
    rate, keep_mean, keep_square, floor = settings[0], settings[1], settings[2], settings[3]
    tiny = np.float32(1e-12)
    # Blocks of one size, so that which values are vectorised does not depend on the threads.
    for block in prange((len(values) + BLOCK - 1) // BLOCK):
        start = np.uint64(block * BLOCK)
        for i in range(start, min(start + np.uint64(BLOCK), np.uint64(len(values)))):
            g = gradient[i]
            mean[i] = g + keep_mean * (mean[i] - g)
            square[i] = g * g + keep_square * (square[i] - g * g) + tiny * tiny
            values[i] = max(values[i] - rate * mean[i] / np.sqrt(square[i]), floor)
            gradient[i] = 0


@njit(inline="always", fastmath=True, error_model="numpy")
def _mix(factors: Array, rows: Array, out: Array) -> None:
    """out = factors · rows, four rows at a time, skipping the zeros of a banded matrix."""
    count, whole = len(factors), len(factors) // 4 * 4
    for n in range(len(out)):
        out[n] = 0
    for k in range(0, whole, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        if a != 0 or b != 0 or c != 0 or d != 0:
            for n in range(len(out)):
                out[n] += (
                    a * rows[k, n] + b * rows[k + 1, n] + c * rows[k + 2, n] + d * rows[k + 3, n]
                )
    for k in range(whole, count):
        for n in range(len(out)):
            out[n] += factors[k] * rows[k, n]


@_kernel
def product(matrix: Array, stack: Array, out: Array) -> None:
    """Unlike BLAS's, its sums do not depend on the number of threads."""
    for task in prange(len(stack) * len(matrix)):
        index, row = np.int64(task) // len(matrix), np.int64(task) % len(matrix)
        _mix(matrix[row], stack[index], out[index, row])


@_kernel
def filtered_residual(
    projected: Array, measured: Array, weights: Array, ramp: Array, views: Array, out: Array
) -> None:
    """W R W (Ax − p) for some views. `projected` is overwritten."""
    count, columns, rows = projected.shape
    for task in prange(count * columns):
        index, u = np.int64(task) // columns, np.int64(task) % columns
        line = projected[index, u]
        target = measured[views[index], u]
        weight = weights[views[index], u]
        for v in range(rows):
            line[v] = weight[v] * (line[v] - target[v])
    for task in prange(count * columns):
        index, u = np.int64(task) // columns, np.int64(task) % columns
        line, weight = out[index, u], weights[views[index], u]
        _mix(ramp[u], projected[index], line)
        for v in range(rows):
            line[v] *= weight[v]
