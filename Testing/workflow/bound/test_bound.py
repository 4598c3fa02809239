import json
import shutil

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.workflow.protocol import stages
from Testing.support import RIGHT, invoke, refusal, run

LUNG = "Lung_R:Volume[cc]"
pytestmark = pytest.mark.usefixtures("in_process")


def samples(answer):
    return {name: metric["samples"] for name, metric in answer["metrics"].items()}


def test_a_rehearsal_knows_the_phantoms_true_volume(clinic, phantom):
    exact = phantom.labels["Lung_R"].sum() * phantom.ct.grid.voxel_cc
    metric = clinic.answer["metrics"][LUNG]
    assert metric["truth"] == pytest.approx(exact, rel=0.02)
    assert (metric["lower"], metric["upper"]) == pytest.approx((exact, exact), rel=0.08)
    assert clinic.answer["guarantee"] and not clinic.answer["exploratory"]


def test_the_steps_one_by_one_give_what_bound_gives(clinic, tmp_path):
    run("simulate", clinic.case, "--out", tmp_path / "scan", "--protocol", clinic.protocol)
    run(
        "reconstruct",
        tmp_path / "scan",
        "--out",
        tmp_path / "samples",
        "--protocol",
        clinic.protocol,
    )
    ready = run("bound", clinic.calibration, *RIGHT, tmp_path / "samples")
    assert samples(ready) == samples(clinic.answer) and ready["guarantee"]
    (tmp_path / "samples/ensemble.json").unlink()
    assert not run("bound", clinic.calibration, *RIGHT, tmp_path / "samples")["guarantee"]
    (tmp_path / "samples/sample-03.nrrd").unlink()
    assert "2 samples" in refusal("bound", clinic.calibration, *RIGHT, tmp_path / "samples")


def test_a_measured_scan_has_no_guarantee_and_no_verdict_from_a_simulated_cohort(clinic, tmp_path):
    scan = shutil.copytree(clinic.result / "scan", tmp_path / "scan")
    (scan / "scan.json").unlink()
    found = run(
        "bound",
        clinic.calibration,
        *RIGHT,
        scan,
        "--limit",
        f"{LUNG}<99999",
        "--out",
        tmp_path / "result",
    )
    assert not found["guarantee"] and found["metrics"][LUNG]["verdict"] == "cannot-tell"
    assert found["metrics"][LUNG]["samples"] == pytest.approx(
        samples(clinic.answer)[LUNG], rel=0.03
    )
    assert (
        "Simulation is not a scanner"
        in invoke("bound", clinic.calibration, *RIGHT, tmp_path / "result").stdout
    )


def test_an_earlier_result_is_answered_again_and_marked_exploratory(clinic, tmp_path):
    found = run(
        "bound",
        clinic.calibration,
        *RIGHT,
        clinic.result,
        "--alpha",
        0.5,
        "--out",
        tmp_path / "again",
    )
    assert found["exploratory"] and samples(found) == samples(clinic.answer)
    assert (tmp_path / "again/sample-03.seg.nrrd").exists()


def test_a_cohort_patient_is_bounded_only_when_held_out(clinic, tmp_path):
    patient = clinic.cohort / "Name1.nrrd"
    assert "in the calibration's cohort" in refusal("bound", clinic.calibration, *RIGHT, patient)
    run(
        "calibrate",
        clinic.study,
        "--out",
        tmp_path / "c.json",
        "--alpha",
        0.25,
        "--hold-out",
        "Name1",
    )
    assert run("bound", tmp_path / "c.json", *RIGHT, patient)["patients"] == 3
    assert "only the patient held out" in refusal("bound", tmp_path / "c.json", *RIGHT, clinic.case)


def test_another_revision_answers_stored_results_but_refuses_images(clinic, monkeypatch):
    monkeypatch.setattr(stages, "SIMULATION_REVISION", stages.SIMULATION_REVISION + 1)
    assert (
        run("bound", clinic.calibration, *RIGHT, clinic.result)["metrics"]
        == clinic.answer["metrics"]
    )
    assert "Commission again" in refusal("bound", clinic.calibration, *RIGHT, clinic.case)


def test_bad_cases_are_refused_and_leave_nothing_behind(clinic, phantom, tmp_path):
    write_image(tmp_path / "cut.nrrd", phantom.ct.crop(np.s_[:, :, 40:]))
    for case, cause in (
        (tmp_path / "cut.nrrd", "cuts off"),
        (clinic.result / "sample-01.nrrd", "not a full CT"),
    ):
        assert cause in refusal(
            "bound", clinic.calibration, *RIGHT, case, "--out", tmp_path / "result"
        )
        assert not (tmp_path / "result").exists()


@pytest.mark.parametrize(
    ("change", "cause"), [({"alpha": 0.3}, "changed or damaged"), ({"version": 99}, "Update")]
)
def test_an_edited_or_newer_calibration_is_refused(clinic, tmp_path, change, cause):
    (tmp_path / "c.json").write_text(
        json.dumps(json.loads(clinic.calibration.read_bytes()) | change)
    )
    assert cause in refusal("bound", tmp_path / "c.json", *RIGHT, clinic.result)


def test_samples_that_wait_on_disk_give_exactly_the_same_answer(clinic, monkeypatch):
    monkeypatch.setattr("ConformalBoundsLib.workflow.bound.inputs.MOST_HELD_BYTES", 0)
    found = run("bound", clinic.calibration, clinic.case, "--side", "right")
    assert found["metrics"] == clinic.answer["metrics"]
