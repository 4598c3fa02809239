"""The dose of a whole plan on an image."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from ConformalBoundsLib.dose.engine import FLUENCE_MM, calibrated_engine, sample, wide_fan
from ConformalBoundsLib.dose.fluence import Exposure, exposures
from ConformalBoundsLib.dose.linac import Photons
from ConformalBoundsLib.dose.plan import Beam, Plan
from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.dose.transport.fan import Medium
from ConformalBoundsLib.filters import grown, ramp
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box, triple

DOSE_VOXEL_MM = 3.0
# An arc's primary dose comes from the middle of each sector, and its scatter from fewer directions.
SECTOR_DEG, SECTORS_FOR_SCATTER = 7.5, 3
AIR_DENSITY = 0.001
Directions = list[tuple[Photons, Exposure]]


def body_density(hu: Volume, body: Array, settings: DoseSettings) -> Volume:
    """Density relative to water, with the couch and all else outside the body taken out."""
    box = bounding_box(body > 0, margin=1)
    density = np.maximum(settings.density_of(hu.values[box]), AIR_DENSITY) * ramp(body[box], 0, 0.2)
    return Volume(density.astype(np.float32, copy=False), hu.grid.crop(box))


def plan_dose(plan: Plan, density: Volume, settings: DoseSettings) -> Volume:
    """In Gy for all fractions, wherever the density is above zero."""
    grid = _dose_grid(density.grid, plan.beams[0].control_points[0].pose)
    # Dose goes a little beyond the skin, so that interpolating it never mixes in empty voxels.
    body = grown(density.resampled(grid, outside=0).values > 0)
    points = grid.points_mm(body)
    dose = np.zeros(grid.shape, np.float32)
    dose[body] = dose_at(plan.beams, Medium(density), points, settings)
    return Volume(dose, grid)


def dose_at(
    beams: Iterable[Beam], medium: Medium, points_mm: Array, settings: DoseSettings
) -> Array:
    points_mm = np.ascontiguousarray(points_mm, np.float32)
    total = np.zeros(points_mm.shape[1], np.float32)
    primary, scatter = _directions(tuple(beams), _Settings(settings))
    for photons, part in primary:
        calibrated_engine(photons).add_primary(total, medium, part.pose, part.fluence, points_mm)
    for photons, part in scatter:
        fan = wide_fan(medium, part.pose)
        calibrated_engine(photons).add_scatter(total, fan, part.fluence, part.leakage, points_mm)
    return np.maximum(total, 0)


@dataclass(frozen=True)
class _Settings:
    """As a cache's key. Their tables cannot be hashed, but can be compared."""

    own: DoseSettings = field(hash=False)


@lru_cache(maxsize=1)
def _directions(beams: tuple[Beam, ...], settings: _Settings) -> tuple[Directions, Directions]:
    """All fractions, for the primary dose and for scatter. They are the same on every sample."""
    primary: dict[tuple[Photons, Pose], list[Exposure]] = {}
    scatter: dict[tuple[Photons, Pose], list[Exposure]] = {}
    wide_deg = SECTOR_DEG * SECTORS_FOR_SCATTER
    for beam in beams:
        photons, is_arc = settings.own.linac.photons(beam.energy_mv, beam.flattened), beam.is_arc
        for part in exposures(beam, settings.own, SECTOR_DEG):
            part = Exposure(part.pose, beam.fractions * part.fluence, beam.fractions * part.leakage)
            part = _upright(part) if is_arc else part
            sector = replace(part.pose, gantry_deg=part.pose.gantry_deg // wide_deg * wide_deg)
            primary.setdefault((photons, part.pose), []).append(part)
            scatter.setdefault((photons, sector if is_arc else part.pose), []).append(part)
    first, second = (
        [(photons, _merged(parts)) for (photons, _), parts in groups.items()]
        for groups in (primary, scatter)
    )
    return first, second


def _merged(parts: list[Exposure]) -> Exposure:
    weights = [part.fluence.sum() + 1e-9 for part in parts]
    gantry_deg = float(np.average([part.pose.gantry_deg for part in parts], weights=weights))
    fluence, leakage = np.sum([p.fluence for p in parts], axis=0), sum(p.leakage for p in parts)
    return Exposure(replace(parts[0].pose, gantry_deg=gantry_deg), fluence, leakage)


def _upright(part: Exposure) -> Exposure:
    """The same with the collimator at 0°, if it fits the map, so that several arcs share rays."""
    if not part.pose.collimator_deg or not part.fluence.any():
        return part
    reach_mm = np.hypot(*(np.abs(FLUENCE_MM[p]).max() for p in bounding_box(part.fluence > 0, 1)))
    if reach_mm > FLUENCE_MM[-1]:
        return part
    near = np.abs(FLUENCE_MM) <= reach_mm
    x, y = np.meshgrid(*[FLUENCE_MM[near].astype(np.float32)] * 2, indexing="ij")
    turn = np.radians(part.pose.collimator_deg)
    cos, sin = np.float32(np.cos(turn)), np.float32(np.sin(turn))
    turned = np.zeros_like(part.fluence)
    values = sample(part.fluence, (cos * x + sin * y).ravel(), (cos * y - sin * x).ravel())
    turned[np.ix_(near, near)] = values.reshape(x.shape)
    return Exposure(replace(part.pose, collimator_deg=0.0), turned, part.leakage)


def _dose_grid(image: Grid, pose: Pose) -> Grid:
    """Voxels with a corner at the isocentre, so that they do not move with the image's grid."""
    low, high = ((mm - pose.isocentre_mm) / DOSE_VOXEL_MM for mm in (image.low_mm, image.high_mm))
    shape = (np.ceil(high) - np.floor(low)).astype(int).tolist()
    origin = pose.isocentre_mm + (np.floor(low) + 0.5) * DOSE_VOXEL_MM
    return Grid(tuple(shape), (DOSE_VOXEL_MM,) * 3, triple(origin))
