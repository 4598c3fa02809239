"""Roughly what a study will cost, from one core of a server processor. `make bench` checks it."""

import math

from ConformalBoundsLib import machine
from ConformalBoundsLib.workflow.protocol.settings import Protocol

TRUTH_SECONDS, MEASURING_SECONDS, STATION_SECONDS = 1.2, 0.3, 0.5
IMAGER_STATION_SECONDS = 2.0  # to simulate its physics, and to correct it
# At 5 mm: a scan's best image, and what each sample's size adds to drawing and measuring it
BEST_IMAGE_SECONDS, SAMPLE_SECONDS = 0.55, 0.07
CLEAN_FIT = 1.7  # an imager's scan has little noise, and takes so many times as long


def _voxels(protocol: Protocol) -> float:
    return (5 / protocol.reconstruction.voxel_mm) ** 3


def cpu_seconds(protocol: Protocol) -> float:
    """For one patient."""
    samples, imager = protocol.ensemble.samples, protocol.imager
    scans = samples if protocol.ensemble.kind == "repeat-scan" else 1
    fitting = _voxels(protocol) * (scans * BEST_IMAGE_SECONDS + samples * SAMPLE_SECONDS)
    scanning = scans * STATION_SECONDS
    if imager.name:
        fitting, scanning = (
            fitting * CLEAN_FIT,
            scans * imager.station_limit * IMAGER_STATION_SECONDS,
        )
    return TRUTH_SECONDS + scanning + fitting + samples * MEASURING_SECONDS


def estimate_text(protocol: Protocol, patients: int) -> str:
    minutes = patients * cpu_seconds(protocol) / machine.cores() / 60
    megabytes = 7 + 0.5 * protocol.ensemble.samples * _voxels(protocol)
    return (
        f"{patients} patients need roughly {math.ceil(minutes)} min on this machine, "
        f"and {patients * megabytes / 1000 + 0.05:.1f} GB of disk."
    )
