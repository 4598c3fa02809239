"""Fitting an imager to a scan of a water cylinder, whose size and place are not known.

`scatter_scale` and `water_scale` are chosen to bring every ring of the water to 0 HU. Behind a
bowtie they do nearly the same to a cylinder, so each is also held near 1, as far as physics knows
it. The rings are read from the image, so a couch, a thin wall and a short cylinder do no harm.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.correction.true_hu import corrected_for
from ConformalBoundsLib.ct.geometry import Scan, hounsfield
from ConformalBoundsLib.ct.noise import with_variance
from ConformalBoundsLib.ct.reconstructors import tv
from ConformalBoundsLib.ct.reconstructors.coarse import with_fewer_views
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.scanner.imager import RANGES, Imager
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array, Grid, Volume

VOXEL_MM = 5.0
EDGE_MM = 12.0  # left out: the wall, and the blur
NARROWEST_MM, SHORTEST_MM = 150.0, 80.0
LEAST_ROUND = 0.95  # the overlap with a circle of the same area
MOST_UNEVEN_HU = 60.0  # the standard deviation inside, about a smooth bowl
MOST_LEFT_HU = 25.0
RINGS, RING_ERROR_HU = 8, 10.0
USUAL_DEPARTURE = np.array([0.3, 0.015])  # of a machine's scatter and attenuation from the model
ROUNDS, NUDGE = 2, 0.1
SCATTER_SCALES = (0.0, RANGES["scatter_scale"][1] - 2 * NUDGE)


@dataclass(frozen=True)
class WaterHu:
    """The mean of the inner half of the water, and of the outer half."""

    middle: float
    rim: float

    @classmethod
    def of(cls, rings: Array) -> "WaterHu":
        return cls(*(round(float(half.mean()), 1) for half in np.split(rings, 2)))


@dataclass(frozen=True)
class WaterFit:
    """`uncorrected` is with no imager, `before` with the given one, and `after` with `imager`."""

    imager: Imager
    diameter_mm: float
    uncorrected: WaterHu
    before: WaterHu
    after: WaterHu


def fitted_to_water(imager: Imager, scan: Scan) -> WaterFit:
    scan = with_variance(with_fewer_views(scan))
    grid = support.natural_grid(scan, VOXEL_MM)

    def image_with(tried: Imager) -> Volume:
        return _image(corrected_for(tried, scan, Cpu()), grid)

    first = image_with(imager)
    cylinder = _Cylinder(first, scan)
    before = rings = cylinder.rings(first)
    fitted = imager
    for _ in range(ROUNDS):
        more = replace(fitted, scatter_scale=fitted.scatter_scale + NUDGE)
        fitted = _improved(fitted, rings, (cylinder.rings(image_with(more)) - rings) / NUDGE)
        rings = cylinder.rings(image_with(fitted))
    after = WaterHu.of(rings)
    if max(abs(after.middle), abs(after.rim)) > MOST_LEFT_HU:
        raise _no_cylinder(
            f"at best its middle has {after.middle:.0f} HU and its rim {after.rim:.0f} HU",
            "Check that it holds water, and check the air scan and the imager's kV and filters.",
        )
    uncorrected = WaterHu.of(cylinder.rings(_image(scan, grid)))
    return WaterFit(fitted, 2 * cylinder.radius_mm, uncorrected, WaterHu.of(before), after)


def _improved(imager: Imager, rings: Array, per_scatter: Array) -> Imager:
    """One step of least squares, on the rings' HU and on how far each factor is from 1."""
    now = np.array([imager.scatter_scale, imager.water_scale])
    slopes = np.column_stack([per_scatter, (rings + 1000) / imager.water_scale])
    matrix = np.vstack([slopes / RING_ERROR_HU, np.diag(1 / USUAL_DEPARTURE)])
    wanted = np.concatenate([-rings / RING_ERROR_HU, (1 - now) / USUAL_DEPARTURE])
    scatter, water = now + np.linalg.lstsq(matrix, wanted)[0]
    return replace(
        imager,
        scatter_scale=round(float(np.clip(scatter, *SCATTER_SCALES)), 3),
        water_scale=round(float(np.clip(water, *RANGES["water_scale"])), 4),
    )


def _image(scan: Scan, grid: Grid) -> Volume:
    rng = np.random.default_rng(0)
    return next(tv.reconstruct(Job(scan, grid, rng), [Draw(rng)]))


def _no_cylinder(reason: str, remedy: str = "") -> UserError:
    remedy = remedy or (
        f"Scan one that is at least {NARROWEST_MM / 10:.0f} cm wide and {SHORTEST_MM / 10:.0f} cm "
        "long, lying along the couch and inside the field of view."
    )
    return UserError(f"The scan does not show a water cylinder: {reason}. {remedy}")


class _Cylinder:
    """The water in the slices that the beam covers well, without its edge and its ends."""

    def __init__(self, image: Volume, scan: Scan) -> None:
        (low, high), (x, y, z) = support.seen_range_mm(scan), image.grid.mesh_mm()
        margin = 0.15 * scan.geometry.detector.size_mm(1) / scan.geometry.magnification
        solid = (
            (image.values > hounsfield(np.array(0.5))) & (z > low + margin) & (z < high - margin)
        )
        solid = ndimage.binary_fill_holes(solid, np.ones((3, 3, 1)))
        # Opening takes away the couch and whatever holds the cylinder.
        parts, count = ndimage.label(ndimage.binary_opening(solid, np.ones((7, 7, 1))))
        if not count:
            raise _no_cylinder("it holds nothing large that is as dense as water")
        body = parts == np.bincount(parts[parts > 0]).argmax()
        areas = body.sum(axis=(0, 1))
        full = areas > 0.9 * areas.max()
        self.radius_mm = float(VOXEL_MM * np.sqrt(np.median(areas[full]) / np.pi))
        length_mm = full.sum() * image.grid.spacing_mm[2]
        if 2 * self.radius_mm < NARROWEST_MM - VOXEL_MM or length_mm < SHORTEST_MM - VOXEL_MM:
            size = f"{self.radius_mm / 5:.0f} cm wide and {length_mm / 10:.0f} cm long"
            raise _no_cylinder(f"its widest part is {size}")
        middle = [(body * axis).sum(axis=(0, 1)) / np.maximum(areas, 1) for axis in (x, y)]
        radii = np.hypot(x - middle[0], y - middle[1])
        if (body & (radii < self.radius_mm))[..., full].sum() < LEAST_ROUND * areas[full].sum():
            raise _no_cylinder("it is not round")
        inner = ndimage.binary_erosion(full, iterations=round(EDGE_MM / VOXEL_MM))
        outwards: Array = (radii / (self.radius_mm - EDGE_MM)) ** 2
        self._water = (outwards < 1) & inner
        self._outwards, values = outwards[self._water], image.values[self._water]
        bowl = np.polyval(np.polyfit(self._outwards, values, 2), self._outwards)
        if (uneven := float(np.std(values - bowl))) > MOST_UNEVEN_HU:
            raise _no_cylinder(f"its inside varies by {uneven:.0f} HU")

    def rings(self, image: Volume) -> Array:
        """The mean HU in rings of equal area, from the middle outwards."""
        ring = (self._outwards * RINGS).astype(int)
        return np.asarray(np.bincount(ring, image.values[self._water]) / np.bincount(ring))
