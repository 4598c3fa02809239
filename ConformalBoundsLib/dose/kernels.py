"""Trilinear interpolation for the dose engine, where it is most of the work.

Why it is fast: coordinates are computed as they are used, so no array of them is ever stored.
`scipy.ndimage.map_coordinates` is the reference.
"""

import numpy as np
from numba import njit

from ConformalBoundsLib.volume import Array

_kernel = njit(fastmath=True, cache=True, error_model="numpy")


@njit(inline="always", fastmath=True)
def _at(table: Array, x: float, y: float, z: float) -> float:
    """Beyond an edge, the value at that edge."""
    x = min(max(x, 0.0), table.shape[0] - 1.001)
    y = min(max(y, 0.0), table.shape[1] - 1.001)
    z = min(max(z, 0.0), table.shape[2] - 1.001)
    i, j, k = int(x), int(y), int(z)
    a, b, c = x - i, y - j, z - k
    total = 0.0
    for di, wi in ((0, 1 - a), (1, a)):
        for dj, wj in ((0, 1 - b), (1, b)):
            ii, jj, kk = np.uint32(i + di), np.uint32(j + dj), np.uint32(k)
            total += wi * wj * ((1 - c) * table[ii, jj, kk] + c * table[ii, jj, kk + np.uint32(1)])
    return total


@_kernel
def interpolate(table: Array, x: Array, y: Array, z: Array) -> Array:
    """A table's values at points given as fractional indices."""
    out = np.empty(len(x), np.float32)
    for n in range(len(x)):
        out[n] = _at(table, x[n], y[n], z[n])
    return out


@_kernel
def running_sums(density: Array, source: Array, rays: Array, shares: Array) -> Array:
    """For each ray, the sum of the density up to each point source + share · ray, by midpoints.

    Positions are fractional indices, and the density has a border of zeros.
    """
    out = np.empty((rays.shape[0], rays.shape[1], len(shares)), np.float32)
    nx, ny, nz = density.shape
    for i in range(rays.shape[0]):
        for j in range(rays.shape[1]):
            total = 0.0
            for n, share in enumerate(shares):
                x = source[0] + share * rays[i, j, 0]
                y = source[1] + share * rays[i, j, 1]
                z = source[2] + share * rays[i, j, 2]
                inside = 0 < x < nx - 1 and 0 < y < ny - 1 and 0 < z < nz - 1
                here = _at(density, x, y, z) if inside else 0.0
                out[i, j, n] = total + here / 2
                total += here
    return out
