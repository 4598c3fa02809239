"""Metrics that are relative to the prescription, or in 2 Gy fractions."""

import numpy as np
import pytest

from ConformalBoundsLib.formats.doses.files import write_dose
from ConformalBoundsLib.formats.structures.segmentations import write_segmentation
from ConformalBoundsLib.formats.volume_files import placement_of
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.limits import parse_limit
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from Testing.support import refusal, run


@pytest.fixture
def slope(tmp_path):
    """A cube of 64 cc, in which the dose rises evenly from 0 to 40 Gy."""
    grid = Grid.covering(np.full(3, -30.0), np.full(3, 30.0), [1.0] * 3)
    x, y, z = grid.mesh_mm()
    cube = Volume((abs(x) < 20) & (abs(y) < 20) & (abs(z) < 20), grid)
    write_segmentation(tmp_path / "s.seg.nrrd", {"PTV": cube}, placement_of(grid))
    write_dose(tmp_path / "d.nrrd", Volume(np.broadcast_to(x + 20, grid.shape).clip(0), grid))
    return "measure", "--structures", tmp_path / "s.seg.nrrd", "--dose", tmp_path / "d.nrrd"


def test_the_values_are_those_of_the_formulas(slope, tmp_path):
    (tmp_path / "p.toml").write_text("[dose]\ngiven_prescription_gy = 25\ngiven_fractions = 5")
    expected = {
        "PTV:V95%[%]": 100 * (40 - 23.75) / 40,
        "PTV:V120%[cc]": 16,
        "PTV:D25%[%]": 120,
        "PTV:D16cc[%]": 120,
        "PTV:Mean[%]": 80,
        "PTV:Max[%]": 160,
        "PTV:D25%[EQD2Gy(10)]": 30 * (6 + 10) / 12,
        "PTV:V54EQD2Gy(3)[%]": 25,  # 30 Gy at 6 Gy a fraction
        "PTV:Mean[EQD2Gy(3)]": (40**2 / 3 / 5 + 3 * 20) / 5,  # the mean's equivalent is only 28
    }
    found = run(*slope, "--protocol", tmp_path / "p.toml", "--metric", *expected)["metrics"]
    assert found == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("metric", "key"),
    [("PTV:V95%[%]", "given_prescription_gy"), ("PTV:Max[EQD2Gy(3)]", "given_fractions")],
)
def test_a_given_dose_never_takes_the_reference_plans_prescription(slope, metric, key):
    assert key in refusal(*slope, "--metric", metric)


def test_a_reference_plan_has_the_protocols(phantom):
    protocol = revised(Protocol(), {"dose": {"prescription_gy": 26, "fractions": 5}})
    metrics = ["Lung_R:Max[Gy]", "Lung_R:Max[%]", "Lung_R:Max[EQD2Gy(3)]"]
    found = assess(ContoursAndDose(PatientData(phantom.ct), protocol), metrics)
    gy, *others = found.values.values()
    assert others == pytest.approx([gy / 0.26, gy * (gy / 5 + 3) / 5])


def test_a_limit_tells_the_units_and_the_ratios_apart():
    metrics = ["Heart:Mean[Gy]", "Heart:Mean[%]", "Heart:Mean[EQD2Gy(3)]", "Heart:Mean[EQD2Gy(2)]"]
    for typed, metric in [
        ("heart:mean[eqd2gy(a/b=2)] <= 4", metrics[3]),
        ("Heart:Mean < 4 Gy", metrics[0]),
        ("Heart:Mean < 4%", metrics[1]),
    ]:
        assert parse_limit(typed, metrics)[0] == metric
