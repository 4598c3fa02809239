import json
import tarfile

import highdicom
import numpy as np
import pydicom
import pytest

from ConformalBoundsLib.volume import Grid, Volume
from Testing.rt_files import box, write_rtdose, write_rtstruct
from Testing.support import refusal, run, write_dicom

SLICES = np.arange(-9, 22, 3.0)  # eleven slabs of 3 mm, from −10.5 to 22.5
OUTER = box((-10, 30), (-25, 5), SLICES)
OUTER_CC = 4 * 3 * 3.3


def slope(x, y, z):
    return 30 + 0.2 * x - 0.1 * y + 0.15 * z


def measured(*arguments, metrics):
    return list(run("measure", *arguments, "--metric", *metrics)["metrics"].values())


@pytest.fixture
def heart(tmp_path):
    return write_rtstruct(tmp_path / "rs.dcm", {"HEART": OUTER})


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"absolute": True},
        {"orientation": (-1, 0, 0, 0, -1, 0)},
        {"orientation": (-1, 0, 0, 0, 1, 0)},
        {"orientation": (1, 0, 0, 0, -1, 0)},
        {"orientation": (0, -1, 0, 1, 0, 0)},
        {"offsets": np.arange(31) * -4.0},
        {"offsets": [0, 10, 20, 30, 40, 45, 50, 55, 57.5, 60, 70, 80, 100, 120]},
    ],
)
def test_any_layout_of_a_dose_gives_the_formulas_values(tmp_path, heart, layout):
    dose = write_rtdose(tmp_path / "rd.dcm", slope, **layout)
    found = measured(
        "--structures",
        heart,
        "--dose",
        dose,
        metrics=["Heart:Mean[Gy]", "Heart:Max[Gy]", "Heart:Min[Gy]"],
    )
    assert found[0] == pytest.approx(slope(10, -10, 6), abs=0.02)
    assert found[1:] == pytest.approx([slope(30, -25, 22.5), slope(-10, 5, -10.5)], abs=0.3)


def test_points_of_the_histogram_are_those_of_a_linear_dose(tmp_path, heart):
    dose = write_rtdose(tmp_path / "rd.dcm", lambda x, y, z: 30 + x / 2)  # 25 to 45 Gy over the box
    expected = {
        "V30Gy[%]": 75,
        "V40Gy[cc]": OUTER_CC / 4,
        "D35%[Gy]": 38,
        "D3.96cc[Gy]": 43,
        "V10Gy[%]": 100,
        "V50Gy[cc]": 0,
    }
    found = measured(
        "--structures", heart, "--dose", dose, metrics=[f"Heart:{q}" for q in expected]
    )
    assert found == pytest.approx(list(expected.values()), rel=0.01)


HOLE, ISLAND = box((0, 20), (-20, 0), SLICES), box((5, 15), (-15, -5), SLICES)
KEYHOLE = [
    [*outer, outer[0], hole[0], *hole[::-1]] for outer, hole in zip(OUTER, HOLE, strict=True)
]


@pytest.mark.parametrize(
    ("outlines", "expected_cc"),
    [
        (OUTER + HOLE, OUTER_CC - 4 * 3.3),
        (KEYHOLE, OUTER_CC - 4 * 3.3),
        (ISLAND + OUTER + HOLE, OUTER_CC - 3 * 3.3),
        (OUTER + [outline[::-1] for outline in OUTER], OUTER_CC),
        (OUTER + HOLE + OUTER + HOLE, OUTER_CC - 4 * 3.3),
        (OUTER + box((20, 50), (-25, 5), SLICES), OUTER_CC * 1.5),
        (OUTER + box((-10, 30), (-25, 5), SLICES + 60), OUTER_CC * 2),
        (box((-10, 30), (-25, 5), SLICES[::2] + 1.3), 4 * 3 * 3.6),
        (box((-10, 30), (-25, 5), [0, 2, 4, 6, 8, 13, 18, 23]), 4 * 3 * 2.65),
    ],
    ids=[
        "hole",
        "keyhole",
        "island in a hole",
        "repeated",
        "repeated hole",
        "overlap",
        "two parts",
        "between slices",
        "two thicknesses",
    ],
)
def test_contours_enclose_the_volume_that_geometry_says(tmp_path, outlines, expected_cc):
    structures = write_rtstruct(tmp_path / "rs.dcm", {"Heart": outlines})
    assert measured("--structures", structures, metrics=["Heart:Volume[cc]"]) == pytest.approx(
        [expected_cc], rel=0.01
    )


def test_xor_contours_toggle(tmp_path):
    outlines = OUTER + box((20, 50), (-25, 5), SLICES)
    structures = write_rtstruct(tmp_path / "rs.dcm", {"Heart": outlines}, kind="CLOSEDPLANAR_XOR")
    assert measured("--structures", structures, metrics=["Heart:Volume[cc]"]) == pytest.approx(
        [OUTER_CC * 1.25], rel=0.01
    )


@pytest.mark.parametrize("name", ["Lung R", "Rt Lung", "lung_right", "RIGHT-LUNG", "Lung (R)"])
def test_common_names_are_mapped(tmp_path, name):
    structures = write_rtstruct(
        tmp_path / "rs.dcm",
        {name: OUTER, "Lt Lung": box((40, 50), (0, 10), SLICES), "Lung_R-PTV": HOLE},
    )
    found = measured("--structures", structures, metrics=["Lung_R:Volume[cc]", "Lungs:Volume[cc]"])
    assert found == pytest.approx([OUTER_CC, OUTER_CC + 3.3], rel=0.01)


def test_two_matches_are_asked_about_and_the_protocol_settles_it(tmp_path):
    structures = write_rtstruct(
        tmp_path / "rs.dcm", {"Lung R": HOLE, "Rt Lung": OUTER, "Herz": ISLAND}
    )
    assert "'Lung R' or 'Rt Lung'" in refusal(
        "measure", "--structures", structures, "--metric", "Lung_R:Volume[cc]"
    )
    (tmp_path / "p.toml").write_text('[anatomy.names]\nLung_R = ["Rt Lung"]\nHeart = ["herz"]\n')
    found = measured(
        "--structures",
        structures,
        "--protocol",
        tmp_path / "p.toml",
        metrics=["Lung_R:Volume[cc]", "Heart:Volume[cc]"],
    )
    assert found == pytest.approx([OUTER_CC, 3.3], rel=0.01)


@pytest.mark.parametrize(
    ("attributes", "outlines", "cause"),
    [
        ({"DoseUnits": "RELATIVE"}, OUTER, "relative units"),
        ({"DoseSummationType": "BEAM"}, OUTER, "one beam"),
        ({"DoseSummationType": "FRACTION_SESSION"}, OUTER, "one fraction session"),
        ({"FrameOfReferenceUID": "9.9"}, OUTER, "frame of reference"),
        ({}, [], "is empty"),
        ({}, box((40, 80), (0, 10), SLICES), "outside the dose grid"),
        ({}, [[(0, 0, 0), (0, 9, 0), (0, 9, 9)], *OUTER], "not in axial planes"),
    ],
)
def test_what_would_give_a_wrong_dose_is_refused(tmp_path, attributes, outlines, cause):
    structures, dose = (
        write_rtstruct(tmp_path / "rs.dcm", {"Heart": outlines}),
        write_rtdose(tmp_path / "rd.dcm", slope, **attributes),
    )
    assert cause in refusal(
        "measure", "--structures", structures, "--dose", dose, "--metric", "Heart:Mean[Gy]"
    )


def test_missing_and_mistaken_inputs_name_their_cause(tmp_path, heart):
    dose = write_rtdose(tmp_path / "rd.dcm", slope)
    (tmp_path / "cut.dcm").write_bytes(dose.read_bytes()[:5000])
    for arguments, cause in [
        (("--structures", heart, "--metric", "Heart:Mean[Gy]"), "needs a dose"),
        (("--structures", heart, "--metric", "Heart:HD95[mm]"), "needs an ensemble"),
        (("--structures", heart, "--metric", "Liver:Volume[cc]"), "It has: HEART"),
        (("--structures", dose), "is a DICOM RTDOSE"),
        (("--structures", heart, "--dose", tmp_path / "cut.dcm"), "damaged"),
    ]:
        assert cause in refusal("measure", *arguments)


def test_a_dicom_seg_lies_where_its_ct_does(tmp_path):
    grid = Grid((20, 16, 12), (2.0, 3.0, 4.0), (-20.0, -20.0, -20.0))
    files = write_dicom(
        tmp_path / "ct", Volume(np.full(grid.shape, -1000.0), grid), prone=True
    ).iterdir()
    slices = sorted(map(pydicom.dcmread, files), key=lambda s: float(s.ImagePositionPatient[2]))
    for image in slices:
        image.SliceThickness = 4
        for keyword in (
            "PatientBirthDate",
            "PatientSex",
            "AccessionNumber",
            "StudyID",
            "StudyDate",
            "StudyTime",
        ):
            setattr(image, keyword, "")
    mask = np.zeros((12, 16, 20), np.uint8)
    mask[2:6, 3:8, 1:7] = 1  # prone, so columns and rows count back from x = 18 and y = 25
    organ = pydicom.sr.codedict.codes.SCT.Heart
    description = highdicom.seg.SegmentDescription(1, "heart", organ, organ, "MANUAL")
    highdicom.seg.Segmentation(
        slices,
        mask,
        "BINARY",
        [description],
        highdicom.UID(),
        1,
        highdicom.UID(),
        1,
        "a",
        "b",
        "c",
        "d",
    ).save_as(tmp_path / "seg.dcm")
    dose = write_rtdose(
        tmp_path / "rd.dcm", slope, FrameOfReferenceUID=slices[0].FrameOfReferenceUID
    )
    found = measured(
        "--structures",
        tmp_path / "seg.dcm",
        "--dose",
        dose,
        metrics=["Heart:Volume[cc]", "Heart:Mean[Gy]"],
    )
    assert found == pytest.approx([4 * 5 * 6 * 0.024, slope(11, 10, -6)], abs=0.01)


def test_a_written_segmentation_measures_as_its_phantom(clinic, phantom, tmp_path):
    run("segment", clinic.case, "--out", tmp_path / "own.seg.nrrd")
    found = measured(
        clinic.case,
        "--structures",
        tmp_path / "own.seg.nrrd",
        metrics=["Lung_L:Volume[cc]", "Lung_L:Mean[HU]"],
    )
    lung = phantom.labels["Lung_L"]
    assert found == pytest.approx(
        [lung.sum() * phantom.ct.grid.voxel_cc, phantom.ct.values[lung].mean()], rel=0.02
    )


@pytest.mark.parametrize(
    ("name", "theirs"), [("Heart", "Heart"), ("Lung_L", "Lt Lung"), ("Breast", "Breast")]
)
def test_a_real_plan_gives_its_planning_systems_values(data, name, theirs):
    expected = json.loads((data / "rt/reference-dvh.json").read_text())["breast"][theirs][
        "planning_system_DVHSequence"
    ]
    files = ("--structures", data / "rt/breast/rtss.dcm", "--dose", data / "rt/breast/rtdose.dcm")
    volume, mean = measured(*files, metrics=[f"{name}:Volume[cc]", f"{name}:Mean[Gy]"])
    assert volume == pytest.approx(expected["volume_cc"], rel=0.03)
    assert mean == pytest.approx(expected["mean_Gy"], rel=0.03, abs=0.05)


def test_a_real_case_with_repeated_contours_is_measured_with_its_ct(data, tmp_path):
    case = data / "rt/LUNG1-002"
    with tarfile.open(case / "CT.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    files = (tmp_path, "--structures", case / "RTSTRUCT.dcm", "--dose", case / "RTDOSE.dcm")
    volume, hu, v20 = measured(
        *files, metrics=["Lung L:Volume[cc]", "Lung_L:Mean[HU]", "Lung_R:V20Gy[%]"]
    )
    assert (volume, v20) == pytest.approx((1964, 56.36), rel=0.02)  # V20 is dicompyler-core's
    assert hu < -700
    assert "frame of reference" in refusal(
        "measure", tmp_path, "--structures", data / "rt/breast/rtss.dcm"
    )
