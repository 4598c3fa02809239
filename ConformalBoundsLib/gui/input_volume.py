"""A result as nodes of a scene. It needs the scene alone, not the application."""

from pathlib import Path
from typing import Any

import slicer
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from ConformalBoundsLib.anatomy.structures import LUNG_R, LUNGS
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.report.tables import interval_columns
from ConformalBoundsLib.report.wording import ENDS, nearest_sample, nearest_text, value_text
from ConformalBoundsLib.workflow.answers import Answer
from ConformalBoundsLib.workflow.result import Result

SAMPLE_ATTRIBUTE = "ConformalBounds.Sample"
SINGLE_FILE = 4  # else sample-01, sample-02 and so on are read as slices of one series
FOLDERS = {
    "lower": "Lower bound",
    "upper": "Upper bound",
    "inliers": "Inliers",
    "outliers": "Outliers",
}
Pair = tuple[Any, Any]  # a volume node and its segmentation node


class ResultNodes:
    """One subject-hierarchy folder with a table, and a folder for each role that samples play."""

    def __init__(
        self, scene: Any, volumes_logic: Any, segmentations_logic: Any, result: Result
    ) -> None:
        self.result = result
        self._scene, self._volumes, self._segmentations = scene, volumes_logic, segmentations_logic
        self._tree = scene.GetSubjectHierarchyNode()
        numbers = sorted(next(iter(result.case.values.values())))
        # A table has no images, and nor have structures and doses that came without their CT.
        is_external = result.case.scan == "unknown" and not any(
            result.samples.image(n).exists() for n in numbers
        )
        numbers = [] if result.case.scan is None or is_external else numbers
        for number in numbers:
            for path in (result.samples.image(number), result.samples.segmentation(number)):
                if not path.is_file():
                    raise UserError(
                        f"{path} is missing. Copy the whole result folder, or bound the case again."
                    )
        self.root = self._tree.CreateFolderItem(
            self._tree.GetSceneItemID(), f"ConformalBounds: {result.folder.name}"
        )
        self.table = scene.AddNewNodeByClass("vtkMRMLTableNode", "Intervals")
        self.table.SetUseColumnTitleAsColumnHeader(True)
        self.table.SetLocked(True)
        self._file(self.table, self.root)
        self.folders = {
            role: self._tree.CreateFolderItem(self.root, name) for role, name in FOLDERS.items()
        }
        self.samples = {number: self._load(number) for number in numbers}
        self.bounds: dict[str, Pair] = {}

    def show(self, answer: Answer, name: str) -> None:
        """Sort and name the nodes by one metric's interval."""
        metric = answer.metrics[name]
        self._fill_table(answer)
        warning = (
            " (no guarantee)" if answer.caveats else " (exploratory)" if answer.exploratory else ""
        )
        for number, pair in self.samples.items():
            role = "inliers" if number in metric.retrieval.inliers else "outliers"
            self._place(
                pair,
                role,
                f"Sample {number}: {name} {value_text(name, metric, metric.values[number])}",
            )
        for end in ENDS:
            nearest = nearest_sample(metric, end)
            if end in self.bounds and self.bounds[end][0].GetAttribute(SAMPLE_ATTRIBUTE) != str(
                nearest
            ):
                for node in self.bounds.pop(end):
                    # The item goes first: without the application, nothing else removes it.
                    self._tree.RemoveItem(self._tree.GetItemByDataNode(node), False)
                    self._scene.RemoveNode(node)
            if nearest is not None and nearest in self.samples:
                self.bounds[end] = self.bounds.get(end) or self._load(nearest)
                self._place(
                    self.bounds[end],
                    end,
                    f"{name} {nearest_text(name, metric, end, nearest)}{warning}",
                )

    def show_contours_of_a_bound(self) -> Any:
        """Hide all contours but those of one bound, and return that bound's volume, if
        there is one.
        """
        volume, contours = self.bounds.get("upper") or self.bounds.get("lower") or (None, None)
        for other in self._scene.GetNodes():
            if other.IsA("vtkMRMLSegmentationNode") and other.GetAttribute(SAMPLE_ATTRIBUTE):
                other.SetDisplayVisibility(other is contours)
        return volume

    def _load(self, number: int) -> Pair:
        files, name = self.result.samples, f"Sample {number}"
        volume = self._volumes.AddArchetypeVolume(str(files.image(number)), name, SINGLE_FILE)
        contours = self._segmentations.LoadSegmentationFromFile(
            str(files.segmentation(number)), False, name
        )
        if volume is None or contours is None:
            raise UserError(f"Sample {number} in {files.path} is damaged. Bound the case again.")
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevel(1400, -300)
        contours.CreateDefaultDisplayNodes()
        contours.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        display = contours.GetDisplayNode()
        display.SetVisibility(False)
        display.SetOpacity2DFill(0.15)
        if contours.GetSegmentation().GetSegment(LUNG_R):
            display.SetSegmentVisibility(LUNGS, False)
        for node in (volume, contours):
            node.SetAttribute(SAMPLE_ATTRIBUTE, str(number))
            # Cut loose from their files, so that saving the scene cannot write into the result.
            storage = node.GetStorageNode()
            node.SetAndObserveStorageNodeID(None)
            self._scene.RemoveNode(storage)
        return volume, contours

    def _place(self, pair: Pair, role: str, name: str) -> None:
        for node, suffix in zip(pair, ("", " (contours)"), strict=True):
            node.SetName(name + suffix)
            self._file(node, self.folders[role])

    def _file(self, node: Any, folder: int) -> None:
        item = self._tree.GetItemByDataNode(node) or self._tree.CreateItem(folder, node)
        self._tree.SetItemParent(item, folder)

    def _fill_table(self, answer: Answer) -> None:
        columns = interval_columns(answer)
        standing = (
            "no guarantee"
            if answer.caveats
            else "exploratory"
            if answer.exploratory
            else "as commissioned"
        )
        columns["Basis"] = [f"α = {answer.alpha:g}, {answer.method}, {standing}"] * len(
            answer.metrics
        )
        self.table.RemoveAllColumns()
        for heading, cells in columns.items():
            column = self.table.AddColumn()
            column.SetName(heading)
            column.SetNumberOfValues(len(cells))
            for row, cell in enumerate(cells):
                column.SetValue(row, cell)
        self.table.GetTable().Modified()
        self.table.Modified()


def write_input(node: Any, path: Path) -> None:
    """Save a volume where it is shown, with its parent transforms applied.

    The node is untouched.
    """
    if node.GetAttribute(SAMPLE_ATTRIBUTE):
        raise UserError(f"'{node.GetName()}' is a reconstruction from few views. Choose a full CT.")
    if node.GetImageData() is None:
        raise UserError(f"'{node.GetName()}' is empty. Choose a CT.")
    copy = slicer.vtkMRMLScalarVolumeNode()
    copy.CopyContent(node, True)
    if parent := node.GetParentTransformNode():
        if parent.IsTransformToWorldLinear():
            matrix = vtkMatrix4x4()
            parent.GetMatrixTransformToWorld(matrix)
            copy.ApplyTransformMatrix(matrix)
        else:
            warp = vtkGeneralTransform()
            parent.GetTransformToWorld(warp)
            copy.ApplyTransform(warp)
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(path))
    storage.SetUseCompression(False)
    scratch = slicer.vtkMRMLScene()
    scratch.AddNode(copy)
    scratch.AddNode(storage)
    if not storage.WriteData(copy):
        raise UserError(
            f"'{node.GetName()}' could not be written to {path.parent}. Free some disk space."
        )
