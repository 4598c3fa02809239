"""A plain multi-coil scan for tests, which shares nothing with the product's simulation."""

from typing import NamedTuple

import numpy as np


class Scan(NamedTuple):
    kspace: np.ndarray
    maps: np.ndarray


def centred_fft(images, axes=(-2, -1)):
    return np.fft.fftshift(
        np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes
    )


def scanned(image, coils=8, mixing=0.5):
    """Gaussian coils on a ring. `mixing` is the noise's deviation, or a matrix that makes it."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in image.shape), indexing="ij")
    places = np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]
    maps = np.exp(-(np.abs(x + 1j * y - places) ** 2) + 1j * (places * (x + 1j * y)).imag)
    maps /= np.linalg.norm(maps, axis=0)
    noise = np.random.default_rng(0).normal(size=(coils, image.size, 2)) @ [1, 1j] / np.sqrt(2)
    noise = np.dot(mixing, noise).reshape(maps.shape)
    return Scan((centred_fft(maps * image * np.exp(1j * y)) + noise).astype(np.complex64), maps)
