"""Predicts each pixel's absolute error from what a frozen reconstructor gives (Wang et al.)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.quality import BLUR_PIXELS

USUAL_ERROR, LEAST_ERROR = 0.02, 2e-4  # as shares of bright tissue
SMOOTH_PIXELS = 1.5


class ErrorNetwork(nn.Module):
    """Two scales: edges decide the error nearby, and aliasing decides it over a region."""

    def __init__(self, feature_count: int, filters: int) -> None:
        super().__init__()

        def block(inputs: int, size: int = 3, dilation: int = 1) -> nn.Module:
            convolution = nn.Conv2d(inputs, filters, size, padding="same", dilation=dilation)
            nn.init.kaiming_normal_(convolution.weight)
            return nn.Sequential(convolution, nn.ReLU(inplace=True))

        self.fine = nn.Sequential(block(2 * feature_count + 10, 1), block(filters))
        self.coarse = nn.Sequential(*(block(filters, dilation=d) for d in (1, 2, 4)))
        self.last = nn.Sequential(block(filters), nn.Conv2d(filters, 1, 3, padding=1))
        nn.init.zeros_(self.last[1].get_parameter("weight"))

    def forward(self, measured: Measured, image: Tensor, features: list[Tensor]) -> Tensor:
        detail, rough = 5 * (image - blurred(image, 1)), measured.zero_filled.abs()
        share = measured.encoding.mask.float().mean()
        is_lines = float(len(measured.encoding.mask) == 1)
        plain = [image, detail, detail.abs(), 3 * (image - rough)]
        plain += [torch.ones_like(image) * value for value in (4 * share, is_lines)]
        plain += _unseen(measured, image, detail / 5)
        inputs = torch.cat(
            [torch.stack(plain, dim=1), *features, *(f.abs() for f in features)], dim=1
        )
        fine = self.fine(inputs.contiguous(memory_format=torch.channels_last))
        coarse = self.coarse(functional.avg_pool2d(fine, 2))
        both = fine + functional.interpolate(coarse, fine.shape[-2:], mode="bilinear")
        level = blurred(0.3 * self.last(both)[:, 0], SMOOTH_PIXELS)
        return USUAL_ERROR * level.clamp(max=5).exp() + LEAST_ERROR


def _unseen(measured: Measured, image: Tensor, detail: Tensor) -> list[Tensor]:
    """What the scan cannot see of the image, and of random detail as strong as the image's."""
    pattern = torch.randn(image.shape[1:], generator=torch.Generator().manual_seed(0))
    probes = image, blurred(detail.abs(), 1) * pattern.to(image.device)
    nothing = torch.zeros_like(measured.zero_filled)
    own, other = (measured.encoding.solve(nothing, nothing + p, 0.003, 8).real for p in probes)
    return [10 * own, 10 * own.abs(), *((blurred(p.abs()) + 1e-3).log() + 4 for p in (own, other))]


def blurred(images: Tensor, sigma: float = BLUR_PIXELS) -> Tensor:
    reach = round(3 * sigma)
    taps = torch.exp(-0.5 * (torch.arange(-reach, reach + 1, device=images.device) / sigma) ** 2)
    taps, padded = taps / taps.sum(), functional.pad(images[:, None], [reach] * 4, "replicate")
    return functional.conv2d(
        functional.conv2d(padded, taps.view(1, 1, -1, 1)), taps.view(1, 1, 1, -1)
    )[:, 0]


def error_loss(predicted: Tensor, residual: Tensor, weights: Tensor) -> Tensor:
    """Laplace's likelihood, whose best scale is the mean absolute residual, here partly blurred."""
    return (
        weights * ((0.3 * residual + 0.7 * blurred(residual)) / predicted + predicted.log())
    ).mean()
