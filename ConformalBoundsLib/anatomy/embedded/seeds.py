"""Voxels that are certainly the right lung, the left lung, the trachea or gas in the gut."""

import numpy as np

from ConformalBoundsLib.anatomy.embedded.regions import Parts, largest_component
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import (
    blurred,
    centre_mm,
    grown,
    grown_in_box,
    profile,
    quantile_mm,
    ramp,
    voxels,
)
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box

RIGHT, LEFT, OTHER_AIR, AIRWAY = 1, 2, 3, 4
OUTWARD = {RIGHT: -1, LEFT: 1}
NO_LUNG = "No Lung_R or Lung_L was found. The image must be a CT of the thorax, in HU."
MIDLINE_BAND_MM = 25
JUNCTION_MM = 5  # this near the midline, the watershed decides between the lungs
SMALLEST_SEED_CC = 10
PURE_AIR_BELOW_HU = -930
DIAPHRAGM_WITHIN_MM, WALL_SHARE_OF_LUNG_HU = 13, 0.92
WIDEST_AIRWAY_MM2, AIRWAY_CORE_HU, AIRWAY_GAP_MM = 900, 80, 8


def find_seeds(image: Volume, air: Array, body: Array, body_middle_mm: float) -> Array:
    """A lung that has collapsed, or was removed, may get no seed."""
    hu, grid = image.values, image.grid
    typical_hu = float(np.median(hu[air]))
    dark = air & (hu < 0.75 * typical_hu)
    deep = dark & (blurred(dark, grid, 4) > 0.75)
    if voxels(deep) * grid.voxel_cc < 2 * SMALLEST_SEED_CC:
        raise AnatomyError(NO_LUNG)
    x, _, z = grid.mesh_mm()
    midline = (quantile_mm(deep, grid, 0, 0.01) + quantile_mm(deep, grid, 0, 0.99)) / 2
    if abs(midline - body_middle_mm) > MIDLINE_BAND_MM:
        midline = body_middle_mm
    stomach, near_stomach = _gas_under_the_diaphragm(image, deep, typical_hu)
    lungs = _lungs(deep & ~near_stomach, grid, midline, body_middle_mm)
    both = np.any(list(lungs.values()), axis=0)

    seeds = np.zeros(grid.shape, np.uint8)
    seeds[stomach | _walled_gas(image, dark, deep, both, typical_hu)] = OTHER_AIR
    sealed, recesses = _sealed(air, body), _recesses(deep, both, grid, midline)
    # A tumour or a bulla's wall can cut off the top of a lung.
    for owner, seed in lungs.items():
        over = seed.any(axis=2, keepdims=True) & (z > quantile_mm(seed, grid, 2, 0.5))
        over &= z < quantile_mm(seed, grid, 2, 0.99) + 60
        over &= OUTWARD[owner] * (x - midline) > MIDLINE_BAND_MM
        own_recess = recesses & (seeds == 0) & (OUTWARD[owner] * (x - midline) > JUNCTION_MM)
        seeds[seed | own_recess | (deep & over & sealed)] = owner
    seeds[_airway(image, air, both | recesses, midline)] = AIRWAY
    return seeds


def _recesses(deep: Array, lungs: Array, grid: Grid, midline_mm: float) -> Array:
    """Lung near the midline. Behind a bronchus it can pass for one, but it opens on the seeds."""
    band = slice(*np.searchsorted(grid.centres_mm(0), midline_mm + np.array([-40, 40])))
    found = np.zeros(grid.shape, bool)
    reached, open_air = lungs[band], deep[band]
    for _ in range(round(MIDLINE_BAND_MM / grid.spacing_mm[0])):
        reached = grown(reached) & open_air
    found[band] = reached
    return found


def _lungs(deep: Array, grid: Grid, midline_mm: float, body_middle_mm: float) -> dict[int, Array]:
    """The largest mass of air on each side, if it is that side's lung."""
    x, _, z = grid.mesh_mm()
    sides = {o: deep & (sign * (x - midline_mm) > MIDLINE_BAND_MM) for o, sign in OUTWARD.items()}
    found = {owner: largest_component(side) for owner, side in sides.items()}
    smaller, larger = sorted(found, key=lambda owner: voxels(found[owner]))
    if voxels(found[larger]) * grid.voxel_cc < SMALLEST_SEED_CC:
        raise AnatomyError(NO_LUNG)
    middle_mm = quantile_mm(found[larger], grid, 2, 0.5)
    is_whole = voxels(found[smaller]) > 0.35 * voxels(found[larger])
    # Where a lung is gone, there may be gas in the gut, or the other lung may have come across.
    while voxels(seed := found[smaller]) * grid.voxel_cc >= SMALLEST_SEED_CC:
        sign, sections = OUTWARD[smaller], profile(seed, 0)
        reach_mm = sign * (quantile_mm(seed, grid, 0, 0.5 + 0.49 * sign) - body_middle_mm)
        in_band = np.flatnonzero(sign * (x.ravel() - midline_mm) > MIDLINE_BAND_MM)[::sign][0]
        has_come_across = not is_whole and sections[in_band] > 0.8 * sections.max()
        if reach_mm >= 45 and quantile_mm(seed, grid, 2, 0.98) >= middle_mm and not has_come_across:
            return found
        sides[smaller] &= ~seed
        found[smaller], is_whole = largest_component(sides[smaller] & (z > middle_mm)), False
    return {larger: found[larger]}


def _sealed(air: Array, body: Array) -> Array:
    """Air closed off from the room. This leaves out the gap between a raised arm and the neck."""
    parts = Parts(air)
    return parts.where(parts.overlaps(grown(~body)) == 0)


def _gas_under_the_diaphragm(image: Volume, deep: Array, typical_hu: float) -> tuple[Array, Array]:
    """Low pockets of pure air with a wall above and on every side, and all that is near them.

    In a coarse image a thin diaphragm has holes, but most of it is there. A bulla opens on lung.
    """
    hu, grid = image.values, image.grid
    reach = [int(np.ceil(DIAPHRAGM_WITHIN_MM / mm)) for mm in grid.spacing_mm]
    pure = deep & (hu < min(PURE_AIR_BELOW_HU, typical_hu - 40))
    gas, near = np.zeros((2, *grid.shape), bool)
    if voxels(pure) * grid.voxel_cc < SMALLEST_SEED_CC:
        return gas, near
    parts, highest_mm = Parts(pure), quantile_mm(deep, grid, 2, 0.65)
    for number in np.flatnonzero(parts.sizes * grid.voxel_cc > SMALLEST_SEED_CC):
        pocket = parts.only(int(number))
        if grid.crop(bounding_box(pocket)).high_mm[2] > highest_mm:
            continue
        sides = ((2, 1), (0, 1), (0, -1), (1, 1), (1, -1))
        walls = (_wall_hu(hu, pocket, axis, sign, reach[axis]) for axis, sign in sides)
        if all(np.quantile(wall, 0.25) > WALL_SHARE_OF_LUNG_HU * typical_hu for wall in walls):
            gas |= pocket
    if gas.any():
        near = grown_in_box(gas, [count - 1 for count in reach])
    return gas, near


def _wall_hu(hu: Array, pocket: Array, axis: int, sign: int, reach: int) -> Array:
    """The highest HU just beyond a pocket, on each line of voxels that leaves it this way."""
    hu, pocket = (np.moveaxis(values, axis, 2)[:, :, ::-sign] for values in (hu, pocket))
    lines = pocket.any(axis=2)
    beyond = (pocket[lines].argmax(axis=1)[:, None] - np.arange(1, reach + 1)).clip(0)
    return np.asarray(np.take_along_axis(hu[lines], beyond, axis=1).max(axis=1))


def _walled_gas(image: Volume, dark: Array, deep: Array, lungs: Array, typical_hu: float) -> Array:
    """Gas in the gut: pockets low in the chest or below it, with a wall between them and lung."""
    grid = image.grid
    parts = Parts(dark & (blurred(dark, grid, 2.5) > 0.55))
    high = grid.mesh_mm()[2] > quantile_mm(lungs, grid, 2, 0.5)
    is_gas = parts.overlaps(deep & (image.values < 0.9 * typical_hu)) > 0
    return parts.where(is_gas & (parts.overlaps(lungs | high) == 0))


def _airway(image: Volume, air: Array, lungs: Array, midline_mm: float) -> Array:
    """The trachea: the longest run of small, central, dark sections in the upper chest."""
    centre, airway = centre_mm(lungs, image.grid), np.zeros(image.grid.shape, bool)
    spans_mm = midline_mm + np.array([-70, 70]), centre[1] + np.array([-100, 70]), [centre[2], 1e9]
    upper = tuple(slice(*np.searchsorted(image.grid.centres_mm(a), spans_mm[a])) for a in range(3))
    image, air, lungs = image.crop(upper), air[upper], lungs[upper]
    grid = image.grid
    x, y, _ = grid.mesh_mm()
    slices = np.where(air, image.values, np.float32(0)).transpose(2, 0, 1).copy()
    small = np.zeros(slices.shape, bool)
    # A blurred trachea is pale, or joined to a lung: at one of these levels it stands alone.
    for level_hu in (-850, -800, -750, -700, -600, -500, -400):
        parts = Parts(slices < level_hu, in_planes=True)
        area_mm2 = parts.sizes * grid.spacing_mm[0] * grid.spacing_mm[1]
        # Lung breaks into small sections too, but they are hardly darker than their level.
        has_core = parts.overlaps(slices < level_hu - AIRWAY_CORE_HU) > parts.sizes / 4
        small |= parts.where((area_mm2 < WIDEST_AIRWAY_MM2) & has_core)
    walled = blurred(air * ramp(image.values, -100, -800), grid, (10, 10, 0)) < 0.58
    central = (np.abs(x - midline_mm) < 35) & (np.abs(y - centre[1] + 15) < 50)
    candidates = small.transpose(1, 2, 0) & walled & central & ~lungs
    bridged = grown(candidates, (2,), max(round(AIRWAY_GAP_MM / grid.spacing_mm[2]), 1))
    airway[upper] = candidates & largest_component(bridged)
    return airway
