"""Where the beams go: two opposed tangents and perhaps a supraclavicular field, on one isocentre.

The isocentre lies on the tangents' deep edge, so that they do not diverge into the lung. With a
supraclavicular field it lies in the match plane too, where the fields then abut.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.reference.chest import Chest
from ConformalBoundsLib.dose.reference.target import Target
from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.filters import centre_mm, quantile_mm, ramp
from ConformalBoundsLib.volume import Array, Grid, triple

LEAF_BOUNDARIES_MM = np.linspace(-200, 200, 81)
LEAVES_MM = (LEAF_BOUNDARIES_MM[1:] + LEAF_BOUNDARIES_MM[:-1]) / 2
SLOPES_DEG = np.arange(20.0, 66.0, 2.5)
TARGET_LEFT_OUT = 0.01  # the share that may lie behind the deep edge before the margin is added
EDGE_MARGIN_MM = 4.5
COLUMN_SPREAD_MM = 2.5
END_MARGIN_MM = 8.0
FLASH_MM = 25.0
WIDEST_MM = 180.0
ROW_SMOOTHING_MM = 12.0
RIGHT_HEART_CLEARANCE_MM = 10.0
# On the left, clearing the heart would cost the target, so leaves cover a share of its depth.
LEFT_HEART_SHIELDED, MOST_SHIELDING_MM = 0.3, 10.0
MISSED_TARGET_COST = 12.0  # as a multiple of the same volume of lung in the field
SUPRACLAVICULAR_TILT_DEG = 12.0
CHIN_MARGIN_MM = 8.0
SUPRACLAVICULAR_HEIGHT_MM = (20.0, 70.0)


@dataclass(frozen=True, eq=False)
class Field:
    """Each pair of leaves is open from `inner_mm` to `outer_mm`, measured along `sign` · u.

    A tangent's inner edge is its deep one. `length_mm` is where the jaws stand along v.
    """

    name: str
    pose: Pose
    sign: int
    inner_mm: Array
    outer_mm: float
    length_mm: tuple[float, float]

    @property
    def rows(self) -> Array:
        """Which pairs of leaves the jaws do not cover."""
        low, high = self.length_mm
        return np.asarray((LEAF_BOUNDARIES_MM[1:] > low) & (LEAF_BOUNDARIES_MM[:-1] < high))

    def inner_at_mm(self, along_mm: Array) -> Array:
        return np.asarray(np.interp(along_mm, LEAVES_MM, self.inner_mm))

    def inside_mm(self, points_mm: Array) -> Array:
        """How far points of shape (3, n) lie from the nearest edge. It is negative outside."""
        u, v, _ = self.pose.view(points_mm)
        across, (low, high) = self.sign * u, self.length_mm
        inner = self.inner_at_mm(v)
        return np.asarray(np.min([across - inner, self.outer_mm - across, v - low, high - v], 0))


def place_fields(chest: Chest, target: Target, supraclavicular: bool) -> list[Field]:
    """The medial tangent, the lateral tangent and, if it is wanted, the supraclavicular field."""
    thorax, grid, outward = chest.thorax, chest.grid, target.outward
    z = grid.centres_mm(2)
    rows = ramp(z, chest.bottom_mm - 10, chest.bottom_mm)
    rows *= ramp(z, chest.match_mm + 2, chest.match_mm - 2)
    slope = _best_slope_deg(chest, target, rows)
    height, normal = _height_mm(grid, slope, outward), _normal(slope, outward)
    level = chest.match_mm if supraclavicular else (chest.match_mm + chest.bottom_mm) / 2

    # Row by row, the deep edge follows the target, but not across the midline or near the heart.
    heights_mm = level + LEAVES_MM
    in_target = np.clip(heights_mm, chest.bottom_mm + 5, chest.match_mm - 10)
    edge = _row_quantiles(height, target.share, grid, in_target, TARGET_LEFT_OUT) - EDGE_MARGIN_MM
    edge = np.maximum(edge, np.interp(heights_mm, z, _midline_height_mm(chest, normal)))
    heart = _heart_outline_mm(height, thorax, heights_mm)
    if outward < 0:
        edge = np.maximum(edge, heart + RIGHT_HEART_CLEARANCE_MM)
    else:
        edge += np.minimum(LEFT_HEART_SHIELDED * np.maximum(heart - edge, 0), MOST_SHIELDING_MM)
    deep = float(np.average(edge, weights=np.interp(heights_mm, z, rows, 0, 0)))
    middle = centre_mm(target.share, grid)[:2]
    isocentre = triple([*(middle + (deep - middle @ normal) * normal), level])
    skin = _quantile(height, (thorax.body * (1 - target.arm)) @ rows, 0.999, grid)
    outer = min(skin + FLASH_MM - deep, WIDEST_MM)
    top = chest.match_mm + (0 if supraclavicular else END_MARGIN_MM / 2)
    length = (chest.bottom_mm - END_MARGIN_MM - level, top - level)

    def tangent(name: str, turn_deg: float) -> Field:
        pose = Pose(float(outward * (slope + turn_deg) % 360), isocentre)
        sign = 1 if pose.axes[0, :2] @ normal > 0 else -1
        return Field(name, pose, sign, np.minimum(edge - deep, outer), outer, length)

    fields = [tangent("medial tangent", -90), tangent("lateral tangent", 90)]
    if supraclavicular:
        tilted = Pose(-outward * SUPRACLAVICULAR_TILT_DEG % 360, isocentre)
        fields.append(_supraclavicular(chest, outward, tilted))
    return fields


def _normal(slope_deg: float, outward: int) -> Array:
    """The direction, in x and y, across a line that falls outwards at this slope."""
    return np.array([outward * np.sin(np.radians(slope_deg)), -np.cos(np.radians(slope_deg))])


def _height_mm(grid: Grid, slope_deg: float, outward: int) -> Array:
    """How far each column of voxels stands out, across such a line."""
    along_x, along_y = _normal(slope_deg, outward)
    return np.asarray(np.add.outer(along_x * grid.centres_mm(0), along_y * grid.centres_mm(1)))


def _midline_height_mm(chest: Chest, normal: Array) -> Array:
    """For each slice. An edge that is any deeper leaves the skin on the other side."""
    return np.asarray(normal[0] * chest.midline_mm + normal[1] * chest.skin_mm)


def _quantile(heights_mm: Array, weights: Array, level: float, grid: Grid) -> float:
    """Each column is spread out, and by as much in all whatever its own width.

    As points, the columns line up at slopes such as 45°, and the quantile snaps to their rows.
    """
    heights_mm, weights = heights_mm[weights > 0], weights[weights > 0]
    voxel_mm = max(grid.spacing_mm[:2])
    spread_mm = max(COLUMN_SPREAD_MM, voxel_mm / np.sqrt(5))
    edges = np.arange(heights_mm.min() - 5 * spread_mm, heights_mm.max() + 5 * spread_mm, 0.1)
    binned = np.bincount(((heights_mm - edges[0]) / 0.1).astype(int), weights, len(edges) - 1)
    below = ndimage.gaussian_filter1d(binned, spread_mm / 0.1).cumsum()
    return float(np.interp(level * below[-1], below, edges[1:]))


def _best_slope_deg(chest: Chest, target: Target, rows: Array) -> float:
    """A soft minimum of the organs that the tangents take in, and of the target that they miss."""
    thorax, grid, outward = chest.thorax, chest.grid, target.outward
    other_side = thorax.body * ramp(chest.beside_midline_mm(-outward), 0, 10)
    organs = (chest.lung(outward) + 2 * thorax.heart + other_side + target.arm) @ rows
    # Each slice is moved so that its skin on the midline lies where it does on average.
    weights = target.share.sum(axis=(0, 1))
    skin = np.average(chest.skin_mm, weights=weights)
    wall, levelled = target.share.sum(axis=2), _moved(target.share, skin - chest.skin_mm, grid)
    costs_cc = []
    for slope in SLOPES_DEG:
        height = _height_mm(grid, slope, outward)
        midline = _normal(slope, outward) @ (chest.midline_mm, skin)
        edge = max(_quantile(height, wall, TARGET_LEFT_OUT, grid) - EDGE_MARGIN_MM, midline)
        missed = levelled * ramp(height - midline, 2 * EDGE_MARGIN_MM, 0)
        taken_in = organs * ramp(height, edge - 5, edge + 5)
        costs_cc.append((taken_in + MISSED_TARGET_COST * missed).sum() * grid.voxel_cc)
    # Where the cost is flat, the usual slope decides.
    usual = -0.5 * ((SLOPES_DEG - 40) / 5) ** 2
    return float(special.softmax(usual - np.array(costs_cc) / 25) @ SLOPES_DEG)


def _moved(share: Array, backwards_mm: Array, grid: Grid) -> Array:
    """The sum of a structure's slices, each moved along y by its own amount."""
    y, total = grid.centres_mm(1), np.zeros(share.shape[:2])
    for k in np.flatnonzero(share.any(axis=(0, 1))):
        distance = np.abs(y[:, None] + backwards_mm[k] - y) / grid.spacing_mm[1]
        total += share[..., k].astype(float) @ np.maximum(1 - distance, 0)
    return total


def _row_quantiles(height: Array, share: Array, grid: Grid, at_mm: Array, level: float) -> Array:
    """A quantile of a structure's height, in slabs about each of these levels."""
    used, z = share.any(axis=2), grid.centres_mm(2)
    nodes = np.linspace(at_mm.min(), at_mm.max(), 16)
    slabs = share[used] @ np.exp(-0.5 * ((z[:, None] - nodes) / ROW_SMOOTHING_MM) ** 2)
    quantiles = [_quantile(height[used], slab + 1e-12, level, grid) for slab in slabs.T]
    return np.asarray(np.interp(at_mm, nodes, quantiles))


def _heart_outline_mm(height: Array, thorax: Thorax, at_mm: Array) -> Array:
    """How far the heart stands out at each level, as a soft maximum, for the leaves to follow."""
    grid, softness_mm = thorax.grid, 2.0
    weights = np.exp((height - height.mean()) / softness_mm)
    used = thorax.heart.max(axis=2) > 0.2
    mass = weights[used] @ ramp(thorax.heart[used], 0.2, 0.8)
    # The outline falls away above and below the heart, by 1 mm in 2.
    nearness = np.exp(-np.abs(at_mm[:, None] - grid.centres_mm(2)) / (2 * softness_mm))
    volume_mm3 = nearness @ mass * grid.voxel_cc * 1000
    return np.asarray(height.mean() + softness_mm * np.log(volume_mm3 / 100 + 1e-300))


def _supraclavicular(chest: Chest, outward: int, pose: Pose) -> Field:
    """From beside the midline to beyond the top of the lung, tilted away from the spinal cord."""
    grid = chest.grid
    front = quantile_mm(chest.thorax.lungs, grid, 1, 0.05)
    medial = chest.midline_mm + outward * 10
    reach = 0.85 * abs(quantile_mm(chest.lung(outward), grid, 0, 0.5 + 0.49 * outward) - medial)
    corners = np.array([[medial, medial + outward * reach], [front] * 2, [chest.match_mm] * 2])
    inner, outer = outward * pose.view(corners)[0]
    length = 0.0, float(np.clip(_room_below_chin_mm(chest), *SUPRACLAVICULAR_HEIGHT_MM))
    inner_mm = np.full(LEAVES_MM.shape, inner, float)
    return Field("supraclavicular field", pose, outward, inner_mm, float(outer), length)


def _room_below_chin_mm(chest: Chest) -> float:
    """From the match plane to where the face stands out before the throat, or the image ends."""
    grid, step_mm = chest.grid, chest.grid.spacing_mm[2]
    _, y, z = grid.mesh_mm()
    above = ramp(z.ravel() - chest.match_mm, -step_mm / 2, step_mm / 2)
    at_match = np.interp(chest.match_mm, z.ravel(), chest.skin_mm)
    throat = np.maximum.accumulate(np.where(z.ravel() > chest.match_mm, chest.skin_mm, at_match))
    near = ramp(np.abs(chest.beside_midline_mm(1)), 30, 20).ravel()
    section = np.tensordot(near, chest.thorax.body, 1) * ramp(throat - y[0], 20, 25)
    area_mm2 = section.sum(axis=0) * grid.voxel_cc * 1000 / step_mm
    is_clear = np.minimum.accumulate(ramp(above * area_mm2, 200, 50))
    return float(above @ is_clear * step_mm - CHIN_MARGIN_MM * (1 - is_clear[-1]))
