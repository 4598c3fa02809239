"""A clinician's correction, from a file to both intervals and the verdict."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ConformalBoundsLib.workflow.calibration.answer import answer
from ConformalBoundsLib.workflow.calibration.calibration import load_calibration
from ConformalBoundsLib.workflow.calibration.case import Edit
from ConformalBoundsLib.workflow.folders.result import load_result, record_review
from Testing.label_maps import cut_heart, edit_label_map
from Testing.support import RIGHT, contents, folder_of, invoke, refusal, run

HEART, LUNG = "Heart:Volume[cc]", "Lung_R:Volume[cc]"
OWN = "as-measured.seg.nrrd"
pytestmark = pytest.mark.usefixtures("in_process")


def samples(metric):
    return np.array(list(metric["samples"].values()))


@pytest.fixture
def copy(clinic, tmp_path):
    return shutil.copytree(clinic.result, tmp_path / "result")


@pytest.fixture(scope="module")
def edited(clinic, tmp_path_factory):
    """The lower third of the heart is cut off, which breaks a limit on its volume."""
    home = tmp_path_factory.mktemp("edited")
    at = SimpleNamespace(result=home / "result", file=home / "cut.seg.nrrd")
    at.removed_cc = cut_heart(clinic.result / OWN, at.file)
    limit = f"{HEART}>{clinic.answer['metrics'][HEART]['lower'] - 1}"
    at.options = "--structures", at.file, "--limit", limit
    at.answer = run("bound", clinic.calibration, clinic.result, *at.options, "--out", at.result)
    return at


def test_every_sample_loses_what_was_cut_and_the_rest_keeps_its_numbers(clinic, edited):
    heart, lung = (edited.answer["metrics"][name] for name in (HEART, LUNG))
    assert edited.answer["edited"] == ["Heart"]
    assert heart["samples"] == clinic.answer["metrics"][HEART]["samples"]
    assert samples(heart) - samples(heart["edited"]) == pytest.approx(edited.removed_cc, rel=0.15)
    assert len(set(samples(heart["edited"]))) == 3
    assert lung["edited"]["samples"] == lung["samples"] and "truth" not in heart["edited"]
    assert heart["verdict"] == "cannot-tell"


def test_a_metric_that_an_edit_did_not_measure_is_not_bounded(edited):
    result = load_result(edited.result)
    edit = replace(result.case.edit, values={HEART: result.case.edit.values[HEART]})
    found = replace(result, case=replace(result.case, edit=edit)).answer()
    assert list(found.metrics) == [HEART]
    assert any(f"{LUNG} is not bounded" in note for note in found.notes)


@pytest.mark.parametrize(
    ("automatic", "after", "expected"),
    [(1, 1, "met"), (1, 3, "cannot-tell"), (2, 1, "cannot-tell"), (3, 1, "exceeded")],
)
def test_an_edit_can_only_take_a_met_away(clinic, automatic, after, expected):
    case = load_result(clinic.result).case
    values = [{HEART: dict.fromkeys((1, 2, 3), 1000.0 * own)} for own in (automatic, after)]
    edit = Edit("file", [], ["Heart"], [], "edit-000000", values[1])
    case = type(case)(**vars(case) | {"values": values[0], "edit": edit})
    found = answer(load_calibration(clinic.calibration), case, limits=[f"{HEART}<2000"])
    assert found.metrics[HEART].verdict == found.edited[HEART].verdict == expected


def test_another_alpha_keeps_both_intervals_and_exports_say_so(clinic, edited, tmp_path):
    again = run("bound", clinic.calibration, edited.result, "--alpha", 0.5)["metrics"][HEART]
    assert again["edited"]["samples"] == edited.answer["metrics"][HEART]["edited"]["samples"]
    text = invoke("bound", clinic.calibration, edited.result).stdout
    assert "Automatic" in text and "but not with the edited ones" in text
    run("export", edited.result, "--out", tmp_path, "--format", "dicom", "--metric", HEART)
    file = tmp_path / "as-measured/RTSTRUCT.dcm"
    assert "EDITED" in pydicom.dcmread(file).SeriesDescription
    assert "EDITED CONTOURS: Heart" in (tmp_path / "report.html").read_text(encoding="utf-8")
    exported = run("measure", "--structures", file, "--metric", HEART)["metrics"][HEART]
    assert exported == pytest.approx(samples(again["edited"]).mean(), rel=0.06)


def test_a_ct_with_an_edit_gives_what_its_result_with_that_edit_gives(clinic, edited):
    found = run("bound", clinic.calibration, clinic.case, *RIGHT, *edited.options)
    assert found["metrics"] == edited.answer["metrics"]


@pytest.mark.parametrize(
    ("form", "file"),
    [
        ("nrrd", "upper-bound/structures.seg.nrrd"),
        ("nifti", "as-measured"),
        ("dicom", "as-measured/RTSTRUCT.dcm"),
        ("dicom", "lower-bound/RTSTRUCT.dcm"),
    ],
)
def test_the_results_own_export_is_no_edit(clinic, tmp_path, form, file, monkeypatch):
    monkeypatch.setattr("ConformalBoundsLib.report.export.report", lambda *_: "")
    run("export", clinic.result, "--out", tmp_path, "--format", form)
    found = run("bound", clinic.calibration, clinic.result, "--structures", tmp_path / file)
    assert found["metrics"] == clinic.answer["metrics"] and not found["edited"]
    assert "nothing is edited" in " ".join(found["notes"])


def test_labels_with_no_names_are_known_by_where_they_lie(clinic, phantom, tmp_path):
    grid = phantom.ct.grid
    labels = 7 * (phantom.labels["Heart"] > 0.5) + 2 * (phantom.labels["Lung_R"] > 0.5)
    image = sitk.GetImageFromArray(labels.T.astype(np.uint8))
    image.SetSpacing(grid.spacing_mm), image.SetOrigin(grid.origin_mm)
    sitk.WriteImage(image, tmp_path / "labels.nii.gz")
    found = run(
        "bound", clinic.calibration, clinic.result, "--structures", tmp_path / "labels.nii.gz"
    )
    for name, label in ((HEART, 7), (LUNG, 2)):
        exact = (labels == label).sum() * grid.voxel_cc
        assert samples(found["metrics"][name]["edited"]).mean() == pytest.approx(exact, rel=0.03)


def test_an_edit_in_place_keeps_all_else_and_the_next_replaces_it(clinic, edited, copy):
    record_review(load_result(copy), "contours", True, "Reviewer")
    before, bound = contents(copy), ("bound", clinic.calibration, copy, "--structures")
    assert "not stored" in invoke(*bound, edited.file).stdout and contents(copy) == before
    run(*bound, edited.file, "--out", copy)
    assert {name for name, own in before.items() if contents(copy)[name] != own} == {"result.json"}
    assert "unreviewed since the last edit" in load_result(copy).review_lines[0]
    assert "earlier edit" in refusal(*bound, copy / OWN, "--out", copy)
    found = run(*bound, copy / OWN, "--out", copy, "--replace")
    assert found["metrics"] == clinic.answer["metrics"] and not list(copy.glob("edit-*"))


@pytest.mark.parametrize("has_checksums", [True, False])
def test_contours_changed_by_hand_have_no_met_until_they_are_applied(clinic, copy, has_checksums):
    if not has_checksums:
        manifest = json.loads((copy / "result.json").read_bytes())
        (copy / "result.json").write_text(json.dumps(manifest | {"files": None, "version": 1}))
    bound = "bound", clinic.calibration, copy, "--limit", f"{HEART}<9999"
    edit_label_map(copy / OWN, copy / OWN, lambda *_: None)  # only saved again
    assert run(*bound)["metrics"][HEART]["verdict"] == "met"
    cut_heart(copy / OWN, copy / OWN)
    found = run(*bound)
    assert found["metrics"][HEART]["verdict"] == "cannot-tell"
    assert f"--structures RESULT/{OWN}" in found["doubts"][0]
    if has_checksums:
        run(*bound, "--structures", copy / OWN, "--out", copy)
        found = run(*bound)
        assert found["edited"] == ["Heart"] and found["metrics"][HEART]["verdict"] == "met"


def test_contours_that_are_not_this_images_are_refused(clinic, copy, tmp_path, monkeypatch):
    before, bound = contents(copy), ("bound", clinic.calibration, copy, "--out", copy)
    image = sitk.ReadImage(copy / OWN)
    x, y, z = image.GetOrigin()
    for origin, cause in (((x, y, z + 900), "outside the image"), ((x, y, z + 32), "not lie on")):
        image.SetOrigin(origin)
        sitk.WriteImage(image, tmp_path / "moved.seg.nrrd")
        assert cause in refusal(*bound, "--structures", tmp_path / "moved.seg.nrrd")
    other = folder_of(clinic.study, "Name0") / "truth.seg.nrrd"
    assert "patient's" in refusal(*bound, "--structures", other)
    assert "not a label map" in refusal(*bound, "--structures", clinic.case)

    monkeypatch.setattr("ConformalBoundsLib.report.export.report", lambda *_: "")
    run("export", copy, "--out", tmp_path / "out", "--format", "dicom")
    file = tmp_path / "out/as-measured/RTSTRUCT.dcm"
    dataset = pydicom.dcmread(file)
    dataset.PatientID = "B-2"
    dataset.save_as(file)
    for key, cause in (("PatientID", "another patient"), ("FrameOfReferenceUID", "another frame")):
        (tmp_path / "who.json").write_text(json.dumps({key: "1.2.3"}))
        assert cause in refusal(*bound, "--structures", file, "--identity", tmp_path / "who.json")
    assert contents(copy) == before
