"""Whiten and compress a slice's coils, from its own sampled k-space."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ConformalBoundsLib.mri.scanner.masks import WIDEST_CENTRE, middle
from ConformalBoundsLib.volume import Array

MOST_COILS = 12
LOST_ENERGY = 2e-4  # the share of the centre's signal that compression may drop
PADDING_BELOW = 0.02  # of a usual row of k-space; cutting the readout leaves no exact zeros
SHRINKAGE = 0.1  # towards equal, independent noise, so that a dead coil is not amplified


@dataclass(frozen=True, eq=False)
class VirtualCoils:
    """Each has independent noise of deviation `noise`, counting both parts of a complex number.

    For their images v, the real coils' root sum of squares is ‖unmixing · v‖.
    """

    kspace: Array
    unmixing: Array
    noise: float


def noise_covariance(kspace: Array) -> Array:
    """From the ends of the readout, at the places along the readout that have least signal.

    That is air where there is any, so sharp anatomy is not taken for noise.
    """
    sampled = (kspace != 0).any(axis=0)
    levels, columns = np.abs(kspace).sum(axis=0).max(axis=1), np.flatnonzero(sampled.any(axis=0))
    rows = np.flatnonzero(levels >= PADDING_BELOW * np.quantile(levels, 0.7))
    rows = rows[levels[rows] > 0]
    count, parts = max(len(rows) // 4, 1), []
    window = np.hanning(count + 2)[1:-1, None].astype(np.float32)
    for end in (rows[:count], rows[-count:]):
        weight = float(np.mean(window**2 * sampled[end][:, columns]))
        parts.append(
            fft.ifft(kspace[:, end][..., columns] * window, axis=1) * (count / weight) ** 0.5
        )
    places = np.concatenate(parts, axis=2)
    quiet = np.argsort(np.linalg.norm(places, axis=(0, 2)))[: max(count // 4, 1)]
    samples = places[:, quiet].reshape(len(kspace), -1).astype(complex)
    return np.asarray(samples @ samples.conj().T / samples.shape[1])


def virtual_coils(kspace: Array) -> VirtualCoils:
    """`kspace` is (coils, rows, columns), with zeros where it was not sampled."""
    coils, covariance = len(kspace), noise_covariance(kspace)
    variance = max(float(covariance.trace().real) / coils, 1e-20)
    root = np.linalg.cholesky((1 - SHRINKAGE) * covariance / variance + SHRINKAGE * np.eye(coils))
    rows, columns = (middle(n, min(n, WIDEST_CENTRE)) for n in kspace.shape[1:])
    whitening = np.linalg.inv(root)
    centre = whitening @ kspace[:, rows, columns].reshape(coils, -1)
    energies, directions = np.linalg.eigh(centre @ centre.conj().T)
    signal = np.maximum(energies - variance * np.count_nonzero(centre[0]), 0)
    count = np.clip((signal.cumsum() > LOST_ENERGY * signal.sum()).sum(), 1, MOST_COILS)
    kept = directions[:, ::-1][:, :count]
    mixed = (kept.conj().T @ whitening).astype(np.complex64) @ kspace.reshape(coils, -1)
    unmixing = np.linalg.qr(root @ kept).R.astype(np.complex64)
    return VirtualCoils(mixed.reshape(-1, *kspace.shape[1:]), unmixing, variance**0.5)
