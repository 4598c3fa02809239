"""As `test_revisions.py`, for an imager's physics and for a scan that states no noise.

The pins are this program's own output on a phantom: they detect change, not error. When one fails,
raise that revision in `workflow/protocol/stages.py`, then add a pin for the new revision.
"""

from dataclasses import replace

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol import stages
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import revised

COARSE = {"reconstruction": {"voxel_mm": 6}}
# The HU of soft tissue, lung and bone, the mean error in the body, and the roughness
# Each key has the reconstructor's revision too.
IMAGER_PINS = {(2, 4): [45.1, -858.4, 309.0, 49.0, 38.2]}
CORRECTION_PINS = {(3, 4): [40.5, -856.0, 303.0, 53.9, 43.8]}
NAF = stages.RECONSTRUCTORS["naf"].revision


def values_of(phantom, protocol):
    scan = simulate_scan(Image(phantom.ct, None, {}, False), protocol, seed=0)
    (sample,) = reconstruct_samples(replace(scan, noise=None), protocol, seed=0, numbers=[1])
    hu, ct = sample.values, phantom.ct.resampled(sample.grid, outside=-1000).values
    tissues = (np.abs(ct) < 100, np.abs(ct + 800) < 100, ct > 250)
    error = np.abs(hu - ct)[ct > -900].mean()
    return [*(hu[mask].mean() for mask in tissues), error, np.abs(np.diff(hu)).mean()]


def test_a_sample_on_an_imager_is_that_of_this_revision(phantom):
    values = values_of(phantom, revised(preset("varian-truebeam"), COARSE))
    # Processors round differently, and a photon's path carries that along.
    assert values == pytest.approx(IMAGER_PINS[stages.IMAGER_REVISION, NAF], abs=3)


def test_a_sample_of_a_scan_that_states_no_noise_is_that_of_this_revision(phantom):
    quiet = COARSE | {"noise": {"model": "poisson", "photons": 3e5}}
    values = values_of(phantom, revised(preset("standard"), quiet))
    assert values == pytest.approx(CORRECTION_PINS[stages.CORRECTION_REVISION, NAF], abs=0.5)
