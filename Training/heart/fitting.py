"""The pairs of images that the heart's network learns from, and its loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ConformalBoundsLib.anatomy.embedded import network
from ConformalBoundsLib.volume import Array
from Training.heart.patients import Patient
from Training.heart.variations import AXES_MM, varied

PAIRS_IN_A_STEP = 3


def pair(patient: Patient, rng: np.random.Generator) -> Sequence[Array]:
    own = varied(patient, rng)
    inputs = network.channels(own.images.astype(np.float32))
    return inputs, own.sac, own.top_mm - AXES_MM[2], own.imaged


def loss(outputs: Tensor, sac: Tensor, below_mm: Tensor, imaged: Tensor) -> Tensor:
    """Each CT's outputs are followed by its reconstruction's."""
    outputs, sac = outputs.unflatten(0, (-1, 2)), sac[:, None]
    below_mm, imaged = below_mm[:, None, None, None], imaged[:, None, None, None]
    # Just above its top, the sac may end or go on. The vote ends it.
    known, sac = ((below_mm > -10) | (below_mm < -35)) * imaged, sac * (below_mm > -30)
    logits = _doubled(outputs[..., 0])
    entropy = functional.binary_cross_entropy_with_logits(logits, sac.expand_as(logits), known)
    found, wanted, space = logits.sigmoid() * known, sac * known, (2, 3, 4)
    dice = 2 * (found * wanted).sum(space) / (found + wanted).sum(space)
    # A reconstruction must give its CT's heart, or the intervals grow.
    excess = found[:, 0] - found[:, 1]
    apart = (excess.abs().sum() + excess.sum((1, 2, 3)).abs().sum()) / wanted.sum()

    voters = sac * imaged * torch.exp(-0.5 * (below_mm / network.VOTE_MM) ** 2) + 1e-9
    errors = _doubled(outputs[..., 1]) - below_mm / network.VOTE_MM
    each = (errors.abs() * voters).sum(space) / voters.sum(space)
    mean = (errors * voters).sum(space) / voters.sum(space)
    unlike = 0.6 * apart + 0.7 * (mean[:, 0] - mean[:, 1]).abs().mean()
    return 4 * entropy + (1 - dice.mean()) + 0.35 * each.mean() + unlike


def _doubled(values: Tensor) -> Tensor:
    """Linear interpolation onto the input's voxels, one axis at a time, which is fast."""
    for _ in range(3):
        identity = torch.eye(values.shape[2], device=values.device)[None]
        weights = functional.interpolate(identity, scale_factor=2, mode="linear")[0]
        values = torch.tensordot(values, weights, dims=([2], [0]))
    return values
