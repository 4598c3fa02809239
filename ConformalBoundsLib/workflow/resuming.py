"""What of a patient's folder must go when something that it was made from has changed."""

import shutil
from enum import IntEnum

from ConformalBoundsLib.workflow.protocol import Process
from ConformalBoundsLib.workflow.samples import SEEN, SampleFolder

SCAN_KEYS = ("scan.", "noise.", "revision.simulation")
SAMPLE_KEYS = ("reconstruction.", "ensemble.", "revision.reconstruction")


class Stage(IntEnum):
    SCANS, SAMPLES, MEASUREMENTS = range(3)


def changed_stages(old: Process, new: Process) -> set[Stage]:
    keys = [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
    return {
        Stage.SCANS
        if key.startswith(SCAN_KEYS)
        else Stage.SAMPLES
        if key.startswith(SAMPLE_KEYS)
        else Stage.MEASUREMENTS
        for key in keys
    }


def discard(folder: SampleFolder, stages: set[Stage]) -> None:
    """Remove these stages' output and all that follows from it. The last made goes first."""
    if not stages or not folder.path.is_dir():
        return
    if folder.has_measured_samples():
        (folder.path / SEEN).touch()  # so that leaving the cohort later still counts against it
    patterns = ["sample-*.json", "sample-*.*.nrrd", folder.majority_vote.name]
    patterns += ["truth.json", "truth.*"] if Stage.MEASUREMENTS in stages else []
    patterns += ["sample-*.nrrd"] if min(stages) <= Stage.SAMPLES else []
    patterns += ["scan/geometry.xml"] if Stage.SCANS in stages else []
    for pattern in patterns:
        for path in list(folder.path.glob(pattern)):
            path.unlink()
    if Stage.SCANS in stages and folder.scan.exists():
        shutil.rmtree(folder.scan)
