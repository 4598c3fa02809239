"""The heart's network. It is trained with torch, and runs here on BLAS alone."""

from pathlib import Path

import numpy as np

from ConformalBoundsLib.convolution import folded
from ConformalBoundsLib.unet import Level, Trained, UNet, stored_weights
from ConformalBoundsLib.volume import Array

WEIGHTS = Path(__file__).with_name("heart.npz")
VOXEL_MM, SHAPE = 4.0, (64, 48, 56)
WINDOWS_HU = ((-1000, 400), (-160, 160))
VOTE_MM = 30.0  # the unit of the second output
DESIGN = UNet((Level(24, 1, 1), Level(48, 2, 2), Level(64, 3)), inputs=16, outputs=2)


def channels(hu: Array) -> Array:
    """Each image of a stack through a wide window and a soft-tissue window, from −1 to 1."""
    windows = [2 * (hu.clip(a, b) - a) / (b - a) - 1 for a, b in WINDOWS_HU]
    return np.asarray(folded(np.stack(windows, axis=-1)))


def predict(hu: Array) -> Array:
    """On voxels twice as wide as those of `SHAPE`: the sac's logit, and how far up its top lies."""
    inputs = channels(hu.astype(np.float32)[None])
    return np.asarray(DESIGN(inputs, Trained(stored_weights(WEIGHTS)))[0])
