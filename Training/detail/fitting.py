"""The patches that the detail network learns from, and its loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ConformalBoundsLib.convolution import unfolded
from ConformalBoundsLib.ct.reconstructors import detail
from ConformalBoundsLib.volume import Array
from Training.detail.examples import Example

PATCH, PATCHES_IN_A_STEP = (40, 40, 32), 4
LEAST_DEVIATION = 0.05  # in the network's unit; air would otherwise take all its attention


class Patches:
    """A `learning.Draw`."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._usable = [own for own in examples if np.greater_equal(own.truth.shape, PATCH).all()]
        self._sizes = [np.std(_lost(own.truth, own.evidence.fit)) for own in self._usable]

    def __call__(self, rng: np.random.Generator) -> Sequence[Array]:
        index = rng.integers(len(self._usable))
        return *_patch(self._usable[index], rng), np.asarray(self._sizes[index])


def _patch(example: Example, rng: np.random.Generator) -> tuple[Array, Array]:
    """The input, and what the fit has lost. Total variation lets x and y swap, but not flip."""
    evidence, shape = example.evidence, np.array(example.truth.shape)
    while True:
        first = (rng.integers(shape) - np.array(PATCH) // 2).clip(0, shape - PATCH)
        box = tuple(slice(start, start + size) for start, size in zip(first, PATCH, strict=True))
        if rng.random() < 0.1 + 3 * example.truth[box].mean():  # mostly air is mostly skipped
            break
    order = (0, 1, 2) if rng.random() < 0.5 else (1, 0, 2)
    own = evidence.each(lambda values: values[box].transpose(order))
    return detail.channels(own), _lost(example.truth[box].transpose(order), own.fit)


def _lost(truth: Array, fit: Array) -> Array:
    """In the network's unit. Nothing is lost inside metal, which is left as it was fitted."""
    return (truth.clip(0, detail.METAL) - fit.clip(0, detail.METAL)) / np.float32(detail.UNIT)


def loss(outputs: Tensor, lost: Tensor, sizes: Tensor) -> Tensor:
    """Squares are for edges and bone, and absolute values for soft tissue.

    Errors are divided by their example's own size, so that a clean scan counts like a noisy one.
    """
    corrections, log_deviation = unfolded(outputs).unbind(-1)
    errors = corrections - lost
    relative = errors / sizes[:, None, None, None]
    squares = errors.detach() ** 2 + LEAST_DEVIATION**2
    surprise = log_deviation + squares * torch.exp(-2 * log_deviation) / 2
    return relative.square().mean() + relative.abs().mean() + 0.1 * surprise.mean()
