"""Finding an arm that lies beside the chest, where the tangents would pass through it."""

from itertools import pairwise

import numpy as np

from ConformalBoundsLib.dose.reference.chest import Chest
from ConformalBoundsLib.filters import blurred, ramp
from ConformalBoundsLib.volume import Array, Volume

# Below the armpit, the shoulder blade of a patient with raised arms stays nearer to the ribs.
HUMERUS_BEYOND_MM, ARMPIT_BELOW_MATCH_MM = (50.0, 60.0), 30.0
# Blurred by this much, a humerus has these values about 5 and 4 cm from its middle.
ARM_BLUR_MM, ARM_EDGE = 22.0, (0.008, 0.016)


def find_arm(chest: Chest, outward: int) -> Array:
    """Tissue beyond a gap of air, and tissue around a bone that is far from the ribs.

    `chest` is one side's half. The HU decide, because a body's contour may leave an arm out.
    """
    grid, hu, outside = chest.grid, chest.thorax.hu, chest.outside_mm
    _, y, z = grid.mesh_mm()
    # A breast lies in front of this band, and the couch behind it.
    band = ramp(y, chest.front_mm + 15, chest.front_mm + 25) * ramp(
        y, chest.rear_mm, chest.rear_mm - 10
    )
    solid = ramp(hu, -600, -300)
    joined = np.maximum(solid, ramp(outside, 20, 10))
    for nearer, further in pairwise(joined[::outward]):
        np.minimum(nearer, further, out=further)
    bone = ramp(hu, 150, 300) * ramp(outside, *HUMERUS_BEYOND_MM)
    bone *= band * ramp(chest.match_mm - z, ARMPIT_BELOW_MATCH_MM - 5, ARMPIT_BELOW_MATCH_MM + 5)

    def smoothed(values: Array, sigma_mm: float) -> Array:
        coarse = Volume(values, grid).resampled(grid.coarsened(sigma_mm), outside=0)
        wide = Volume(blurred(coarse.values, coarse.grid, sigma_mm), coarse.grid)
        return wide.resampled(grid, outside=0).values

    apart = ramp(smoothed(solid * (1 - joined) * band, 6), 0.3, 0.5)
    around_bone = ramp(smoothed(bone, ARM_BLUR_MM), *ARM_EDGE) * ramp(outside, 25, 35)
    return np.asarray(solid * np.maximum(apart, around_bone))
