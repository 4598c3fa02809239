"""The scatter that reaches the panel: Monte Carlo at a few angles, smoothed and interpolated."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import scipy
from numpy.polynomial.legendre import legvander

from ConformalBoundsLib.ct.geometry import Geometry
from ConformalBoundsLib.ct.scanner.bowtie import bowtie_mm
from ConformalBoundsLib.ct.scanner.imager import Imager
from ConformalBoundsLib.ct.scanner.physics import scattering, transport_kernels
from ConformalBoundsLib.ct.scanner.physics.anti_scatter_grid import grid_transmission
from ConformalBoundsLib.ct.scanner.physics.tissue import Tissue, tissue_per_mm
from ConformalBoundsLib.ct.scanner.spectrum import (
    attenuation_per_mm,
    panel_absorption,
    tube_spectrum,
)
from ConformalBoundsLib.volume import Array, Grid, bounding_box

VOXEL_MM = 8.0
ANGLES = 18
PHOTONS_PER_ANGLE = 60_000
BINS = (16, 8)  # along u and v
DEGREES = (5, 3)  # of the polynomial that smooths the scatter's logarithm
ENERGIES = 256
EMPTY_BELOW = 0.02  # as a multiple of water


def scatter_by_angle(
    tissue: Tissue,
    geometry: Geometry,
    imager: Imager,
    rng: np.random.Generator,
    photons: int = PHOTONS_PER_ANGLE,
) -> Callable[[float], Array]:
    """For one station, a function from the gantry's angle to the scatter on the panel, (u, v).

    It is in keV absorbed, for each photon that would reach the pixel with nothing in the way.
    """
    volume, grid = _coarse(tissue)
    angles = np.linspace(0, 360, ANGLES + 1)
    views = tuple(replace(geometry.views[0], angle_deg=angle) for angle in angles[:-1])
    binned = replace(geometry, views=views, detector=geometry.detector.with_pixels(*BINS))
    frames = binned.frames_in(grid)
    frames[:, :2] += 0.5
    tallies, seeds = np.zeros((ANGLES, *BINS)), rng.integers(2**63, size=ANGLES, dtype=np.uint64)
    transport_kernels.transport(
        volume, frames, _beam(imager, geometry), _tables(imager.grid_ratio), photons, seeds, tallies
    )
    logs = np.log(tallies + 1e-3 * tallies.mean() + 1e-12)
    spline = scipy.interpolate.CubicSpline(
        angles, np.concatenate([logs, logs[:1]]), bc_type="periodic"
    )
    across, along = map(_smoother, BINS, geometry.detector.pixels, DEGREES)
    return lambda angle_deg: np.exp(across @ spline(angle_deg) @ along.T)


def _coarse(tissue: Tissue) -> tuple[Array, Grid]:
    grid = Grid.around([tissue.soft.grid], (VOXEL_MM,) * 3)
    coarse = tissue.rebinned(grid)
    box = bounding_box(coarse.soft.values >= min(EMPTY_BELOW, coarse.soft.values.max()))
    both = np.stack([coarse.soft.values[box], coarse.hard.values[box]], axis=-1)
    return np.ascontiguousarray(both, np.float32), grid.crop(box)


def _beam(imager: Imager, geometry: Geometry) -> tuple[Array, Array]:
    """Photons are drawn in proportion to their energy, since hard ones give most of the signal."""
    kev, shares = tube_spectrum(imager)
    mean_kev = shares @ kev
    levels = (np.arange(ENERGIES) + 0.5) / ENERGIES
    drawn = kev[np.searchsorted(np.cumsum(shares * kev), levels * mean_kev)]
    depth = np.outer(bowtie_mm(imager, geometry), attenuation_per_mm("aluminium", drawn))
    return drawn, np.exp(-depth) * mean_kev / drawn


@cache
def _tables(grid_ratio: float) -> tuple[Array, Array, Array, Array]:
    kev = np.maximum(np.arange(151.0), transport_kernels.LOWEST_KEV)
    tissue = np.array([tissue_per_mm(kev, process) for process in ("compton", "rayleigh", "")])
    densities = scattering.per_steradian(kev)
    slopes = (np.arange(transport_kernels.SLOPE_STEPS) + 0.5) / transport_kernels.SLOPE_STEPS
    passed = grid_transmission(grid_ratio, kev[:, None], slopes)
    response = (kev * panel_absorption(kev))[:, None] * passed
    return tissue * VOXEL_MM, densities, scattering.quantiles(densities), response


def _smoother(bins: int, pixels: int, degree: int) -> Array:
    """The [pixels, bins] matrix that fits a polynomial to the bins, and reads it at the pixels."""
    at_bins, at_pixels = (legvander((2 * np.arange(n) + 1) / n - 1, degree) for n in (bins, pixels))
    return np.asarray(at_pixels @ np.linalg.pinv(at_bins))
