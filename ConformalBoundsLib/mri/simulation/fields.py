"""Random numbers and random smooth images, which the rest of the simulation is made of."""

import numpy as np
from numpy.random import Generator

from ConformalBoundsLib.volume import Array

Shape = tuple[int, ...]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def plane(shape: Shape) -> tuple[Array, Array]:
    """Positions down the rows and along the columns, each from −1 to 1. They broadcast."""
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in shape)
    return y[:, None], x[None]


def smooth_field(shape: Shape, cells: float, rng: Generator) -> Array:
    """Gaussian values of variance 1, with about `cells` bumps along the longer side."""

    def bumps(size: int) -> Array:
        positions = np.arange(size, dtype=np.float32) * np.float32(cells / max(shape))
        distances = positions[:, None] - np.arange(-1, positions[-1] + 2, dtype=np.float32)
        weights = np.exp(-np.minimum(distances**2, 25))
        return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))

    down, along = bumps(shape[0]), bumps(shape[1])
    return np.asarray(down @ rng.standard_normal((down.shape[1], along.shape[1]), "f4") @ along.T)


def rough_field(shape: Shape, cells: float, slope: float, rng: Generator) -> Array:
    """As `smooth_field`, with finer bumps too, down to three pixels. They fall as size^slope."""
    scales = cells * 3.0 ** np.arange(5)
    scales = scales[scales <= max(max(shape) / 3, cells)]
    weights = scales**-slope / np.linalg.norm(scales**-slope)
    parts = zip(weights.tolist(), scales.tolist(), strict=True)
    return np.asarray(sum(weight * smooth_field(shape, scale, rng) for weight, scale in parts))


def turned(angle: Array) -> Array:
    """exp(i · angle). NumPy's real sine and cosine are ten times faster than its complex exp."""
    return np.asarray(np.cos(angle) + 1j * np.sin(angle), np.complex64)
