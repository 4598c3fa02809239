"""Running the command line beside Slicer, without blocking its window."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

import slicer

from ConformalBoundsLib.gui import application
from ConformalBoundsLib.progress import Progress

ERROR_PREFIX = "Error: "


class Worker:
    """One run.

    `finished` gets None on success, or else a message; after `cancel` it gets nothing.
    """

    def __init__(
        self, arguments: Sequence[str], progress: Progress, finished: Callable[[str | None], None]
    ) -> None:
        self._progress, self._finished = progress, finished
        self._log: list[str] = []
        self._cancelled = False
        self._process = slicer.util.launchConsoleProcess(
            [
                application.interpreter(),
                "-m",
                "ConformalBoundsLib",
                *arguments,
                "--progress",
                "json",
            ],
            updateEnvironment={"PYTHONIOENCODING": "utf-8"},
            cwd=str(application.ROOT),
            blocking=False,
            logCallback=self._on_line,
            completedCallback=self._on_exit,
        )

    def cancel(self) -> None:
        """Stop the children too: PythonSlicer is only a launcher."""
        import psutil

        self._cancelled = True
        with suppress(psutil.NoSuchProcess):
            launcher = psutil.Process(self._process.pid)
            for process in [launcher, *launcher.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()

    def _on_line(self, line: str) -> None:
        if not line.startswith('{"stage"'):
            self._log.append(line)
        elif not self._cancelled:
            step = json.loads(line)
            self._progress(step["stage"], step["done"], step["total"])

    def _on_exit(self, code: int) -> None:
        if self._cancelled:
            return
        log = "\n".join(self._log)
        if code == 0:
            self._finished(None)
        elif code == 2 and ERROR_PREFIX in log:
            self._finished(log.split(ERROR_PREFIX, 1)[1])
        else:
            self._finished(
                f"The worker stopped with code {code}. If the machine ran out of memory, close "
                f"other programs and try again.\n{log[-1500:]}".strip()
            )
