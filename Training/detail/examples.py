"""Fits of varied scans, each beside the CT that was scanned."""

from dataclasses import dataclass, replace

import numpy as np

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.geometry import relative_attenuation
from ConformalBoundsLib.ct.noise import with_variance
from ConformalBoundsLib.ct.reconstructors.detail import Evidence, evidence_of
from ConformalBoundsLib.ct.reconstructors.ensemble import Job
from ConformalBoundsLib.ct.reconstructors.naf import fitted
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume, triple
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised

PLAIN_MM = (3, 5, 3, 5, 2.2, 3, 5, 4, 3, 7.5, 3, 5)  # the voxels of a patient's examples
WITH_METAL_MM = (3, 5)
MOST_SLICES = 80


@dataclass(frozen=True, eq=False)
class Example:
    evidence: Evidence
    truth: Array  # attenuation relative to water


def examples_of(ct: Image, number: int) -> list[Example]:
    return [
        example(ct, voxel_mm, index >= len(PLAIN_MM), np.random.default_rng([index, number]))
        for index, voxel_mm in enumerate((*PLAIN_MM, *WITH_METAL_MM))
    ]


def example(ct: Image, voxel_mm: float, has_metal: bool, rng: np.random.Generator) -> Example:
    varied = _varied(ct.volume, voxel_mm, rng)
    ct = replace(ct, volume=_with_metal(varied, rng) if has_metal else varied)
    protocol = revised(Protocol(), _scanner(voxel_mm, rng))
    scan = simulate_scan(ct, protocol, int(rng.integers(1 << 30)))
    if protocol.noise.model == "poisson" or rng.random() < 0.3:
        scan = with_variance(scan)
    box = support.natural_grid(scan, voxel_mm)
    slices_mm = box.spacing_mm[2] * rng.choice([1, 1, 1, 1, 0.8, 1.25])
    grid = Grid.covering(box.low_mm, box.high_mm, (voxel_mm, voxel_mm, slices_mm))
    truth = Volume(relative_attenuation(ct.volume.values), ct.volume.grid).resampled(grid, 0)
    return Example(evidence_of(*fitted(Job(scan, grid, rng))), truth.values)


def _varied(ct: Volume, voxel_mm: float, rng: np.random.Generator) -> Volume:
    """Another size, side and contrast. No voxel is interpolated, so every edge stays sharp.

    For small voxels the patient shrinks, so that the CT has finer detail than the fit.
    """
    size = min(rng.uniform(0.8, 1.15), voxel_mm / 3 * rng.uniform(0.75, 1.05))
    spacing = np.array(ct.grid.spacing_mm) * size * rng.uniform(0.95, 1.05, 3)
    slices = min(round(MOST_SLICES * voxel_mm / spacing[2]), ct.grid.shape[2])
    first = rng.integers(ct.grid.shape[2] - slices + 1)
    hu = ct.values[:: rng.choice([1, -1]), :, first : first + slices].clip(AIR_HU)
    hu = hu + rng.uniform(-0.1, 0.4) * (hu - 60).clip(0) + rng.normal(0, 0.015) * (hu - AIR_HU)
    return Volume(hu.astype(np.float32), Grid(hu.shape, triple(spacing), ct.grid.origin_mm))


def _with_metal(ct: Volume, rng: np.random.Generator) -> Volume:
    """A few rods and plates, anywhere in the tissue."""
    hu, tissue = ct.values.copy(), ct.grid.points_mm(ct.values > -100)
    for centre in rng.choice(tissue, 5, axis=1).T:
        radii = np.exp(rng.uniform(np.log(2.5), np.log(25), 3))
        parts = zip(ct.grid.mesh_mm(), centre, radii, strict=True)
        hu[sum(((axis - c) / r) ** 2 for axis, c, r in parts) < 1] = rng.uniform(2500, 8000)
    return Volume(hu, ct.grid)


def _scanner(voxel_mm: float, rng: np.random.Generator) -> Json:
    views = int(rng.choice([50, 50, 50, 50, 25, 35, 70, 100, 300 if voxel_mm > 3 else 50]))
    pixel_mm = float(min(4.22, 1.5 * voxel_mm) * rng.uniform(0.85, 1.1))
    scan: Json = {"views": views, "start_deg": rng.uniform(0, 360), "pixel_mm": (pixel_mm,) * 2}
    scan["angles"] = "random" if rng.random() < 0.35 else "even"
    if rng.random() < 0.7:
        return {
            "scan": scan,
            "noise": {"relative": float(rng.choice([0.03, 0.03, 0.03, 0.015, 0.05]))},
        }
    if rng.random() < 0.6:  # a half fan, as on a linac
        scan |= {"detector_pixels": (96, 160), "detector_offset_mm": (38 * pixel_mm, 0)}
    return {"scan": scan, "noise": {"model": "poisson", "photons": 10 ** rng.uniform(4, 6)}}
