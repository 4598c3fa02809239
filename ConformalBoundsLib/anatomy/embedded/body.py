"""Find the patient's body, without the couch, blankets and cables."""

from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.anatomy.embedded.regions import Parts, filled_in_slices, largest_component
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import (
    ACROSS,
    blurred,
    grown,
    ramp,
    voxels,
    within_hull,
)
from ConformalBoundsLib.volume import Array, Grid, Volume

TISSUE_HU = -400
SMALLEST_BODY_CC = 500
SMALLEST_CAVITY_CC = 100


@dataclass(frozen=True, eq=False)
class Body:
    """`mask` includes the air inside the patient. `fraction` has partial volumes at the skin."""

    mask: Array
    fraction: Array


def find_body(image: Volume) -> Body:
    """Find the body as thick tissue. The couch is thin, and outside that tissue's convex hull."""
    hu, grid = image.values, image.grid
    tissue = hu > TISSUE_HU
    # Metal and carbon count for no more than tissue, so that a thin dense shell stays thin.
    solid = blurred(ramp(hu, -700, -150), grid, (6, 6, 3))
    core = largest_component(solid > 0.8)
    if voxels(core) * grid.voxel_cc < SMALLEST_BODY_CC:
        raise AnatomyError("No Body was found. The image must be a CT of the thorax, in HU.")
    # A thin chest wall is not in the core, so the lungs themselves must hold the hull out.
    holes = filled_in_slices(tissue) & ~tissue
    lungs = _parts_within(holes, within_hull(core, grid), grid, least_share=0.1)
    chest = core | lungs
    enclosed = filled_in_slices(tissue & within_hull(chest, grid, margin_mm=12))
    # The edge of the field of view can open a lung in some slices and not in others.
    enclosed |= _parts_within(~tissue & within_hull(chest, grid), enclosed, grid, least_share=0)
    # What survives this blur is the trunk; sheets and cables that touch the skin do not.
    trunk = blurred(enclosed, grid, (5, 5, 0)) > 0.6
    mask = enclosed & grown(largest_component(trunk), ACROSS)
    mask = filled_in_slices(mask)
    inner = ~grown(~mask, ACROSS)
    skin = grown(mask, ACROSS) * ramp(hu, -900, -100)
    return Body(mask, np.maximum(inner, skin))


def _parts_within(air: Array, region: Array, grid: Grid, least_share: float) -> Array:
    """The connected parts of `air` with a large volume, and over `least_share`, in the region."""
    parts = Parts(air)
    within = parts.overlaps(region)
    is_large = within * grid.voxel_cc > SMALLEST_CAVITY_CC
    return parts.where(is_large & (within > least_share * parts.sizes))
