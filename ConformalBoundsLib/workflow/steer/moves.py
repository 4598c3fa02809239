"""The smooth changes that a steered volume is made of.

Each moves a part of an organ's surface, with the tissue about it, or changes an organ's density.
Moving tissue keeps every edge as sharp as it was, and paints nothing on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R
from ConformalBoundsLib.filters import blurred, ramp
from ConformalBoundsLib.metrics.names import Metric
from ConformalBoundsLib.volume import Array, Volume

REACH_MM = 6.0  # the deviation of the band about a surface that moves with it
UNIT_MM, UNIT_HU = 1.5, 10.0
DOSE_UNIT_MM = 3.0  # a smaller trial move is lost in a plan's own unsteadiness
HOT_SPOT_MM = (25, 50)
STILL_MM = 0.005


@dataclass(frozen=True, eq=False)
class Move:
    """A displacement, shape (3, x, y, z), and a change of HU. Either may be a plain zero."""

    shift_mm: Array | float = 0.0
    gain_hu: Array | float = 0.0

    @property
    def longest_mm(self) -> float:
        return float(np.sqrt(np.sum(np.square(self.shift_mm), axis=0).max()))


def combined(moves: Sequence[Move], weights: Array) -> Move:
    pairs = list(zip(moves, weights.astype(np.float32), strict=True))
    return Move(sum(m.shift_mm * w for m, w in pairs), sum(m.gain_hu * w for m, w in pairs))


def _outward(share: Volume) -> Array:
    """A field along the surface's normal, of length about 1 on it, which fades to either side."""
    slopes = np.gradient(blurred(share.values, share.grid, REACH_MM), *share.grid.spacing_mm)
    return np.array(slopes) * np.float32(-REACH_MM * np.sqrt(2 * np.pi))


def _facings(outward: Array) -> list[Array]:
    """How far the surface faces sideways, to the front or back, up and down. They sum to 1."""
    x, y, z = outward
    total = x**2 + y**2 + z**2 + 1e-4
    return [part**2 / total for part in (x, y, np.maximum(z, 0), np.minimum(z, 0))]


def moves_for(
    metric: Metric, contours: Mapping[str, Volume], dose_gy: Volume | None, side: str
) -> list[Move]:
    """Those that can decide a metric. All the volumes share one grid."""
    if dose_gy is not None and (metric.needs_dose or metric.is_function):
        return _dose_moves(metric, contours, dose_gy, LUNG_L if side == "left" else LUNG_R)
    if metric.is_function:
        return [Move(UNIT_MM * _outward(contours[name])) for name in (LUNG_R, LUNG_L, HEART, BODY)]
    share = contours[metric.structure]
    if metric.unit == "HU":
        return [Move(gain_hu=UNIT_HU * blurred(share.values, share.grid, 2))]
    outward = _outward(share)
    return [Move(UNIT_MM * outward * part) for part in _facings(outward)]


def _dose_moves(
    metric: Metric, contours: Mapping[str, Volume], dose_gy: Volume, lung: str
) -> list[Move]:
    """The beams follow the chest wall, the top of the lung and the heart."""
    near = blurred(dose_gy.values, dose_gy.grid, 12)
    hot = ramp(near, 0.1 * near.max(), 0.4 * near.max())
    outward = _outward(contours[lung])
    sideways, _, up, down = _facings(outward)
    fields = [outward * part for part in (hot * (1 - up - sideways), hot * sideways, up)]
    heart = _outward(contours[HEART])
    if metric.structure == HEART:
        # Its highest doses lie in one small part, and depend on the lung and skin beside that.
        distance_mm = _from_hottest_mm(contours[HEART], dose_gy)
        narrow, wide = (np.exp(-0.5 * (distance_mm / mm) ** 2) for mm in HOT_SPOT_MM)
        fields += [heart * narrow, heart * (1 - narrow)]
        fields += [outward * wide, _outward(contours[BODY]) * wide]
    else:
        warm = ramp(near, 0.02 * near.max(), 0.15 * near.max())
        fields += [outward * ((1 - hot) * down), heart * warm]
        if metric.structure in contours and metric.structure != lung:
            fields.append(_outward(contours[metric.structure]))
    return [Move(DOSE_UNIT_MM * field) for field in fields]


def _from_hottest_mm(share: Volume, dose_gy: Volume) -> Array:
    inside_gy = blurred(dose_gy.values, share.grid, 3) * (share.values > 0.3)
    hottest = share.grid.points_mm(inside_gy == inside_gy.max())[:, 0]
    offsets = zip(share.grid.mesh_mm(), hottest, strict=True)
    return np.asarray(np.sqrt(sum((axis - at) ** 2 for axis, at in offsets)))


class Mover:
    """Applies moves to one image. No moved voxel leaves the range of its neighbours."""

    def __init__(self, image: Volume, range_hu: tuple[float, float]) -> None:
        self._image, self._range_hu = image, range_hu
        self._spline = ndimage.spline_filter(image.values, output=np.float32, mode="mirror")

    def __call__(self, move: Move, amount: float) -> Volume:
        grid, values = self._image.grid, self._image.values.copy()
        shift = np.broadcast_to(move.shift_mm * np.float32(amount), (3, *grid.shape))
        moved = np.nonzero(np.abs(shift).max(axis=0) > STILL_MM)
        steps = np.array([along[moved] for along in shift]) / np.array(grid.spacing_mm)[:, None]
        origins = (np.array(moved) - steps).clip(0, np.array(grid.shape)[:, None] - 1)
        # Linear interpolation would blur, and a spline alone would ring at the edges.
        smooth = ndimage.map_coordinates(self._spline, origins, prefilter=False, mode="mirror")
        low, high = np.floor(origins).astype(int), np.ceil(origins).astype(int)
        corners = [values[corner] for corner in product(*zip(low, high, strict=True))]
        values[moved] = smooth.clip(np.min(corners, axis=0), np.max(corners, axis=0))
        values += move.gain_hu * np.float32(amount)
        return Volume(np.rint(values).clip(*self._range_hu), grid)
