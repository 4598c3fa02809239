"""Whether a plan and its structures fit an image, and whether the image holds its beams' paths."""

from collections.abc import Mapping, Sequence

import numpy as np

from ConformalBoundsLib.dose.plan import Plan
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.structures.structure_sets import StructureSet
from ConformalBoundsLib.formats.volume_files import placement_of
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.pipeline.checks.overlay import organs_off_image

PLACE = "Check the frame of reference, the scan's isocentre and any registration."
LEAST_GY_PER_MU = 2e-4  # leakage alone gives a third of this, and any real plan five times
LIT_SHARE, CLIPPED_AREA_MM2 = 0.1, 500.0
# Shares of the clinic's outline that hold no tissue. 5 mm all round a thorax is 8%.
DOUBTFUL_EMPTY, MOST_EMPTY = 0.08, 0.3


def check_beams_strike(plan: Plan, dose_gy: Volume) -> None:
    total_mu = sum(beam.meterset_mu * beam.fractions for beam in plan.beams)
    if dose_gy.values.max() < LEAST_GY_PER_MU * total_mu:
        raise AnatomyError(f"The plan's beams miss the patient in this image. {PLACE}")


def clipping_doubts(dose_gy: Volume, body: Volume, seen: FieldOfView) -> list[str]:
    """A doubt if the beams reach a part of the body that the image's edge cuts."""
    grid = body.grid
    x, y, z = grid.mesh_mm()
    band_mm = 1.5 * max(grid.spacing_mm)
    margin_mm = np.minimum(
        seen.margin_mm(x, y), np.minimum(z - grid.low_mm[2], grid.high_mm[2] - z)
    )
    lit = dose_gy.resampled(grid, outside=0).values > LIT_SHARE * dose_gy.values.max()
    if (lit & (body.values > 0.5) & (margin_mm < band_mm)).sum() * grid.voxel_cc * 1000 > (
        CLIPPED_AREA_MM2 * band_mm
    ):
        return ["The edge of the image cuts the body inside a beam, so the dose may be wrong."]
    return []


def outline_doubts(
    outline: Volume | None, tissue: Volume | None, hu: Volume, seen: FieldOfView
) -> list[str]:
    """Refuse an outline that is plainly not this body's. Doubt one that fits it poorly."""
    if outline is None:
        return []
    inside = outline.values * (seen.margin_mm(*hu.grid.mesh_mm()[:2]) > 0)
    is_empty = (hu.values < -800) & (tissue.values < 0.5 if tissue else True)
    share = float((inside * is_empty).sum() / inside.sum()) if inside.any() else 1.0
    fact = f"{share:.0%} of the contoured body lies in the air of this image"
    if share > MOST_EMPTY:
        raise AnatomyError(f"The structures do not lie on this image: {fact}. {PLACE}")
    return [f"The structures fit poorly: {fact}. {PLACE}"] if share > DOUBTFUL_EMPTY else []


def organ_doubts(
    image: Volume, structures: StructureSet | None, names: Mapping[str, Sequence[str]]
) -> list[str]:
    sample = Image(image, placement_of(image.grid), {}, is_sample=True)
    fault = structures and organs_off_image(sample, structures, names)
    return [f"The structures fit poorly: {fault}. {PLACE}"] if fault else []
