"""What a user does in the panel."""

LUNG, HEART = "Lung_R:Volume[cc]", "Heart:Volume[cc]"


def open_result(panel, folder):
    panel.ui.resultPath.currentPath = str(folder)
    panel.ui.openButton.click()


def apply(panel, node, calibration):
    panel.ui.inputSelector.setCurrentNode(node)
    panel.ui.calibrationPath.currentPath = str(calibration)
    assert not panel.ui.applyButton.enabled
    panel.ui.sideSelector.currentText = "Right"
    panel.ui.fullCtBox.checked = True
    panel.ui.applyButton.click()


def finish(host, panel):
    host.wait_until(lambda: not panel.logic.running)
    assert panel.ui.errorLabel.text == ""


def names_in(host, folder):
    tree, children = host.scene.GetSubjectHierarchyNode(), []
    tree.GetItemChildren(folder, children)
    return [tree.GetItemName(child) for child in children]
