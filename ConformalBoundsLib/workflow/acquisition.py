"""Scans and samples by a protocol. Every draw comes from the seed, the patient and the sample."""

import hashlib
from dataclasses import replace

import numpy as np

from ConformalBoundsLib.anatomy.body import find_body
from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Scan, View, relative_attenuation
from ConformalBoundsLib.ct.simulation import simulate, view_angles_deg
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import HIGHEST_HU, LOWEST_HU, Image
from ConformalBoundsLib.volume import AIR_HU, Grid, Triple, Volume
from ConformalBoundsLib.workflow import stages
from ConformalBoundsLib.workflow.protocol import Protocol, ScanSettings

SCANNING, FITTING = 0, 1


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
        simulate(ct.volume, geometry, protocol.noise, rng, settings.water_per_mm),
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


def reconstruct_sample(
    scan: Scan, protocol: Protocol, seed: int, number: int, like: Grid | None = None
) -> Volume:
    """One sample, in whole HU so that what is stored is what was measured.

    The samples of a single scan each have noise drawn again onto its projections, unless there is
    only one.
    """
    rng = _generator(seed, scan_digest(scan), FITTING, number)
    if like is None:
        grid = support.natural_grid(scan, protocol.reconstruction.voxel_mm)
    else:
        grid = support.extended_grid(scan, like)
    wanted = like or support.seen_part(scan, grid)
    noise, projections = scan.noise or protocol.noise, scan.projections
    if protocol.ensemble.kind == "single-scan" and protocol.ensemble.samples > 1:
        projections = noise.drawn_onto(projections, rng)
    reconstruct = stages.reconstructor(protocol.reconstruction.method)
    sample = reconstruct(replace(scan, projections=projections, noise=noise), grid, rng)
    values = sample.resampled(wanted, outside=AIR_HU).values
    return Volume(np.rint(values).clip(LOWEST_HU, HIGHEST_HU), wanted)
