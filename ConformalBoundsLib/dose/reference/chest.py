"""The landmarks that a reference plan is laid on: the rib cage, the midline and the levels.

Every landmark is a weighted mean or a quantile and every border a ramp, so that a small change in
the image makes a small change in the plan.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from ConformalBoundsLib.dose.reference.hull import distance_outside_hull_mm
from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.filters import blurred, centre_mm, quantile_mm, quantiles_mm, ramp
from ConformalBoundsLib.volume import AIR_HU, Array, Box, Grid, Volume, bounding_box

LENGTH_MM = (120.0, 170.0)
# A lung with this share of the other's volume no longer shows where its ribs are.
COLLAPSED_BELOW, WHOLE_ABOVE = 0.15, 0.3
LEAST_WALL_MM = 20.0
TRUNK_BEYOND_LUNGS_MM = 50.0


@dataclass(frozen=True, eq=False)
class Chest:
    """`outside_mm` is each voxel's distance outside the rib cage.

    `skin_mm` is the y of the skin on the midline, for each slice. `match_mm` is the level at which
    the tangents end and a supraclavicular field begins. In `thorax`, a collapsed lung is replaced
    by the other's mirror image, and `collapsed` names its side.
    """

    thorax: Thorax
    outside_mm: Array
    midline_mm: float
    skin_mm: Array
    bottom_mm: float
    match_mm: float
    front_mm: float
    rear_mm: float
    collapsed: str | None

    @property
    def grid(self) -> Grid:
        return self.thorax.grid

    def lung(self, outward: int) -> Array:
        """`outward` is the sign of x on a side: 1 on the left."""
        return self.thorax.left_lung if outward > 0 else self.thorax.right_lung

    def one_side(self, outward: int) -> tuple["Chest", Box]:
        """The half that tangents on this side can reach, and where it lies in the whole."""
        levels = np.abs(self.grid.mesh_mm()[2] - (self.bottom_mm + self.match_mm) / 2)
        is_near = levels < (self.match_mm - self.bottom_mm) / 2 + 30
        across, _, along = bounding_box((self.beside_midline_mm(outward) > 0) & is_near)
        box = across, slice(None), along
        thorax, outside_mm = _on_grid(self.thorax, self.grid.crop(box)), self.outside_mm[box]
        return replace(self, thorax=thorax, outside_mm=outside_mm, skin_mm=self.skin_mm[along]), box

    def beside_midline_mm(self, outward: int) -> Array:
        return np.asarray(outward * (self.grid.mesh_mm()[0] - np.float32(self.midline_mm)))


def survey(thorax: Thorax) -> Chest:
    thorax = _around_lungs(thorax)
    small, missing = smaller_lung(thorax)
    if missing:
        depth = _depth_under_skin_mm(thorax)
        thorax = with_mirrored_lung(thorax, small, missing * ramp(depth - LEAST_WALL_MM, 0, 5))
    grid, lungs = thorax.grid, thorax.lungs
    x, _, z = grid.mesh_mm()
    match = quantile_mm(lungs, grid, 2, 0.995) - 25
    bottom = match - float(np.clip(match - quantile_mm(thorax.heart, grid, 2, 0.1), *LENGTH_MM))
    bottom = max(bottom, grid.low_mm[2] + 15)
    slab = ramp(z, bottom - 2.5, bottom + 2.5) * ramp(z, match - 2.5, match - 7.5)
    lungs_in_slab = lungs * slab
    right, left = quantiles_mm(lungs_in_slab, grid, 0, (0.005, 0.995)).tolist()
    front, rear = quantiles_mm(lungs_in_slab, grid, 1, (0.005, 0.995)).tolist()
    # An arm at one side must not pull the midline over.
    trunk = ramp(np.maximum(right - x, x - left), TRUNK_BEYOND_LUNGS_MM, 0)
    midline = float(centre_mm(thorax.body * (slab * trunk), grid)[0])
    outside = distance_outside_hull_mm(np.minimum(lungs + thorax.heart, 1), grid)
    if missing:
        # That side of the chest has often sunk in, and still has a wall.
        sunken = missing * ramp((x - midline) * (1 if small == "left" else -1), 0, 10)
        outside += sunken * np.maximum(LEAST_WALL_MM - depth - outside, 0)
    collapsed = small if missing else None
    skin = _skin_on_midline_mm(thorax, midline, (front + rear) / 2)
    return Chest(thorax, outside, midline, skin, float(bottom), match, front, rear, collapsed)


def _around_lungs(thorax: Thorax) -> Thorax:
    """Without the slices that no beam reaches, and with an even border of air around the body.

    A CT that cuts the body gets that border too, as its reconstructions have it.
    """
    grid = thorax.grid
    z, top = grid.centres_mm(2), quantile_mm(thorax.lungs, grid, 2, 0.995)
    levels = (z > top - LENGTH_MM[1] - 110) & (z < top + 100)
    _, deep, along = bounding_box((thorax.body > 0) & levels, margin=4)
    # An arm that does not touch the trunk is not in the body's contour.
    tissue = (thorax.hu[:, deep, along] > -300) | (thorax.body[:, deep, along] > 0)
    across, within, _ = bounding_box(tissue)
    filled = grid.crop((across, deep, along)).crop((slice(None), within, slice(None)))
    border = np.multiply(grid.spacing_mm, (4, 4, 0))
    wanted = Grid.covering(filled.low_mm - border, filled.high_mm + border, grid.spacing_mm)
    return _on_grid(thorax, wanted)


def _on_grid(thorax: Thorax, grid: Grid) -> Thorax:
    def moved(values: Array, outside: float = 0) -> Array:
        return Volume(values, thorax.grid).resampled(grid, outside).values

    shares = thorax.body, thorax.right_lung, thorax.left_lung, thorax.heart
    body, right, left, heart = map(moved, shares)
    return Thorax(grid, moved(thorax.hu, AIR_HU), body, right, left, heart, thorax.seen)


def smaller_lung(thorax: Thorax) -> tuple[str, float]:
    """Its side, and how far it counts as collapsed, from 0 to 1."""
    sizes = {"right": thorax.right_lung.sum(), "left": thorax.left_lung.sum()}
    small, large = sorted(sizes, key=sizes.__getitem__)
    return small, float(ramp(sizes[small] / sizes[large], WHOLE_ABOVE, COLLAPSED_BELOW))


def with_mirrored_lung(thorax: Thorax, small: str, weights: Array | float) -> Thorax:
    large = "left" if small == "right" else "right"
    grid, lungs = thorax.grid, {"right": thorax.right_lung, "left": thorax.left_lung}
    middle = centre_mm(thorax.body * lungs[large].sum(axis=(0, 1)), grid)[0]
    shift = (2 * middle - grid.low_mm[0] - grid.high_mm[0]) / grid.spacing_mm[0]
    mirrored = ndimage.shift(lungs[large][::-1], (shift, 0, 0), order=1)
    lungs[small] = np.maximum(lungs[small], weights * mirrored * (1 - lungs[large]))
    return replace(thorax, right_lung=lungs["right"], left_lung=lungs["left"])


def _depth_under_skin_mm(thorax: Thorax, blur_mm: float = 12) -> Array:
    """Up to about three times the blur, which turns a flat skin into a normal distribution."""
    inside = blurred(thorax.body, thorax.grid, (blur_mm, blur_mm, 0)).clip(0.001, 0.999)
    return np.asarray(blur_mm * special.ndtri(inside), np.float32)


def _skin_on_midline_mm(thorax: Thorax, midline_mm: float, inside_mm: float) -> Array:
    """Where the body first ends, going forwards from a point inside it."""
    grid = thorax.grid
    near = np.exp(-0.5 * ((grid.centres_mm(0) - midline_mm) / 5) ** 2)
    section = np.tensordot(near / near.sum(), thorax.body, 1)
    start = int(np.searchsorted(grid.centres_mm(1), inside_mm))
    voxels = np.minimum.accumulate(section[start::-1], axis=0).sum(axis=0)
    skin = grid.low_mm[1] + (start + 1 - voxels) * grid.spacing_mm[1]
    return np.asarray(ndimage.gaussian_filter1d(skin, 6 / grid.spacing_mm[2], mode="nearest"))
