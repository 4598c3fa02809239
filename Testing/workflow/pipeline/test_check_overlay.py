"""A CT, structures and a dose are laid over each other only if they belong together."""

import nibabel
import numpy as np
import pytest

from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.patient_data import read_patient_data
from Testing.rt_files import box, write_rtdose, write_rtstruct
from Testing.support import refusal, run, write_dicom

GRID = Grid((40, 30, 11), (5.0, 5.0, 3.0), (-97.5, -72.5, -15.0))
SLICES = GRID.centres_mm(2)
LUNG, HEART, AIR = (-55, -25), (10, 50), (82, 98)  # along x


def chest():
    x, y, _ = GRID.mesh_mm()
    hu = np.where((abs(x) < 70) & (abs(y) < 50), 40, -1000)
    hu = np.where((abs(x + 40) < 20) & (abs(y) < 30), -800, hu)
    return Volume(np.broadcast_to(hu, GRID.shape).astype(float), GRID)


def at(x, heights=SLICES):
    return box(x, (-20, 20), heights)


@pytest.fixture
def ct(tmp_path):
    write_image(tmp_path / "ct.nii.gz", chest())
    return tmp_path / "ct.nii.gz"


@pytest.mark.parametrize(
    ("attributes", "is_refused"),
    [
        ({"PatientID": "PH-2"}, True),
        ({"PatientID": "ph-1 "}, False),
        ({"PatientID": "Anonymous"}, False),
    ],
)
def test_patient_ids_must_agree_unless_one_identifies_nobody(tmp_path, attributes, is_refused):
    path = write_rtstruct(tmp_path / "rs.dcm", {"Heart": at(HEART)}, frame="", **attributes)
    command = ("measure", write_dicom(tmp_path / "ct", chest()), "--structures", path)
    if is_refused:
        assert "another patient" in refusal(*command, "--metric", "Heart:Mean[HU]")
    else:
        assert run(*command, "--metric", "Heart:Mean[HU]")["metrics"] == {"Heart:Mean[HU]": 40}


def test_an_image_without_identity_takes_that_of_its_structures_or_dose(tmp_path, ct):
    structures = write_rtstruct(tmp_path / "rs.dcm", {"Heart": at(HEART)}, PatientID="anon")
    dose = write_rtdose(tmp_path / "rd.dcm", lambda x, y, z: 0 * x, PatientID="P7")
    given = read_patient_data(Export(ct, structures, (dose,)))
    assert given.identity["PatientID"] == "P7" and not given.is_sample
    write_image(tmp_path / "sample.nrrd", chest(), sample=1)
    assert read_patient_data(Export(tmp_path / "sample.nrrd")).is_sample


@pytest.mark.parametrize(
    ("structures", "cause"),
    [
        ({"Lt Lung": at(HEART)}, "over soft tissue"),
        ({"Lung R": at(AIR)}, "over empty air"),
        ({"Heart": at(LUNG)}, "over lung or air"),
        ({"External": at(AIR)}, "over empty air"),
        ({"GTV": at(HEART, SLICES + 300)}, "lie outside this CT"),
    ],
)
def test_structures_that_do_not_lie_on_the_image_are_refused(tmp_path, ct, structures, cause):
    own = at(HEART, SLICES + 300 * ("GTV" in structures))
    path = write_rtstruct(tmp_path / "rs.dcm", structures | {"PTV": own})
    assert cause in refusal("measure", ct, "--structures", path, "--metric", "PTV:Volume[cc]")


def test_structures_may_go_on_beyond_a_short_ct_but_then_have_no_mean_hu(tmp_path, ct):
    structures = {"Lung_R": at(LUNG, np.arange(-60, 61, 3)), "Heart": at(HEART), "Lung_L": []}
    command = ("measure", ct, "--structures", write_rtstruct(tmp_path / "rs.dcm", structures))
    found = run(*command, "--metric", "Heart:Mean[HU]", "Lung_R:Volume[cc]")["metrics"]
    assert list(found.values()) == pytest.approx([40, 3 * 4 * 12.3], rel=0.001)
    assert "73% of Lung_R lies outside" in refusal(*command, "--metric", "Lung_R:Mean[HU]")


def write_nifti(path, hu, steps):
    """Centred on the origin."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, -steps @ (np.array(hu.shape) - 1) / 2])
    nibabel.save(nibabel.Nifti1Image(hu.astype(np.int16), np.diag([-1, -1, 1, 1]) @ affine), path)
    return path


def test_what_an_oblique_or_padded_ct_did_not_see_is_not_air(tmp_path):
    hu = np.full((30, 30, 11), 40)
    hu[0], hu[-5:] = -1000, -2000  # padding from x = 30
    steps = np.array([[3, 0, 0], [0, 3 * np.cos(0.3), 0], [0, 3 * np.sin(0.3), 3]])
    ct = write_nifti(tmp_path / "ct.nii", hu, steps)
    on_slices = [np.array(o) @ (steps / 3).T for o in box((-20, 20), (-20, 20), SLICES)]
    structures = {"Rod": on_slices, "Axial": at((-20, 20)), "Side": at((20, 40), [-3, 0, 3])}
    path = write_rtstruct(tmp_path / "rs.dcm", structures)
    command = ("measure", ct, "--structures", path, "--metric")
    assert run(*command, "Rod:Mean[HU]")["metrics"]["Rod:Mean[HU]"] == pytest.approx(40, abs=0.5)
    assert all("outside" in refusal(*command, f"{name}:Mean[HU]") for name in ("Axial", "Side"))


@pytest.mark.parametrize(
    ("structures", "own", "other"),
    [
        ("LUNG1-001/RTSTRUCT.dcm", "thorax/LUNG1-001", "thorax/LUNG1-002"),
        ("LUNG1-002/RTSTRUCT.dcm", "thorax/LUNG1-002", "thorax/LIDC-IDRI-0001"),
        ("breast/rtss.dcm", "thorax-more/dicompyler-breast", "thorax/LUNG1-002"),
    ],
)
def test_real_structures_lie_on_their_own_nifti_alone(data, structures, own, other):
    command = ("measure", "--structures", data / "rt" / structures, "--metric", "Lung_L:Mean[HU]")
    assert -900 < run(*command, data / f"{own}.nii.gz")["metrics"]["Lung_L:Mean[HU]"] < -600
    assert "another patient's" in refusal(*command, data / f"{other}.nii.gz")
