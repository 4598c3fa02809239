"""The module's panel: its controls, and what each does to the logic."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ctk
import slicer

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.gui import application
from ConformalBoundsLib.gui.logic import BoundsLogic
from ConformalBoundsLib.report.wording import headline, statements
from ConformalBoundsLib.workflow.calibration import load_calibration

SIDES = (None, "right", "left")


class Panel:
    def __init__(self, logic: BoundsLogic) -> None:
        self.logic = logic
        self.widget = slicer.util.loadUI(str(application.RESOURCES / "UI" / "ConformalBounds.ui"))
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._calibration: Path | None = None
        self._needs_side = self._filling = False
        ui.inputSelector.setMRMLScene(slicer.mrmlScene)
        ui.calibrationPath.nameFilters = ["Calibration (*.json)"]
        ui.resultPath.filters = ctk.ctkPathLineEdit.Dirs
        ui.inputSelector.connect("currentNodeIDChanged(QString)", self._on_input)
        ui.sideSelector.connect("currentIndexChanged(int)", self._update_buttons)
        ui.calibrationPath.connect("currentPathChanged(QString)", self._on_calibration)
        ui.metricSelector.connect("currentIndexChanged(int)", self._show)
        ui.alphaSpinBox.connect("valueChanged(double)", self._show)
        ui.applyButton.connect("clicked()", self._on_apply)
        ui.cancelButton.connect("clicked()", self._on_cancel)
        ui.openButton.connect("clicked()", self._on_open)
        self._observer = slicer.mrmlScene.AddObserver(
            slicer.mrmlScene.StartCloseEvent, self._on_scene_close
        )
        self._update_buttons()

    @property
    def _side(self) -> str | None:
        return SIDES[self.ui.sideSelector.currentIndex]

    def close(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._observer)
        self.logic.reset()

    @contextmanager
    def _errors_shown(self) -> Iterator[None]:
        self.ui.errorLabel.text = ""
        try:
            yield
        except (UserError, OSError) as error:
            self.ui.errorLabel.text = str(error)
        self._update_buttons()

    def _update_buttons(self, *_: Any) -> None:
        ui, running = self.ui, self.logic.running
        ready = self._calibration is not None and ui.inputSelector.currentNode() is not None
        ready = ready and (self._side is not None or not self._needs_side)
        ui.applyButton.enabled = ready and not running
        for control in (ui.inputSelector, ui.sideSelector, ui.calibrationPath, ui.openButton):
            control.enabled = not running
        ui.cancelButton.visible = ui.progressBar.visible = running
        ui.errorLabel.visible = bool(ui.errorLabel.text)

    def _offer(self, metrics: Iterable[str], alpha: float) -> None:
        """Fill the controls without showing each step. The chosen metric stays if it can."""
        selector, chosen = self.ui.metricSelector, self.ui.metricSelector.currentText
        self._filling = True
        selector.clear()
        selector.addItems(list(metrics))
        selector.currentIndex = max(selector.findText(chosen), 0)
        self.ui.alphaSpinBox.value = alpha
        self._filling = False

    def _forget_result(self) -> None:
        """Its nodes stay in the scene, but the panel must not show its numbers beside
        another case.
        """
        self.logic.reset()
        self.ui.intervalLabel.text = self.ui.meaningLabel.text = ""

    def _on_input(self, *_: Any) -> None:
        """One patient's side must not carry over to the next."""
        self.ui.sideSelector.currentIndex = 0
        self._update_buttons()

    def _on_calibration(self, path: str) -> None:
        with self._errors_shown():
            self._calibration = None
            self._forget_result()
            if Path(path).is_file():
                calibration = load_calibration(Path(path))
                self._offer(calibration.metrics, calibration.alpha)
                self._calibration = Path(path)
                self._needs_side = bool(calibration.protocol and calibration.protocol.plans_dose)

    def _on_apply(self) -> None:
        with self._errors_shown():
            if self._calibration:
                self._forget_result()
                self._on_progress("Starting", 0, 1)
                self.logic.start(
                    self.ui.inputSelector.currentNode(),
                    self._calibration,
                    self._side,
                    self._on_finished,
                    self._on_progress,
                )

    def _on_progress(self, stage: str, done: int, total: int) -> None:
        bar = self.ui.progressBar
        bar.maximum, bar.value, bar.format = total, done, f"{stage}: %v of %m"

    def _on_finished(self, error: str | None) -> None:
        with self._errors_shown():
            if error or self.logic.nodes is None:
                raise UserError(error)
            result = self.logic.nodes.result
            self.ui.resultPath.currentPath = str(result.folder)
            self._offer(result.answer().metrics, self.ui.alphaSpinBox.value)
            self._show()

    def _on_cancel(self) -> None:
        self.logic.cancel()
        self._update_buttons()

    def _on_open(self) -> None:
        with self._errors_shown():
            self._forget_result()
            result = self.logic.open(Path(self.ui.resultPath.currentPath)).result
            self._offer(result.answer().metrics, result.alpha)
            self._show()

    def _on_scene_close(self, *_: Any) -> None:
        self._forget_result()
        self._update_buttons()

    def _show(self, *_: Any) -> None:
        if self._filling or self.logic.nodes is None:
            return
        with self._errors_shown():
            name = self.ui.metricSelector.currentText
            self.ui.intervalLabel.text = ""
            answer = self.logic.show(name, round(self.ui.alphaSpinBox.value, 6))
            self.ui.intervalLabel.text = headline(name, answer.metrics[name])
            self.ui.meaningLabel.text = "\n\n".join(statements(answer))
