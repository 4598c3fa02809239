"""A random scanner: its coils, its noise, and the phase that it gives to a magnitude image."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from ConformalBoundsLib.mri.scanner.encoding import resized
from ConformalBoundsLib.mri.scanner.fourier import to_kspace
from ConformalBoundsLib.mri.simulation import fields
from ConformalBoundsLib.mri.simulation.fields import Shape, log_uniform, turned
from ConformalBoundsLib.volume import Array

COILS = (1, 1, 1, 2, 4, 4, 6, 8, 8, 8, 8, 12, 12, 16, 20, 32)  # each entry is equally likely
NOISE = (0.002, 0.04)  # the deviation of real and imaginary parts, as a share of bright tissue
MAP_POINTS = 24


@dataclass(frozen=True, eq=False)
class Scanner:
    """The squared magnitudes of `maps` sum to 1. `shading` is the brightness that this took out.

    `mixing` turns independent noise of deviation 1 into the coils' own, for bright tissue of 1.
    """

    maps: Array
    shading: Array
    mixing: Array

    @classmethod
    def drawn(cls, shape: Shape, rng: Generator, coils: int | None = None) -> "Scanner":
        coils = coils or int(rng.choice(COILS))
        maps = _loop_fields(shape, coils, rng)
        size = np.sqrt((maps.real**2 + maps.imag**2).sum(axis=0))
        coupling = rng.standard_normal((coils, coils, 2)) @ [1, 1j] / np.sqrt(coils)
        mixing = np.eye(coils) + rng.uniform(0, 0.3) * coupling
        mixing *= np.exp(rng.normal(0, 0.15, (coils, 1))) * log_uniform(rng, *NOISE)
        return cls(maps * (1 / size), size / np.median(size), mixing.astype(np.complex64))

    def kspace(self, image: Array, bright: float, rng: Generator) -> Array:
        """All of a complex image's k-space, (coils, rows, columns)."""
        noise = rng.standard_normal((len(self.maps), 2 * image.size), "f4").view(np.complex64)
        noise = (bright * self.mixing) @ noise
        return np.asarray(to_kspace(self.maps * image) + noise.reshape(self.maps.shape))


def _loop_fields(shape: Shape, coils: int, rng: Generator) -> Array:
    """Each loop is a softened magnetic dipole that faces the body, in or beside the slice.

    The loops lie all around, along one side, or in two plates.
    """
    places = (np.arange(coils) + rng.normal(0, 0.15, coils)) / coils
    layouts = [2 * places, places * rng.uniform(0.7, 1.4), 1.2 * places + 0.4 * (places >= 0.5)]
    angles = np.pi * (layouts[rng.choice(3, p=[0.7, 0.1, 0.2])] + 2 * rng.random())[:, None, None]
    height, width = np.divide(shape, max(shape)).tolist()
    y, x = fields.plane((MAP_POINTS, MAP_POINTS))
    loops = rng.uniform(1.05, 1.6) * (width * np.cos(angles) + 1j * height * np.sin(angles))
    offset, facing = width * x + 1j * height * y - loops, np.exp(1j * angles)
    beside = rng.normal(0, rng.uniform(0, 0.6), angles.shape)
    radius = rng.uniform(0.3, 0.9) * (8 / max(coils, 2)) ** 0.25
    squares = np.abs(offset) ** 2 + beside**2 + radius**2
    along = (offset * facing.conj()).real
    field = (3 * along * offset + facing * (3 * radius**2 - squares)) * squares**-2.5
    delay = rng.uniform(0, 2) * np.sqrt(squares) + rng.uniform(0, 2 * np.pi, angles.shape)
    field = field.conj() * np.exp(1j * delay + rng.normal(0, 0.15, angles.shape))
    return resized(torch.tensor(field, dtype=torch.complex64), shape).numpy()


def with_phase(magnitude: Array, bright: float, rng: Generator) -> Array:
    """A complex image. Its phase wraps, and may be anything from almost flat to rough.

    It has a ramp from the echo's timing, bumps from the main field, jumps where fat meets water,
    and fast turns beside air.
    """
    shape, (y, x) = magnitude.shape, fields.plane(magnitude.shape)
    phase = np.pi * (rng.normal(0, rng.choice([0.5, 3])) * y + rng.normal(0, 0.6) * x)
    phase = phase + rng.uniform(0, 2) * fields.smooth_field(shape, 2, rng) + rng.uniform(0, 7)
    roughness = log_uniform(rng, 0.03, 1)
    phase += roughness * fields.rough_field(shape, 5, rng.uniform(0.7, 1.6), rng)
    if rng.random() < 0.6:
        is_fat = magnitude / bright + 0.15 * fields.smooth_field(shape, 6, rng)
        is_fat = np.clip((is_fat - rng.uniform(0.5, 1.1)) * 6, 0, 1)
        if rng.random() < 0.5:
            is_fat = np.clip((np.hypot(y, x) - rng.uniform(0.6, 0.85)) * 20, 0, 1)
            is_fat *= np.clip(magnitude / bright * 4 - 1, 0, 1)
        phase += is_fat * log_uniform(rng, 0.1, np.pi) * int(rng.choice([1, -1]))
    for _ in range(rng.integers(3)):
        squares = (y - rng.uniform(-0.8, 0.8)) ** 2 + (x - rng.uniform(-0.8, 0.8)) ** 2
        phase += rng.normal(0, 4 * roughness) / (1 + squares / rng.uniform(0.05, 0.25) ** 2) ** 1.5
    return np.asarray(magnitude * turned(phase))
