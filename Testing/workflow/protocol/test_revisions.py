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
    (5, 3, 1): [2595.07, 2393.01, 763.518, 22.4138, 7.18801, 3.63685, 1.16363, -837.086, 20734.4]
}
# By reconstructor, then the revisions of simulation, reconstruction and those stages
# fmt: off
SAMPLE_PINS = {
    ("naf", 1, 3, 5, 3, 1):
        [2595.89, 2382.92, 759.699, 22.33, 7.22847, 3.46096, 1.16234, -841.558, 20576.6, 47.6218],
    ("tv", 1, 2, 5, 3, 1):
        [2570.12, 2360.67, 746.69, 22.2284, 6.99922, 3.28691, 1.16939, -805.779, 20633.3, 35.5644],
    ("fdk", 1, 1, 5, 3, 1):
        [2575.84, 2363.75, 757.99, 21.934, 6.80413, 3.43686, 1.17333, -791.045, 20459.9, 98.2376],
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
