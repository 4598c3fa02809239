"""A training slice's full k-space, with everything about the scan drawn anew."""

import numpy as np
from numpy.random import Generator

from ConformalBoundsLib.mri.scanner.fourier import to_image, to_kspace
from ConformalBoundsLib.mri.scanner.masks import middle
from ConformalBoundsLib.mri.simulation.anatomy import bright_tissue, other_anatomy
from ConformalBoundsLib.mri.simulation.scanner import Scanner, with_phase
from ConformalBoundsLib.volume import Array

SIDES = np.array([32, 48, 64, 80, 96, 128, 160, 192, 256])  # their transforms are fast
MOST_ZOOM = 2.6  # beyond it, an image has no fine detail left
FINER = 1.5  # anatomy is drawn on a finer grid, so that its edges ring as a scan's do
AS_IT_IS = 0.2


def simulated_example(image: Array, widest: int, rng: Generator) -> tuple[Array, Array | None]:
    """K-space, with the image itself if that is the reference.

    It is so for a few, as it is for a subject who comes as a magnitude volume. The others stand
    for measured scans, whose reference is their own noisy k-space.
    """
    if rng.random() < AS_IT_IS:
        image = image[:: rng.choice([1, -1]), :: rng.choice([1, -1])].copy()
        bright = bright_tissue(image)
        scanner = Scanner.drawn(image.shape, rng)
        return scanner.kspace(with_phase(image, bright, rng), bright, rng), image
    side = min(min(image.shape) * MOST_ZOOM * 1.1, widest)
    columns = rng.choice(SIDES[(side >= SIDES) & (min(side, SIDES[-1]) / 3 <= SIDES)])
    rows = SIDES[np.abs(SIDES - min(columns * rng.uniform(0.75, 1.5), side, 200)).argmin()]
    fine = other_anatomy(image, (int(rows * FINER), int(columns * FINER)), rng)
    spectrum = to_kspace(with_phase(fine, bright_tissue(fine[::3, ::3]), rng))
    found = to_image(spectrum[middle(len(fine), rows), middle(fine.shape[1], columns)])
    scanner = Scanner.drawn(found.shape, rng)
    found *= np.minimum(scanner.shading, 4) ** rng.uniform(0, 0.6)
    kspace = scanner.kspace(found, bright_tissue(np.abs(found[::2, ::2])), rng)
    return _partly_measured(kspace, rng), None


def _partly_measured(kspace: Array, rng: Generator) -> Array:
    """Leave zeros at both ends of an axis, as zero-padding does, or at one: partial Fourier."""
    for along in (kspace.swapaxes(0, 1), kspace.swapaxes(0, 2)):
        if rng.random() < 0.12:
            count = int(len(along) * rng.uniform(0.05, 0.25))
            for end in ([along], [along[::-1]], [along, along[::-1]])[rng.integers(3)]:
                end[:count] = 0
    return kspace
