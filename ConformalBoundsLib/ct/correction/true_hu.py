"""A scan without its scatter and beam hardening: line integrals as an ideal scanner has them.

Reconstruct coarsely, work out that volume's scatter, subtract it, and do so again. Then turn each
line integral into the water that gives it. When the output changes, raise `IMAGER_REVISION`.
"""

from dataclasses import replace

import numpy as np

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends.base import Backend
from ConformalBoundsLib.ct.correction.beam import Beam
from ConformalBoundsLib.ct.correction.scatter import Scatter, point_pixels, scatter_of
from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.ct.reconstructors.coarse import coarse_fit, with_fewer_views
from ConformalBoundsLib.ct.scanner.imager import Imager
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box, resampling_weights, triple

VOXEL_MM = 12.0
PHOTONS = (200, 600, 4000)  # for each view, in each round
BEYOND_MM = 120.0  # of the patient past each end of the beam, which scatters photons back into it
FOLLOWS_PRIMARY = 0.5  # a thicker patient has less scatter: about as this power of the primary
LEAST_PRIMARY = 0.05  # of a pixel's signal
VIEWS_AT_ONCE = 50
SCATTER_ERROR = 0.05  # the deviation assumed for the estimate, as a share of it


def corrected_for(imager: Imager, scan: Scan, backend: Backend) -> Scan:
    """The scan's variance, if it has one, grows as scatter is taken away."""
    beam = Beam(scan, imager)
    scatter = _estimated_scatter(imager, with_fewer_views(scan), beam, backend)
    projections, doubt = np.empty_like(scan.projections), np.empty_like(scan.projections)
    variance = None if scan.variance is None else scan.variance.copy()
    for first in range(0, len(projections), VIEWS_AT_ONCE):
        views = np.arange(first, min(first + VIEWS_AT_ONCE, len(projections)))
        part = scan.of_views(views)
        share = _primary_share(part, beam, scatter)
        projections[views] = _linear(part, beam, share).projections * imager.water_scale
        doubt[views] = SCATTER_ERROR * (1 / share - 1)
        if variance is not None:
            variance[views] /= share**2
    return replace(scan, projections=projections, variance=variance, scatter_doubt=doubt)


def _primary_share(scan: Scan, beam: Beam, scatter: Scatter) -> Array:
    """Of each pixel's signal. It nears its lower limit smoothly."""
    share = 1 - scatter.on(scan.geometry) * np.exp(scan.projections) / beam.air[:, None]
    below = np.minimum(share / (2 * LEAST_PRIMARY) - 1, 0)
    return np.where(below < 0, LEAST_PRIMARY * (1 + np.exp(2 * below)), share)


def _linear(scan: Scan, beam: Beam, primary_share: Array) -> Scan:
    water_mm = beam.water_mm(scan.projections - np.log(primary_share))
    return replace(scan, projections=water_mm * np.float32(scan.water_per_mm))


def _estimated_scatter(imager: Imager, scan: Scan, beam: Beam, backend: Backend) -> Scatter:
    intensity = np.exp(-scan.projections) * beam.air[:, None]
    share, removed = np.ones_like(intensity), np.zeros(1)
    for photons in PHOTONS:
        linear = _linear(scan, beam, share)
        found = scatter_of(_patient(linear, backend), linear, beam, imager.grid_ratio, photons)
        signal, primary = found.signal * imager.scatter_scale, _at_points(intensity * share, scan)
        # Newton's step: the scatter of a patient whose primary and scatter add up to the scan.
        change = (removed - signal) / (primary + FOLLOWS_PRIMARY * signal)
        removed = signal * (1 + FOLLOWS_PRIMARY * change).clip(0.2, 2)
        scatter = replace(found, signal=removed)
        share = _primary_share(scan, beam, scatter)
    return scatter


def _at_points(intensity: Array, scan: Scan) -> Array:
    """The geometric mean about each point, since scatter matters most behind the thickest parts."""
    along_u, along_v = (
        resampling_weights(np.arange(count), 1, points, points[1])
        for count, points in zip(intensity.shape[1:], point_pixels(scan.geometry), strict=True)
    )
    return np.asarray(np.exp(along_u @ np.log(intensity) @ along_v.T))


def _patient(scan: Scan, backend: Backend) -> Volume:
    """Coarse attenuation. Past the beam's ends the patient goes on as in the last slice seen."""
    box = support.natural_grid(scan, VOXEL_MM)
    grid = Grid.covering(box.low_mm, box.high_mm, [VOXEL_MM] * 3)
    values = coarse_fit(scan, grid, backend).values
    low, high = support.seen_range_mm(scan)
    ends = np.clip([low - BEYOND_MM, high + BEYOND_MM], *(scan.length_mm or (-np.inf, np.inf)))
    first, last = np.rint((ends - grid.origin_mm[2]) / VOXEL_MM + [0.5, -0.5])
    heights = grid.origin_mm[2] + VOXEL_MM * np.arange(first, last + 1)
    slices = np.rint((heights.clip(low, high) - grid.origin_mm[2]) / VOXEL_MM)
    inside = (slices >= -1) & (slices <= grid.shape[2])
    values = values.take(slices.astype(int), axis=2, mode="clip") * inside
    origin = triple([*grid.origin_mm[:2], heights[0]])
    whole = Volume(values.clip(0, 2), Grid(values.shape, grid.spacing_mm, origin))
    return whole.crop(bounding_box(values >= 0.1 * min(values.max(), 1), margin=1))
