"""The default reconstructor: MoDL's loop, with a network that also says how sure it is.

    z, f = D(x),   x ← argmin ‖Ax − y‖² + λ ‖(x − z) / f‖²

The freedom f has a value for each pixel's real and imaginary part, so the samples correct the image
where the network is unsure. The maps hold the coarse phase. So a small imaginary freedom means a
smooth phase, which the network may assume where it sees one, and nowhere else.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.blur import blurred
from ConformalBoundsLib.mri.networks.reconstructors import Reconstruction
from ConformalBoundsLib.mri.networks.unet import UNet, scan_facts, unfolded
from ConformalBoundsLib.mri.scanner.encoding import power, unit
from ConformalBoundsLib.mri.settings import ModelSettings

MAP_BLUR, PHASE_BLUR = 1 / 15, 1 / 60  # as shares of the image's width
MAP_STEP = 1.5  # above 1, because the samples show only a part of the maps' error


class Adaptive(nn.Module):
    averages = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.network = UNet(5, settings.filters, 4)
        self.finish = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 3))
        self.summary = nn.Conv2d(settings.filters, 32, 1)
        for parameter in self.finish[-1].parameters():
            nn.init.zeros_(parameter)
        self.log_weight = nn.Parameter(torch.tensor(math.log(0.02)))
        self.iterations, self._solver_steps = settings.iterations, settings.solver_steps
        self.feature_count = settings.filters // 4 + 9

    def forward(self, measured: Measured) -> Reconstruction:
        """The features are the last activations, freedom and changes, and the image itself."""
        facts, weight, state = scan_facts(measured), self.log_weight.exp(), None
        start = guess = measured.zero_filled
        image = measured.encoding.solve(start, guess, 0.05, self._solver_steps)
        for iteration in range(self.iterations):
            if iteration and iteration % 2 == 0:
                measured, turn = refined_maps(measured, image.detach())
                start, image, guess = measured.zero_filled, image * turn, guess * turn
            seen = [_parts(image) * 2, _size(image)[..., None] * 2 - 1, _parts(image - guess) * 8]
            found, state = self.network(torch.cat(seen, dim=-1), facts, state)
            guess = image + torch.view_as_complex(0.1 * found[..., :2].contiguous())
            freedom = found[..., 2:].contiguous().sigmoid()
            image = measured.encoding.solve(start, guess, weight, self._solver_steps, freedom)
        assert state is not None
        shape, coils = image.shape[1:], measured.encoding.maps * image[:, None]
        summary = unfolded(self.summary(state), *shape)
        magnitude, level = self._finished(measured, image, coils, summary)
        features = [unfolded(state, *shape), found * 2, _parts(image - guess) * 30, _parts(image)]
        features = [own.permute(0, 3, 1, 2) for own in (*features, level[..., None])]
        return Reconstruction(magnitude, coils, features, 0.02 * level.clamp(-4, 4).exp())

    def _finished(
        self, measured: Measured, image: Tensor, coils: Tensor, summary: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The magnitude, and the logarithm of its doubt.

        A full scan's image also has its coils' noise, and whatever signal the maps miss.
        The sampled part of both is known, and the rest adds about as much power for each sample.
        """
        with torch.no_grad():
            left = measured.coils - measured.encoding.sampled(coils)
            share = measured.encoding.mask.float().mean()
            missing = blurred(measured.brightness(left).square(), 4) * (1 / share - 1)
            whole = (measured.brightness(coils + left).square() + missing).sqrt()
            gain = measured.brightness(measured.encoding.maps)
            added = whole - gain * _size(image)
        plain = gain * _size(image)
        seen = torch.stack([plain, 20 * added, 20 * missing.sqrt(), image.imag.abs() * 5], dim=-1)
        found = self.finish(torch.cat([summary, seen], dim=-1)).float()
        trust, change, level = found.unbind(dim=-1)
        return plain + added * (0.5 * measured.is_noisy + trust) + 0.05 * change, level


@torch.no_grad()
def refined_maps(measured: Measured, image: Tensor) -> tuple[Measured, Tensor]:
    """Fit the maps to all the samples, smoothly, and move the image's coarse phase into them.

    The second value turns an image to the new maps' phase.
    """
    encoding, width = measured.encoding, image.shape[-1]
    maps, strength = encoding.maps, power(image)
    if maps.shape[1] > 1:
        left = measured.coils - encoding.sampled(maps * image[:, None])
        change = blurred(left * image[:, None].conj(), MAP_BLUR * width)
        step = MAP_STEP / (blurred(strength, MAP_BLUR * width) + 0.01)
        maps = unit(maps + change * step[:, None])
    phase = unit(blurred(image * strength.sqrt(), PHASE_BLUR * width)[:, None] + 1e-3)
    return replace(measured, encoding=replace(encoding, maps=maps * phase)), phase[:, 0].conj()


def _parts(image: Tensor) -> Tensor:
    return torch.view_as_real(image)


def _size(image: Tensor) -> Tensor:
    return (power(image) + 1e-8).sqrt()
