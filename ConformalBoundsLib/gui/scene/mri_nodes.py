"""An MRI result as nodes of a scene. The reconstruction's node keeps the calibration."""

import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ConformalBoundsLib.gui.scene.colours import add_legend, set_window
from ConformalBoundsLib.gui.scene.layout import ROLE_ATTRIBUTE
from ConformalBoundsLib.gui.scene.state import load_record, open_copies, save_record
from ConformalBoundsLib.volume import Array, Volume
from ConformalBoundsLib.workflow.mri.calibration import load_mri_calibration
from ConformalBoundsLib.workflow.mri.result import CALIBRATION, MriCase, MriResult, along_axes

TOKEN, RECORD = "ConformalBounds.MriResult", "ConformalBounds.MriRecord"
IMAGE, ERROR, REFERENCE = "reconstruction", "predicted error", "reference"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])


class MriNodes:
    """`calibration` is the text of the calibration's file."""

    def __init__(self, scene: Any, folder: Path, calibration: str, token: str = "") -> None:
        self.folder, self._scene, self._calibration = folder, scene, calibration
        self._token = token or uuid.uuid4().hex

    def find(self, role: str) -> Any:
        own = (n for n in self._scene.GetNodes() if n.GetAttribute(TOKEN) == self._token)
        return next((node for node in own if node.GetAttribute(ROLE_ATTRIBUTE) == role), None)

    def show(self, result: MriResult) -> None:
        volumes, bright = result.volumes(), float(np.quantile(result.image.values, 0.995))
        name, risk = result.case.name, f"γ = {result.gamma:g}, δ = {result.delta:g}"
        risk += ", NO GUARANTEE" if result.caveats else ", exploratory" * result.exploratory
        axes = LPS_TO_RAS @ result.case.axes
        for role, given in ((ERROR, result.error), (REFERENCE, result.reference)):
            if given and not self.find(role):
                self._fill(role, given, axes, f"{name}: {role}")
        for role, volume in volumes.items():
            title = f"{name}: {role}" if role == IMAGE else f"{name}: {role}, {risk}"
            if role == "uncertainty":
                counted = Volume(volume.values * result.region, volume.grid)
                _overlay(self._fill(role, counted, axes, title))
            else:
                set_window(self._fill(role, volume, axes, title), bright, bright / 2)
        record = {"folder": str(self.folder), "calibration": self._calibration}
        shown = {"case": asdict(result.case), "gamma": result.gamma, "delta": result.delta}
        save_record(self.find(IMAGE), RECORD, record | shown)

    def face(self, case: MriCase) -> None:
        """Turn the red view to the plane in which the case was scanned. Its y axis points up."""
        if view := self._scene.GetSingletonNode("Red", "vtkMRMLSliceNode"):
            matrix = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
            matrix[:3, :3] = LPS_TO_RAS @ case.axes * [1, -1, 1]
            slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), matrix)
            view.UpdateMatrices()

    def _fill(self, role: str, volume: Volume, axes: Array, name: str) -> Any:
        node = self.find(role) or self._scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
        node.SetAttribute(TOKEN, self._token)
        node.SetAttribute(ROLE_ATTRIBUTE, role)
        node.SetName(name)
        node.SetIJKToRASDirections(*axes.ravel())
        node.SetOrigin(*axes @ volume.grid.origin_mm)
        node.SetSpacing(volume.grid.spacing_mm)
        slicer.util.updateVolumeFromArray(node, np.ascontiguousarray(volume.values.T))
        return node


def last_in_scene(scene: Any) -> tuple[MriNodes, MriResult] | None:
    """The last MRI result of a scene that was loaded, if its volumes are still there."""
    carriers = [node for node in scene.GetNodes() if node.GetAttribute(RECORD)]
    if not carriers:
        return None
    record, token = load_record(carriers[-1], RECORD), carriers[-1].GetAttribute(TOKEN)
    nodes = MriNodes(scene, Path(record["folder"]), record["calibration"], token)
    found = map(nodes.find, (IMAGE, ERROR, REFERENCE))
    case = MriCase(**record["case"])
    image, error, reference = (node and _volume(node, case) for node in found)
    files = {CALIBRATION: record["calibration"].encode()}
    calibration = open_copies(files, lambda folder: load_mri_calibration(folder / CALIBRATION))
    shown = case, record["gamma"], record["delta"]
    return (nodes, MriResult(calibration, *shown, image, error, reference)) if error else None


def _volume(node: Any, case: MriCase) -> Volume:
    values, origin_mm = slicer.util.arrayFromVolume(node).T, LPS_TO_RAS @ node.GetOrigin()
    return along_axes(values, node.GetSpacing(), origin_mm, case.axes)


def _overlay(node: Any) -> None:
    """In colour, and clear where no pixel counts."""
    values = slicer.util.arrayFromVolume(node)
    top = float(np.quantile(values[values > 0], 0.995))
    set_window(node, top, top / 2)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeWarm1")
    display.SetThreshold(float(values[values > 0].min()) / 2, float(values.max()))
    display.SetApplyThreshold(True)
    add_legend(node, "±", "%.3g")
