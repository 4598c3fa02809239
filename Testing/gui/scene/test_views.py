"""The views as they are drawn."""

import numpy as np
import pytest
import slicer
from PySide6.QtWidgets import QComboBox, QMenu

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.gui.scene import layout
from Testing.gui.steps import HEART, LUNG, background, choose_metric, count_of, open_result

BLUE, ORANGE = (61, 155, 255), (255, 159, 26)
RIGHT_LUNG, LEFT_LUNG = (87, 181, 232), (0, 158, 115)


def drawn(host):
    host.settle()
    return {name: host.layouts.views[name].pixels() for name in layout.SLICE_VIEWS}


def column_of(pixels, colour):
    return np.argwhere(np.abs(pixels - colour).max(axis=2) < 25)[:, 1].mean() / pixels.shape[1]


def test_the_review_is_drawn_and_stays_when_the_next_patient_is_loaded(host, panel, clinic):
    open_result(panel, clinic.result)
    choose_metric(panel, LUNG)
    views = drawn(host)
    for name in (layout.LOWER, layout.UPPER, layout.IMAGE):  # the patient's right is on the left
        assert column_of(views[name], RIGHT_LUNG) < 0.5 < column_of(views[name], LEFT_LUNG)
        assert count_of(views[name][:20], (255, 255, 255), 90) > 30  # the caption
    both = views[layout.BOTH]
    assert column_of(both, BLUE) < 0.5 > column_of(both, ORANGE) and not count_of(both, LEFT_LUNG)
    legend = views[layout.DIFFERENCE][:-80, -12:]  # above the couch
    red, blue = (np.argwhere(sign * (legend[..., 0] - legend[..., 2]) > 150) for sign in (1, -1))
    assert min(len(red), len(blue)) > 50 and red[:, 0].max() < blue[:, 0].min()
    assert len({host.layouts.views[name].node.GetLayoutColor() for name in views}) == len(views)

    host.show_loaded(next_patient := host.load_volume(clinic.cohort / "Name0.nrrd"))
    assert background(host, "Red") is next_patient
    np.testing.assert_equal(drawn(host), views)

    panel.ui.orientationSelector.currentText = "Sagittal"
    host.window.findChild(QComboBox, "orientationSelector").activated.emit(2)
    side = drawn(host)[layout.UPPER]
    assert count_of(side, RIGHT_LUNG) > 100 and not count_of(side, LEFT_LUNG)


def test_contours_that_are_being_edited_are_not_drawn_on_the_next_patient(host, panel, clinic):
    open_result(panel, clinic.result)
    panel.ui.editButton.click()
    assert count_of(host.layouts.views["Red"].pixels(), RIGHT_LUNG) > 100
    host.show_loaded(host.load_volume(clinic.cohort / "Name0.nrrd"))
    assert np.ptp(host.layouts.views["Red"].pixels(), axis=2).max() == 0


def test_the_jump_finds_a_planted_difference_near_the_metrics_structure(host, panel, clinic):
    open_result(panel, clinic.result)
    choose_metric(panel, HEART)
    nodes = panel.logic.nodes
    volume, contours = nodes.samples[1]
    heart = np.argwhere(slicer.util.arrayFromSegmentBinaryLabelmap(contours, "Heart", volume))
    k, j, i = heart[len(heart) // 5]
    change = np.zeros(slicer.util.arrayFromVolume(volume).shape, np.float32)
    change[k - 1 : k + 2, j - 1 : j + 2, i - 1 : i + 2], change[-3:, :3, :3] = 100, 900
    slicer.util.updateVolumeFromArray(nodes.find("difference"), change)
    panel.ui.jumpButton.click()
    superior = volume.GetOrigin()[2] + k * volume.GetSpacing()[2]
    for name in layout.SLICE_VIEWS:
        assert host.layouts.views[name].node.GetSliceOffset() == pytest.approx(superior, abs=0.01)


def test_a_button_and_the_layout_menu_return_to_the_review(host, panel, clinic):
    open_result(panel, clinic.result)
    (action,) = host.main_window.findChild(QMenu).actions()
    for back in (panel.ui.viewsButton.click, action.trigger):
        host.layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        assert layout.LOWER not in host.layouts.rows()[0]
        back()
        assert host.layouts.rows()[0] == [layout.LOWER, layout.UPPER, layout.DIFFERENCE]


def test_the_self_test_passes_on_drawn_views_and_fails_on_an_empty_one(
    host, panel, clinic, monkeypatch
):
    from ConformalBoundsLib.gui.self_test import check_views

    def made_already(arguments, then):
        assert arguments[0] == "demo"
        then({"result": clinic.result})

    monkeypatch.setattr(panel.logic, "run", made_already)
    host.module.ConformalBoundsTest().runTest()
    panel.ui.selfTestButton.click()
    assert "passed" in panel.ui.noticeLabel.text
    host.layouts.views[layout.UPPER].sliceLogic().GetSliceCompositeNode().SetBackgroundVolumeID(
        None
    )
    with pytest.raises(UserError, match=r"should: Upper\.$"):
        check_views()
