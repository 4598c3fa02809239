import json
import shutil
from functools import partial

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import write_image
from Testing.support import (
    RIGHT,
    SMALL_PROTOCOL,
    as_measured,
    folder_of,
    members,
    refusal,
    rows,
    run,
    voxels,
)

pytestmark = pytest.mark.usefixtures("in_process")


def test_samples_differ_from_each_other_and_lie_near_the_truth(clinic):
    table = rows(clinic.study)
    values = [
        float(table["Name0", sample]["Lung_R:Volume[cc]"]) for sample in ("truth", "1", "2", "3")
    ]
    assert len(set(values)) == 4
    assert values[1:] == pytest.approx([values[0]] * 3, rel=0.05)


def test_resuming_redoes_only_what_is_missing_and_gives_the_same_table(clinic, copy_of_clinic):
    at = copy_of_clinic
    for path in folder_of(at.study, "Name1").glob("sample-02.*"):
        path.unlink()
    kept = folder_of(at.study, "Name1") / "sample-01.nrrd"
    written = kept.stat().st_mtime_ns
    run("commission", at.cohort, "--out", at.study)
    assert rows(at.study) == rows(clinic.study)
    assert kept.stat().st_mtime_ns == written


def test_a_patients_samples_do_not_depend_on_their_name_or_company(clinic, tmp_path):
    (tmp_path / "cohort").mkdir()
    shutil.copy(clinic.cohort / "Name2.nrrd", tmp_path / "cohort/Alone.nrrd")
    run(
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        clinic.protocol,
    )
    assert rows(tmp_path / "study")["Alone", "3"] == rows(clinic.study)["Name2", "3"]


def test_exclusions_on_the_full_ct_are_shown_logged_and_counted(copy_of_clinic, phantom):
    at = copy_of_clinic
    write_image(at.cohort / "NameCut.nrrd", phantom.ct.crop(np.s_[:, :, 40:]))
    shutil.copy(at.cohort / "Name0.nrrd", at.cohort / "NameTwice.nrrd")
    (at.cohort / "NameBroken.nii.gz").write_text("not an image")
    (at.cohort / "notes.txt").write_text("not a patient")
    summary = run("commission", at.cohort, "--out", at.study)
    reasons = {entry["patient"]: entry["reason"] for entry in summary["excluded"]}
    assert (
        "Lung_R" in reasons["NameCut"]
        and "Name0" in reasons["NameTwice"]
        and "damaged" in reasons["NameBroken"]
    )
    log = (at.study / "log.txt").read_text(encoding="utf-8")
    assert log.count("excluded on the full CT") == 3 and "Name" not in log
    made = run("calibrate", at.study, "--out", at.calibration)
    assert (made["patients"], made["counts"]["excluded_on_full_ct"]) == (4, 3)


@pytest.mark.parametrize("how", ["file", "rows", "folder"])
def test_a_patient_removed_later_still_counts_as_the_worst(clinic, copy_of_clinic, how):
    at = copy_of_clinic
    if how == "file":
        (at.cohort / "Name3.nrrd").unlink()
        run("commission", at.cohort, "--out", at.study)
    elif how == "rows":
        lines = (at.study / "metrics.csv").read_text().splitlines()
        (code,) = (member["code"] for member in members(at.study) if member["name"] == "Name3")
        (at.study / "metrics.csv").write_text("\n".join(n for n in lines if code not in n))
    else:
        shutil.rmtree(folder_of(at.study, "Name3"))
    made = run("calibrate", at.study, "--out", at.calibration, "--alpha", 0.25)
    assert (made["patients"], made["counts"]["removed_later"]) == (4, 1)
    # Three patients alone would give a finite interval at this α.
    assert (
        run("bound", at.calibration, clinic.result)["metrics"]["Heart:Volume[cc]"]["status"]
        == "unbounded"
    )


def spoil_a_sample(study):
    folder = folder_of(study, "Name1")
    (folder / "sample-02.json").unlink()
    return folder / "sample-02.nrrd"


def test_a_sample_that_the_rule_refuses_takes_its_patient_out_openly(copy_of_clinic, phantom):
    at = copy_of_clinic
    write_image(spoil_a_sample(at.study), phantom.ct.crop(np.s_[:, :, 40:]))
    (excluded,) = run("commission", at.cohort, "--out", at.study)["excluded"]
    assert excluded["patient"] == "Name1" and excluded["reason"].startswith("Sample 2")
    assert run("calibrate", at.study, "--out", at.calibration)["counts"]["excluded_by_rule"] == 1


def test_any_other_failure_stops_the_study_and_excludes_nobody(copy_of_clinic, tmp_path):
    at, functions = copy_of_clinic, tmp_path / "mine.py"
    functions.write_text("def fine(found):\n    return 1 / (found.image.grid.voxel_cc < 0.1)")
    added = "--metric", "py:fine[x]", "--functions", functions
    assert "ZeroDivisionError" in refusal("commission", at.cohort, "--out", at.study, *added)
    assert {member["state"] for member in members(at.study)} == {"included"}
    assert "has not finished" in refusal("calibrate", at.study, "--out", at.calibration)


@pytest.mark.parametrize(
    "spoilt",
    [
        {"sample-02.json": b""},
        {"truth.json": b'{"format": "conformal-b', "sample-01.nrrd": b""},
        {"sample-03.json": b"", "sample-03.nrrd": b"NRRD0004", "scan/projections.mha": b""},
    ],
)
def test_damaged_files_are_made_again_as_they_were(clinic, copy_of_clinic, spoilt):
    at = copy_of_clinic
    for name, content in spoilt.items():
        (folder_of(at.study, "Name1") / name).write_bytes(content)
    run("commission", at.cohort, "--out", at.study)
    assert rows(at.study) == rows(clinic.study)
    assert all(
        (folder_of(at.study, "Name1") / name).stat().st_size > len(cut)
        for name, cut in spoilt.items()
    )


def test_a_calibration_holds_no_names(clinic):
    text = clinic.calibration.read_text(encoding="utf-8")
    assert "Name" not in text and "Klinik" not in text
    assert len(json.loads(text)["patients"]) == 4


def test_a_cohort_with_measured_scans_gives_a_measured_scan_its_guarantee(clinic, tmp_path):
    measured = partial(as_measured, protocol=clinic.protocol)
    own = measured(clinic.cohort / "Name0.nrrd", tmp_path / "cohort/one/scan")
    shutil.copy(clinic.cohort / "Name0.nrrd", own.parent / "ct.nrrd")
    run(
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        clinic.protocol,
    )
    run("calibrate", tmp_path / "study", "--out", tmp_path / "c.json", "--alpha", 0.5)
    used = folder_of(tmp_path / "study", "one") / "scan/projections.mha"
    np.testing.assert_array_equal(voxels(used), voxels(own / "projections.mha"))
    assert run("bound", tmp_path / "c.json", *RIGHT, measured(clinic.case, tmp_path / "new"))[
        "guarantee"
    ]
    assert "in the calibration's cohort" in refusal("bound", tmp_path / "c.json", *RIGHT, own)


def test_repeat_scan_samples_have_their_own_scans_and_refuse_a_single_one(clinic, tmp_path):
    (tmp_path / "p.toml").write_text(SMALL_PROTOCOL.replace("quick", "paper"))
    (tmp_path / "cohort").mkdir()
    shutil.copy(clinic.cohort / "Name0.nrrd", tmp_path / "cohort")
    run(
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        tmp_path / "p.toml",
    )
    folder = folder_of(tmp_path / "study", "Name0")
    run(
        "reconstruct",
        folder / "scan",
        "--out",
        tmp_path / "first",
        "--samples",
        1,
        "--protocol",
        tmp_path / "p.toml",
    )
    np.testing.assert_array_equal(
        voxels(folder / "sample-01.nrrd"), voxels(tmp_path / "first/sample-01.nrrd")
    )
    assert len({rows(tmp_path / "study")["Name0", n]["Heart:Volume[cc]"] for n in "123"}) == 3
    run("calibrate", tmp_path / "study", "--out", tmp_path / "c.json")
    assert "repeat-scan" in refusal("bound", tmp_path / "c.json", *RIGHT, clinic.result / "scan")


def test_a_study_keeps_only_the_image_and_metrics_of_a_sample(clinic):
    names = sorted(path.name for path in folder_of(clinic.study, "Name0").glob("sample-01*"))
    assert names == ["sample-01.json", "sample-01.nrrd"]
