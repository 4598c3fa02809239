"""Running one job at a time in the worker, and clearing up after one that fails."""

import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json, partial_folder, private_folder
from ConformalBoundsLib.gui import application, environment
from ConformalBoundsLib.gui.worker import Worker
from ConformalBoundsLib.progress import Progress, silent


class Jobs:
    """Jobs return at once. Set the `on_…` attributes to hear from them.

    `on_finished` gets an error message, or None when the job's outcome is in place.
    """

    def __init__(self) -> None:
        self.log: list[str] = []
        self.error: str | None = None  # of the last job
        self.device = "Each job takes a GPU if one passes its self-check."
        self.on_progress: Progress = silent
        self.on_finished: Callable[[str | None], None] = lambda error: print(error or "Done.")
        self.on_changed: Callable[[], None] = lambda: None  # what is shown
        self._worker: Worker | None = None
        self._leftovers: list[Path] = []  # the running job's folders, which go if it fails
        self._refused: Callable[[], None] | None = None  # runs that job with --replace

    @property
    def running(self) -> bool:
        return self._worker is not None

    @property
    def was_refused_replacing(self) -> bool:
        """Whether the last job stopped because it would have replaced finished work."""
        return self._refused is not None

    def run(
        self,
        arguments: Sequence[str | Path],
        then: Callable[[Json], object] = lambda _output: None,
        job_folder: Path | None = None,
        extras: Sequence[str] = (),
    ) -> None:
        """Start any command of the command line, and give `then` its JSON if it succeeds."""
        self.require_idle()
        setup = environment.setup_for([*extras, "mri"] if arguments[0] == "mri" else extras)
        replacing = partial(self.run, [*arguments, "--replace"], then, extras=extras)

        def finished(error: str | None, output: Json) -> None:
            self.device = output.get("device") or self.device
            self._refused = replacing if "would_replace" in output else None
            try:
                if error is None:
                    self._leftovers = []
                    then(output)
            except (UserError, OSError) as problem:
                error = str(problem)
            self._finish(error)

        self._start(Worker(arguments, setup, self.on_progress, finished, job_folder))

    def install(self) -> None:
        """Make the worker's own Python anew, after asking. A job does so too, if there is none."""
        self.require_idle()
        setup = environment.setup_for((), anew=True)
        self._start(Worker((), setup, self.on_progress, lambda error, _output: self._finish(error)))

    def run_replacing(self) -> None:
        """Run the last job again, and let it replace the finished work that stopped it."""
        if self._refused is None:
            raise UserError(_("The last job was not stopped by finished work."))
        self._refused()

    def new_result_folder(self, prefix: str = "") -> Path:
        """For the job that is about to start. It is removed unless that job succeeds."""
        self.require_idle()
        name = f"{prefix}{datetime.now():%Y-%m-%d %H.%M.%S} {secrets.token_hex(2)}"
        private_folder(application.results_folder())
        self._leftovers = [application.results_folder() / name]
        return self._leftovers[0]

    @contextmanager
    def job_folder(self) -> Iterator[Path]:
        """For the inputs of a job that the block starts."""
        job = partial_folder(application.temporary_folder())
        self._leftovers.append(job)
        try:
            private_folder(job)
            yield job
        finally:
            if not self.running:
                self._clean_up()

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
            self.error = _("The job was cancelled.")
        self._clean_up()
        self.on_changed()

    def require_idle(self) -> None:
        if self.running:
            raise UserError(_("A job is running. Wait for it, or cancel it."))

    def _start(self, worker: Worker) -> None:
        self._worker, self.log, self._refused = worker, worker.log, None
        self.error = None
        self.on_changed()

    def _finish(self, error: str | None) -> None:
        self._clean_up()
        self.error = error
        self.on_finished(error)

    def _clean_up(self) -> None:
        for folder in self._leftovers:
            shutil.rmtree(folder, ignore_errors=True)
        self._worker, self._leftovers = None, []
