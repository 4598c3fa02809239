"""What the module does, without its panel. It can be driven from Slicer's Python console."""

import shutil
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import slicer

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.gui import application
from ConformalBoundsLib.gui.nodes import ResultNodes, write_input
from ConformalBoundsLib.gui.worker import Worker
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.answers import Answer
from ConformalBoundsLib.workflow.calibration import load_calibration
from ConformalBoundsLib.workflow.result import load_result


class BoundsLogic:
    def __init__(self) -> None:
        self.nodes: ResultNodes | None = None
        self._worker: Worker | None = None
        self._job: tempfile.TemporaryDirectory[str] | None = None

    @property
    def running(self) -> bool:
        return self._worker is not None

    def start(
        self,
        volume: Any,
        calibration: Path,
        side: str | None,
        finished: Callable[[str | None], None],
        progress: Progress = silent,
    ) -> None:
        """Bound a scan simulated from a CT node, and return at once.

        Later, `finished` gets an error message, or None once the result is in the scene.
        """
        if self.running:
            raise UserError("A case is being bounded. Wait for it, or cancel it.")
        commissioned = load_calibration(calibration)
        commissioned.protocol_for_images()
        commissioned.check_side(side, required=True)
        application.ensure_worker_packages()
        out = application.results_folder() / f"{datetime.now():%Y-%m-%d %H.%M.%S}"
        self._job = job = tempfile.TemporaryDirectory(
            dir=application.temporary_folder(), ignore_cleanup_errors=True
        )
        source, result = Path(job.name) / "input.nrrd", Path(job.name) / "result"

        def on_exit(error: str | None) -> None:
            try:
                if error is None:
                    out.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self.open(Path(shutil.move(result, out)))
            except (UserError, OSError) as problem:
                error = str(problem)
            self._clean_up()
            finished(error and error.replace(str(source), f"'{volume.GetName()}'"))

        try:
            write_input(volume, source)
            self._worker = Worker(
                [
                    "bound",
                    str(calibration.absolute()),
                    str(source),
                    "--out",
                    str(result),
                    *(["--side", side] if side else []),
                ],
                progress,
                on_exit,
            )
        finally:
            if not self.running:
                self._clean_up()

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
        self._clean_up()

    def open(self, folder: Path) -> ResultNodes:
        """Load a result's folder into the scene, sorted by its first metric."""
        result = load_result(folder)
        answer = result.answer()
        logics = map(application.module_logic, ("Volumes", "Segmentations"))
        self.nodes = ResultNodes(slicer.mrmlScene, next(logics), next(logics), result)
        self.show(next(iter(answer.metrics)))
        return self.nodes

    def show(self, metric: str, alpha: float | None = None) -> Answer:
        """Sort the open result by another metric or α. No worker runs."""
        if self.nodes is None:
            raise UserError("No result is open. Bound a case, or open a result's folder.")
        answer = self.nodes.result.answer(alpha)
        self.nodes.show(answer, metric)
        if volume := self.nodes.show_contours_of_a_bound():
            application.show_volume(volume)
        return answer

    def reset(self) -> None:
        """Stop any run and forget the result, as when the scene closes."""
        self.cancel()
        self.nodes = None

    def _clean_up(self) -> None:
        if self._job:
            self._job.cleanup()
        self._worker = self._job = None
