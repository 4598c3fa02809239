"""A linear filter that works on each axis in turn, as a blur or a resampling does.

Why it is fast: each axis is a matrix product, but only over the matrix's band. A few planes at a
time go through all three axes, so they stay in the processor's cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PLANES, ROWS, COLUMNS = 8, 16, 32  # of the output, for each product


def filtered(
    values: Array, along_x: Array, along_y: Array, along_z: Array | None, offset: float = 0
) -> Array:
    """In float32. Each matrix is [new, old]. Without one for z, that axis stays as it is.

    `offset` is taken off first and put back last, so it is the value where a row has no weights.
    """
    shape = len(along_x), len(along_y), values.shape[2] if along_z is None else len(along_z)
    values = np.subtract(values, offset, dtype=np.float32) if offset else values
    values, out = np.ascontiguousarray(values, np.float32), np.empty(shape, np.float32)
    if not out.size:
        return out
    flat, rows = values.reshape(len(values), -1), list(_bands(along_y, ROWS))
    columns = [(new, old, band.T.copy()) for new, old, band in _bands(along_z, COLUMNS)]
    between = np.empty((PLANES, shape[1], values.shape[2]), np.float32)
    for planes, source, across in _bands(along_x, PLANES):
        part = (across @ flat[source]).reshape(len(across), *values.shape[1:])
        target = out[planes] if along_z is None else between[: len(part)]
        for new, old, band in rows:
            np.matmul(band, part[:, old], out=target[:, new])
        lines, result = target.reshape(-1, target.shape[2]), out[planes].reshape(-1, shape[2])
        for new, old, band in columns:
            np.matmul(lines[:, old], band, out=result[:, new])
        if offset:
            result += np.float32(offset)
    return out


def _bands(matrix: Array | None, size: int) -> Iterator[tuple[slice, slice, Array]]:
    """Blocks of rows, each with the columns that are not zero in it."""
    if matrix is None:
        return
    for start in range(0, len(matrix), size):
        new = slice(start, start + size)
        used = np.flatnonzero(matrix[new].any(axis=0))
        old = slice(used[0], used[-1] + 1) if len(used) else slice(0, 0)
        yield new, old, matrix[new, old]
