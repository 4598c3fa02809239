"""A dose-volume histogram, from points much finer than a voxel at the structure's edge."""

from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array, Grid, Volume, triple

POINT_SPACING_MM = 1.25
MOST_POINTS = 2_000_000
BINS = 20_000
ROUNDING_GY = 1e-4
MOST_OUTSIDE = 0.001  # the share of a structure that may lie beyond the dose grid


@dataclass(frozen=True, eq=False)
class Histogram:
    """`share_above[i]` of the structure gets at least `doses_gy[i]`."""

    doses_gy: Array
    share_above: Array
    mean_gy: float
    min_gy: float
    max_gy: float
    mean_square_gy2: float

    def share_receiving(self, dose_gy: float) -> float:
        if dose_gy <= self.min_gy + ROUNDING_GY:
            return 1.0
        if dose_gy > self.max_gy:
            return 0.0
        return float(np.interp(dose_gy, self.doses_gy, self.share_above))

    def curve(self) -> list[list[float]]:
        """Doses in Gy and the percentages that get them, with more points at low doses."""
        doses = np.linspace(0, np.sqrt(self.max_gy + 0.01), 80) ** 2
        return [doses.round(3).tolist(), [round(100 * self.share_receiving(gy), 2) for gy in doses]]

    def dose_to_hottest(self, share: float) -> float:
        if share >= 1:
            return self.min_gy
        dose = np.interp(-share, -self.share_above, self.doses_gy)
        return float(np.clip(dose, self.min_gy, self.max_gy))


def subdivided(structure: Volume, is_exact: bool = False) -> Volume:
    """A structure on finer voxels.

    An exact one fills its voxels. A segmenter's ends where its shares interpolate to one half.
    """
    structure = structure.trimmed()
    grid = structure.grid
    box_mm3 = np.prod(grid.high_mm - grid.low_mm)
    spacing_mm = max(POINT_SPACING_MM, float(box_mm3 / MOST_POINTS) ** (1 / 3))
    parts = np.maximum(np.rint(np.divide(grid.spacing_mm, spacing_mm)), 1)
    finer = Grid.covering(grid.low_mm, grid.high_mm, grid.spacing_mm / parts)
    if is_exact:
        return Volume(np.kron(structure.values, np.ones(parts.astype(int), np.float32)), finer)
    fine = structure.resampled(finer, outside=0)
    sharpened = np.clip((fine.values - 0.5) * np.float32(parts.min()) + 0.5, 0, 1)
    # A structure thinner than its voxels may never reach one half.
    return Volume(sharpened, fine.grid) if sharpened.sum() > 0.5 * fine.values.sum() else fine


def check_covered(name: str, share_outside: float) -> None:
    if share_outside > MOST_OUTSIDE:
        raise UserError(
            f"{share_outside:.1%} of {name} lies outside the dose grid. "
            "Compute the dose on a grid that covers it."
        )


def histogram(name: str, structure: Volume, dose_gy: Volume, is_exact: bool = False) -> Histogram:
    """`is_exact` says that the structure's edges are as someone drew them, not partial volumes."""
    fine = subdivided(structure, is_exact)
    inside, low, high = fine.values > 0, dose_gy.grid.low_mm, dose_gy.grid.high_mm
    for axis, mm in enumerate(fine.grid.mesh_mm()):
        if not (covered := (mm >= low[axis] - 1e-3) & (mm <= high[axis] + 1e-3)).all():
            inside &= covered
    points = np.flatnonzero(inside)

    def at_points(volume: Volume) -> Array:
        return np.asarray(volume.resampled(fine.grid, outside=0).values.take(points), float)

    weights = at_points(fine)
    check_covered(name, 1 - weights.sum() / fine.values.sum(dtype=float))
    dose_gy = _around(dose_gy, fine.grid)
    steps = np.gradient(
        dose_gy.values, *np.divide(dose_gy.grid.spacing_mm, fine.grid.spacing_mm).tolist()
    )
    slopes = Volume(np.sqrt(sum(step**2 for step in steps)), dose_gy.grid)
    doses, ranges = at_points(dose_gy), at_points(slopes)
    edges, above = _cumulative(doses, ranges, weights)
    within = doses[weights >= 0.5 * weights.max()]
    if is_exact:
        within = np.append(within, _at_corners(Volume(fine.values * inside, fine.grid), dose_gy))
    weighted = doses * weights / weights.sum()
    mean_gy, mean_square = float(weighted.sum()), float((weighted * doses).sum())
    return Histogram(edges, above, mean_gy, float(within.min()), float(within.max()), mean_square)


def _at_corners(structure: Volume, dose_gy: Volume) -> Array:
    """The doses at the corners of a structure's voxels, which reach its very surface."""
    grid = structure.grid
    # A voxel that the surface cuts has corners outside. A thin layer has no other voxels.
    is_corner = np.pad(structure.values >= 0.9 * structure.values.max(), ((0, 1),) * 3)
    for axis in range(3):
        is_corner = is_corner | np.roll(is_corner, 1, axis)
    corners = Grid(is_corner.shape, grid.spacing_mm, triple(grid.low_mm))
    doses = dose_gy.extended().extended().resampled(corners, outside=0)
    return np.asarray(doses.values[is_corner])


def _around(volume: Volume, grid: Grid) -> Volume:
    low = (grid.low_mm - volume.grid.origin_mm) / volume.grid.spacing_mm
    high = (grid.high_mm - volume.grid.origin_mm) / volume.grid.spacing_mm
    box = (slice(max(int(a) - 2, 0), int(b) + 4) for a, b in zip(low, high, strict=True))
    return volume.crop(tuple(box))


def _cumulative(doses: Array, ranges: Array, weights: Array) -> tuple[Array, Array]:
    """Each point's weight is spread evenly over the doses within its own small cell."""
    low, high = doses - ranges / 2, doses + ranges / 2
    edges = np.linspace(low.min(), high.max() + 1e-5, BINS + 1)
    first, last = (
        ((gy - edges[0]) / (edges[1] - edges[0])).astype(int).clip(max=BINS - 1)
        for gy in (low, high)
    )
    each = weights / (last + 1 - first)
    changes = np.bincount(first, each, BINS + 1) - np.bincount(last + 1, each, BINS + 1)
    counts = changes.cumsum()[:BINS].clip(min=0)
    return edges, np.append(counts[::-1].cumsum()[::-1], 0) / counts.sum()
