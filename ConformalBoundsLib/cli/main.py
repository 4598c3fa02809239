"""The `conformal-bounds` command."""

import atexit
import gc
import io
import json
import os
import pkgutil
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ConformalBoundsLib import __version__
from ConformalBoundsLib.errors import UserError, WorkExists, how_to_install
from ConformalBoundsLib.machine import OutOfMemory, cores, reuse_freed_memory

COMMANDS = {  # with a few words each, so that --help imports none of them
    "demo": "Try the whole job on phantoms.",
    "simulate": "Simulate a sparse scan of a CT.",
    "reconstruct": "Reconstruct samples from a scan.",
    "segment": "Contour the body, lungs and heart.",
    "measure": "Measure metrics on one patient.",
    "protocol": "Make a protocol from a measured scan.",
    "preview": "Look at a cohort's contours before you commission it.",
    "commission": "Measure a cohort's truths and samples, into a study.",
    "calibrate": "Make a calibration from a study or a table.",
    "bound": "Give a new patient's intervals.",
    "steer": "Make a volume at each end of an interval.",
    "validate": "Report every method's coverage and length.",
    "export": "Export a result's volumes, contours, dose and report.",
    "mri": "Give each pixel of an accelerated MRI an interval.",
}
MRI_PACKAGES = ("torch", "h5py", "safetensors", "twixtools", "ismrmrd")
CLEARING_UP_SECONDS = 30
LIST_ITEMS = {"--metric": r"[^-].*:.*\]", "--limit": r"[^-].*[<>≤≥].*"}


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let `--metric A B` mean `--metric A --metric B`, and likewise `--limit`."""
        spelled_out: list[str] = []
        for argument in args:
            option = spelled_out[-2] if len(spelled_out) > 1 else ""
            if option in LIST_ITEMS and re.fullmatch(LIST_ITEMS[option], argument):
                spelled_out.append(option)
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)

    def invoke(self, ctx: click.Context) -> Any:
        """Slicer gets a mistake as JSON."""
        try:
            return self._explaining_errors(ctx)
        except click.ClickException as mistake:
            cause = mistake.__cause__
            loss = {"would_replace": cause.args[0]} if isinstance(cause, WorkExists) else {}
            if ctx.params["worker_of"]:
                click.echo(json.dumps({"error": mistake.format_message(), **loss}))
            raise

    def _explaining_errors(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(str(error)) from error
        except MemoryError as error:
            reason = f" {error}" if isinstance(error, OutOfMemory) else ""
            raise _Mistake(
                f"Out of memory.{reason} Close other programs, or use larger voxels."
            ) from error
        except RuntimeError as error:
            if type(error).__name__ != "OutOfMemoryError":  # torch's, which is slow to import
                raise
            raise _Mistake(
                "The GPU is out of memory. Use --device cpu, or larger voxels."
            ) from error
        except ModuleNotFoundError as error:
            if (error.name or "").split(".")[0] not in MRI_PACKAGES:
                raise
            raise _Mistake(
                f"This needs {error.name}. To get it, {how_to_install('mri')}"
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _Mistake(
                f"{error}. Check the path, its permissions and the free disk space."
            ) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        """Only the command that runs is imported."""
        path = f"ConformalBoundsLib.cli.commands.{name}:{name}"
        return pkgutil.resolve_name(path) if name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="conformal-bounds")
@click.option("--worker-of", type=(int, str), hidden=True, metavar="PID VERSION")
@click.option("--job-folder", type=click.Path(path_type=Path), hidden=True)
@click.pass_context
def cli(context: click.Context, worker_of: tuple[int, str] | None, job_folder: Path | None) -> None:
    """Bound how far a metric from a sparse-view CT may be from what a full CT would give.

    This is research software, not a medical device.
    """
    if worker_of:
        _serve(*worker_of)
    if job_folder:  # with a patient's input, which must go even if Slicer crashes
        from ConformalBoundsLib.workflow.folders import scratch

        context.with_resource(scratch.held(job_folder, job_folder))
        scratch.clear_abandoned(job_folder.parent)


def _serve(pid: int, version: str) -> None:
    """As Slicer's worker, refuse another version of the module, and do not outlive Slicer."""
    import psutil

    if version != __version__:
        raise UserError(
            f"The worker has version {__version__}, but the module has {version}. Restart Slicer."
        )

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            slicer = psutil.Process(pid)
            while slicer.is_running() and slicer.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(CLEARING_UP_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    os.environ.setdefault("NUMBA_NUM_THREADS", str(cores()))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would slow the kernels
    reuse_freed_memory()
    # Libraries make a million objects as they load. Searching them for garbage is wasted time.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    # By default these end the process at once, and would leave patient data in scratch folders.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a legacy code page has no α
    cli(prog_name="conformal-bounds")
