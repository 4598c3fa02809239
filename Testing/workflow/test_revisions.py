"""A stage whose output changes must get a new revision, or old calibrations would mislead.

The pins are this program's own output on a phantom: they detect change, not error. When one fails,
raise that stage's revision in `workflow/stages.py`, then add a pin for the new revision.
"""

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.typed import from_mapping
from ConformalBoundsLib.workflow.acquisition import reconstruct_sample, simulate_scan
from ConformalBoundsLib.workflow.assessment import assess
from ConformalBoundsLib.workflow.protocol import Protocol

METRICS = [
    "Lung_R:Volume[cc]",
    "Lung_L:Volume[cc]",
    "Heart:Volume[cc]",
    "Lungs:Mean[HU]",
    "Body:Volume[cc]",
]
# By revisions of segmentation and measuring
TRUTH_PINS = {(1, 1): [2595.07, 2393.01, 697.593, -837.086, 20734.4]}
# By reconstructor, then revisions of simulation and reconstruction, then the two above
SAMPLE_PINS = {
    ("naf", 1, 1, 1, 1): [2576.33, 2365.68, 658.791, -799.072, 20629.3, 29.9038],
    ("fdk", 1, 1, 1, 1): [2582.6, 2368.65, 624.225, -787.1, 20459.9, 98.2377],
}


def revisions(protocol, *stages):
    return tuple(protocol.process()[f"revision.{stage}"] for stage in stages)


def test_metrics_of_a_full_ct_are_those_of_this_revision(phantom):
    values = list(assess(phantom.ct, Protocol(), METRICS).record.values.values())
    assert values == pytest.approx(
        TRUTH_PINS[revisions(Protocol(), "segmentation", "measuring")], rel=1e-4
    )


@pytest.mark.parametrize("method", ["naf", "fdk"])
def test_metrics_of_a_sample_are_those_of_this_revision(phantom, method):
    protocol = from_mapping(Protocol(), {"reconstruction": {"method": method, "voxel_mm": 6}}, "")
    scan = simulate_scan(Image(phantom.ct, None, {}, False), protocol, seed=0)
    sample = reconstruct_sample(scan, protocol, seed=0, number=1)
    roughness = float(np.abs(np.diff(sample.values)).mean())
    values = [*assess(sample, protocol, METRICS).record.values.values(), roughness]
    key = (
        method,
        *revisions(protocol, "simulation", "reconstruction", "segmentation", "measuring"),
    )
    # Processors round differently, and the fit carries that along.
    assert values == pytest.approx(SAMPLE_PINS[key], rel=4e-3)
