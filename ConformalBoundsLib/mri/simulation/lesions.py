"""Small lesions, put into a fully sampled slice before it is undersampled."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.mri.scanner.fourier import root_sum_of_squares, to_image, to_kspace
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.simulation.anatomy import bright_tissue
from ConformalBoundsLib.volume import Array

BRIGHT_ABOVE, GAP_PIXELS = 0.3, 3


class Lesion(NamedTuple):
    """A disc whose signal is 1 + `contrast` times the tissue's."""

    diameter_pixels: int
    contrast: float


LESIONS = [Lesion(*kind) for kind in product((8, 4, 2), (0.5, -0.5))]


def with_lesions(subject: Subject, rng: np.random.Generator) -> tuple[Subject, Array]:
    """One slice with each lesion that fits its tissue, and a volume of their numbers from 1."""
    (data,) = subject.data
    image = data if subject.is_simulated else root_sum_of_squares(data)
    free, labels = image > BRIGHT_ABOVE * bright_tissue(image), np.zeros(image.shape, int)
    rows, columns = np.indices(image.shape)
    for number, lesion in enumerate(LESIONS, 1):
        radius = lesion.diameter_pixels / 2
        places = np.argwhere(ndimage.distance_transform_edt(free) > radius + 1)
        if len(places):
            row, column = rng.choice(places) + 0.5
            distances = np.hypot(rows - row, columns - column)
            labels[distances <= radius] = number
            free &= distances > radius + GAP_PIXELS
    factor = np.array([1, *(1 + lesion.contrast for lesion in LESIONS)], np.float32)[labels]
    # What the scanner never measured stays zero.
    made = (
        data * factor if subject.is_simulated else to_kspace(to_image(data) * factor) * (data != 0)
    )
    return replace(subject, data=made[None]), subject.volume(labels[None]).values
