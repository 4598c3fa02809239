"""Turn a subject into a reconstructor's input. A fully sampled subject is undersampled first."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.mri.region import TISSUE_ABOVE
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.coils import virtual_coils
from ConformalBoundsLib.mri.scanner.encoding import Encoding, power
from ConformalBoundsLib.mri.scanner.espirit import coil_maps
from ConformalBoundsLib.mri.scanner.fourier import root_sum_of_squares, to_image
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import Sampling
from ConformalBoundsLib.mri.simulation.anatomy import bright_tissue
from ConformalBoundsLib.mri.simulation.scanner import Scanner, with_phase
from ConformalBoundsLib.volume import Array

STRIP_PIXELS, FEWEST_ROWS = 5120, 32


@dataclass(frozen=True, eq=False)
class Measured:
    """One slice, as a stack of one, in which bright tissue is about 1.

    `coils` are the zero-filled images of `VirtualCoils`. Multiply by `scale` for the subject's
    units. `spare` marks the samples outside the centre. `is_noisy` says that the full scan's image
    has noise of its own, as every measured one has.
    """

    encoding: Encoding
    coils: Tensor
    unmixing: Tensor
    spare: Tensor
    noise: float
    scale: float
    is_noisy: bool
    reference: Tensor | None

    @property
    def zero_filled(self) -> Tensor:
        """Aᴴy."""
        return self.encoding.combined(self.coils)

    def brightness(self, coils: Tensor) -> Tensor:
        """The real coils' root sum of squares, from images of the virtual ones."""
        real = (self.unmixing @ coils.flatten(2)).view_as(coils)
        return (power(real).sum(dim=1) + 1e-12).sqrt()

    def rows(self, part: slice) -> "Measured":
        """Some rows of a scan of whole lines, which are a scan in themselves."""
        maps, coils = (own[:, :, part].contiguous() for own in (self.encoding.maps, self.coils))
        encoding = replace(self.encoding, maps=maps)
        known = None if self.reference is None else self.reference[:, part]
        return replace(self, encoding=encoding, coils=coils, reference=known)

    def strip(self, seed: int) -> "Measured":
        """A few rows to learn from, about a random one, which is more likely in tissue."""
        rows, columns = self.coils.shape[-2:]
        count = max(STRIP_PIXELS // columns // 4 * 4, FEWEST_ROWS)
        if len(self.encoding.mask) > 1 or count >= rows:
            return self
        tissue = (self.zero_filled[0].abs() > TISSUE_ABOVE).sum(dim=1).cpu().numpy() + 1
        middle = np.random.default_rng(seed).choice(rows, p=tissue / tissue.sum())
        first = int(np.clip(middle - count // 2, 0, rows - count))
        return self.rows(slice(first, first + count))

    def turned(self) -> "Measured":
        """The scan of the image turned by 180°. Conjugated too, it has the same mask."""
        maps, coils = (own.flip(-2, -1).conj_physical() for own in (self.encoding.maps, self.coils))
        encoding, unmixing = replace(self.encoding, maps=maps), self.unmixing.conj_physical()
        return replace(self, encoding=encoding, coils=coils, unmixing=unmixing)

    def without(self, points: Tensor) -> "Measured":
        encoding = replace(self.encoding, mask=self.encoding.mask & ~points)
        return replace(self, encoding=encoding, coils=encoding.sampled(self.coils))


Scan = Callable[[int], Measured]  # from the number of a slice


def measure(
    kspace: Array, mask: Array, device: str, image: Array | None = None, is_full: bool = True
) -> Measured:
    """Sample one slice's k-space. Only the reference sees what is outside the mask.

    The reference is `image`, if the k-space was simulated from it, and else the full k-space's.
    """
    centre, sampled = masks.centre_width(mask), kspace * mask
    if len(kspace) > 1 and centre < masks.FEWEST_CENTRE_LINES:
        raise UserError(
            f"Only {centre} lines about the centre of k-space are fully sampled, and coil maps "
            f"need {masks.FEWEST_CENTRE_LINES}. Include the calibration lines, with the centre in "
            "the middle."
        )
    peak = float(np.abs(sampled.view(np.float32)).max())  # files hold anything from 1e-9 to 1e9
    virtual = virtual_coils(sampled / peak if peak else sampled + mask)
    coils = to_image(virtual.kspace)
    bright = bright_tissue(np.linalg.norm(coils[:, ::2, ::2], axis=0))
    scale, noise, spare = bright * (peak or 1e-20), virtual.noise / bright, mask.copy()
    spare[masks.centre_of(mask, centre)] = False

    def tensor(values: Array) -> Tensor:
        return torch.as_tensor(values, device=device)

    maps = coil_maps(tensor(virtual.kspace / bright), max(centre, 1), len(mask) == 1, noise)
    encoding = Encoding(maps[None], tensor(masks.with_empty_edges(mask)))
    known = root_sum_of_squares(kspace) if is_full and image is None else image
    return Measured(
        encoding,
        tensor(coils / bright)[None],
        tensor(virtual.unmixing),
        tensor(spare),
        noise,
        scale,
        image is None,
        None if known is None else tensor(known / scale)[None],
    )


def acquire(
    subject: Subject, sampling: Sampling, rng: np.random.Generator, device: str, coils: int | None
) -> Scan:
    """A scan with one mask. A magnitude volume gets one scanner, with this many coils if given."""
    data = subject.data
    mask = masks.draw_mask(data.shape[-2:], sampling, rng)
    if not subject.is_simulated:
        is_full, own = own_sampling(subject) is None, masks.sampled_points(data[len(data) // 2])
        mask = own & mask if is_full else own
        return lambda index: measure(data[index], mask, device, is_full=is_full)
    scanner, bright = Scanner.drawn(data.shape[1:], rng, coils), bright_tissue(data[:, ::3, ::3])
    seed = int(rng.integers(2**32))

    def simulated(index: int) -> Measured:
        image = with_phase(data[index], bright, np.random.default_rng(seed))
        kspace = scanner.kspace(image, bright, np.random.default_rng([seed, index, 1]))
        return measure(kspace, mask, device, data[index])

    return simulated


def own_sampling(subject: Subject) -> Sampling | None:
    if subject.is_simulated:
        return None
    return masks.sampling_of(masks.sampled_points(subject.data[len(subject.data) // 2]))
