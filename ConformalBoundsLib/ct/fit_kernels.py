"""The regulariser's gradient and the optimiser's step, for the CPU.

Why they are fast: each is one or two vectorised passes over memory, where the same arithmetic on
whole arrays takes a dozen.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from ConformalBoundsLib.volume import Array

_kernel = njit(parallel=True, fastmath=True, cache=True, error_model="numpy")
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
            here, right, back = (
                volume[i, j],
                volume[min(i + 1, nx - 1), j],
                volume[i, min(j + 1, ny - 1)],
            )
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
