"""Running independent tasks on all of this machine's cores."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeVar

import psutil
from threadpoolctl import threadpool_limits

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.protocol import Protocol

Outcome = TypeVar("Outcome")
BYTES_PER_WORKER = 1_500_000_000


def _start_worker(threads: int) -> None:
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(threads)
    threadpool_limits(threads)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def estimate_text(protocol: Protocol, patients: int) -> str:
    """A rough guide, scaled from the quick preset on one core of a desktop processor."""
    samples, voxels = (
        patients * protocol.ensemble.samples,
        (5 / protocol.reconstruction.voxel_mm) ** 3,
    )
    minutes, gigabytes = (
        samples * (0.8 + 1.4 * voxels) / _cores() / 60,
        samples * (1.5 + 0.7 * voxels) / 1000,
    )
    return (
        f"{patients} patients need roughly {math.ceil(minutes)} min on this machine, "
        f"and {gigabytes + 0.05:.1f} GB of disk."
    )


@contextmanager
def local_executor(protocol: Protocol, most_tasks: int) -> Iterator[Executor]:
    """A process for each core that there is work and memory for. Spare cores become threads."""
    if protocol.anatomy.segmenter == "totalsegmentator":
        most_tasks = 1  # it needs many gigabytes, and all its runs rewrite one settings file
    cores = _cores()
    workers = max(min(cores, most_tasks, psutil.virtual_memory().available // BYTES_PER_WORKER), 1)
    spawn = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(workers, spawn, _start_worker, (cores // workers,))
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def run_all(
    executor: Executor, tasks: Sequence[Callable[[], Outcome]], stage: str, progress: Progress
) -> list[Outcome]:
    """Every task's outcome, in the tasks' order. The first failure stops the run."""
    try:
        futures = [executor.submit(task) for task in tasks]
        progress(stage, 0, len(tasks))
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(stage, done, len(tasks))
    except BrokenProcessPool as error:
        raise UserError(
            "A worker process was killed, most likely for lack of memory. Close other programs and "
            "run the command again; a study resumes where it stopped."
        ) from error
    return [future.result() for future in futures]
