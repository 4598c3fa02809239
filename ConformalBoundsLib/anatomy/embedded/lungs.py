"""Find the two lungs, and separate them from each other, the trachea and gas in the gut.

Seeds are placed where each of these is certain. A watershed then gives the rest of the air to the
seed with the weakest wall in between. The edge gets partial volumes, so that blur moves air
between voxels but does not change the total.
"""

import numpy as np

from ConformalBoundsLib.anatomy.embedded.regions import Parts
from ConformalBoundsLib.anatomy.embedded.seeds import (
    AIRWAY,
    LEFT,
    NO_LUNG,
    OTHER_AIR,
    RIGHT,
    find_seeds,
)
from ConformalBoundsLib.anatomy.embedded.watershed import watershed
from ConformalBoundsLib.anatomy.structures import LUNG_L, LUNG_R, SMALLEST_LUNG_CC
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import (
    ACROSS,
    blurred,
    centre_mm,
    grown,
    ramp,
    voxels,
    within_hull,
)
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box

TISSUE = 5
AIR_BELOW_HU = -300
DENSE_LUNG_BELOW_HU = -170
DENSE_REACH_MM = 12
CLEAR_AIR_BELOW_HU = -500
SKIN_MM = 5
HILA_MM = (80, 50, 70)  # the radii of a region about the middle of the lungs


def find_lungs(image: Volume, body: Array) -> dict[str, Array]:
    """Each lung's share of every voxel. One may be empty. The mask `body` includes the lungs."""
    air = body & (image.values < AIR_BELOW_HU)
    if voxels(air) * image.grid.voxel_cc < SMALLEST_LUNG_CC:
        raise AnatomyError(NO_LUNG)
    box = bounding_box(air, margin=4)
    inside, air = Volume(image.values[box].copy(), image.grid.crop(box)), air[box].copy()
    dense = body[box] & (blurred(inside.values.clip(-330, 0), inside.grid, 3) < DENSE_LUNG_BELOW_HU)
    # Blur makes the skin as pale as dense lung, and one leak would lead the flood all round it.
    depth = int(np.ceil(SKIN_MM / image.grid.spacing_mm[0]))
    under_skin = ~grown(~body, ACROSS, depth)[box]
    # A wide gap between the views does the same to the chest wall, which lies outside the air.
    clear = under_skin & (inside.values < CLEAR_AIR_BELOW_HU)
    dense &= within_hull(clear, inside.grid, DENSE_REACH_MM)
    owners = _flooded(
        inside,
        find_seeds(inside, air, body[box], centre_mm(body, image.grid)[0]),
        (air | dense) & under_skin,
    )
    lungs = {}
    for name, share in _partial_volumes(inside, owners, body[box]).items():
        lungs[name] = np.zeros(image.grid.shape, np.float32)
        lungs[name][box] = share
    if max(share.sum() for share in lungs.values()) * image.grid.voxel_cc < SMALLEST_LUNG_CC:
        raise AnatomyError(NO_LUNG)
    return lungs


def _flooded(image: Volume, seeds: Array, air: Array) -> Array:
    """Label each voxel of air by a watershed from the seeds. Air that none reaches is not lung."""
    parts = Parts(air)
    connected = parts.where(parts.overlaps((seeds == RIGHT) | (seeds == LEFT)) > 0)
    # Below the lungs' own level the relief is noise; flat ground is shared out by distance.
    floor_hu = 0.9 * np.median(image.values[connected])
    relief = np.where(connected, np.maximum(image.values, floor_hu) / 20, 0).astype(np.int16)
    # Tissue is one more, highest, basin: it spares the flood from visiting it.
    markers = np.where(connected, seeds, np.uint8(TISSUE))
    owners = np.where(connected, watershed(relief, markers), air * np.uint8(OTHER_AIR))
    if (airway := owners == AIRWAY).any():
        box = bounding_box(airway, margin=1)
        _return_strays(owners[box], seeds[box], image.grid.crop(box))
    return np.asarray(owners)


def _return_strays(owners: Array, seeds: Array, grid: Grid) -> None:
    """A bronchus can flood a dense lobe before the lung does. Far from its seeds, it gives way."""
    airway = owners == AIRWAY
    strays = Parts(airway & (blurred(seeds == AIRWAY, grid, 5) < 0.01))
    right, left = (strays.overlaps(grown(owners == side)) for side in (RIGHT, LEFT))
    owners[airway] = OTHER_AIR
    owners[strays.where(left > 0)] = LEFT
    owners[strays.where(right > left)] = RIGHT


def _partial_volumes(image: Volume, owners: Array, body: Array) -> dict[str, Array]:
    hu, grid = image.values, image.grid
    right, left = owners == RIGHT, owners == LEFT
    both = right | left
    # The lung's own density nearby, from voxels that the edge does not reach.
    interior = ramp(blurred(both, grid, 4), 0.8, 0.95) * both
    typical_hu = float(np.average(hu[both], weights=interior[both].astype(float) + 1e-6))
    nearby_hu = (blurred(interior * hu, grid, 6) + 0.01 * typical_hu) / (
        blurred(interior, grid, 6) + 0.01
    )
    # Blurred vessels at the hilum would pass for dense lung, and then count as lung themselves.
    offsets = zip(grid.mesh_mm(), centre_mm(both, grid), HILA_MM, strict=True)
    hila = ramp(np.sqrt(sum(((axis - float(c)) / r) ** 2 for axis, c, r in offsets)), 1.2, 0.8)
    nearby_hu += hila * np.minimum(np.float32(0.95 * typical_hu) - nearby_hu, 0)
    near = grown(both) & body & (owners != OTHER_AIR)
    share = near * ramp(hu, 0.2 * nearby_hu, 0.8 * nearby_hu)
    # A voxel that lung surrounds is lung, though it holds a vessel. A flat edge stays put.
    share = np.maximum(share, ramp(blurred(share, grid, 5), 0.6, 0.72))
    lean = blurred(left.astype(np.float32) - right, grid, 4)
    is_left = left | (~right & (lean > 0))
    return {LUNG_R: share * ~is_left, LUNG_L: share * is_left}
