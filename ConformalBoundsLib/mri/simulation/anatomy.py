"""Other anatomy for training: a slice in another contrast, size and place, or an invented one.

A network that saw only one site's brains would draw brains into knees.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from ConformalBoundsLib.mri.simulation.fields import (
    Shape,
    log_uniform,
    plane,
    rough_field,
    smooth_field,
)
from ConformalBoundsLib.volume import Array

INVENTED_SHARE = 0.25


def other_anatomy(image: Array, shape: Shape, rng: Generator) -> Array:
    """A magnitude image of this shape, in which bright tissue is about 1."""
    if rng.random() < INVENTED_SHARE or not image.any():
        found = _invented(shape, rng)
    else:
        found = _other_contrast(_moved(image / bright_tissue(image), shape, rng), rng)
    found = _with_inclusions(found, rng)
    grain = rough_field(shape, max(shape) / 10, 0.3, rng) * log_uniform(rng, 0.01, 0.12)
    shading = smooth_field(shape, 2, rng) * rng.uniform(0, 0.3)
    return np.asarray(found * np.exp(grain + shading), np.float32)


def bright_tissue(image: Array) -> float:
    return float(np.quantile(image, 0.98)) or float(image.max()) or 1.0


def _turned_plane(shape: Shape, angle: float) -> tuple[Array, Array]:
    """Positions in pixels from the middle, along two axes that are turned by the angle."""
    y, x = (axis * (n / 2) for axis, n in zip(plane(shape), shape, strict=True))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return cos * y + sin * x, cos * x - sin * y


def _moved(image: Array, shape: Shape, rng: Generator) -> Array:
    """Turned, bent and resized. Some are repeated side by side, to keep the detail fine."""
    is_repeated = rng.random() < 0.2
    is_across = (shape[0] > shape[1]) != (image.shape[0] > image.shape[1])
    angle = np.pi * (rng.integers(2) + is_across / 2) + rng.normal(0, rng.choice([0.08, 0.8]))
    zoom = np.sqrt(np.prod(shape) / image.size) * rng.uniform(0.75, 1.2)
    zoom, bend = (min(zoom, rng.uniform(1.2, 2)) if is_repeated else zoom), rng.uniform(0, 0.04)
    positions = [
        axis * float(2 / (zoom * n) * rng.uniform(0.92, 1.08))
        + bend * smooth_field(shape, 5, rng)
        + rng.normal(0, 0.5 if is_repeated else 0.05)
        for axis, n in zip(_turned_plane(shape, angle), image.shape, strict=True)
    ]
    grid = torch.tensor(np.stack([positions[1] * int(rng.choice([1, -1])), positions[0]], -1))
    source, beyond = torch.tensor(image)[None, None], "reflection" if is_repeated else "zeros"
    around = functional.avg_pool2d(source, 3, 1, 1, count_include_pad=False)
    sharpened = source + rng.uniform(0, 0.8) * (source - around)
    moved = functional.grid_sample(sharpened, grid[None], "bicubic", beyond, align_corners=False)
    return moved[0, 0].clamp(min=0).numpy()


def _other_contrast(image: Array, rng: Generator) -> Array:
    """Give each brightness another. A steep part of the curve also sharpens the edges there."""
    levels = np.array([0, 0.08, *np.sort(rng.uniform(0.15, 1.05, 4)), 1.2, 4])
    if rng.random() < 0.65:
        values = levels ** rng.uniform(0.8, 1.8) * np.exp(rng.normal(0, 0.12, 8))
    else:
        values = np.array([0, rng.uniform(0, 0.1), *rng.uniform(0.1, 1, 5), 1.5])
    found = np.interp(image, levels, values).astype(np.float32)
    # Fat under the skin is often the brightest tissue.
    inside = torch.tensor(image > 0.1, dtype=torch.float32)[None, None]
    coarse = functional.avg_pool2d(functional.avg_pool2d(inside, 4), 7, 1, 3)
    depth = functional.interpolate(coarse, image.shape, mode="bilinear")[0, 0].numpy()
    return np.asarray(found * (1 + rng.uniform(-0.3, 1.5) * np.minimum(3 * (1 - depth), 1)))


def _step(level: Array) -> Array:
    """1 where the level is above 0, with an edge that is about a pixel wide."""
    slope = np.hypot(*np.gradient(level)) + 1e-6
    return np.asarray(np.clip(level / slope + 0.5, 0, 1))


def _invented(shape: Shape, rng: Generator) -> Array:
    """A body with layers under its skin, and organs, folds and thin walls inside."""
    y, x = plane(shape)
    radii, power = rng.uniform(0.45, 1.15, 2).tolist(), rng.uniform(2, 3)
    y, x = (y - rng.normal(0, 0.1)) / radii[0], (x - rng.normal(0, 0.08)) / min(radii[1], 1)
    depth = 1 - (np.abs(y) ** power + np.abs(x) ** power) ** (1 / power)
    depth = depth + rng.uniform(0, 0.08) * rough_field(shape, 3, 1.5, rng)
    image = np.full(shape, rng.uniform(0.2, 0.9), np.float32)
    for _ in range(rng.integers(5)):
        level = rough_field(shape, log_uniform(rng, 3, 16), rng.uniform(1, 2.5), rng)
        level -= rng.uniform(0, 1.3)
        for offset in (0, rng.uniform(0.1, 0.5))[: rng.integers(1, 3)]:
            image += _step(level - offset) * (rng.random() ** 1.5 - image)
    for edge in np.cumsum(rng.uniform(0.02, 0.1, rng.integers(4)))[::-1].tolist():
        level = edge * (1 + 0.25 * smooth_field(shape, 8, rng)) - depth
        image += _step(level) * (1.5 * rng.random() ** 1.5 - image)
    return np.asarray(image * _step(depth))


def _with_inclusions(image: Array, rng: Generator) -> Array:
    """Add sharp ellipses and bars inside the body, such as lesions, vessels and implants."""
    body = image > 0.1
    for _ in range(rng.integers(7) if body.any() else 0):
        centre = np.unravel_index(rng.choice(np.flatnonzero(body)), image.shape)
        long = log_uniform(rng, 1.5, max(image.shape) / 5)
        short, reach = log_uniform(rng, 1, long), int(1.5 * long) + 2
        box = tuple(slice(max(c - reach, 0), c + reach) for c in centre)
        u, v = _turned_plane(image[box].shape, rng.uniform(0, np.pi))
        u, v = np.abs(u) / long, np.abs(v) / short
        inside = _step(1 - (np.hypot(u, v) if rng.random() < 0.7 else np.maximum(u, v)))
        image[box] += inside * body[box] * (1.3 * rng.random() ** 1.5 - image[box])
    return image
