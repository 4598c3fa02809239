"""The couch, bolus and density overrides that a plan's structures state.

They are no part of the dose that is bounded. An override would hide the image's effect, and some
planning systems write a density for every structure, whether it is used or not. So a second dose
is calculated with them, and a verdict must hold for both.
"""

import numpy as np

from ConformalBoundsLib.dose.recalculation import AIR_DENSITY
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.formats.structures.structure_sets import StructureSet
from ConformalBoundsLib.volume import AIR_HU, Grid, Volume, triple


def density_notes(structures: StructureSet | None, has_dose: bool) -> list[str]:
    stated = structures.densities if structures else None
    if stated is None and not has_dose:
        return [
            "The couch, any bolus and density overrides are left out of the dose, and verdicts do "
            "not allow for them. To allow for them, give the plan's RTSTRUCT or RTDOSE."
        ]
    if names := ", ".join(stated or ()):
        return [
            f"These structures are a couch or a bolus, or state a density: {names}. "
            "The dose leaves that out, and verdicts allow for the difference."
        ]
    return []


def with_stated_densities(
    density: Volume, hu: Volume, structures: StructureSet, settings: DoseSettings
) -> Volume:
    """A smaller structure overrides a larger one. One with no density takes the image's."""
    parts = [
        (part.trimmed(), value)
        for name, value in (structures.densities or {}).items()
        for read in structures.readers[name]
        if (part := read()) and part.values.any()
    ]
    grid = _widened(density.grid, [part.grid for part, _ in parts])
    values = density.resampled(grid, outside=0).values.copy()
    least = np.minimum(values, AIR_DENSITY)  # air in the body still gets a dose
    for part, value in sorted(parts, key=lambda own: -own[0].values.sum() * own[0].grid.voxel_cc):
        own = settings.density_of(hu.resampled(grid, AIR_HU).values) if value is None else value
        values += part.rebinned(grid).values.clip(0, 1) * (own - values)
    return Volume(np.maximum(values, least), grid)


def _widened(grid: Grid, others: list[Grid]) -> Grid:
    """The same voxels, with enough more around each slice to hold the others."""
    whole = Grid.around([grid, *others], grid.spacing_mm)
    room_mm = np.array([grid.low_mm - whole.low_mm, whole.high_mm - grid.high_mm])
    margins = np.ceil(room_mm / grid.spacing_mm - 1e-3).astype(int) * (1, 1, 0)
    shape = tuple((grid.shape + margins.sum(axis=0)).tolist())
    return Grid(shape, grid.spacing_mm, triple(grid.origin_mm - margins[0] * grid.spacing_mm))
