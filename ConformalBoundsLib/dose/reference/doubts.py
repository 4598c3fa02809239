"""Reasons to distrust a reference plan, or for a physicist to reject it."""

from collections.abc import Sequence

import numpy as np

from ConformalBoundsLib.dose.reference.chest import Chest
from ConformalBoundsLib.dose.reference.evenness import HOT_SPOT_CC
from ConformalBoundsLib.dose.reference.fields import Field
from ConformalBoundsLib.dose.reference.target import Target
from ConformalBoundsLib.filters import ramp
from ConformalBoundsLib.volume import Array, Grid, Volume

CLIPPED_AREA_MM2 = 500.0
MOST_ARM_CC = 10.0
HOTTEST_PERCENT = 114.5  # it rounds to 115, and leaves room for how a histogram is sampled
LEAST_COVERED_PERCENT = 90.0  # of the target, by 90% of the prescription


def plan_doubts(
    fields: Sequence[Field], chest: Chest, target: Target, dose_gy: Volume, prescription_gy: float
) -> list[str]:
    thorax, grid = chest.thorax, chest.grid
    x, y, _ = grid.mesh_mm()
    band_mm = 1.5 * grid.spacing_mm[0]
    at_edge = (thorax.body > 0.5) & (thorax.seen.margin_mm(x, y) < band_mm)
    doubts = [
        f"The edge of the image cuts the body inside the {field.name}, so the dose may be wrong."
        for field, cc in zip(fields, _lit_cc(fields, at_edge, grid), strict=True)
        if cc * 1000 / band_mm > CLIPPED_AREA_MM2
    ]
    if chest.collapsed:
        doubts.append(
            f"The {chest.collapsed} lung is collapsed or removed, so the ribs on that side were "
            "placed by the other lung. Check the target and the beams."
        )
    has_arm = max(_lit_cc(fields[:2], target.arm, grid)) > MOST_ARM_CC
    if has_arm:
        doubts.append("The tangents pass through an arm. Image the patient with that arm raised.")

    percent = dose_gy.values * np.float32(100 / prescription_gy)
    share = Volume(target.share, grid).resampled(dose_gy.grid, outside=0).values
    covered = 100 * share[percent > 90].sum() / share.sum()
    if is_uncovered := covered < LEAST_COVERED_PERCENT:
        doubts.append(
            f"Only {covered:.0f}% of the target gets 90% of the prescription. A plan that covers "
            "it would give the lung or the heart more dose."
        )
    body = Volume(thorax.body, grid).resampled(dose_gy.grid, outside=0).values
    if body[percent > HOTTEST_PERCENT].sum() * dose_gy.grid.voxel_cc > HOT_SPOT_CC:
        if has_arm:
            cause = "the tangents cross an arm"
        elif is_uncovered:
            cause = "the rest of the target makes up for the part that is shielded"
        else:
            cause = (
                f"the tangents cross {_longest_path_mm(fields[1], chest) / 10:.0f} cm of the body"
            )
        doubts.append(
            f"The hottest {HOT_SPOT_CC:g} cc get 115% of the prescription or more, because "
            f"{cause}. A clinic would use another plan."
        )
    return doubts


def _lit_cc(fields: Sequence[Field], share: Array, grid: Grid) -> list[float]:
    points_mm, cc = grid.points_mm(share > 0), share[share > 0] * grid.voxel_cc
    return [float(ramp(field.inside_mm(points_mm), -1, 1) @ cc) for field in fields]


def _longest_path_mm(field: Field, chest: Chest) -> float:
    points = chest.grid.points_mm(chest.thorax.body > 0.5)
    return float(np.ptp(field.pose.view(points[:, field.inside_mm(points) > 0])[2]))
