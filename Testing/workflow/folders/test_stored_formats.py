"""What earlier versions stored must open whole.

`Testing/stored` is never made again, only added to.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.workflow.folders.result import load_result
from ConformalBoundsLib.workflow.folders.reviews import review_lines
from ConformalBoundsLib.workflow.folders.steered import load_steering
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol
from Testing.support import RIGHT, members, read_scan, refusal, rows, run, voxels

STORED = Path(__file__).parents[2] / "stored"
LUNG = "Lung_R:Volume[cc]"


@pytest.fixture
def old(tmp_path):
    """In the released formats, with a segmenter one revision older than the release's."""
    shutil.unpack_archive(STORED / "ct-0.2.0.zip", tmp_path)
    return tmp_path


def stored_intervals(folder):
    return json.loads((folder / "result/result.json").read_bytes())["intervals"]["metrics"]


def test_a_result_gives_the_intervals_that_it_stored_and_exports(old):
    assert run("bound", old / "calibration.json", old / "result")["metrics"] == stored_intervals(
        old
    )
    run("export", old / "result", "--out", old / "out", "--format", "nrrd")
    assert voxels(old / "out/upper-bound/image.nrrd").max() > 100
    assert "Reviewer" in " ".join(review_lines(load_result(old / "result").reviews))
    assert read_scan(old / "result/scan").simulated


def test_a_study_calibrates_as_it_did_and_its_protocol_loads(old):
    run("calibrate", old / "study", "--out", old / "again.json", "--alpha", 0.5)
    again, first = (
        json.loads((old / name).read_bytes()) for name in ("again.json", "calibration.json")
    )
    assert again["patients"] == [patient | {"cuts": []} for patient in first["patients"]]
    assert again["fingerprint"] == first["fingerprint"]
    assert load_protocol(old / "study/protocol.toml").reconstruction.voxel_mm == 12


def test_a_calibration_of_an_earlier_revision_refuses_images(tmp_path):
    shutil.unpack_archive(STORED / "ct-0.2.0.zip", tmp_path)
    assert "Commission again" in refusal(
        "bound", tmp_path / "calibration.json", tmp_path / "result/scan", *RIGHT
    )


def test_steered_volumes_are_still_current(tmp_path):
    shutil.unpack_archive(STORED / "ct-0.2.0.zip", tmp_path)
    assert load_steering(tmp_path / "result", LUNG).is_current(
        load_result(tmp_path / "result").answer()
    )


def test_an_mri_result_and_its_calibration_open_and_its_model_must_be_trained_again(tmp_path):
    shutil.unpack_archive(STORED / "mri-0.2.0.zip", tmp_path)
    stored = json.loads((tmp_path / "result/mri-result.json").read_bytes())["intervals"]
    bound = "mri", "bound", tmp_path / "model", tmp_path / "calibration.json"
    found = run(*bound, tmp_path / "result", "--out", tmp_path / "new")
    assert found["lambda"] == stored["lambda"] and found["risk"] == stored["risk"]
    np.testing.assert_array_equal(voxels(found["upper"]), voxels(tmp_path / "result/upper.nrrd"))
    assert "Train again" in refusal(*bound, tmp_path / "case.nrrd", "--out", tmp_path / "other")


def test_a_released_study_is_made_again_on_its_own_scans_when_asked(tmp_path, in_process):
    shutil.unpack_archive(STORED / "study-0.2.0.zip", tmp_path)
    (member,) = members(tmp_path / "study")
    write_image(tmp_path / f"cohort/{member['name']}.nrrd", thorax(1, voxel_mm=8).ct)
    scans = sorted((tmp_path / "study/patients").glob("*/scan/*"))
    (image,) = (tmp_path / "study/patients").glob("*/sample-01.nrrd")
    before, old = [path.stat().st_mtime_ns for path in scans], voxels(image)
    command = "commission", tmp_path / "cohort", "--out", tmp_path / "study"
    assert "revision.reconstruction" in refusal(*command)
    assert np.array_equal(voxels(image), old)
    run(*command, "--replace")
    assert scans and [path.stat().st_mtime_ns for path in scans] == before
    assert not np.array_equal(voxels(image), old)
    assert set(rows(tmp_path / "study")) == {(member["name"], n) for n in ("truth", "1", "2")}


def test_a_released_calibration_refuses_new_images(clinic, tmp_path):
    shutil.unpack_archive(STORED / "study-0.2.0.zip", tmp_path)
    assert "Commission again" in refusal(
        "bound", tmp_path / "calibration.json", clinic.case, *RIGHT
    )


def test_a_released_result_notices_another_patients_image(clinic, tmp_path):
    shutil.unpack_archive(STORED / "ct-0.2.0.zip", tmp_path)
    shutil.copy(clinic.result / "sample-02.nrrd", tmp_path / "result")
    assert "sample-02.nrrd does not belong" in refusal(
        "export", tmp_path / "result", "--out", tmp_path / "out", "--format", "nrrd"
    )
