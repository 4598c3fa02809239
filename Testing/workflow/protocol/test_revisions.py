"""A stage whose output changes must get a new revision, or old calibrations would mislead.

The pins are this program's own output on a phantom: they detect change, not error. When one fails,
raise that stage's revision in `workflow/protocol/stages.py`, then add a pin for the new revision.
"""

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.settings import from_mapping
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol

METRICS = [*Protocol().metrics, "Lungs:Mean[HU]", "Body:Volume[cc]"]
STAGES = ("segmentation", "dose", "measuring")
# By the revisions of those stages
TRUTH_PINS = {
    (6, 4, 1): [2595.07, 2393.01, 748.994, 22.3102, 7.12346, 3.58358, 1.13217, -837.086, 20734.4]
}
# By reconstructor, then the revisions of simulation, reconstruction and those stages
# fmt: off
SAMPLE_PINS = {
    ("naf", 1, 4, 6, 4, 1):
        [2592.69, 2379.61, 752.273, 22.3134, 7.16276, 3.24248, 1.12769, -835.455, 20566.8, 45.4786],
    ("tv", 1, 3, 6, 4, 1):
        [2570.12, 2360.68, 744.577, 22.1993, 6.97095, 3.34085, 1.13736, -805.779, 20633.3, 35.5644],
    ("fdk", 1, 2, 6, 4, 1):
        [2575.84, 2363.75, 754.572, 21.9183, 6.77837, 3.32132, 1.13884, -791.045, 20459.9, 98.2376],
}
# fmt: on


def values_of(image):
    return list(assess(ContoursAndDose(PatientData(image), Protocol()), METRICS).values.values())


def revisions(protocol, *stages):
    return tuple(protocol.process()[f"revision.{stage}"] for stage in stages)


def test_metrics_of_a_full_ct_are_those_of_this_revision(phantom):
    values = values_of(phantom.ct)
    assert values == pytest.approx(TRUTH_PINS[revisions(Protocol(), *STAGES)], rel=1e-4)


@pytest.mark.parametrize("method", ["naf", "tv", "fdk"])
def test_metrics_of_a_sample_are_those_of_this_revision(phantom, method):
    protocol = from_mapping(Protocol(), {"reconstruction": {"method": method, "voxel_mm": 6}}, "")
    scan = simulate_scan(Image(phantom.ct, None, {}, False), protocol, seed=0)
    (sample,) = reconstruct_samples(scan, protocol, seed=0, numbers=[1])
    roughness = float(np.abs(np.diff(sample.values)).mean())
    values = [*values_of(sample), roughness]
    key = (
        method,
        *revisions(protocol, "simulation", "reconstruction", *STAGES),
    )
    # Processors round differently, and the fit carries that along.
    assert values == pytest.approx(SAMPLE_PINS[key], rel=4e-3)
