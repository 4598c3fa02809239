"""Noticing contour edits in the scene, and handing them to the worker."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.roles import Role
from ConformalBoundsLib.gui.scene.input_volume import write_contours
from ConformalBoundsLib.gui.scene.nodes import Pair, ResultNodes
from ConformalBoundsLib.gui.scene.state import State
from ConformalBoundsLib.workflow.folders.result import (
    CALIBRATION,
    Result,
)


class EditWatch:
    """Calls `on_edit` with an image's role whenever one of its contours is changed."""

    def __init__(self, on_edit: Callable[[str], None]) -> None:
        self.strokes = 0
        self._on_edit = on_edit
        self._watched: list[tuple[Any, int]] = []

    def start(self, nodes: ResultNodes) -> None:
        for role in (*map(str, nodes.samples), Role.AS_MEASURED):
            if pair := nodes.pair(role):
                segments, on_stroke = pair[1].GetSegmentation(), partial(self._on_stroke, role)
                for event in (segments.SourceRepresentationModified, segments.SegmentRemoved):
                    self._watched.append((segments, segments.AddObserver(event, on_stroke)))

    def stop(self) -> None:
        for segments, tag in self._watched:
            segments.RemoveObserver(tag)
        self._watched = []

    def _on_stroke(self, role: str, *_event: Any) -> None:
        self.strokes += 1
        self._on_edit(role)


def edited_pair(nodes: ResultNodes, state: State) -> Pair:
    """The image whose contours have been edited, or else the one to edit."""
    roles = state.edited_images.split()
    if len(roles) > 1:
        raise UserError(
            f"The contours of {len(roles)} images were edited, but only one may be. "
            "Open the result again, press Edit contours, and correct that image alone."
        )
    if pair := next(filter(None, map(nodes.pair, [*roles, Role.AS_MEASURED, "1"])), None):
        return pair
    raise UserError(_("This result has no images, so it has no contours to edit."))


def applying_command(
    nodes: ResultNodes, state: State, result: Result, job_folder: Path
) -> list[str | Path]:
    """It applies the scene's edits, or else those made by hand in the result's folder."""
    if state.out_of_date:
        write_contours(edited_pair(nodes, state)[1], file := job_folder / "Segment Editor.seg.nrrd")
    else:
        file = result.folder / result.hand_changes[0]
    return [
        *("bound", result.folder / CALIBRATION, result.folder),
        *("--structures", file, "--out", result.folder, "--replace"),
        *("--alpha", str(result.alpha), "--method", result.method),
    ]
