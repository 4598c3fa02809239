"""A contour that was corrected on one image, carried to other reconstructions of that patient.

Space is divided between the corrected part of the border and the part that was left alone: each
voxel goes with the nearer. Where the border was left alone, a sample keeps its own contour. In the
rest it gets the corrected one, wherever its own border lay. So a sample that strayed further
keeps no rim, and one that never strayed is not cut a second time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.anatomy.structures import LUNG_L, LUNG_R, LUNGS, Segmentation
from ConformalBoundsLib.filters import grown, ramp
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box

NEIGHBOURS = ndimage.generate_binary_structure(3, 1)
UNDECIDED = 0.003  # shares are stored in steps of 1/250, so one this near a half may be either
FINEST_COMPARED_MM = 1.25
OUTLINE_SLACK = 0.1  # how far from one half the share may be on an outline of the same contour
LEAST_KEPT = 0.5  # of a border. Outlines that keep less were drawn anew, and all of them count.
# In voxels: a border that was moved this little is the same edge in the image, and varies with it.
SAME_EDGE, OTHER_EDGE = 2.0, 3.5


@dataclass(frozen=True, eq=False)
class Correction:
    """Shares on one grid. `weight` is 1 where `drawn` rules, and 0 where a sample's own do.

    `kept` is the share of the automatic border that was left alone. `outlines` is the contour
    on its own voxels, if all of it was drawn anew.
    """

    automatic: Volume
    drawn: Volume
    weight: Volume
    kept: float
    outlines: Volume | None = None

    def outlines_within(self, grid: Grid) -> Volume | None:
        """A dose's extremes lie at the corners of the outlines, which coarse voxels round off."""
        if self.outlines is None:
            return None
        shares, own = self.outlines.values, self.outlines.grid
        for mm, low, high in zip(own.mesh_mm(), grid.low_mm, grid.high_mm, strict=True):
            shares = shares * ((mm > low) & (mm < high))
        return Volume(shares, own)

    def carried_to(self, own: Volume) -> Volume:
        automatic, drawn, weight = (
            part.resampled(own.grid, outside=0).values
            for part in (self.automatic, self.drawn, self.weight)
        )
        box = bounding_box((own.values > 0) | (automatic > 0) | (drawn > 0), margin=2)
        varied = _varied(drawn[box], automatic[box], own.values[box])
        values = own.values.astype(np.float32)
        values[box] += weight[box] * (varied - values[box])
        return Volume(values.clip(0, 1), own.grid)


def find_correction(automatic: Volume, drawn: Volume) -> Correction | None:
    """None if `drawn` is the automatic contour, whether as a label map or as outlines."""
    grid, shares = automatic.grid, drawn.rebinned(automatic.grid).values.clip(0, 1).round(3)
    is_label_map = on_voxels_of(drawn, grid)
    changed = _flipped(automatic.values, shares) if is_label_map else _redrawn(automatic, drawn)
    if not changed.any():
        return None
    border = _border(automatic.values > 0.5)
    kept = border & ~grown(changed, times=1 if is_label_map else 2)
    share_kept = float(kept.sum() / max(border.sum(), 1))
    weight, outlines = np.ones(grid.shape, np.float32), None if is_label_map else drawn.trimmed()
    if share_kept > (0 if is_label_map else LEAST_KEPT):
        outlines = None
        lead_mm = _distance_mm(kept, grid) - _distance_mm(changed, grid)
        weight = np.maximum(ramp(lead_mm, -min(grid.spacing_mm), min(grid.spacing_mm)), changed)
    return Correction(automatic, Volume(shares, grid), Volume(weight, grid), share_kept, outlines)


def corrected(found: Segmentation, corrections: Mapping[str, Correction]) -> Segmentation:
    """`Lungs` follows its parts."""
    fractions = dict(found.fractions)
    for name, correction in corrections.items():
        own = fractions.get(name, np.zeros(found.grid.shape, np.float32))
        fractions[name] = correction.carried_to(Volume(own, found.grid)).values
    if LUNG_R in corrections or LUNG_L in corrections:
        fractions[LUNGS] = np.minimum(sum(fractions.get(n, 0) for n in (LUNG_R, LUNG_L)), 1)
    return replace(found, fractions=fractions)


def shared_out(whole: Correction, parts: Mapping[str, Volume]) -> dict[str, Correction]:
    """A correction of both lungs as one of each. A voxel goes to the nearer lung."""
    grid, found = whole.drawn.grid, {}
    filled = {name: part for name, part in parts.items() if (part.values > 0.5).any()}
    nearest = np.argmin([_distance_mm(p.values > 0.5, grid) for p in filled.values()], axis=0)
    for index, (name, part) in enumerate(filled.items()):
        drawn = Volume(whole.drawn.values * (nearest == index), grid)
        if (_flipped(whole.automatic.values, whole.drawn.values) & (nearest == index)).any():
            found[name] = replace(whole, automatic=part, drawn=drawn, outlines=None)
    return found


def on_voxels_of(mask: Volume, grid: Grid) -> bool:
    """Whether it is a label map on the voxels of this grid, with any extent."""
    offset = np.subtract(mask.grid.origin_mm, grid.origin_mm) / grid.spacing_mm
    return bool(
        np.allclose(mask.grid.spacing_mm, grid.spacing_mm, rtol=1e-4)
        and np.allclose(offset, np.rint(offset), atol=0.01)
        and np.isin(mask.values, (0, 1)).all()
    )


def changed_voxels(automatic: Volume, drawn: Volume) -> Array:
    if on_voxels_of(drawn, automatic.grid):
        return _flipped(automatic.values, drawn.rebinned(automatic.grid).values)
    return _redrawn(automatic, drawn)


def _flipped(shares: Array, mask: Array) -> Array:
    return np.asarray(((mask > 0.5) != (shares > 0.5)) & (np.abs(shares - 0.5) > UNDECIDED))


def _redrawn(automatic: Volume, drawn: Volume) -> Array:
    """The voxels in which `drawn` differs from every way of drawing the automatic contour.

    Those are its voxels, and the smooth surfaces through its shares and through its label map.
    """
    drawn = drawn.trimmed()
    drawn = drawn.resampled(drawn.grid.coarsened(FINEST_COMPARED_MM), outside=0)
    grid, own = automatic.grid, drawn.grid
    mask = Volume((automatic.values > 0.5).astype(np.float32), grid)
    nearest = [np.abs(own.centres_mm(a)[:, None] - grid.centres_mm(a)).argmin(1) for a in range(3)]
    ways = [mask.values[np.ix_(*nearest)], *(v.resampled(own, 0).values for v in (mask, automatic))]
    added = (drawn.values > 0.75) & (np.max(ways, axis=0) < 0.5 - OUTLINE_SLACK)
    removed = (drawn.values < 0.25) & (np.min(ways, axis=0) > 0.5 + OUTLINE_SLACK)
    is_beyond = Volume(np.ones(own.shape, np.float32), own).rebinned(grid).values == 0
    changed = Volume(added | removed, own).rebinned(grid).values > 0.01
    return np.asarray(changed | (is_beyond & (automatic.values > 0.5 + OUTLINE_SLACK)))


def _border(mask: Array) -> Array:
    """The voxels on both sides of it. The end of the image is no border."""
    return np.asarray(grown(mask) & grown(~mask))


def _distance_mm(to: Array, grid: Grid) -> Array:
    return np.asarray(ndimage.distance_transform_edt(~to, grid.spacing_mm), np.float32)


def _layers(shares: Array) -> tuple[Array, Array]:
    """What moving the border by one voxel would add, and what it would take away."""
    return (
        ndimage.grey_dilation(shares, footprint=NEIGHBOURS) - shares,
        shares - ndimage.grey_erosion(shares, footprint=NEIGHBOURS),
    )


def _varied(drawn: Array, automatic: Array, own: Array) -> Array:
    """The drawn border, moved as far as the sample's lies from the automatic one nearby.

    That holds only for the image's own uncertainty, which is under a voxel. A sample that is off
    by more has made another choice, and the correction overrules it.
    """
    if not (border := _border(automatic > 0.5)).any():
        return drawn
    layer, gain = (
        ndimage.gaussian_filter(part, 1.5)
        for part in (sum(_layers(automatic)) / 2, own - automatic)
    )
    voxels, nearest = ndimage.distance_transform_edt(~border, return_indices=True)
    shift = (gain / np.maximum(layer, 1e-3))[tuple(nearest)]
    shift *= ramp(np.abs(shift), 0.8, 0.5) * ramp(voxels, OTHER_EDGE, SAME_EDGE)
    outer, inner = _layers(drawn)
    return np.asarray(drawn + shift * np.where(shift > 0, outer, inner))
