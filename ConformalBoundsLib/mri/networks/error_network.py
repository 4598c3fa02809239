"""Predict each pixel's absolute error from a frozen reconstructor's output (Wang et al.)."""

import torch
from torch import Tensor, nn

from ConformalBoundsLib.mri.blur import blurred
from ConformalBoundsLib.mri.networks.evidence import OWN_CHANNELS, Evidence
from ConformalBoundsLib.mri.networks.unet import UNet
from ConformalBoundsLib.mri.region import TISSUE_ABOVE

USUAL_ERROR, LEAST_ERROR = 0.02, 2e-4  # as shares of bright tissue
SHARP_SHARE = 0.25  # left unblurred; more gives shorter intervals, but a speckled map


class ErrorNetwork(nn.Module):
    def __init__(self, feature_count: int, filters: int) -> None:
        super().__init__()
        self.network = UNet(OWN_CHANNELS + feature_count, filters, 1)

    def forward(self, evidence: Evidence) -> Tensor:
        """The expected size of each pixel's error."""
        level = self.network(evidence.channels, evidence.facts)[0][..., 0]
        return USUAL_ERROR * (0.3 * level).clamp(max=5).exp() + LEAST_ERROR


def error_map(sizes: Tensor) -> Tensor:
    return torch.lerp(blurred(sizes), sizes, SHARP_SHARE)


def error_loss(sizes: Tensor, residual: Tensor, image: Tensor) -> Tensor:
    """The Laplace likelihood of the residual, and the squared misfit of the two when blurred."""
    weights = 0.2 + (blurred(image) > TISSUE_ABOVE)
    likelihood = residual.abs() / sizes + sizes.log()
    misfit = (weights * blurred(sizes - residual.abs()).square()).mean()
    return (weights * likelihood).mean() + 0.25 * (misfit + 1e-7).log()
