"""A randomised thorax with exact labels, for the demo and for tests."""

from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R, LUNGS
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume


@dataclass(frozen=True, eq=False)
class Phantom:
    """A CT in HU, and a mask of each structure on its grid."""

    ct: Volume
    labels: dict[str, Array]


def thorax(seed: int, voxel_mm: float = 2.5) -> Phantom:
    """A supine patient on a couch, with a blanket, a trachea, gas in the stomach and vessels."""
    rng = np.random.default_rng(seed)
    corner = np.array([200.0, 165.0, 160.0])
    grid = Grid.covering(-corner, corner, [voxel_mm] * 3)
    # The parts are drawn at an average size, in axes that are stretched for each patient.
    stretch = rng.uniform(0.88, 1.1, 3).astype(np.float32)
    x, y, z = (axis / factor for axis, factor in zip(grid.mesh_mm(), stretch, strict=True))

    def blob(centre: tuple[float, ...], radii: tuple[float, ...], power: float = 2) -> Array:
        parts = zip((x, y, z), centre, radii, strict=True)
        return np.asarray(sum(np.abs((axis - c) / r) ** power for axis, c, r in parts) < 1)

    def tube(centre: tuple[float, float], radii: tuple[float, float], power: float = 2) -> Array:
        return blob((*centre, 0), (*radii, np.inf), power)

    fat = rng.uniform(6, 16)
    body = tube((0, 0), (152 + fat, 104 + fat), 2.5)
    chest = tube((0, 0), (134, 88), 2.5)
    dome = rng.uniform(-70, -50)
    abdomen = blob((-62, -5, dome - 95), (100, 115, 100)) | blob(
        (62, -5, dome - 108), (100, 115, 100)
    )
    size = rng.uniform(0.9, 1.1)
    heart = blob((rng.uniform(16, 26), -32, dome + 26), (62 * size, 47, 50 * size), 2.4)
    spine = tube((0, 62), (19, 19))
    airy = chest & ~abdomen & ~heart & ~tube((0, 10), (20, 130), 4) & ~tube((0, 66), (27, 30))
    right = (
        airy
        & blob((-52, 5, -70), (98, 110, rng.uniform(175, 195)), 2.3)
        & (x < 0)
        & (z > dome - 55)
    )
    left = (
        airy & blob((52, 5, -70), (95, 110, rng.uniform(175, 195)), 2.3) & (x > 0) & (z > dome - 60)
    )
    ribs = tube((0, 0), (143, 97), 2.5) & ~tube((0, 0), (136, 90), 2.5) & ((z + 0.3 * y) % 28 < 11)
    mediastinum = tube((0, -15), (24, 72), 4) & (z > dome)

    hu = np.full(grid.shape, AIR_HU, np.float32)
    for mask, value in (
        (tube((0, 107 + fat), (175, 3.5), 8), 100),  # the couch
        (
            tube((0, -2), (162 + fat, 112 + fat), 2.5)
            & ~tube((0, 0), (159 + fat, 110 + fat), 2.5)
            & (y < 0),
            -700,
        ),
        (body, -95),
        (tube((0, 0), (152, 104), 2.5), 45),
        (mediastinum & chest, -70),
        (ribs | spine, rng.uniform(300, 550)),
        (tube((14, 30), (11, 11)), 45),  # the aorta
        (heart, rng.uniform(35, 140)),
        (right | left, rng.uniform(-870, -760)),
        (tube((0, 2), (8.5, 8.5)) & (z > dome + 90), AIR_HU),  # the trachea
        (blob((62, -25, dome - 42), (28, 25, rng.uniform(10, 20))), AIR_HU),  # the stomach
    ):
        hu[mask] = value
    for _ in range(40):
        centre = tuple(rng.uniform((-110, -50, -40), (110, 70, 80)))
        hu[blob(centre, tuple(rng.permutation([2.5, 2.5, 14]))) & (right | left)] = -100
    hu[body] += rng.normal(0, 8, int(body.sum()))
    labels = {LUNG_R: right, LUNG_L: left, HEART: heart, BODY: body, LUNGS: right | left}
    return Phantom(Volume(np.rint(hu), grid), labels)
