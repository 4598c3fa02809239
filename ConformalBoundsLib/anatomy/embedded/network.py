"""The heart's network: a small U-Net. It is trained with torch, and runs here on BLAS alone.

Arrays are [batch, x, y, z, channel]. `forward` works on numpy's arrays and on torch's.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ConformalBoundsLib.volume import Array

WEIGHTS = Path(__file__).with_name("heart.npz")
VOXEL_MM, SHAPE = 4.0, (64, 48, 56)
WINDOWS_HU = ((-1000, 400), (-160, 160))
VOTE_MM = 30.0  # the unit of the second output
WIDTHS = (32, 48, 64)
GATHERED = 256

Layer = Callable[[str, Any, int, int], Any]
"""Takes a name, the input, the number of output channels, and the kernel's side."""


def channels(hu: Array) -> Array:
    """The image through a wide window and a soft-tissue window, each from −1 to 1."""
    return np.stack([2 * (hu.clip(a, b) - a) / (b - a) - 1 for a, b in WINDOWS_HU], axis=-1)


def forward(x: Any, layer: Layer) -> Any:
    """On voxels twice as wide as the input's: the sac's logit, and how far above its top lies."""

    def refined(name: str, x: Any, times: int) -> Any:
        for step in range(times):
            x = (x + layer(f"{name}.{step}", x, x.shape[-1], 3)).clip(min=0)
        return x

    skips = []
    for level, width in enumerate(WIDTHS):
        x = layer(f"down{level}", _folded(x), width, 1).clip(min=0)
        x = refined(f"down{level}", x, level + 1)
        skips.append(x)
    for level in (1, 0):
        x = _unfolded(layer(f"up{level}", x, 8 * WIDTHS[level], 1)) + skips[level]
        x = refined(f"up{level}", x.clip(min=0), level + 1)
    return layer("out", x, 2, 1)


def _folded(x: Any) -> Any:
    """Each 2 × 2 × 2 block becomes one voxel, with eight times the channels."""
    batch, nx, ny, nz, _ = x.shape
    blocks = x.reshape(batch, nx // 2, 2, ny // 2, 2, nz // 2, 2, -1).swapaxes(2, 3).swapaxes(3, 5)
    return blocks.reshape(batch, nx // 2, ny // 2, nz // 2, -1)


def _unfolded(x: Any) -> Any:
    batch, nx, ny, nz, _ = x.shape
    blocks = x.reshape(batch, nx, ny, nz, 2, 2, 2, -1).swapaxes(3, 5).swapaxes(2, 3)
    return blocks.reshape(batch, 2 * nx, 2 * ny, 2 * nz, -1)


@cache
def _weights() -> dict[str, Array]:
    with np.load(WEIGHTS) as file:
        return {name: file[name].astype(np.float32) for name in file if name != "patients"}


def predict(hu: Array) -> Array:
    """The two outputs for one window of `SHAPE`."""
    weights = _weights()

    def layer(name: str, x: Array, *_: int) -> Array:
        return convolved(x[0], weights[name])[None] + weights[f"{name}.bias"]

    return np.asarray(forward(channels(hu.astype(np.float32))[None], layer)[0])


def convolved(x: Array, kernel: Array) -> Array:
    """Correlate [x, y, z, in] with [side, side, side, in, out], with zeros beyond the edge.

    It is fast because, once the padded array is flat, a voxel's neighbours are nine runs in it.
    Those of a few voxels are gathered in the cache, for one matrix product.
    """
    side, (nx, ny, nz, _) = len(kernel), x.shape
    if side == 1:
        return (x.reshape(nx * ny * nz, -1) @ kernel[0, 0, 0]).reshape(nx, ny, nz, -1)
    # One border of zeros serves both ends of a row, and the extra slab serves the last rows.
    padded = np.pad(np.ascontiguousarray(x), ((1, 3), (1, 0), (1, 0), (0, 0)))
    count, steps = nx * (ny + 1) * (nz + 1), padded.strides
    around = as_strided(padded, (count, 3, 3, 3 * x.shape[3]), (steps[2], *steps[:2], steps[3]))
    taps, total = (
        kernel.reshape(-1, kernel.shape[4]),
        np.empty((count, kernel.shape[4]), np.float32),
    )
    for start in range(0, count, GATHERED):
        some = slice(start, start + GATHERED)
        np.matmul(around[some].reshape(-1, len(taps)), taps, out=total[some])
    return total.reshape(nx, ny + 1, nz + 1, -1)[:, :ny, :nz]
