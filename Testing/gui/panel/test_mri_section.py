import numpy as np
import pytest
import slicer

from Testing.gui.steps import (
    finish,
)
from Testing.mri.test_raw_files import CENTRE_MM, OBLIQUE, SPOT_MM, write_mrd
from Testing.support import run, voxels


def values(panel, role):
    return slicer.util.arrayFromVolume(panel.mri.node(role)).copy()


def test_kspace_becomes_an_overlay_whose_gamma_changes_at_once(host, panel, mri_clinic, tmp_path):
    ui, at, panel.tabs.currentIndex = panel.ui, mri_clinic, 2
    for control, path in (
        (ui.mriModelPath, at.model),
        (ui.mriCalibrationPath, at.calibration),
        (ui.mriCasePath, at.case),
    ):
        control.currentPath = str(path)
    ui.mriApplyButton.click()
    finish(host, panel)
    np.testing.assert_allclose(
        values(panel, "upper"), voxels(at.answer["upper"]), rtol=1e-3, atol=0.05
    )
    loaded, ours = host.load_volume(at.case), panel.mri.node("reconstruction")
    matrices = [slicer.util.vtkMatrixFromArray(np.eye(4)) for _ in range(2)]
    for node, matrix in zip((loaded, ours), matrices, strict=True):
        node.GetIJKToRASMatrix(matrix)
    np.testing.assert_allclose(*map(slicer.util.arrayFromVTKMatrix, matrices))
    layers, overlay = (
        host.scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode"),
        panel.mri.node("uncertainty"),
    )
    assert (
        layers.GetForegroundVolumeID() == overlay.GetID()
        and overlay.GetDisplayNode().GetColorNode()
    )
    legend = host.layouts.views["Red"].pixels()[
        :, -12:
    ]  # its bar, which is brighter than the overlay
    assert (np.ptp(legend, axis=2) > 200).sum() > 500

    wide = values(panel, "uncertainty").sum()
    ui.gammaSpinBox.value = 0.5
    assert not panel.logic.running and values(panel, "uncertainty").sum() < wide
    assert "Exploratory" in ui.mriLabel.text and "lesion" in ui.mriLabel.text
    ui.gammaSpinBox.value = 0.05
    assert "48 subjects" in ui.errorLabel.text and ui.gammaSpinBox.value == 0.5

    ui.mriExportPath.currentPath, ui.mriFormatSelector.currentText = str(tmp_path / "out"), "NIfTI"
    ui.mriExportButton.click()
    finish(host, panel)
    np.testing.assert_allclose(voxels(tmp_path / "out/lower.nii.gz"), values(panel, "lower"))

    host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    host.scene.Clear(False)
    assert panel.mri.result is None
    host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    ui.gammaSpinBox.value = 0.25
    assert values(panel, "uncertainty").sum() == pytest.approx(wide)


def test_an_oblique_case_is_shown_in_its_place_and_plane_in_a_saved_scene_too(
    host, panel, mri_clinic, tmp_path
):
    case, result = write_mrd(tmp_path / "scan.h5", OBLIQUE), tmp_path / "result"
    run("mri", "bound", mri_clinic.model, mri_clinic.calibration, case, "--out", result)
    panel.mri.open(result)
    view = host.scene.GetSingletonNode("Red", "vtkMRMLSliceNode").GetSliceToRAS()
    normal = slicer.util.arrayFromVTKMatrix(view)[:3, 2] * [-1, -1, 1]
    assert abs(normal @ OBLIQUE[:, 2]) == pytest.approx(1)

    host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    host.scene.Clear(False)
    host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    panel.ui.gammaSpinBox.value = 0.5
    image, to_ras = values(panel, "reconstruction").T, slicer.util.vtkMatrixFromArray(np.eye(4))
    panel.mri.node("upper").GetIJKToRASMatrix(to_ras)
    place = to_ras.MultiplyPoint([*np.unravel_index(image.argmax(), image.shape), 1])[:3]
    np.testing.assert_allclose(place, (CENTRE_MM + OBLIQUE @ SPOT_MM) * [-1, -1, 1], atol=0.01)
