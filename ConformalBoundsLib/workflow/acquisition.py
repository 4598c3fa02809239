"""Scans and samples by a protocol. Every draw comes from the seed, the patient and the sample."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ConformalBoundsLib.anatomy.body import find_body
from ConformalBoundsLib.ct import projector, support, tigre
from ConformalBoundsLib.ct.ensemble import Draw, Job
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Scan, View, relative_attenuation
from ConformalBoundsLib.ct.simulation import simulate, view_angles_deg
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import HIGHEST_HU, LOWEST_HU, Image
from ConformalBoundsLib.machine import require_memory
from ConformalBoundsLib.volume import AIR_HU, Grid, Triple, Volume
from ConformalBoundsLib.workflow import stages
from ConformalBoundsLib.workflow.protocol import Protocol, ScanSettings
from ConformalBoundsLib.workflow.samples import AS_MEASURED

SCANNING, FITTING, COMMON_FIT = 0, 1, 2
SIMULATORS = {"embedded": projector.project, "tigre": tigre.project}


def _generator(seed: int, digest: str, purpose: int, number: int) -> np.random.Generator:
    return np.random.default_rng([purpose, number, int(digest[:32], 16), seed])


def scan_digest(scan: Scan) -> str:
    """Identifies the CT that a scan was simulated from, or else the projections themselves."""
    return (
        scan.source_digest
        or hashlib.sha256(np.ascontiguousarray(scan.projections).data).hexdigest()
    )


def simulate_scan(ct: Image, protocol: Protocol, seed: int, number: int = 1) -> Scan:
    """The patient's scan. In a repeat-scan ensemble each sample's number gives another."""
    settings, digest = protocol.scan, ct.volume.digest()
    require_memory(24 * settings.views * math.prod(settings.detector_pixels), "Simulating the scan")
    rng = _generator(seed, digest, SCANNING, number)
    angles = settings.start_deg + view_angles_deg(
        settings.views, settings.arc_deg, settings.angles == "even", rng
    )
    distances = settings.source_to_isocentre_mm, settings.source_to_detector_mm
    views = tuple(
        View(float(angle % 360), *distances, settings.detector_offset_mm) for angle in angles
    )
    detector = Detector(settings.detector_pixels, settings.pixel_mm)
    geometry = Geometry(views, detector, _isocentre_mm(ct.volume, settings))
    return replace(
        simulate(
            ct.volume,
            geometry,
            protocol.noise,
            rng,
            settings.water_per_mm,
            SIMULATORS[settings.simulator],
        ),
        source_digest=digest,
        identity=ct.identity,
    )


def _isocentre_mm(ct: Volume, settings: ScanSettings) -> Triple:
    """The middle of the patient; in a CT that is longer than the beam, at the height of the
    lungs.
    """
    coarse = ct.resampled(ct.grid.coarsened(5), outside=AIR_HU)
    x, y, _ = centre_mm(relative_attenuation(coarse.values) + 1e-9, coarse.grid)
    low, high = ct.grid.low_mm[2], ct.grid.high_mm[2]
    panel_mm = settings.detector_pixels[1] * settings.pixel_mm[1]
    z = (low + high) / 2
    if (
        high - low
        > 0.9 * panel_mm * settings.source_to_isocentre_mm / settings.source_to_detector_mm
    ):
        air = find_body(coarse).mask & (coarse.values < -500)
        z = centre_mm(air * air.sum(axis=(0, 1)) + 1e-9, coarse.grid)[2]
    return round(float(x), 2), round(float(y), 2), round(float(z), 2)


def draw_of(scan: Scan, protocol: Protocol, seed: int, number: int) -> Draw:
    """The samples of a single scan each have noise drawn again, unless there is only one."""
    rng = _generator(seed, scan_digest(scan), FITTING, max(number, 0))
    ensemble = protocol.ensemble
    if ensemble.kind == "single-scan" and ensemble.samples > 1 and number != AS_MEASURED:
        return Draw((scan.noise or protocol.noise).drawn_onto(scan.projections, rng), rng)
    return Draw(scan.projections, rng)


def reconstruct_samples(
    scan: Scan,
    protocol: Protocol,
    seed: int,
    numbers: Sequence[int],
    like: Grid | None = None,
    device: str = "cpu",
) -> Iterator[Volume]:
    """Samples of one scan, in whole HU so that what is stored is what was measured."""
    if like is None:
        grid = support.natural_grid(scan, protocol.reconstruction.voxel_mm)
    else:
        grid = support.extended_grid(scan, like)
    require_memory(40 * math.prod(grid.shape) + 4 * scan.projections.nbytes, "Reconstructing")
    wanted = like or support.seen_part(scan, grid)
    own = max(numbers[0], 0) if protocol.ensemble.kind == "repeat-scan" else 0
    rng = _generator(seed, scan_digest(scan), COMMON_FIT, own)
    job = Job(replace(scan, noise=scan.noise or protocol.noise), grid, rng, device)
    draws = (draw_of(scan, protocol, seed, number) for number in numbers)
    for sample in stages.reconstructor(protocol.reconstruction.method)(job, draws):
        values = sample.resampled(wanted, outside=AIR_HU).values
        yield Volume(np.rint(values).clip(LOWEST_HU, HIGHEST_HU), wanted)
