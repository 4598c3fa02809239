"""The unitary Fourier transform, with the origin in the middle of both image and k-space."""

import numpy as np
from scipy import fft

from ConformalBoundsLib.volume import Array


def to_kspace(image: Array, axes: tuple[int, ...] = (-2, -1)) -> Array:
    return fft.fftshift(fft.fftn(fft.ifftshift(image, axes), axes=axes, norm="ortho"), axes)


def to_image(kspace: Array, axes: tuple[int, ...] = (-2, -1)) -> Array:
    return fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def root_sum_of_squares(kspace: Array) -> Array:
    """The magnitude image of (coils, rows, columns)."""
    return np.asarray(np.linalg.norm(to_image(kspace), axis=-3))


def with_rows(kspace: Array, rows: int) -> Array:
    """(slices, coils, rows, columns), with the field of view cut to its middle rows."""
    top = (kspace.shape[2] - rows) // 2
    cut = [to_kspace(to_image(one, (1,))[:, top : top + rows], (1,)) for one in kspace]
    return np.array(cut, np.complex64)
