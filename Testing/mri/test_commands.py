import json
import shutil
import subprocess

import h5py
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from ConformalBoundsLib.mri.networks.reconstructors import Modl
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.settings import PRESETS, ModelSettings, Sampling
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.mri import train as training
from ConformalBoundsLib.workflow.mri.models import load_model
from Testing.mri.scans import scanned
from Testing.mri.test_kspace_files import HEADER
from Testing.support import contents, refusal, run, voxels


def bound(at, case, out, *more):
    return "mri", "bound", at.model, at.calibration, case, "--out", out, *more


def test_a_new_subjects_intervals_hold_most_pixels_and_lie_on_their_grid(mri_clinic):
    found, truth = mri_clinic.answer, voxels(mri_clinic.case)
    lower, image, upper = (voxels(found[name]) for name in ("lower", "reconstruction", "upper"))
    missed = ((truth < lower) | (truth > upper))[truth > 10].mean()
    assert missed == pytest.approx(found["risk"], abs=0.03) and 0 < missed < 0.25
    assert (lower < image).all() and (image < upper).all() and found["guarantee"]
    ours, theirs = (sitk.ReadImage(str(path)) for path in (found["upper"], mri_clinic.case))
    assert (ours.GetOrigin(), ours.GetDirection()) == (theirs.GetOrigin(), theirs.GetDirection())
    assert "Name" not in mri_clinic.calibration.read_text()


def test_reconstruct_beats_zero_filling_and_predicts_no_error(mri_clinic, tmp_path, monkeypatch):
    monkeypatch.delattr("ConformalBoundsLib.mri.networks.model.gather")
    found = run(
        "mri",
        "reconstruct",
        mri_clinic.model,
        mri_clinic.case,
        "--out",
        tmp_path / "x.nii.gz",
        "--coils",
        8,
    )
    assert found["simulated"] and found["psnr_db"] > found["zero_filled_psnr_db"] + 2
    assert "that this program made" in refusal(
        "mri", "reconstruct", mri_clinic.model, mri_clinic.case, "--out", mri_clinic.case
    )


def test_another_gamma_is_answered_from_the_result_and_is_exploratory(mri_clinic, tmp_path):
    found = run(*bound(mri_clinic, mri_clinic.result, tmp_path, "--gamma", 0.5))
    assert found["exploratory"] and found["lambda"] < mri_clinic.answer["lambda"]


def test_what_would_void_the_guarantee_is_refused(mri_clinic, tmp_path):
    at, out = mri_clinic, tmp_path / "out"
    assert "at least 48 subjects" in refusal(
        "mri", "calibrate", at.model, at.subjects, "--out", out
    )
    assert "trained the model" in refusal(
        "mri", "calibrate", at.model, at.training, "--out", out, "--gamma", 0.5, "--delta", 0.5
    )
    assert "trained the model" in refusal(*bound(at, at.training / "0.nrrd", out))
    assert "in the calibration" in refusal(*bound(at, at.subjects / "Name0.nrrd", out))
    assert "0.05 for 95%" in refusal(*bound(at, at.case, out, "--gamma", 95))


def test_measured_kspace_must_match_and_has_no_guarantee_from_simulation(mri_clinic, tmp_path):
    rng, image = np.random.default_rng(0), voxels(mri_clinic.case)[1].astype(np.float32)
    kspace = scanned(image).kspace
    for kind in ("random", "poisson"):
        np.save(
            tmp_path / f"{kind}.npy", kspace * masks.draw_mask(image.shape, Sampling(kind), rng)
        )
    found = run(*bound(mri_clinic, tmp_path / "random.npy", tmp_path / "out"))
    assert not found["guarantee"] and "risk" not in found
    assert np.corrcoef(voxels(found["reconstruction"]).ravel(), image.ravel())[0, 1] > 0.85
    assert "--mask poisson" in refusal(*bound(mri_clinic, tmp_path / "poisson.npy", tmp_path / "o"))


@pytest.mark.parametrize("when", [("Reconstructor", 3), ("Error network", 2)])
def test_training_that_is_stopped_resumes_to_the_same_weights(
    mri_clinic, tmp_path, monkeypatch, when
):
    settings = ModelSettings("adaptive", 0, 8, 4, 2, 8, 2, 3, 4)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)

    def stop(stage, done, _):
        if (stage, done) == when:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(mri_clinic.training, Output(tmp_path / "stopped"), settings, progress=stop)
    for name in ("stopped", "straight"):
        training.train(mri_clinic.training, Output(tmp_path / name), settings)
    assert load_model(tmp_path / "stopped").digest == load_model(tmp_path / "straight").digest
    other = "mri", "bound", tmp_path / "stopped", mri_clinic.calibration, mri_clinic.case
    assert "another model" in refusal(*other, "--out", tmp_path / "out")


def test_the_papers_modl_is_an_option(mri_clinic, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", ModelSettings("adaptive", 3, 8, 2, 4, 8, 2, 6, 2))
    found = run("mri", "train", mri_clinic.training, "--out", tmp_path, "--reconstructor", "modl")
    assert isinstance(load_model(tmp_path).model.reconstructor, Modl)
    assert found["psnr_db"] > found["zero_filled_psnr_db"]


def test_validation_keeps_the_risk_and_reports_lesions_and_more_subjects(
    mri_clinic, tmp_path, monkeypatch
):
    monkeypatch.setattr("ConformalBoundsLib.workflow.mri.validate.SPLITS", 200)
    monkeypatch.setattr("ConformalBoundsLib.workflow.mri.validate.EXAMPLES", 1)
    at = mri_clinic
    found = run(
        "mri", "validate", at.model, at.subjects, "--out", tmp_path, "--gamma", 0.3, "--coils", 4
    )
    assert found["correlation"] > 0.2 and found["violation_rate"] <= 0.1
    assert {row["diameter_pixels"] for row in found["lesions"]} == {2, 4, 8}
    assert all(0 < row["contrast_shown"] < 1.2 for row in found["lesions"])
    assert 0 < found["more_subjects"][0]["shorter_by"] < found["more_subjects"][-1]["shorter_by"]
    page = (tmp_path / "report.html").read_text()
    assert "no guarantee for patients" in page and "Small lesions" in page
    assert json.loads((tmp_path / "mri-validation.json").read_bytes())["simulated"]


def test_dicom_export_is_valid_and_keeps_the_values(mri_clinic, tmp_path, dicom_tools):
    run("export", mri_clinic.result, "--out", tmp_path, "--format", "dicom")
    file = tmp_path / "lower/MR-002.dcm"
    dataset = pydicom.dcmread(file)
    np.testing.assert_allclose(
        dataset.pixel_array * dataset.RescaleSlope, voxels(mri_clinic.answer["lower"])[1], atol=0.01
    )
    assert "Error" not in subprocess.run(["dciodvfy", file], capture_output=True, text=True).stderr


def write_scan(path, seed, patient_id, coils=8):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["kspace"] = scanned(head(seed).values.T[1], coils).kspace[None]
        file["ismrmrd_header"] = HEADER.format(columns=48).encode()
        file.attrs["patient_id"] = patient_id
    return path


def test_a_second_scan_of_a_subject_is_refused_and_other_coils_lose_the_guarantee(tmp_path):
    model, calibration = tmp_path / "model", tmp_path / "c.json"
    for number in range(5):
        folder = tmp_path / ("training" if number < 2 else "subjects")
        write_scan(folder / f"{number}.h5", number, f"MRN-{number}")
    settings = ModelSettings("sense", error_filters=4, error_steps=2)
    training.train(tmp_path / "training", Output(model), settings)
    loose = "--gamma", 0.5, "--delta", 0.5
    run("mri", "calibrate", model, tmp_path / "subjects", "--out", calibration, *loose)

    def bounding(patient_id, coils=8):
        case = write_scan(tmp_path / "case.h5", 50, patient_id, coils)
        return "mri", "bound", model, calibration, case, "--out", tmp_path / f"out {coils}"

    assert "trained the model" in refusal(*bounding("MRN-1"))
    assert "in the calibration" in refusal(*bounding("mrn-3"))
    assert run(*bounding("MRN-9"))["guarantee"]
    other = run(*bounding("MRN-9", coils=4))
    assert not other["guarantee"] and "coils is 4" in other["why_no_guarantee"][0]
    assert (voxels(other["lower"]) < voxels(other["upper"])).all()

    write_scan(tmp_path / "subjects/again.h5", 51, "MRN-0")
    assert "such as again.h5" in refusal(
        "mri", "calibrate", model, tmp_path / "subjects", "--out", tmp_path / "d.json", *loose
    )
    assert not any(b"MRN" in own for own in (calibration.read_bytes(), *contents(model).values()))


def test_mri_outputs_are_replaced_only_when_asked_and_never_inside_a_result(mri_clinic, tmp_path):
    at, result = mri_clinic, shutil.copytree(mri_clinic.result, tmp_path / "result")
    before, reconstruct = contents(result), ("mri", "reconstruct", at.model, at.case, "--out")
    assert "part of the MRI result" in refusal(*reconstruct, result / "lower.nrrd", "--replace")
    assert "--replace" in refusal(*bound(at, at.case, result, "--gamma", 0.5))
    assert "--replace" in refusal("mri", "train", at.training, "--out", at.model)
    assert contents(result) == before
    run(*reconstruct, tmp_path / "x.nrrd")
    assert "--replace" in refusal(*reconstruct, tmp_path / "x.nrrd")
    run(*reconstruct, tmp_path / "x.nrrd", "--replace", "--seed", 1)

    shutil.copy(tmp_path / "x.nrrd", result / "reconstruction.nrrd")
    assert "does not belong" in refusal(
        "export", result, "--out", tmp_path / "o", "--format", "nrrd"
    )
