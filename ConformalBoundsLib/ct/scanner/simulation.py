"""The scan that a scanner would have made of a CT."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ConformalBoundsLib.ct.geometry import WATER_PER_MM, Geometry, Noise, Scan, relative_attenuation
from ConformalBoundsLib.ct.projector import Projector
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.volume import Array, Grid, Volume

MOST_RAYS_PER_PIXEL_SIDE = 4
SHARED_MAGNIFICATION_MM = 2.5


def project_ct(attenuation: Array, geometry: Geometry, grid: Grid) -> Array:
    """Small voxels share a magnification, which misplaces them along z by a fraction of a voxel."""
    group = max(int(SHARED_MAGNIFICATION_MM / max(grid.spacing_mm[:2])), 1)
    return Projector(geometry, grid, group).forward(attenuation)


def view_angles_deg(views: int, arc_deg: float, even: bool, rng: np.random.Generator) -> Array:
    if even:
        return np.arange(views) * arc_deg / views
    return np.sort(rng.uniform(0, arc_deg, views))


def simulate(
    ct: Volume,
    geometry: Geometry,
    noise: Noise,
    rng: np.random.Generator,
    water_per_mm: float = WATER_PER_MM,
    simulator: Callable[[Array, Geometry, Grid], Array] = project_ct,
) -> Scan:
    """Project the CT on its own grid, with a ray for about each voxel that a pixel spans."""
    detector = geometry.detector
    footprint_mm = np.divide(detector.pitch_mm, geometry.magnification)
    voxel_mm = (min(ct.grid.spacing_mm[:2]), ct.grid.spacing_mm[2])
    across, along = np.clip(np.rint(footprint_mm / voxel_mm), 1, MOST_RAYS_PER_PIXEL_SIDE).astype(
        int
    )
    columns, rows = detector.pixels
    fine = replace(geometry, detector=detector.with_pixels(columns * across, rows * along))
    attenuation = np.ascontiguousarray(relative_attenuation(ct.values))
    attenuation *= np.float32(water_per_mm)
    clean = np.stack(
        [
            simulator(attenuation, replace(fine, views=(view,)), ct.grid)
            .reshape(columns, across, rows, along)
            .mean(axis=(1, 3))
            for view in geometry.views
        ]
    )
    length_mm = float(ct.grid.low_mm[2]), float(ct.grid.high_mm[2])
    return Scan(
        noise.drawn_onto(clean, rng),
        geometry,
        noise,
        water_per_mm,
        simulated=True,
        length_mm=length_mm,
        source_field=FieldOfView.of(ct),
    )
