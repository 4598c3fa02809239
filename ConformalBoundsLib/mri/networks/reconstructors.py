"""The interface of a reconstructor, and two reconstructors: SENSE and MoDL."""

import math
from itertools import pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.settings import ModelSettings


class Reconstruction(NamedTuple):
    """`image` has the magnitudes, (slices, rows, columns). Coils and features add a second axis.

    `doubt` is a network's own guess at the size of its error, if it makes one.
    """

    image: Tensor
    coils: Tensor
    features: list[Tensor]
    doubt: Tensor | None = None


class Reconstructor(Protocol):
    """With `averages`, the image is the mean of two runs, one of them upside down."""

    feature_count: int
    averages: bool

    def __call__(self, measured: Measured) -> Reconstruction: ...


def _channels(image: Tensor) -> Tensor:
    return torch.view_as_real(image).permute(0, 3, 1, 2)


def _finished(measured: Measured, image: Tensor, features: list[Tensor]) -> Reconstruction:
    coils = measured.encoding.maps * image[:, None]
    return Reconstruction(measured.brightness(coils), coils, features)


class Sense(nn.Module):
    """Regularised SENSE. It learns nothing, and has no features."""

    feature_count, averages = 0, False

    def forward(self, measured: Measured) -> Reconstruction:
        start = measured.zero_filled
        image = measured.encoding.solve(start, torch.zeros_like(start), 0.005, 20)
        return _finished(measured, image, [])


class Modl(nn.Module):
    """Aggarwal et al., 2019: one denoiser D, and x ← argmin ‖Ax − y‖² + λ‖x − D(x)‖², in turn."""

    averages = False

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        widths = [2, *[settings.filters] * (settings.layers - 1)]
        layers = [
            (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(inplace=True)) for a, b in pairwise(widths)
        ]
        self.hidden = nn.Sequential(*(layer for pair in layers for layer in pair))
        self.noise = nn.Conv2d(settings.filters, 2, 3, padding=1)
        for convolution, _ in layers:
            nn.init.kaiming_normal_(convolution.weight)
        for parameter in self.noise.parameters():
            nn.init.zeros_(parameter)
        self.log_weight = nn.Parameter(torch.tensor(math.log(0.05)))
        self.iterations, self._solver_steps = settings.iterations, settings.solver_steps
        self.feature_count = 4 * settings.iterations + settings.filters

    def forward(self, measured: Measured) -> Reconstruction:
        """The features are what each iteration's two steps changed, and the last activations."""
        encoding, start, weight = measured.encoding, measured.zero_filled, self.log_weight.exp()
        image, features = encoding.solve(start, start, weight, self._solver_steps), []
        for _ in range(self.iterations):
            hidden = self.hidden(_channels(image))
            noise = 0.1 * self.noise(hidden).float()
            denoised = image - torch.view_as_complex(noise.permute(0, 2, 3, 1).contiguous())
            image = encoding.solve(start, denoised, weight, self._solver_steps)
            features += [20 * noise, 20 * _channels(image - denoised)]
        return _finished(measured, image, [*features, hidden.float()])
