"""One patient's data is never taken for another's."""

import json
import shutil
import subprocess

import pydicom
import pytest

from ConformalBoundsLib.formats.images import read_image, write_image
from Testing.support import (
    RIGHT,
    as_measured,
    folder_of,
    refusal,
    run,
    write_case_table,
    write_dicom,
)
from Testing.workflow.folders.test_staging import REVIEW

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def identity(tmp_path):
    def write(**attributes):
        (tmp_path / "who.json").write_text(json.dumps(attributes))
        return "--identity", tmp_path / "who.json"

    return write


def test_a_ct_and_a_scan_of_two_people_are_not_one_patient(pair, phantom, clinic):
    write_dicom(pair.cohort / "mixed/ct", phantom.ct, patient_id="A-1")
    as_measured(clinic.case, pair.cohort / "mixed/scan", pair.protocol, PatientID="B-2")
    message = refusal("commission", *pair.into_study, "--protocol", pair.protocol)
    assert all(word in message for word in ("mixed", "'A-1'", "'B-2'"))


def test_two_scans_of_one_person_count_once_though_their_cts_name_nobody(pair):
    for name in ("Name0", "Name1"):
        ct = pair.cohort / f"{name}.nrrd"
        as_measured(ct, pair.cohort / name / "scan", pair.protocol, PatientID="A-1")
        shutil.move(ct, pair.cohort / name)
    found = run("preview", *pair.into_study, "--protocol", pair.protocol)
    assert found["patients"] == ["Name0"] and "patient ID of Name0" in found["summary"][1]


def test_ready_reconstructions_get_the_checks_of_any_cohort(pair, clinic, tmp_path):
    cohort, cts = (
        tmp_path / "ready",
        [read_image(p).volume for p in sorted(clinic.cohort.iterdir())],
    )
    for number, name in enumerate(["a", "again", "marked", "copied"]):
        (cohort / name).mkdir(parents=True)
        for path in folder_of(clinic.study, f"Name{number}").glob("sample-0[12].nrrd"):
            shutil.copy(path, cohort / name)
    for number, name in enumerate(["a", "again"]):
        write_dicom(cohort / name / "truth", cts[number], patient_id="A-1")
    shutil.copy(folder_of(clinic.study, "Name2") / "sample-03.nrrd", cohort / "marked/truth.nrrd")
    write_image(cohort / "copied/truth.mha", read_image(cohort / "copied/sample-02.nrrd").volume)
    found = run("commission", cohort, "--out", pair.study)
    reasons = {entry["patient"]: entry["reason"] for entry in found["excluded"]}
    assert found["patients"] == 1 and "patient ID of a" in reasons["again"]
    assert "from few views" in reasons["marked"] and "copy of sample 2" in reasons["copied"]
    assert "from few views" in refusal("bound", clinic.calibration, cohort / "marked", *RIGHT)

    write_dicom(cohort / "a/sample-03", cts[3], patient_id="B-2")
    assert "sample 3 is 'B-2'" in refusal("commission", cohort, "--out", pair.study)


def test_an_identity_fills_in_a_table_or_a_result_and_may_not_contradict_it(
    clinic, tmp_path, identity
):
    table, out = write_case_table(tmp_path / "case.csv", patient="007"), tmp_path / "result"
    bound = "bound", clinic.calibration
    assert "'007', not '008'" in refusal(*bound, table, *identity(PatientID="008"))
    run(*bound, table, "--out", out, *identity(PatientID="007", PatientName="Family^Given"))
    for wrong in ({"PatientID": "008"}, {"PatientName": "Other^Given"}):
        assert "right patient" in refusal(*bound, out, *identity(**wrong))
    run(*bound, out, "--out", out, *identity(PatientName="given family", PatientSex="m"))
    assert json.loads((out / "result.json").read_bytes())["case"]["identity"] == {
        "PatientID": "007",
        "PatientName": "Family^Given",
        "PatientSex": "M",
    }


def test_an_id_that_dicom_cannot_hold_is_still_compared(clinic, tmp_path, identity):
    table = write_case_table(tmp_path / "case.csv", patient="2026\\007")
    assert "not '008'" in refusal("bound", clinic.calibration, table, *identity(PatientID="008"))


def test_an_identity_as_people_type_it_is_exported_as_valid_dicom(
    clinic, tmp_path, identity, dicom_tools
):
    typed = {"patient id": 7, "StudyDate": "2026-03-01", "PatientSex": "female"}
    typed |= {"patient_birth_date": "25.12.1960", "StudyTime": "9:05"}
    run("bound", clinic.calibration, clinic.result, "--out", tmp_path / "r", *identity(**typed))
    run("export", tmp_path / "r", "--out", tmp_path / "out", "--format", "dicom")
    file = tmp_path / "out/as-measured/CT-001.dcm"
    header = pydicom.dcmread(file)
    keys = "PatientID", "StudyDate", "PatientSex", "PatientBirthDate", "StudyTime"
    assert [header.get(key) for key in keys] == ["7", "20260301", "F", "19601225", "0905"]
    assert "Error" not in subprocess.run(["dciodvfy", file], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"StudyDate": "01/03/2026"}, "more than one way"),
        ({"StudyDate": "2026-02-30"}, "not a date"),
        ({"PatientSex": "yes"}, "female, male or other"),
        ({"PatientId": "a\\b"}, "no backslash"),
        ({"PatientNmae": "x"}, "PatientName"),
    ],
)
def test_an_identity_that_dicom_cannot_hold_is_refused(clinic, identity, typed, cause):
    assert cause in refusal("bound", clinic.calibration, clinic.result, *identity(**typed))


@pytest.mark.parametrize("pattern", ["sample-0?.nrrd", "truth.dose.nrrd", "scan/projections.*"])
def test_another_patients_files_in_a_result_are_named(clinic, tmp_path, pattern):
    result, other = shutil.copytree(clinic.result, tmp_path / "r"), folder_of(clinic.study, "Name0")
    for path in other.glob(pattern):
        shutil.copy(path, result / path.relative_to(other))
    for command in (
        ("export", result, "--out", tmp_path / "out", "--format", "nrrd"),
        ("steer", result, "--metric", "Heart:Volume[cc]"),
        ("bound", clinic.calibration, result),
    ):
        assert "another patient's" in refusal(*command)


def test_another_patients_sample_in_an_ensemble_is_named(clinic, tmp_path):
    run("reconstruct", clinic.result / "scan", "--out", tmp_path, "--protocol", clinic.protocol)
    shutil.copy(folder_of(clinic.study, "Name0") / "sample-02.nrrd", tmp_path)
    assert "sample-02.nrrd does not belong" in refusal(
        "bound", clinic.calibration, tmp_path, *RIGHT
    )


@pytest.mark.parametrize("part", ["contours", "beams"])
def test_a_rejected_result_has_no_met(clinic, tmp_path, part):
    result = shutil.copytree(clinic.result, tmp_path / "result")
    review = REVIEW | {part: REVIEW["contours"] | {"accepted": False}}
    (result / "review.json").write_text(json.dumps(review))
    found = run("bound", clinic.calibration, result, "--limit", "Heart:Volume[cc]<1")
    verdicts = {metric.get("verdict") for metric in found["metrics"].values()}
    assert verdicts == {None, "cannot-tell", "exceeded"} and part in found["doubts"][0]
    run("export", result, "--out", tmp_path / "out", "--format", "nrrd")
    assert "<td>met</td>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_only_a_table_calibration_vouches_for_a_table(clinic, tmp_path):
    case = write_case_table(tmp_path / "case.csv"), "--limit", "Heart:Volume[cc]<9999"
    run("calibrate", clinic.study / "metrics.csv", "--out", tmp_path / "c.json", "--alpha", 0.25)
    for calibration, expected in (
        (clinic.calibration, (False, "cannot-tell")),
        (tmp_path / "c.json", (True, "met")),
    ):
        found = run("bound", calibration, *case)
        assert (found["guarantee"], found["metrics"]["Heart:Volume[cc]"]["verdict"]) == expected
