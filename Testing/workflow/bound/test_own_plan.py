"""A pelvis, commissioned and bounded under its own plan."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from ConformalBoundsLib.formats.doses.files import read_dose, write_dose
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.report.plan.summary import shown_plan
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.folders.result import load_result
from Testing.plan_files import open_beam, pelvis, write_pelvis, write_plan, write_registration
from Testing.rt_files import FRAME, ring, write_rtstruct
from Testing.support import (
    SMALL_PROTOCOL,
    as_measured,
    folder_of,
    invoke,
    members,
    refusal,
    rows,
    run,
    write_dicom,
)

PTV, RECTUM, COVERED = "PTV:Mean[Gy]", "Rectum:Mean[Gy]", "PTV:D95%[%]"
METRICS = ("--metric", PTV, RECTUM, COVERED)


def own(folder):
    return "--plan", folder / "RP.dcm", "--structures", folder / "RS.dcm"


def assert_exported_whole(result, case, out, registration=None):
    run("export", result, "--out", out, "--format", "dicom")
    folder = out / "as-measured"
    copy, dose = (pydicom.dcmread(folder / f"{name}.dcm") for name in ("RTPLAN", "RTDOSE"))
    named = [own.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID for own in (dose, copy)]
    assert named == [copy.SOPInstanceUID, pydicom.dcmread(case / "RP.dcm").SOPInstanceUID]
    assert named[0] != named[1] and copy.ApprovalStatus == "UNAPPROVED"
    measure = "measure", folder, "--metric", PTV, "--structures"
    stored = run(*measure, folder / "RTSTRUCT.dcm", "--dose", folder / "RTDOSE.dcm")
    moved = [case / "RS.dcm", "--registration", folder / registration] if registration else []
    again = run(*measure, *(moved or [folder / "RTSTRUCT.dcm"]), "--plan", folder / "RTPLAN.dcm")
    assert again["metrics"][PTV] == pytest.approx(stored["metrics"][PTV], rel=0.02)


@pytest.fixture(scope="module")
def pelvises(tmp_path_factory):
    home = tmp_path_factory.mktemp("pelvises")
    names = ("cohort", "study", "result", "case", "protocol.toml", "calibration.json")
    at = SimpleNamespace(**{name.split(".")[0]: home / name for name in names})
    at.protocol.write_text(SMALL_PROTOCOL.replace("samples = 3", "samples = 2"))
    for seed in range(3):
        write_pelvis(at.cohort / f"Name{seed}", seed)
    write_pelvis(at.case, 9)
    at.commissioned = run(
        "commission", at.cohort, "--out", at.study, "--protocol", at.protocol, *METRICS
    )
    run("calibrate", at.study, "--out", at.calibration, "--alpha", 0.25)
    at.bound = "bound", at.calibration, at.case / "ct.nrrd", *own(at.case)
    at.answer = run(*at.bound, "--out", at.result, "--limit", f"{RECTUM}<70")
    return at


@pytest.fixture
def case(pelvises, tmp_path, in_process):
    return shutil.copytree(pelvises.case, tmp_path / "case")


def test_a_pelvis_is_bounded_around_its_own_plans_dose(pelvises):
    answer = pelvises.answer
    assert (pelvises.commissioned["plans"], answer["guarantee"], answer["doubts"]) == (
        "own",
        True,
        [],
    )
    assert list(answer["metrics"]) == [PTV, RECTUM, COVERED]
    found = answer["metrics"][PTV]
    # 7200 MU at 15 MV, with tissue-maximum ratios of 0.87 at 10 cm and 0.68 at 19 cm, times 1.055
    # for the shorter distance and 0.96 for the field size
    assert found["truth"] == pytest.approx(72 * 0.775 * 1.055 * 0.96, rel=0.04)
    assert found["lower"] - 0.3 < found["truth"] < found["upper"] + 0.3 < found["lower"] + 2
    assert answer["metrics"][RECTUM]["verdict"] == "met"
    alone = run(
        "measure", pelvises.case / "ct.nrrd", *own(pelvises.case), "--metric", PTV, "PTV:D95%[Gy]"
    )
    assert alone["metrics"][PTV] == pytest.approx(found["truth"])
    assert answer["metrics"][COVERED]["truth"] == pytest.approx(
        alone["metrics"]["PTV:D95%[Gy]"] / 0.6
    )


def test_outputs_say_what_is_taken_as_given(pelvises, tmp_path):
    said = invoke("bound", pelvises.calibration, pelvises.result).stdout
    assert "cover the image's effect on dose" in said
    assert "your plan on a full CT would meet this limit." in said
    run("export", pelvises.result, "--out", tmp_path / "out", "--format", "dicom")
    assert "contours are taken as given" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_generic_output_gives_no_verdict_near_the_limit(pelvises):
    truth = pelvises.answer["metrics"][PTV]["truth"]
    for factor, word in (
        (1.2, "cannot-tell"),
        (0.95, "cannot-tell"),
        (1.7, "met"),
        (0.8, "exceeded"),
    ):
        found = run(
            "bound", pelvises.calibration, pelvises.result, "--limit", f"{PTV}<{factor * truth}"
        )
        assert found["metrics"][PTV]["verdict"] == word


def test_the_planning_systems_dose_takes_away_only_a_met_that_it_contradicts(pelvises, case):
    ours = read_dose(pelvises.result / "truth.dose.nrrd").gy
    write_dose(case / "theirs.dose.nrrd", Volume(1.1 * ours.values, ours.grid))
    truths = {name: found["truth"] for name, found in pelvises.answer["metrics"].items()}
    limits = (
        "--limit",
        f"{PTV}<{1.05 * truths[PTV]}",
        "--limit",
        f"{RECTUM}<{1.2 * truths[RECTUM]}",
    )
    found = run("bound", pelvises.calibration, case, *limits)  # the folder has all the files
    assert [found["metrics"][name]["verdict"] for name in (PTV, RECTUM)] == ["cannot-tell", "met"]
    assert found["own_plan"]["agreement"]["output"] == pytest.approx(1.1, abs=0.001)
    assert found["own_plan"]["agreement"]["passing"] < 0.95


def test_the_dose_of_another_plan_does_not_vouch_for_the_engine(pelvises, case):
    ours = read_dose(pelvises.result / "truth.dose.nrrd").gy
    write_dose(case / "boost.dose.nrrd", Volume(ours.values / 4, ours.grid))
    files = case / "ct.nrrd", *own(case), "--dose", case / "boost.dose.nrrd"
    found = run("measure", *files, "--metric", PTV)
    assert max(found["own_plan"]["shifts"][PTV]) > 0.5 * found["metrics"][PTV]


def test_a_structure_beyond_the_image_has_no_dose(case):
    write_rtstruct(case / "RS.dcm", pelvis(9, length_mm=240)[1])
    command = "measure", case / "ct.nrrd", *own(case), "--metric", PTV, "Body:Mean[Gy]"
    assert "33% of Body lies beyond" in refusal(*command)


def test_one_kind_of_plan_gives_no_guarantee_for_the_other(pelvises, clinic, tmp_path, in_process):
    assert "--plan and --structures" in refusal(*pelvises.bound[:3])
    plan = write_plan(tmp_path / "RP.dcm", [open_beam()])
    found = run("bound", clinic.calibration, clinic.case, "--plan", plan)
    assert "the cohort had reference plans" in found["why_no_guarantee"][0]
    heart = found["metrics"]["Heart:Max[Gy]"]
    assert (heart["verdict"], heart["plan"]) == (
        "cannot-tell",
        "the clinic's own plan, recalculated",
    )
    assert 0.7 < heart["truth"] < 1.3  # 100 MU


def test_a_result_of_an_own_plan_is_not_planned_again(pelvises):
    result, structures = pelvises.result, pelvises.case / "RS.dcm"
    assert "planning system" in refusal(
        "bound", pelvises.calibration, result, "--structures", structures
    )
    assert "your own plan" in refusal("steer", result, "--metric", PTV)
    assert "scan itself" in refusal("bound", pelvises.calibration, result, *own(pelvises.case))


def test_a_measured_scan_must_be_placed_by_a_frame_of_reference(pelvises, case):
    scan = as_measured(case / "ct.nrrd", case.parent / "scan", pelvises.protocol)
    command = "bound", pelvises.calibration, scan, *own(case)
    assert "states no frame of reference" in refusal(*command)
    (identity := case / "identity.json").write_text(json.dumps({"FrameOfReferenceUID": FRAME}))
    found = run(*command, "--identity", identity)["metrics"][PTV]
    assert found["upper"] == pytest.approx(pelvises.answer["metrics"][PTV]["truth"], rel=0.02)


def test_a_registration_brings_a_plan_from_another_frame(pelvises, case):
    """The plan was made with the patient shifted, and turned on the couch by 10°."""
    ct, outlines = pelvis(9)
    dicom = write_dicom(case / "CT", ct)
    frame = pydicom.dcmread(dicom / "IM0").FrameOfReferenceUID
    rigid = np.eye(4)
    rigid[:3] = np.column_stack([Rotation.from_euler("z", 10, True).as_matrix(), (30, -50, 100)])
    write_rtstruct(
        case / "RS.dcm",
        {n: np.array(o) @ rigid[:3, :3].T + rigid[:3, 3] for n, o in outlines.items()},
    )
    size = {"x": (-35, 35), "y": (-35, 35), "energy": 15, "isocentre": rigid[:3, 3]}
    stated = {"DoseReferenceSequence": pydicom.dcmread(case / "RP.dcm").DoseReferenceSequence}
    beams = [open_beam(10 + 90 * n, **size) for n in range(4)]
    write_plan(case / "RP.dcm", beams, 90, 20, **stated)
    command = "measure", dicom, *own(case), "--metric", PTV, RECTUM
    assert "another frame of reference" in refusal(*command)
    found = run(*command, "--registration", write_registration(case / "RE", FRAME, frame, rigid))
    for name in (PTV, RECTUM):
        assert found["metrics"][name] == pytest.approx(
            pelvises.answer["metrics"][name]["truth"], rel=0.01
        )
    moved = *own(case), "--registration", case / "RE"
    run("bound", pelvises.calibration, dicom, *moved, "--out", case.parent / "result")
    assert_exported_whole(case.parent / "result", case, case.parent / "out", "REG.dcm")


def test_an_export_has_a_copy_of_the_plan_that_gives_its_dose(pelvises, tmp_path):
    assert_exported_whole(pelvises.result, pelvises.case, tmp_path)


def test_a_plan_is_shown_beside_a_metric_of_the_clinics_name_for_the_body(pelvises):
    shown = shown_plan(load_result(pelvises.result))
    both = replace(shown, structures=shown.structures | {"External": shown.structures["Body"]})
    assert both.lines() == shown.lines()


def test_the_dose_follows_tissue_beyond_the_contoured_body(case):
    ct, _ = pelvis(9)
    x, y, _ = ct.grid.mesh_mm()
    before = run("measure", case / "ct.nrrd", *own(case), "--metric", PTV)["metrics"][PTV]
    front = ct.grid.centres_mm(1)[(ct.values[55, :, 20] > -500).argmax()]
    swollen = (np.abs(x) < 70) & (y > front - 22) & (y < front + 20) & (ct.values < -500)
    write_image(case / "ct.nrrd", Volume(np.where(swollen, 0, ct.values), ct.grid))
    after = run("measure", case / "ct.nrrd", *own(case), "--metric", PTV)["metrics"][PTV]
    assert 1 - after / before == pytest.approx(
        0.27 * 2 * 0.026, rel=0.25
    )  # 2 cm in one beam of four


def test_a_plan_that_does_not_fit_the_image_is_refused_or_doubted(case):
    command = "measure", case / "ct.nrrd", *own(case), "--metric", PTV
    write_plan(case / "RP.dcm", [open_beam(isocentre=(0, 0, 400))])
    assert "miss the patient" in refusal(*command)
    write_plan(case / "RP.dcm", [open_beam(90, first={"PatientSupportAngle": 270})])
    assert "cuts the body inside a beam" in run(*command)["doubts"][0]
    write_plan(case / "RP.dcm", [open_beam()], PatientID="A")
    write_rtstruct(case / "RS.dcm", pelvis(9)[1], PatientID="B")
    assert "another patient" in refusal(*command)
    write_rtstruct(case / "RS.dcm", {n: np.add(o, (0, -25, 0)) for n, o in pelvis(9)[1].items()})
    assert any("fit poorly" in doubt for doubt in run(*command)["doubts"])


def test_a_study_notices_a_changed_plan_and_leaves_out_one_it_cannot_model(
    pelvises, tmp_path, in_process
):
    cohort, study = (
        shutil.copytree(p, tmp_path / p.name) for p in (pelvises.cohort, pelvises.study)
    )
    write_plan(cohort / "Name1/RP.dcm", [open_beam()], 90, 20, DoseReferenceSequence=[])
    assert "Name1 have changed" in refusal("commission", cohort, "--out", study)
    shutil.copy(pelvises.cohort / "Name1/RP.dcm", cohort / "Name1")
    write_pelvis(cohort / "New", 5, [open_beam(RadiationType="ELECTRON")])
    run("commission", cohort, "--out", study, "--protocol", pelvises.protocol)
    assert "electrons" in next(m["reason"] for m in members(study) if m["name"] == "New")
    assert rows(study) == rows(pelvises.study)


def test_a_simulated_scan_is_centred_on_the_plan_and_not_on_gas(pelvises, tmp_path, in_process):
    patient = write_pelvis(tmp_path / "cohort/Long", 1, length_mm=640)
    write_plan(patient / "RP.dcm", [open_beam(isocentre=(0, 0, 200))])
    write_rtstruct(patient / "RS.dcm", {"PTV": ring(25, np.arange(180, 221, 4))})
    study = tmp_path / "study"
    run(
        "commission",
        patient.parent,
        "--out",
        study,
        "--protocol",
        pelvises.protocol,
        "--metric",
        PTV,
    )
    assert (
        json.loads((folder_of(study, "Long") / "scan/scan.json").read_text())["isocentre_mm"][2]
        == 200
    )


def test_a_new_study_asks_for_metrics_and_for_the_kind_of_plan(pelvises, tmp_path, in_process):
    cohort = shutil.copytree(pelvises.cohort, tmp_path / "cohort")
    command = "commission", cohort, "--out", tmp_path / "study"
    assert "External, PTV, Rectum" in refusal(*command)
    assert "no structure named Bladder" in refusal(*command, "--metric", "Bladder:Mean[Gy]")
    (cohort / "Name2/RP.dcm").unlink()
    shutil.copy(cohort / "Name1/RP.dcm", cohort / "Name1/Boost.dcm")
    assert "but Name1, Name2 must" in refusal(*command, *METRICS)
