"""Feldkamp, Davis and Kress's filtered backprojection, for a full circle.

μ(x) = ½ Σ Δβ · (m(x)²/M) · ramp[p · cos γ](u(x), v(x)), where m is the magnification of x, M is
the isocentre's, γ is the ray's angle to the central one, and the ramp is per mm of detector.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numba import njit, prange

from ConformalBoundsLib.ct.geometry import Geometry, Scan, hounsfield, on_detector
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.reconstructors.ramp import ramp_matrix
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.machine import one_blas_thread
from ConformalBoundsLib.volume import Array, Grid, Volume

WIDEST_GAP_DEG = 90
MOST_OFF_CENTRE = 0.1  # of the detector's width


def _arcs_rad(geometry: Geometry) -> Array:
    """The part of the circle that each view stands for."""
    gaps = geometry.gaps_deg
    arcs = np.empty(len(gaps))
    arcs[np.argsort(geometry.angles_deg % 360)] = (gaps + np.roll(gaps, 1)) / 2
    return np.radians(arcs)


def reconstruct(job: Job, draws: Iterable[Draw]) -> Iterator[Volume]:
    """With a Hann window, always on the CPU."""
    scans = (replace(job.scan, projections=draw.projections(job.scan)) for draw in draws)
    return (_backprojected(scan, job.grid) for scan in scans)


def _backprojected(scan: Scan, grid: Grid) -> Volume:
    geometry, detector = scan.geometry, scan.geometry.detector
    if len(geometry.station_views) > 1:
        raise UserError("FDK takes one station only. Use the naf reconstructor.")
    off_centre = max(abs(detector.centre_mm[0] + v.detector_offset_mm[0]) for v in geometry.views)
    if geometry.gaps_deg.max() > WIDEST_GAP_DEG or off_centre > MOST_OFF_CENTRE * detector.size_mm(
        0
    ):
        raise UserError(
            "FDK needs a full circle and a centred detector. Use the naf reconstructor."
        )
    ramp = ramp_matrix(detector.pixels[0], lambda f: f * np.cos(np.pi * f) ** 2)
    u, v = np.indices(detector.pixels, sparse=True)
    x, y = grid.centres_mm(0)[:, None], grid.centres_mm(1)
    total = np.zeros(grid.shape, np.float32)
    for view, frame, arc, projection in zip(
        geometry.views, geometry.frames_mm(), _arcs_rad(geometry), scan.projections, strict=True
    ):
        source, pixel, step_u, step_v = frame
        steps = zip(pixel - source, step_u, step_v, strict=True)
        distance = np.sqrt(sum((first + u * a + v * b) ** 2 for first, a, b in steps))
        weighted = projection * view.source_to_detector_mm / distance / detector.pitch_mm[0]
        column, scale = on_detector(frame, x, y)
        row = (source[2] + scale * (grid.origin_mm[2] - source[2]) - pixel[2]) / step_v[2]
        rise = scale * grid.spacing_mm[2] / step_v[2]
        weight = arc / 2 * scale**2 * view.source_to_isocentre_mm / view.source_to_detector_mm
        places = np.stack([column, row, rise, weight], axis=-1, dtype=np.float32)
        with one_blas_thread():  # its idle threads would fight the kernel's
            filtered = ramp @ weighted.astype(np.float32)
        add_view(filtered, places, total)
    return Volume(hounsfield(total / np.float32(scan.water_per_mm)), grid)


@njit(parallel=True, fastmath=True, cache=True, error_model="numpy")
def add_view(image: Array, places: Array, total: Array) -> None:
    """Add an image's bilinear values. `scipy.ndimage.map_coordinates` is the reference.

    `places` has, for each line of voxels along z: its column, its first row, its rows for each
    voxel, and its weight. It is fast because that line meets the image in one column.
    """
    columns, rows = image.shape
    for i in prange(total.shape[0]):
        line = np.zeros(rows + 1, np.float32)
        for j in range(total.shape[1]):
            column, first, rise, weight = places[i, j]
            if not 0 <= column <= columns - 1:
                continue
            left = int(column)
            right, share = min(left + 1, columns - 1), column - np.float32(left)
            for row in range(rows):
                line[row] = weight * (
                    image[left, row] + share * (image[right, row] - image[left, row])
                )
            for k in range(total.shape[2]):
                height = first + rise * np.float32(k)
                if 0 <= height <= np.float32(rows - 1):
                    below = np.uint32(height)
                    step = line[below + np.uint32(1)] - line[below]
                    total[i, j, k] += line[below] + (height - np.float32(below)) * step
