"""From outlines in axial planes to the share of each voxel that they enclose."""

from collections.abc import Sequence

import numpy as np

from ConformalBoundsLib.volume import Array, Grid, Volume, triple

SAME_PLANE_MM = 0.05
PIXELS_ACROSS = 400  # each voxel then averages 2 × 2 of them
WIDEST_SLICE_MM = 10.5


def planes_of(heights_mm: Sequence[float]) -> Array:
    ordered = np.sort(heights_mm)
    return np.asarray(ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE_MM])


def rasterised(outlines: Sequence[Array], slice_mm: float, exclusive: bool = False) -> Volume:
    """Outlines have shape (n, 3). Each plane stands for a slab, so planes need not be a CT's.

    `slice_mm` is the thickness of a plane that has no neighbour. With `exclusive`, every outline
    toggles what it encloses, as DICOM's CLOSEDPLANAR_XOR asks.
    """
    heights = np.array([outline[0, 2] for outline in outlines])
    planes = planes_of(heights.tolist())
    points = np.concatenate(outlines)[:, :2]
    pixel = max(float(np.ptp(points, axis=0).max()) / PIXELS_ACROSS, 0.01)
    corner = points.min(axis=0) - 2 * pixel
    columns, rows = (np.ceil(np.ptp(points, axis=0) / (2 * pixel)).astype(int) + 2).tolist()
    owner = np.abs(heights[:, None] - planes).argmin(axis=1)
    shares = np.empty((columns, rows, len(planes)), np.float32)
    for index in range(len(planes)):
        masks = [
            _filled((outlines[i][:, :2] - corner) / pixel - 0.5, (2 * columns, 2 * rows))
            for i in np.flatnonzero(owner == index).tolist()
        ]
        combined = np.logical_xor.reduce(masks) if exclusive else _nested(masks)
        shares[..., index] = combined.reshape(columns, 2, rows, 2).mean(axis=(1, 3))

    low, high = _slabs_mm(planes, slice_mm)
    step = max(float((high - low).min()), (high[-1] - low[0]) / 1000)
    edges = low[0] + step * np.arange(-1, np.ceil((high[-1] - low[0]) / step - 1e-3) + 2)
    overlap = np.minimum(high[:, None], edges[1:]) - np.maximum(low[:, None], edges[:-1])
    values = shares @ np.where(overlap > 1e-3 * step, overlap / step, 0).astype(np.float32)
    origin = triple([*(corner + pixel), edges[0] + step / 2])
    return Volume(values, Grid(values.shape, (2 * pixel, 2 * pixel, step), origin))


def _slabs_mm(planes: Array, slice_mm: float) -> tuple[Array, Array]:
    """Neighbouring planes meet halfway. A gap unlike those about it parts two islands."""
    gaps = np.diff(planes)
    usual = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else np.inf
    usual = usual if usual <= WIDEST_SLICE_MM else slice_mm
    alike = np.isclose(gaps[1:], gaps[:-1], rtol=0.05)
    in_a_run = np.append(alike, False) | np.append(False, alike) if len(gaps) else np.zeros(0, bool)
    joined = (gaps <= 1.5 * usual) | (in_a_run & (gaps <= WIDEST_SLICE_MM))
    below, above = (
        np.append(np.nan, np.where(joined, gaps, np.nan)),
        np.append(np.where(joined, gaps, np.nan), np.nan),
    )
    # A free side is as thick as the plane's other side.
    below, above = np.where(np.isnan(below), above, below), np.where(np.isnan(above), below, above)
    return planes - np.nan_to_num(below, nan=usual) / 2, planes + np.nan_to_num(
        above, nan=usual
    ) / 2


def _filled(outline: Array, shape: tuple[int, int]) -> Array:
    """The pixels whose centres an outline encloses, by the even-odd rule, which fills
    keyholes right.
    """
    (x0, y0), (x1, y1) = outline.T, np.roll(outline, -1, axis=0).T
    y = np.arange(shape[1])
    edge, row = np.nonzero((y0[:, None] <= y) != (y1[:, None] <= y))
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros(shape, bool)
    np.logical_xor.at(crossings, (np.ceil(x).astype(int), row), True)
    return np.logical_xor.accumulate(crossings, axis=0)


def _nested(masks: list[Array]) -> Array:
    """An outline within another is a hole in it. One that repeats another counts once."""
    combined = np.zeros_like(masks[0])
    drawn: list[tuple[Array, int]] = []
    for mask in sorted(masks, key=np.count_nonzero, reverse=True):
        size = int(np.count_nonzero(mask))
        around = [area for other, area in drawn if np.count_nonzero(other & mask) >= 0.95 * size]
        if not any(size >= 0.995 * area for area in around):
            combined[mask] = len(around) % 2 == 0
            drawn.append((mask, size))
    return combined
