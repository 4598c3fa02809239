"""The MRI jobs. γ and δ change in Slicer's own process, with no wait."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.gui import application
from ConformalBoundsLib.gui.logic import BoundsLogic
from ConformalBoundsLib.gui.scene.mri_nodes import MriNodes, last_in_scene
from ConformalBoundsLib.workflow.mri.result import CALIBRATION, MriResult, load_mri_result


class MriLogic:
    def __init__(self, jobs: BoundsLogic) -> None:
        self._jobs, self._nodes = jobs, MriNodes(slicer.mrmlScene, Path(), "")
        self.result: MriResult | None = None

    def bound(self, model: Path, calibration: Path, case: Path) -> None:
        out = self._jobs.new_result_folder("MRI ")
        arguments: list[str | Path] = ["mri", "bound", model, calibration, case, "--out", out]
        self._jobs.run(arguments, lambda _output: self.open(out))
        self.result = None  # so that its numbers are never read as the new case's

    def open(self, folder: Path) -> None:
        self.result = load_mri_result(folder)
        calibration = (folder / CALIBRATION).read_text(encoding="utf-8")
        self._nodes = MriNodes(slicer.mrmlScene, folder, calibration)
        self.show(self.result.gamma, self.result.delta)
        self._nodes.face(self.result.case)
        application.show_with_overlay(self.node("reconstruction"), self.node("uncertainty"))

    def restore(self) -> None:
        self._nodes, self.result = last_in_scene(slicer.mrmlScene) or (self._nodes, None)

    def node(self, role: str) -> Any:
        return self._nodes.find(role)

    def show(self, gamma: float, delta: float) -> None:
        result = replace(self._open_result(), gamma=gamma, delta=delta)
        self._nodes.show(result)
        self.result = result

    def export(self, out: Path, form: str) -> None:
        result, folder = self._open_result(), self._nodes.folder
        if load_mri_result(folder).case != result.case:
            raise UserError(f"{folder} now holds another result than the one shown. Open it again.")
        shown = ["--gamma", str(result.gamma), "--delta", str(result.delta)]
        self._jobs.run(["export", folder, "--out", out, "--format", form, *shown])

    def _open_result(self) -> MriResult:
        if self.result is None:
            raise UserError(_("No MRI result is open. Bound a case, or open a result's folder."))
        return self.result
