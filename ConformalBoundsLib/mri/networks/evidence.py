"""The error network's inputs: tests that the case sets itself, none of which needs a reference.

- Hold out some samples. How badly they are predicted tells the error's size in the missing ones.
- Turn the scan upside down. The physics is the same, so what changes was the network's guess.
- Rehearse: scan the reconstruction with other lines, and see what is lost.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.blur import blurred
from ConformalBoundsLib.mri.networks.reconstructors import Reconstruction, Reconstructor
from ConformalBoundsLib.mri.networks.unet import scan_facts
from ConformalBoundsLib.mri.scanner.encoding import power

OWN_CHANNELS = 16  # not counting the reconstructor's features
ONE_IN = 3  # of the samples outside the centre is held out


@dataclass(frozen=True, eq=False)
class Evidence:
    """`channels` is (slices, rows, columns, channels), each scaled to about 1."""

    image: Tensor
    channels: Tensor
    facts: Tensor


def upside_down(reconstructor: Reconstructor, measured: Measured) -> Tensor:
    return reconstructor(measured.turned()).image.flip(-2, -1)


def best_image(reconstructor: Reconstructor, measured: Measured) -> Tensor:
    """The image that `gather` gives, with none of its other work."""
    image = reconstructor(measured).image
    return (image + upside_down(reconstructor, measured)) / 2 if reconstructor.averages else image


def held_out_misfit(
    reconstructor: Reconstructor, measured: Measured
) -> tuple[Tensor, Reconstruction]:
    """The misfit as an image, scaled to all the missing samples, and what was reconstructed."""
    spare, encoding = measured.spare, measured.encoding
    held = spare & (spare.flatten().cumsum(0).view_as(spare) % ONE_IN == 0)
    without = reconstructor(measured.without(held))
    left = replace(encoding, mask=held).sampled(measured.coils - without.coils)
    scaling = ((~encoding.mask).sum() / held.sum().clamp(min=1)).sqrt()
    return measured.brightness(left) * scaling, without


def _rehearsed(reconstructor: Reconstructor, measured: Measured, coils: Tensor) -> Tensor:
    others = measured.spare.flip(-1).roll(3, -1)
    encoding = replace(measured.encoding, mask=measured.encoding.mask & ~measured.spare | others)
    noise = torch.randn(coils.shape, dtype=coils.dtype, generator=torch.Generator().manual_seed(0))
    sampled = encoding.sampled(coils + measured.noise * noise.to(coils.device))
    return reconstructor(replace(measured, encoding=encoding, coils=sampled)).image


@torch.no_grad()
def gather(reconstructor: Reconstructor, measured: Measured) -> Evidence:
    found, turned = reconstructor(measured), upside_down(reconstructor, measured)
    image = (found.image + turned) / 2 if reconstructor.averages else found.image
    missed, without = held_out_misfit(reconstructor, measured)
    changes = [
        found.image - without.image,
        power(found.coils - without.coils).sum(dim=1).sqrt(),
        2 * (found.image - turned),
        found.image - _rehearsed(reconstructor, measured, found.coils),
    ]
    unfitted = measured.brightness(measured.coils - measured.encoding.sampled(found.coils))
    detail, added = image - blurred(image, 1), image - measured.brightness(measured.coils)
    own = [2 * image - 1, 5 * added, 8 * detail, *(20 * change.abs() for change in changes)]
    own += [_level(signed, 2) for signed in (added, detail, unfitted, missed, *changes)]
    own.append(_level(missed, 12))
    features = [feature.permute(0, 2, 3, 1) for feature in found.features]
    channels = torch.cat([torch.stack(own, dim=-1), *features], dim=-1)
    return Evidence(image, channels, scan_facts(measured))


def _level(signed: Tensor, sigma: float) -> Tensor:
    return (blurred(signed.abs(), sigma) + 1e-3).log() + 4
