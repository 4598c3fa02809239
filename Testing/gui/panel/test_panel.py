import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.gui.scene.input_volume import write_input
from Testing.gui.steps import (
    apply,
    choose,
    finish,
    open_result,
    verdict,
)
from Testing.support import run, write_dicom


def centre_lps(volume, mask):
    matrix = vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    right, anterior, superior, _ = matrix.MultiplyPoint([*np.argwhere(mask).mean(axis=0)[::-1], 1])
    return np.array([-right, -anterior, superior])


def test_four_clicks_take_dicom_to_bound_volumes_with_nothing_flipped(
    host, panel, clinic, phantom, tmp_path
):
    assert not panel.ui.applyButton.enabled
    series = write_dicom(tmp_path, phantom.ct, feet_first=True)
    ui, loaded = panel.ui, host.load_volume(series)
    ui.calibrationPath.currentPath = str(clinic.calibration)
    for control in (ui.loadedBox, ui.rightButton, ui.fullCtBox, ui.applyButton):
        assert control.visible and control.enabled
        control.click()
    assert ui.inputSelector.currentNode() is loaded
    assert panel.ui.cancelButton.visible and not panel.ui.applyButton.enabled
    host.wait_until(lambda: not panel.logic.running)

    assert panel.ui.errorLabel.text == ""
    assert verdict(panel) == "Met" and not (ui.caseBox.visible or ui.rightButton.checked)
    assert "rehearsal" in panel.ui.meaningLabel.text
    assert panel.logic.nodes.result.answer().as_json()["metrics"] == clinic.answer["metrics"]
    assert not list(Path(slicer.app.temporaryPath).glob("*/"))
    volume, contours = panel.logic.nodes.bounds["upper"]
    for name in ("Lung_R", "Lung_L", "Heart"):
        mask = slicer.util.arrayFromSegmentBinaryLabelmap(contours, name, volume) > 0
        expected = [
            (axis * phantom.labels[name]).sum() / phantom.labels[name].sum()
            for axis in phantom.ct.grid.mesh_mm()
        ]
        assert centre_lps(volume, mask) == pytest.approx(expected, abs=8 if name == "Heart" else 3)
        assert (slicer.util.arrayFromVolume(volume)[mask].mean() > -100) == (name == "Heart")


@pytest.mark.parametrize(
    "stop",
    [lambda _, panel: panel.ui.cancelButton.click(), lambda host, _: host.scene.Clear(False)],
)
def test_stopping_ends_every_process_without_psutil(
    host, panel, clinic, stop, monkeypatch, tmp_path
):
    run("simulate", clinic.case, "--protocol", clinic.protocol, "--out", tmp_path / "scan")
    ready = tmp_path / "ready"  # ready reconstructions are measured in processes
    run("reconstruct", tmp_path / "scan", "--protocol", clinic.protocol, "--out", ready)
    before = set(psutil.Process().children(recursive=True))
    out = panel.logic.new_result_folder()
    panel.logic.run(["bound", clinic.calibration, ready, "--side", "right", "--out", out])
    host.wait_until(lambda: "Samples" in panel.ui.progressBar.format)
    started = set(psutil.Process().children(recursive=True)) - before
    monkeypatch.setitem(sys.modules, "psutil", None)  # Slicer has none
    stop(host, panel)

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    host.wait_until(lambda: all(map(ended, started)), seconds=20)
    assert not list(Path(slicer.app.defaultScenePath).rglob(".partial-*"))
    assert len(started) > 1 and panel.logic.nodes is None and not panel.ui.cancelButton.visible


def test_the_workers_refusal_is_shown_without_the_last_patients_numbers(host, panel, clinic):
    open_result(panel, clinic.result)
    apply(panel, host.load_volume(clinic.cohort / "Name0.nrrd"), clinic.calibration)
    host.wait_until(lambda: not panel.logic.running)
    assert panel.ui.errorLabel.text.startswith("This patient is in the calibration's cohort")
    assert panel.ui.applyButton.enabled and not panel.ui.resultBox.visible


def test_a_bound_volume_is_not_taken_for_a_ct(panel, clinic):
    open_result(panel, clinic.result)
    apply(panel, panel.logic.nodes.bounds["upper"][0], clinic.calibration)
    assert "Choose a full CT" in panel.ui.errorLabel.text


def test_a_parent_transform_is_applied_to_the_input(host, panel, clinic, phantom, tmp_path):
    node, transform = (
        host.load_volume(clinic.case),
        host.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode"),
    )
    matrix = vtkMatrix4x4()
    matrix.SetElement(0, 3, 40)
    transform.SetMatrixTransformToParent(matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())
    write_input(node, tmp_path / "input.nrrd")
    moved = read_image(tmp_path / "input.nrrd").volume.grid.origin_mm
    assert np.subtract(moved, phantom.ct.grid.origin_mm) == pytest.approx([-40, 0, 0])


def test_the_host_refuses_what_pythonqt_refuses(panel):
    with pytest.raises(TypeError):
        panel.ui.coverageSpinBox.value()
    with pytest.raises(AttributeError):
        panel.ui.coverageSpinBox.valeu = 0.2
    with pytest.raises(ValueError, match="no signal"):
        panel.ui.coverageSpinBox.connect("valueChanged(int)", print)


def test_a_killed_worker_is_reported(host, panel, clinic):
    before = set(psutil.Process().children())
    apply(panel, host.load_volume(clinic.case), clinic.calibration)
    (worker,) = set(psutil.Process().children()) - before
    worker.kill()
    host.wait_until(lambda: not panel.logic.running)
    assert "ran out of memory" in panel.ui.errorLabel.text and panel.ui.logButton.visible


def test_a_chosen_interpreter_that_runs_out_of_memory_is_reported(host, panel, clinic, tmp_path):
    script = tmp_path / "python"
    script.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.insert(0, "
        "'')\nfrom ConformalBoundsLib.workflow.bound import run as bound\n"
        "from ConformalBoundsLib.cli.main import cli\n"
        "bound.bound = lambda *_: bytearray(2**62)\ncli(sys.argv[3:])\n"
    )
    script.chmod(0o700)
    panel.ui.interpreterPath.currentPath = str(script)
    apply(panel, host.load_volume(clinic.case), clinic.calibration)
    host.wait_until(lambda: not panel.logic.running)
    assert panel.ui.errorLabel.text.startswith("Out of memory")


def test_a_volume_is_not_bounded_until_it_is_said_to_be_a_full_ct(host, panel, clinic):
    choose(panel, host.load_volume(clinic.case), clinic.calibration)
    panel.ui.rightButton.click()
    panel.ui.applyButton.click()
    assert "cone-beam" in panel.ui.errorLabel.text and not panel.logic.running


def test_a_nameless_scan_takes_its_identity_from_the_user(host, panel, clinic, tmp_path):
    ui, scan = panel.ui, shutil.copytree(clinic.result / "scan", tmp_path / "scan")
    (scan / "scan.json").unlink()
    ui.inputPath.currentPath = str(scan)
    ui.calibrationPath.currentPath = str(clinic.calibration)
    ui.rightButton.click()
    ui.applyButton.click()
    assert ui.identityBox.visible and "Enter the patient's ID" in ui.errorLabel.text
    ui.patientIdEdit.text, ui.patientNameEdit.text, ui.positionSelector.currentIndex = (
        "007",
        "Phantöm^Test",
        1,
    )
    ui.applyButton.click()
    finish(host, panel)
    assert ui.patientLabel.text == "Phantöm Test (007)" and ui.bannerLabel.text.startswith(
        "<b>No guarantee."
    )


@pytest.mark.parametrize("kept", [0, -3])
def test_an_emptied_or_half_edited_calibration_field_turns_apply_off(host, panel, clinic, kept):
    ui = panel.ui
    choose(panel, host.load_volume(clinic.case), clinic.calibration)
    ui.rightButton.click()
    assert ui.applyButton.enabled
    ui.calibrationPath.currentPath = str(clinic.calibration)[:kept]
    assert not ui.applyButton.enabled and panel.logic.state.calibration_path == ""


def test_backspacing_the_workers_python_away_goes_back_to_the_modules_own(panel):
    for length in range(len(sys.executable), -1, -1):
        panel.ui.interpreterPath.currentPath = sys.executable[:length]
    from ConformalBoundsLib.gui import application

    assert application.setting("Interpreter") == ""


def test_a_patients_own_plan_needs_no_side_and_goes_with_that_patient(
    host, panel, clinic, tmp_path, monkeypatch
):
    ui, started = panel.ui, []
    monkeypatch.setattr(panel.logic, "run", lambda arguments, *_: started.append(arguments))
    choose(panel, host.load_volume(clinic.case), clinic.calibration)
    ui.fullCtBox.checked = True
    ui.ownPlanBox.checked, ui.structuresPath.currentPath = True, str(tmp_path / "RS.dcm")
    assert not ui.applyButton.enabled
    ui.planPath.currentPath = str(tmp_path / "RP.dcm")
    ui.applyButton.click()
    own = ["--plan", tmp_path / "RP.dcm", "--structures", tmp_path / "RS.dcm"]
    assert started[0][-4:] == own and "--side" not in started[0]
    ui.inputSelector.setCurrentNode(host.load_volume(clinic.case))
    assert not (ui.ownPlanBox.checked or ui.planPath.currentPath or ui.structuresPath.currentPath)
