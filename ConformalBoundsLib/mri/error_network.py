"""Predicts each pixel's absolute error from what a frozen reconstructor gives (Wang et al.)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.quality import BLUR_PIXELS
from ConformalBoundsLib.mri.rehearsal import unseen

USUAL_ERROR, LEAST_ERROR = 0.02, 2e-4  # as shares of bright tissue
SHARP_SHARE = 0.1  # more of it shortens the intervals, but speckles the map


@dataclass(frozen=True, eq=False)
class Prediction:
    """The part of the residual that can be foreseen, and the mean size of the rest."""

    signed: Tensor
    spread: Tensor

    @property
    def sizes(self) -> Tensor:
        return torch.hypot(self.signed, self.spread)

    @property
    def error(self) -> Tensor:
        return torch.lerp(blurred(self.sizes), self.sizes, SHARP_SHARE)


class ErrorNetwork(nn.Module):
    """Two scales: edges decide the error nearby, and aliasing decides it over a region."""

    def __init__(self, feature_count: int, filters: int) -> None:
        super().__init__()

        def block(inputs: int, size: int = 3, dilation: int = 1) -> nn.Module:
            convolution = nn.Conv2d(inputs, filters, size, padding="same", dilation=dilation)
            nn.init.kaiming_normal_(convolution.weight)
            return nn.Sequential(convolution, nn.ReLU(inplace=True))

        self.fine = nn.Sequential(block(2 * feature_count + 19, 1), block(filters))
        self.coarse = nn.Sequential(*(block(filters, dilation=d) for d in (1, 2, 4)))
        self.last = nn.Sequential(block(filters), nn.Conv2d(filters, 2, 3, padding=1))
        nn.init.zeros_(self.last[1].get_parameter("weight"))

    def forward(self, inputs: Tensor, clue: Tensor) -> Prediction:
        """`clue` is a first estimate of the signed residual."""
        fine = self.fine(inputs)
        coarse = self.coarse(functional.avg_pool2d(fine, 2))
        both = fine + functional.interpolate(coarse, fine.shape[-2:], mode="bilinear")
        correction, level = (0.3 * self.last(both)).unbind(dim=1)
        spread = USUAL_ERROR * level.clamp(max=5).exp() + LEAST_ERROR
        return Prediction(clue + USUAL_ERROR * correction, spread)


def stacked_inputs(
    measured: Measured, image: Tensor, features: list[Tensor], clues: list[Tensor]
) -> Tensor:
    """All that the network sees, as channels of about unit size."""
    detail, rough = 5 * (image - blurred(image, 1)), measured.zero_filled.abs()
    share = measured.encoding.mask.float().mean()
    is_lines = float(len(measured.encoding.mask) == 1)
    plain = [image, detail, detail.abs(), 3 * (image - rough)]
    plain += [torch.ones_like(image) * value for value in (4 * share, is_lines)]
    plain += _unseen(measured, image, detail / 5)
    plain += [form for clue in clues for form in (40 * clue, 40 * clue.abs(), _level(clue))]
    inputs = torch.cat([torch.stack(plain, dim=1), *features, *(f.abs() for f in features)], dim=1)
    return inputs.contiguous(memory_format=torch.channels_last)


def _unseen(measured: Measured, image: Tensor, detail: Tensor) -> list[Tensor]:
    """What the scan cannot see of the image, and of random detail as strong as the image's."""
    pattern = torch.randn(image.shape[1:], generator=torch.Generator().manual_seed(0))
    own = unseen(measured, image)
    other = unseen(measured, blurred(detail.abs(), 1) * pattern.to(image.device))
    return [10 * own, 10 * own.abs(), _level(own), _level(other)]


def _level(signed: Tensor) -> Tensor:
    return (blurred(signed.abs()) + 1e-3).log() + 4


def blurred(images: Tensor, sigma: float = BLUR_PIXELS) -> Tensor:
    reach = round(3 * sigma)
    taps = torch.exp(-0.5 * (torch.arange(-reach, reach + 1, device=images.device) / sigma) ** 2)
    taps, padded = taps / taps.sum(), functional.pad(images[:, None], [reach] * 4, "replicate")
    return functional.conv2d(
        functional.conv2d(padded, taps.view(1, 1, -1, 1)), taps.view(1, 1, 1, -1)
    )[:, 0]


def error_loss(prediction: Prediction, residual: Tensor, weights: Tensor) -> Tensor:
    """Laplace's likelihood of the signed residual, and of the blurred absolute one.

    A squared term on the second gives the large errors their weight.
    """
    left = (residual - prediction.signed).abs()
    size, smooth = blurred(residual.abs()), blurred(prediction.sizes)
    likelihoods = left / prediction.spread + prediction.spread.log()
    likelihoods += 2 * (size / smooth + smooth.log())
    misfit = (weights * (smooth - size).square()).mean()
    return (weights * likelihoods).mean() + 0.5 * (misfit + 1e-7).log()
