import csv

import numpy as np
import pytest

from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from Testing.rt_files import box, write_rtdose, write_rtstruct
from Testing.support import invoke, refusal, rows, run

V20, HEART_MAX = "Lung_R:V20Gy[%]", "Heart:Max[Gy]"


def test_dose_rows_name_the_plan_and_have_the_papers_limits(clinic):
    metrics = clinic.answer["metrics"]
    assert len(metrics) == 7 and "side" not in metrics["Heart:Volume[cc]"]
    assert [metrics[V20][key] for key in ("side", "prescription_gy", "limit", "verdict")] == [
        "right",
        50,
        35,
        "met",
    ]
    assert metrics[HEART_MAX]["limit"] == 5
    text = invoke(
        "bound",
        clinic.calibration,
        clinic.result,
        "--limit",
        f"{HEART_MAX}<{metrics[HEART_MAX]['upper']}",
    ).stdout
    assert text.count("right side, 50 Gy in 25 fractions") == 4
    assert (
        "the reference plan on a full CT would meet this limit; your treatment plan is not checked"
        in text
    )
    assert "this scan cannot show that the reference plan meets the limit: get a full CT" in text


def test_the_side_must_be_stated_and_must_match(clinic):
    assert "--side" in refusal("bound", clinic.calibration, clinic.case)
    for case in (clinic.case, clinic.result):
        assert "treated on the left side" in refusal(
            "bound", clinic.calibration, case, "--side", "left"
        )


def test_a_trials_limits_follow_the_side_and_hold_for_tangents_alone():
    left = preset("breast-26gy-5-left")
    assert left.limits[:3] == ("Lung_L:V8Gy[%]<15", "Heart:V1.5Gy[%]<30", "Heart:V7Gy[%]<5")
    assert "Breast_R:Mean[Gy]" in left.metrics
    changes = {"side": "right", "prescription_gy": 40, "fractions": 15}
    assert revised(left, {"dose": changes}) == preset("breast-40gy-15-right")
    assert revised(left, {"dose": {"supraclavicular": True}}).limits == ()


def test_default_metrics_and_limits_follow_the_side_and_the_prescription():
    left = revised(Protocol(), {"dose": {"side": "left"}})
    assert "Lung_L:D35%[Gy]" in left.metrics and V20 not in left.metrics
    assert left.limits == ("Lung_L:V20Gy[%]<35",)
    assert revised(Protocol(), {"dose": {"prescription_gy": 40, "fractions": 15}}).limits == ()


def test_a_clipped_body_is_never_met_even_from_its_scan_alone(clinic, phantom, tmp_path):
    first = np.flatnonzero(phantom.labels["Body"].any(axis=(1, 2)))[0]
    write_image(tmp_path / "ct.nrrd", phantom.ct.crop(np.s_[first + 5 :, :, :]))
    run("simulate", tmp_path / "ct.nrrd", "--out", tmp_path / "scan", "--protocol", clinic.protocol)
    found = run("bound", clinic.calibration, tmp_path / "scan", "--side", "right")
    assert found["metrics"][V20]["upper"] < 35 and found["metrics"][V20]["verdict"] == "cannot-tell"
    assert "cuts the body" in found["doubts"][0]


def test_metrics_are_added_to_a_finished_study_without_reconstructing(
    clinic, copy_of_clinic, tmp_path, in_process
):
    at, functions = copy_of_clinic, tmp_path / "mine.py"
    functions.write_text(
        "def litres(findings):\n    lung = findings.structure('Lung_R')\n    return "
        "lung.values.sum() * lung.grid.voxel_cc / 1000\n"
    )
    written = {path: path.stat().st_mtime_ns for path in at.study.glob("patients/*/sample-0?.nrrd")}
    assert "no structure named Liver" in refusal(
        "commission", at.cohort, "--out", at.study, "--metric", "Liver:Mean[Gy]"
    )
    added = ("--metric", "Heart:HD[mm]", "Heart:HD95[mm]", "py:litres[l]")
    assert "--functions" in refusal("commission", at.cohort, "--out", at.study, *added)
    run("commission", at.cohort, "--out", at.study, *added, "--functions", functions)
    assert len(written) == 12 and all(
        path.stat().st_mtime_ns == time for path, time in written.items()
    )
    with (at.study / "metrics.csv").open() as file:
        for row in csv.DictReader(file):
            assert float(row["py:litres[l]"]) == pytest.approx(
                float(row["Lung_R:Volume[cc]"]) / 1000, rel=1e-4
            )
            assert 0 <= float(row["Heart:HD95[mm]"]) <= float(row["Heart:HD[mm]"]) < 25

    run("calibrate", at.study, "--out", at.calibration, "--alpha", 0.25)
    command = (
        "bound",
        at.calibration,
        clinic.case,
        "--side",
        "right",
        "--functions",
        functions,
        "--out",
        tmp_path / "result",
    )
    distance = run(*command)["metrics"]["Heart:HD95[mm]"]
    assert distance["truth"] > 0 and distance["upper"] > max(distance["samples"].values())
    assert (tmp_path / "result/majority-vote.seg.nrrd").exists()
    functions.write_text("def litres(findings):\n    return 0\n")
    assert "not the one that the cohort" in refusal(*command, "--replace")
    assert "--replace" in refusal(
        "commission", at.cohort, "--out", at.study, "--functions", functions
    )


@pytest.mark.parametrize(
    ("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("float('nan')", "finite")]
)
def test_a_failing_function_is_reported_and_not_scored(clinic, tmp_path, body, cause):
    (tmp_path / "mine.py").write_text(f"def broken(findings):\n    return {body}\n")
    assert cause in refusal(
        "measure", clinic.case, "--metric", "py:broken[x]", "--functions", tmp_path / "mine.py"
    )


def export(folder, gy, width):
    write_rtstruct(folder / "RS.dcm", {"heart": box((0, width), (0, 10), np.arange(10.0))})
    write_rtdose(folder / "RD.dcm", lambda x, y, z: gy + 0 * x)


def test_a_clinics_own_plans_are_commissioned_and_bounded(tmp_path):
    for patient in (1, 2, 3):
        export(tmp_path / f"cohort/P{patient}/truth", 10 * patient + patient / 2, 20)
        for sample in ("sample-1", "sample-2"):
            export(tmp_path / f"cohort/P{patient}/{sample}", 10 * patient, 20 + patient)
    for sample in ("a", "b"):
        export(tmp_path / f"case/{sample}", 7, 30)
    (tmp_path / "p.toml").write_text('metrics = ["Heart:Mean[Gy]", "Heart:Volume[cc]"]')
    command = (
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        tmp_path / "p.toml",
    )
    run(*command)
    run("calibrate", tmp_path / "study", "--out", tmp_path / "c.json", "--alpha", 0.25)
    found = run("bound", tmp_path / "c.json", tmp_path / "case", "--out", tmp_path / "result")
    ends = [metric[end] for metric in found["metrics"].values() for end in ("lower", "upper")]
    assert (
        ends == pytest.approx([7 - 1.5, 7 + 1.5, 3 - 0.3, 3 + 0.3], abs=0.03) and found["guarantee"]
    )
    assert "in the calibration's cohort" in refusal(
        "bound", tmp_path / "c.json", tmp_path / "cohort/P2"
    )

    export(tmp_path / "cohort/P1/sample-2", 12, 21)
    assert "P1 have changed" in refusal(*command)
    run(*command, "--replace")
    assert float(rows(tmp_path / "study")["P1", "2"]["Heart:Mean[Gy]"]) == pytest.approx(12)
    (tmp_path / "case/b/RD.dcm").unlink()
    assert "comes with no dose" in refusal("bound", tmp_path / "c.json", tmp_path / "case")
