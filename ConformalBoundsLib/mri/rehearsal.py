"""Clues to a reconstruction's error, from scans of images that are known.

A reconstructor loses again much of what it lost the first time. So scanning its own output with the
same coils and mask, and reconstructing that, shows where the error lies and with what sign.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.reconstructors import Reconstructor

WEIGHT, SOLVER_STEPS = 0.003, 8
FIRST_LOSS = 2.0  # about how many times the second loss it is


@torch.no_grad()
def clues(reconstructor: Reconstructor, measured: Measured, image: Tensor) -> list[Tensor]:
    """Three signed estimates of the image less the truth."""
    encoding, nothing = measured.encoding, torch.zeros_like(measured.zero_filled)

    def loss_of(known: Tensor) -> Tensor:
        kspace = encoding.forward(nothing + known)
        scan = replace(
            measured, kspace=kspace, zero_filled=encoding.adjoint(kspace), reference=None
        )
        return reconstructor(scan)[0] - known

    again = loss_of(image)
    restored = nothing + (image - FIRST_LOSS * again).clamp(min=0)
    sharper = encoding.solve(measured.zero_filled, restored, WEIGHT, SOLVER_STEPS).abs()
    return [again, image - sharper, loss_of(sharper)]


@torch.no_grad()
def unseen(measured: Measured, image: Tensor) -> Tensor:
    """The part of an image that the scan cannot see."""
    nothing = torch.zeros_like(measured.zero_filled)
    return measured.encoding.solve(nothing, nothing + image, WEIGHT, SOLVER_STEPS).real
