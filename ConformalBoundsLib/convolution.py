"""The layers of the product's small networks, which run on BLAS alone.

Arrays are [batch, x, y, z, channel]. `folded` and `unfolded` also take torch's, for training.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ConformalBoundsLib.volume import Array

GATHERED = 1024
Layer = tuple[Array, Array]  # a kernel, [2, 2, 2, in, out], and its bias


def folded(x: Any) -> Any:
    """Each 2 × 2 × 2 block becomes one voxel, with eight times the channels."""
    batch, nx, ny, nz, _ = x.shape
    blocks = x.reshape(batch, nx // 2, 2, ny // 2, 2, nz // 2, 2, -1).swapaxes(2, 3).swapaxes(3, 5)
    return blocks.reshape(batch, nx // 2, ny // 2, nz // 2, -1)


def unfolded(x: Any) -> Any:
    batch, nx, ny, nz, _ = x.shape
    blocks = x.reshape(batch, nx, ny, nz, 2, 2, 2, -1).swapaxes(3, 5).swapaxes(2, 3)
    return blocks.reshape(batch, 2 * nx, 2 * ny, 2 * nz, -1)


def refined(x: Array, layers: Sequence[Layer], threads: int = 1) -> Array:
    """x + second(relu(first(x))), for each two layers of 2 × 2 × 2. The first pads x with zeros.

    All the layers work in the same two arrays, since new memory costs as much as the products.
    """
    padded = np.ascontiguousarray(np.pad(x[0], [(1, 1)] * 3 + [(0, 0)]))
    inner, (_, ny, nz, width) = np.zeros_like(padded), padded.shape
    rectify = partial(_rectify, inner.reshape(-1, width))
    add = partial(_add, padded.reshape(-1, width)[(ny + 1) * nz + 1 :])
    for first, second in zip(layers[::2], layers[1::2], strict=True):
        _correlate(padded, *first, rectify, threads)
        _correlate(inner, *second, add, threads)
        for axis in range(3):
            padded.swapaxes(0, axis)[[0, -1]] = 0
    return padded[None, 1:-1, 1:-1, 1:-1]


def _rectify(flat: Array, rows: slice, values: Array) -> None:
    np.maximum(values, 0, out=flat[rows])


def _add(flat: Array, rows: slice, values: Array) -> None:
    flat[rows] += values


def _correlate(
    x: Array, kernel: Array, bias: Array, take: Callable[[slice, Array], None], threads: int
) -> None:
    """Give `take` each window's sum, under the flat index of the window's first voxel.

    It is fast because, once the array is flat, a window is a few runs in it. Those of a few voxels
    are gathered in the cache, for one matrix product. A window that wraps round is never used.
    """
    (nx, ny, nz, width), steps = x.shape, x.strides
    count, taps = ((nx - 2) * ny + ny - 2) * nz + nz - 1, kernel.reshape(-1, len(bias))
    windows = as_strided(x, (count, 2, 2, 2 * width), (steps[2], *steps[:2], steps[3]))

    def work(starts: Array) -> None:
        for start in starts.tolist():
            rows = slice(start, min(start + GATHERED, count))
            take(rows, windows[rows].reshape(-1, len(taps)) @ taps + bias)

    own, *others = np.array_split(np.arange(0, count, GATHERED), threads)
    with ThreadPoolExecutor(threads) as pool:
        waiting = pool.map(work, others)
        work(own)
        list(waiting)
