"""The heart's network: a small U-Net. It is trained with torch, and runs here on BLAS alone.

Arrays are [batch, x, y, z, channel]. `forward` works on numpy's arrays and on torch's.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ConformalBoundsLib.convolution import convolved, folded, stored_weights, unfolded
from ConformalBoundsLib.volume import Array

WEIGHTS = Path(__file__).with_name("heart.npz")
VOXEL_MM, SHAPE = 4.0, (64, 48, 56)
WINDOWS_HU = ((-1000, 400), (-160, 160))
VOTE_MM = 30.0  # the unit of the second output
WIDTHS = (32, 48, 64)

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
        x = layer(f"down{level}", folded(x), width, 1).clip(min=0)
        x = refined(f"down{level}", x, level + 1)
        skips.append(x)
    for level in (1, 0):
        x = unfolded(layer(f"up{level}", x, 8 * WIDTHS[level], 1)) + skips[level]
        x = refined(f"up{level}", x.clip(min=0), level + 1)
    return layer("out", x, 2, 1)


def predict(hu: Array) -> Array:
    """The two outputs for one window of `SHAPE`."""
    weights = stored_weights(WEIGHTS)

    def layer(name: str, x: Array, *_: int) -> Array:
        return convolved(x, weights[name], weights[f"{name}.bias"])

    return np.asarray(forward(channels(hu.astype(np.float32))[None], layer)[0])
