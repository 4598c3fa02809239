"""Find the heart, to the RTOG convention: the pericardial sac, below the pulmonary artery.

The network gives the sac, and each of its voxels votes for the height of the flat top.
"""

import numpy as np

from ConformalBoundsLib.anatomy.embedded import network
from ConformalBoundsLib.anatomy.embedded.regions import largest_component
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import blurred, centre_mm, grown, profile, ramp
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume, bounding_box

WINDOW_FROM_LUNGS_MM = np.array([20, -40, -28])
SMALLEST_HEART_CC = 50
BLUR_MM = 3.5  # so that a CT's heart rests less on fine lines that its reconstructions lack


def find_heart(image: Volume, lungs: Array, body: Array) -> Array:
    """The heart's share of every voxel, given the lungs' and the body's."""
    grid = image.grid
    # Across, the body gives the middle, since one lung may be missing.
    middle = (
        centre_mm(body * profile(lungs, 2).astype(np.float32), grid)[0],
        *centre_mm(lungs, grid)[1:],
    )
    logits, top_mm = _sac_and_top(image, middle + WINDOW_FROM_LUNGS_MM)
    near = logits.grid.crop(bounding_box(logits.values > -1, margin=1))
    fine = Grid.covering(near.low_mm, near.high_mm, [network.VOXEL_MM / 2] * 3)
    sac = Volume(ramp(logits.resampled(fine, outside=-10).values, -1, 1), fine).rebinned(grid)
    heart = sac.values
    if heart.any():
        box, half_slice = bounding_box(heart > 0), grid.spacing_mm[2] / 2
        air = np.maximum(lungs[box], ramp(image.values[box], -400, -700))
        below = ramp(grid.crop(box).mesh_mm()[2], top_mm + half_slice, top_mm - half_slice)
        heart[box] = np.minimum(heart[box], 1 - air) * below
    return heart


def _sac_and_top(image: Volume, centre: Array) -> tuple[Volume, float]:
    """Logits of the sac, without islands, and the height of its top."""
    half = np.multiply(network.SHAPE, network.VOXEL_MM / 2)
    window, grid = (
        Grid.covering(centre - half, centre + half, [n * network.VOXEL_MM] * 3) for n in (1, 2)
    )
    hu = image.resampled(window, outside=AIR_HU).values
    outputs = network.predict(blurred(hu, window, BLUR_MM))
    logits, below_top_mm = outputs[..., 0], outputs[..., 1] * network.VOTE_MM
    tissue = ramp(image.resampled(grid, outside=AIR_HU).values, -700, -400)
    main = grown(largest_component((logits > 0) & (tissue > 0)), times=2)
    logits = np.where(main, logits, np.minimum(logits, -1))
    voters = ramp(logits, 0, 2) * tissue
    if voters.sum() * grid.voxel_cc < SMALLEST_HEART_CC:
        raise AnatomyError(
            "No Heart was found. The image must be a CT of the thorax, in HU, and not rotated. "
            "Check the patient position."
        )
    return Volume(logits, grid), _voted_top_mm(voters, below_top_mm, grid)


def _voted_top_mm(sac: Array, below_top_mm: Array, grid: Grid) -> float:
    """Voxels near the top know best where it is."""
    heights = grid.mesh_mm()[2]
    votes = heights + below_top_mm
    top = np.average(votes, weights=sac * np.exp(-0.5 * (below_top_mm / network.VOTE_MM) ** 2))
    for _ in range(2):
        near = np.exp(-0.5 * ((top - heights) / network.VOTE_MM) ** 2)
        top = np.average(votes, weights=sac * near * ramp(heights, top + 20, top + 10))
    return float(top)
