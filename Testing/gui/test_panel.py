import math
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.gui.nodes import write_input
from Testing.support import SMALL_PROTOCOL, run, write_dicom

LUNG, HEART = "Lung_R:Volume[cc]", "Heart:Volume[cc]"


def names_in(host, folder):
    tree, children = host.scene.GetSubjectHierarchyNode(), []
    tree.GetItemChildren(folder, children)
    return [tree.GetItemName(child) for child in children]


def centre_lps(volume, mask):
    matrix = vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    right, anterior, superior, _ = matrix.MultiplyPoint([*np.argwhere(mask).mean(axis=0)[::-1], 1])
    return np.array([-right, -anterior, superior])


def open_result(panel, folder):
    panel.ui.resultPath.currentPath = str(folder)
    panel.ui.openButton.click()


def apply(panel, node, calibration):
    panel.ui.inputSelector.setCurrentNode(node)
    panel.ui.calibrationPath.currentPath = str(calibration)
    assert not panel.ui.applyButton.enabled
    panel.ui.sideSelector.currentText = "Right"
    panel.ui.applyButton.click()


def test_apply_takes_dicom_to_bound_volumes_with_nothing_flipped(
    host, panel, clinic, phantom, tmp_path
):
    assert not panel.ui.applyButton.enabled
    series = write_dicom(tmp_path, phantom.ct, feet_first=True)
    apply(panel, host.load_volume(series), clinic.calibration)
    assert panel.ui.cancelButton.visible and not panel.ui.applyButton.enabled
    host.wait_until(lambda: not panel.logic.running)

    assert panel.ui.errorLabel.text == ""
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


def test_nodes_are_filed_and_named_with_both_numbers(host, panel, clinic):
    open_result(panel, clinic.result)
    panel.ui.metricSelector.currentText = HEART
    nodes, metric = panel.logic.nodes, clinic.answer["metrics"][HEART]
    value = metric["samples"][str(metric["upper_sample"])]
    name = f"{HEART} nearest upper bound: {value:.0f} cc; bound {math.ceil(metric['upper'])} cc"
    assert names_in(host, nodes.folders["upper"]) == [name, f"{name} (contours)"]
    assert names_in(host, nodes.root) == [
        "Intervals",
        "Lower bound",
        "Upper bound",
        "Inliers",
        "Outliers",
    ]
    for role in ("inliers", "outliers"):
        assert len(names_in(host, nodes.folders[role])) == 2 * len(metric[role])
    assert nodes.table.GetNumberOfRows() == len(clinic.answer["metrics"])
    row = list(clinic.answer["metrics"]).index(HEART)
    assert (
        nodes.table.GetCellText(row, 1)
        == f"{math.floor(metric['lower'])} to {math.ceil(metric['upper'])} cc"
    )


def test_an_alpha_that_the_cohort_cannot_support_removes_the_bounds(host, panel, clinic):
    open_result(panel, clinic.result)
    panel.ui.alphaSpinBox.value = 0.1
    assert (
        "needs 9 patients" in panel.ui.meaningLabel.text
        and "Exploratory" in panel.ui.meaningLabel.text
    )
    assert names_in(host, panel.logic.nodes.folders["upper"]) == []


@pytest.mark.parametrize(
    "stop",
    [lambda _, panel: panel.ui.cancelButton.click(), lambda host, _: host.scene.Clear(False)],
)
def test_stopping_ends_every_process_and_loads_nothing(host, panel, clinic, stop):
    before = set(psutil.Process().children(recursive=True))
    apply(panel, host.load_volume(clinic.case), clinic.calibration)
    host.wait_until(lambda: "Samples" in panel.ui.progressBar.format)
    started = set(psutil.Process().children(recursive=True)) - before
    stop(host, panel)

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    host.wait_until(lambda: all(map(ended, started)), seconds=20)
    assert len(started) > 1 and panel.logic.nodes is None and not panel.ui.cancelButton.visible


def test_the_workers_refusal_is_shown(host, panel, clinic):
    apply(panel, host.load_volume(clinic.cohort / "Name0.nrrd"), clinic.calibration)
    host.wait_until(lambda: not panel.logic.running)
    assert panel.ui.errorLabel.text.startswith("This patient is in the calibration's cohort")
    assert panel.ui.applyButton.enabled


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
        panel.ui.alphaSpinBox.value()
    with pytest.raises(AttributeError):
        panel.ui.alphaSpinBox.valeu = 0.2
    with pytest.raises(ValueError, match="no signal"):
        panel.ui.alphaSpinBox.connect("valueChanged(int)", print)


def test_real_patients_go_from_commissioning_into_the_scene(data, host, panel, tmp_path):
    *cohort, case = sorted((data / "thorax").iterdir())[:10]
    (tmp_path / "cohort").mkdir()
    for path in cohort:
        shutil.copy(path, tmp_path / "cohort")
    (tmp_path / "p.toml").write_text(SMALL_PROTOCOL.replace("8", "6").replace("3", "2"))
    summary = run(
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        tmp_path / "p.toml",
    )
    assert (summary["patients"], summary["excluded"]) == (9, [])
    run("calibrate", tmp_path / "study", "--out", tmp_path / "c.json")
    found = run("bound", tmp_path / "c.json", case, "--side", "right", "--out", tmp_path / "result")
    for name in (LUNG, "Lung_L:Volume[cc]", HEART):
        metric = found["metrics"][name]
        assert (metric["lower"], metric["upper"]) == pytest.approx([metric["truth"]] * 2, rel=0.2)

    assert len(found["metrics"]) == 7 and found["metrics"]["Lung_R:V20Gy[%]"]["verdict"] == "met"

    open_result(panel, tmp_path / "result")
    panel.ui.metricSelector.currentText = LUNG
    volume, contours = panel.logic.nodes.bounds["lower"]
    voxels = np.count_nonzero(
        slicer.util.arrayFromSegmentBinaryLabelmap(contours, "Lung_R", volume)
    )
    lung = found["metrics"][LUNG]
    assert voxels * np.prod(volume.GetSpacing()) / 1000 == pytest.approx(
        lung["samples"][str(lung["lower_sample"])], rel=0.03
    )
