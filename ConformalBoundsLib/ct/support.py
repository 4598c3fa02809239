"""Where a scan's patient can be, and so which grid to reconstruct on."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.ct.geometry import Geometry, Scan, on_detector
from ConformalBoundsLib.ct.projector import Projector
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.filters import grown
from ConformalBoundsLib.volume import Array, Grid, bounding_box, triple

WIDEST_RADIUS_MM = 350.0
SHADOW_MM_OF_WATER = 10.0
SEARCH_STEP_MM = 4.0
PENUMBRA_MM = 15.0  # on the panel


def _shadow(scan: Scan) -> Array:
    """The pixels that have clearly crossed something."""
    smooth = ndimage.uniform_filter(scan.projections, (1, 3, 3))
    return smooth > SHADOW_MM_OF_WATER * scan.water_per_mm


def _heights_mm(scan: Scan, rows: Array, shares: tuple[float, ...]) -> tuple[float, float]:
    """The range of z that some rows' rays have at these shares of the way to the detector."""
    source, pixel, _, step = scan.geometry.frames_mm()[:, :, 2].T[:, :, None, None]
    heights = source + np.array(shares) * (pixel + step * rows[:, None] - source)
    return float(heights.min()), float(heights.max())


def _occupied_box_mm(scan: Scan) -> tuple[Array, Array]:
    """A box about everything that casts a shadow, including what only oblique rays cross."""
    boxes = [box for box in map(_station_box_mm, scan.stations()) if box is not None]
    if not boxes:
        raise UserError(
            "The projections show no object. They must be line integrals (−log of the "
            "transmission, 0 in air), and the geometry must be their own."
        )
    return np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))


def _station_box_mm(scan: Scan) -> tuple[Array, Array] | None:
    geometry, shadow = scan.geometry, _shadow(scan)
    reach = min(WIDEST_RADIUS_MM, geometry.source_to_isocentre_mm / 2)
    offsets = np.arange(-reach, reach + SEARCH_STEP_MM, SEARCH_STEP_MM)
    x, y = np.meshgrid(*(offsets + geometry.isocentre_mm[axis] for axis in range(2)), indexing="ij")
    radius = np.hypot(offsets[:, None], offsets)
    possible = radius <= reach
    for frame, dark in zip(geometry.frames_mm(), shadow.max(axis=2), strict=True):
        column, _ = on_detector(frame, x, y)
        # Beyond the panel's edge, the edge column speaks: a shadow that ends there goes no further.
        possible &= np.interp(column, np.arange(len(dark)), dark) > 0
    if not possible.any():
        return None
    box = bounding_box(possible, margin=2)
    depths = geometry.source_to_isocentre_mm + np.array([-1, 1]) * radius[possible].max()
    rows = np.flatnonzero(shadow.any(axis=(0, 1)))[[0, -1]] + np.array([-0.5, 0.5])
    low, high = _heights_mm(scan, rows, tuple(depths / geometry.source_to_detector_mm))
    if not _ends_abruptly(scan):
        lowest, highest = _ends_mm(geometry, shadow, x[possible][::5], y[possible][::5])
        low, high = max(low, lowest), min(high, highest)
    if scan.length_mm is not None:
        low, high = max(low, scan.length_mm[0]), min(high, scan.length_mm[1])
    return np.array([x[box].min(), y[box].min(), low]), np.array([x[box].max(), y[box].max(), high])


def _ends_abruptly(scan: Scan) -> bool:
    """Blades or blank rows end the shadow so, though the patient goes on. A patient's end fades."""
    rows = scan.projections.mean(axis=(0, 1))
    apart = int(np.ceil(PENUMBRA_MM / scan.geometry.detector.pitch_mm[1]))
    return bool(np.abs(rows[apart:] - rows[:-apart]).max(initial=0) > rows.max() / 2)


def _ends_mm(geometry: Geometry, shadow: Array, x: Array, y: Array) -> tuple[float, float]:
    """The range of z in which something above these points stays within every view's shadow."""
    lowest, highest = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    for frame, dark in zip(geometry.frames_mm(), grown(shadow, (1,), 2), strict=True):
        (source, pixel, _, step), (columns, rows) = frame[:, 2], dark.shape
        column, scale = on_detector(frame, x, y)
        # A shadow that reaches the panel's edge may go on for ever.
        ends = np.array([dark.argmax(axis=1) - 1, rows - dark[:, ::-1].argmax(axis=1)], float)
        ends = np.pad(ends, [(0, 0), (1, 1)], constant_values=-1)
        ends[0, ends[0] < 0], ends[1, (ends[1] < 0) | (ends[1] == rows)] = -np.inf, np.inf
        own = ends[:, np.rint(column + 1).clip(0, columns + 1).astype(int)]
        heights = source + (pixel + step * own - source) / scale
        lowest, highest = np.maximum(lowest, heights.min(0)), np.minimum(highest, heights.max(0))
    return lowest.min() - SEARCH_STEP_MM, highest.max() + SEARCH_STEP_MM


def natural_grid(scan: Scan, voxel_mm: float) -> Grid:
    """A grid that holds everything in the beam. Its slices tile the patient's length exactly."""
    low, high = _occupied_box_mm(scan)
    length = high[2] - low[2]
    return Grid.covering(low, high, (voxel_mm, voxel_mm, length / max(round(length / voxel_mm), 1)))


def extended_grid(scan: Scan, wanted: Grid) -> Grid:
    """The wanted grid, grown by whole voxels if the scan shows anything outside it.

    Whatever attenuates outside the fitted grid would otherwise be forced into it.
    """
    block = Grid.covering(wanted.low_mm, wanted.high_mm, (wanted.high_mm - wanted.low_mm) / 128)
    crossed = Projector(scan.geometry, block, group=4).forward(np.ones(block.shape, np.float32))
    missed = _shadow(scan) & ~ndimage.maximum_filter(crossed > 0, (1, 3, 3))
    if missed.mean() < 1e-4:
        return wanted
    low, high = _occupied_box_mm(scan)
    before = np.maximum(np.ceil((wanted.low_mm - low) / wanted.spacing_mm), 0)
    after = np.maximum(np.ceil((high - wanted.high_mm) / wanted.spacing_mm), 0)
    shape = tuple((before + wanted.shape + after).astype(int).tolist())
    return Grid(shape, wanted.spacing_mm, triple(wanted.origin_mm - before * wanted.spacing_mm))


def seen_range_mm(scan: Scan) -> tuple[float, float]:
    """The range of z that the beam covers on the axis, over all the stations."""
    rows = np.array([-0.5, scan.geometry.detector.pixels[1] - 0.5])
    geometry, shares = scan.geometry, (1 / scan.geometry.magnification,)
    ranges = [
        _heights_mm(replace(scan, geometry=geometry.of_views(views)), rows, shares)
        for views in geometry.station_views
    ]
    for (_, top), (bottom, _) in pairwise(ranges):
        if bottom > top + SEARCH_STEP_MM:
            raise UserError(
                f"The scan's stations leave a gap of {bottom - top:.0f} mm that no beam crosses. "
                "Move the couch less between stations, or add one, and check their isocentres."
            )
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def seen_part(scan: Scan, grid: Grid) -> Grid:
    """The slices whose middle the beam covers. Beyond them a reconstruction is guesswork."""
    first, stop = np.searchsorted(grid.centres_mm(2), seen_range_mm(scan))
    return grid.crop((slice(None), slice(None), slice(int(first), int(stop))))
