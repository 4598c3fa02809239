"""A training patient: the CT, reconstructions from few views, and the heart, on one grid."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.anatomy.embedded.body import find_body
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.presets import preset

VOXEL_MM, REACH_MM = 2.5, 180.0
SCANS = ("quick", "standard", "quick", "paper", "quick") * 2
ABOVE_TOP_MM = 20.0


@dataclass(frozen=True, eq=False)
class Patient:
    """The grid is centred on the heart. `images` has the CT first.

    `sac` is the heart, with its top slice repeated upwards. `top_mm` is from the grid's centre.
    """

    images: Array
    sac: Array
    body: Array
    top_mm: float


def prepared(ct: Image, heart: Volume, scans: tuple[str, ...] = SCANS) -> Patient:
    centre = centre_mm(heart.values, heart.grid)
    grid = Grid.covering(centre - REACH_MM, centre + REACH_MM, [VOXEL_MM] * 3)
    images = [ct.volume, *(_sample(ct, name, seed) for seed, name in enumerate(scans))]
    top, step_mm = np.flatnonzero(heart.values.any(axis=(0, 1)))[-1], heart.grid.spacing_mm[2]
    sac = heart.values.copy()
    sac[:, :, top : top + 1 + round(ABOVE_TOP_MM / step_mm)] = sac[:, :, top, None]
    body = ndimage.binary_erosion(find_body(ct.volume).mask, iterations=2)
    return Patient(
        np.stack([image.resampled(grid, outside=AIR_HU).values for image in images]),
        Volume(sac, heart.grid).resampled(grid, outside=0).values,
        Volume(body, heart.grid).resampled(grid, outside=0).values,
        float(heart.grid.centres_mm(2)[top] + step_mm / 2 - centre[2]),
    )


def _sample(ct: Image, name: str, seed: int) -> Volume:
    protocol = preset(name)
    protocol = replace(protocol, scan=replace(protocol.scan, start_deg=0.72 * seed))
    return next(reconstruct_samples(simulate_scan(ct, protocol, seed), protocol, seed, [seed + 1]))
