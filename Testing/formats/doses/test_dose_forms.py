"""Several doses, and the ends of a given structure's histogram."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.patient_files import find_export
from ConformalBoundsLib.workflow.pipeline.patient_data import read_patient_data
from Testing.rt_files import box, of_plan, write_rtdose, write_rtplan, write_rtstruct
from Testing.support import refusal, run

SLICES = np.arange(-9, 10, 3.0)
TURNED = (np.cos(0.35), np.sin(0.35), 0, -np.sin(0.35), np.cos(0.35), 0)
BEAMS = [of_plan("BEAM", beam=number) for number in (1, 2, 3)]


@pytest.fixture
def heart(tmp_path):
    path = write_rtstruct(tmp_path / "rs.dcm", {"Heart": box((0, 20), (0, 20), SLICES)})
    return "measure", "--structures", path, "--metric", "Heart:Mean[Gy]"


def doses(folder, *attributes):
    """Of 10, 17, 24… Gy in the middle of the heart."""
    return [
        write_rtdose(folder / f"rd{n}.dcm", lambda x, y, z, n=n: 9 + 7 * n + x / 10, **own)
        for n, own in enumerate(attributes)
    ]


def mean(*arguments):
    return run(*arguments)["metrics"]["Heart:Mean[Gy]"]


@pytest.mark.parametrize(
    "attributes",
    [
        BEAMS[:2],
        [of_plan("PLAN"), of_plan("PLAN", "7.2")],
        [of_plan("FRACTION", group=1), of_plan("FRACTION", group=2)],
        [{}, {"orientation": TURNED, "offsets": np.arange(20) * 2.7}],
        [{"DoseSummationType": ""}, {"offsets": np.arange(11) * -5.0}],
    ],
    ids=["beams", "plans", "fraction groups", "a turned grid", "a shorter grid"],
)
def test_doses_are_added(tmp_path, heart, attributes):
    a, b = doses(tmp_path, *attributes)
    assert mean(*heart, "--dose", a, "--dose", b) == pytest.approx(27, abs=0.01)


def test_files_after_dose_are_doses_and_the_ct_is_still_the_ct(tmp_path, heart):
    for name, values in (("gy.nrrd", [5, 5]), ("ct.nrrd", [-1000, 40])):
        image = sitk.GetImageFromArray(np.repeat(values, [400, 7600]).reshape(20, 20, 20) * 1.0)
        image.SetSpacing((5, 5, 5))
        image.SetOrigin((-50, -50, -50))
        sitk.WriteImage(image, str(tmp_path / name))
    files = (*doses(tmp_path, {}, {}), tmp_path / "gy.nrrd", tmp_path / "ct.nrrd")
    found = run(*heart, "Heart:Mean[HU]", "--dose", *files)["metrics"]
    assert list(found.values()) == pytest.approx([32, 40], abs=0.01)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ([of_plan("PLAN"), *BEAMS[:2]], "already includes the beam"),
        ([of_plan("FRACTION", group=1), BEAMS[0]], "already includes the beam"),
        ([of_plan("PLAN"), of_plan("FRACTION", group=1)], "already includes the fraction group"),
        ([of_plan("MULTI_PLAN"), of_plan("PLAN")], "already includes the plan"),
        ([*BEAMS[:2], of_plan("PLAN", "7.2"), BEAMS[0]], "the same beam twice"),
        ([BEAMS[0], of_plan("PLAN", "7.2")], "one beam"),
        ([BEAMS[0], of_plan("BEAM", "7.2", beam=2)], "one beam"),
        ([of_plan("BEAM_SESSION", beam=1), of_plan("BEAM_SESSION", beam=2)], "beam session"),
        ([{}, {"DoseType": "EFFECTIVE"}], "effective"),
        ([{}, {"FrameOfReferenceUID": "9.9"}], "frame of reference"),
        ([{"PatientID": "A"}, {"PatientID": "B"}], "another patient"),
        ([{}, {"offsets": [0, 4, 8]}], "outside the dose grid"),
    ],
)
def test_a_sum_that_would_be_wrong_is_refused(tmp_path, heart, attributes, cause):
    given = [part for path in doses(tmp_path, *attributes) for part in ("--dose", path)]
    assert cause in refusal(*heart, *given)


def test_the_same_dose_is_not_counted_twice(tmp_path, heart):
    (dose,) = doses(tmp_path, of_plan("PLAN"))
    (renamed,) = doses(tmp_path / "again", of_plan("PLAN", "7.2"))
    recomputed = write_rtdose(
        tmp_path / "new.dcm", lambda x, y, z: 9.2 + x / 10, TURNED, **of_plan("PLAN")
    )
    for again in (dose, shutil.copy(dose, tmp_path / "copy.dcm"), renamed, recomputed):
        assert "same dose" in refusal(*heart, "--dose", dose, "--dose", again)


def test_files_beside_the_doses_show_a_beam_that_is_missing(tmp_path, heart):
    a, b, c = doses(tmp_path, *BEAMS)
    assert "left out" in refusal(*heart, "--dose", a, b)
    c.unlink()
    write_rtplan(tmp_path / "rp.dcm", {1: 100, 2: 100, 3: 100})
    assert "1 of them is missing" in refusal(*heart, "--dose", a, b)
    b.unlink()
    write_rtplan(tmp_path / "rp.dcm", {1: 100}, {2: 0})
    assert mean(*heart, "--dose", a) == pytest.approx(10, abs=0.01)


def test_a_fraction_group_is_the_total_unless_the_plan_has_another(tmp_path, heart):
    (dose,) = doses(tmp_path, of_plan("FRACTION", group=1))
    assert mean(*heart, "--dose", dose) == pytest.approx(10, abs=0.01)
    write_rtplan(tmp_path / "rp.dcm", {1: 100}, {2: 100})
    assert "missing" in refusal(*heart, "--dose", dose)


def test_a_folders_beams_are_added_but_its_plans_are_not(tmp_path):
    doses(tmp_path / "beams", *BEAMS)
    total = read_patient_data(find_export(tmp_path / "beams")).dose_gy
    assert total.values.mean() == pytest.approx(9 + 16 + 23, abs=0.01)
    doses(tmp_path / "plans", of_plan("PLAN"), of_plan("PLAN", "7.2"))
    with pytest.raises(UserError, match="more than one dose"):
        find_export(tmp_path / "plans")


@pytest.mark.parametrize("heights", [SLICES, [-9.5, -7.5, -5.5, -2, 3, 8]])
@pytest.mark.parametrize(("axis", "low", "high"), [(0, 0, 20), (2, -10.5, 10.5)])
def test_the_histogram_reaches_a_given_structures_surface(tmp_path, heights, axis, low, high):
    path = write_rtstruct(tmp_path / "rs.dcm", {"Heart": box((0, 20), (0, 20), heights)})
    dose = write_rtdose(tmp_path / "rd.dcm", lambda *mm: 61 + mm[axis])
    expected = {
        "Min[Gy]": 61 + low,
        "Max[Gy]": 61 + high,
        "D1%[Gy]": 61 + high - (high - low) / 100,
        f"V{60.5 + high}Gy[%]": 50 / (high - low),
    }
    metrics = [f"Heart:{quantity}" for quantity in expected]
    found = run("measure", "--structures", path, "--dose", dose, "--metric", *metrics)["metrics"]
    assert list(found.values()) == pytest.approx(list(expected.values()), abs=0.03)


def test_a_structure_may_fill_the_dose_grid_to_its_ends(tmp_path):
    heights = np.arange(-10, 11, 5.0)
    lungs = {"Lung_R": box((-61, -20), (0, 20), heights), "Lung_L": box((20, 61), (0, 20), heights)}
    path = write_rtstruct(tmp_path / "rs.dcm", lungs)
    dose = write_rtdose(tmp_path / "rd.dcm", lambda x, y, z: 30 + z, offsets=heights + 10)
    metrics = ("Lung_R:Mean[Gy]", "Lungs:Mean[Gy]")
    found = run("measure", "--structures", path, "--dose", dose, "--metric", *metrics)["metrics"]
    assert list(found.values()) == pytest.approx([30, 30], abs=0.01)


@pytest.mark.parametrize(("reach_mm", "is_inside"), [(60.5, True), (64, False)])
def test_a_turned_dose_grid_ends_where_its_own_voxels_do(tmp_path, reach_mm, is_inside):
    axes = np.array([TURNED[:3], TURNED[3:], (0, 0, 1)])
    path = write_rtstruct(
        tmp_path / "rs.dcm", {"Heart": box((40, reach_mm), (0, 20), SLICES) @ axes}
    )
    dose = write_rtdose(tmp_path / "rd.dcm", lambda x, y, z: 20 + 0 * x, TURNED)
    command = ("measure", "--structures", path, "--dose", dose, "--metric", "Heart:Min[Gy]")
    if is_inside:
        assert run(*command)["metrics"]["Heart:Min[Gy]"] == pytest.approx(20, abs=0.01)
    else:
        assert "outside the dose grid" in refusal(*command)
