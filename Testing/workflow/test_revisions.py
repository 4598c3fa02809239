"""A stage whose output changes must get a new revision, or old calibrations would mislead.

The pins are this program's own output on a phantom: they detect change, not error. When one fails,
raise that stage's revision in `workflow/stages.py`, then add a pin for the new revision.
"""

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.typed import from_mapping
from ConformalBoundsLib.workflow.acquisition import reconstruct_samples, simulate_scan
from ConformalBoundsLib.workflow.assessment import assess
from ConformalBoundsLib.workflow.findings import Examination, Given
from ConformalBoundsLib.workflow.protocol import Protocol

METRICS = [*Protocol().metrics, "Lungs:Mean[HU]", "Body:Volume[cc]"]
STAGES = ("segmentation", "dose", "measuring")
# By the revisions of those stages
TRUTH_PINS = {
    (1, 1, 1): [2595.07, 2393.01, 697.593, 20.1819, 3.3312, 2.60443, 1.12427, -837.086, 20734.4]
}
# By reconstructor, then the revisions of simulation, reconstruction and those stages
SAMPLE_PINS = {
    ("naf", 1, 1, 1, 1, 1): [
        2576.33,
        2365.68,
        658.791,
        20.3337,
        3.38008,
        2.73758,
        1.1555,
        -799.072,
        20629.3,
        29.9038,
    ],
    ("tv", 1, 1, 1, 1, 1): [
        2576.11,
        2365.65,
        658.984,
        20.3117,
        3.37709,
        2.74838,
        1.15457,
        -799.343,
        20634.8,
        29.3956,
    ],
    ("fdk", 1, 1, 1, 1, 1): [
        2582.6,
        2368.65,
        624.225,
        19.8392,
        3.35927,
        2.72507,
        1.14686,
        -787.1,
        20459.9,
        98.2377,
    ],
}


def values_of(image):
    return list(assess(Examination(Given(image), Protocol()), METRICS).values.values())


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
