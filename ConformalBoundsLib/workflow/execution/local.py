"""Running independent tasks on all of this machine's cores."""

import math
import multiprocessing
import os
import queue
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from ConformalBoundsLib import machine
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.folders.scratch import temporary
from ConformalBoundsLib.workflow.protocol.settings import Protocol

Outcome = TypeVar("Outcome")
PATIENCE_SECONDS = 2 * 3600
MOST_WORKERS_ON_WINDOWS = 61  # Python refuses a larger pool there


def _start_worker(threads: int, temporary_folder: str) -> None:
    # A library's temporary files may hold patient data, and a worker that is killed leaves them.
    tempfile.tempdir = os.environ["TMPDIR"] = temporary_folder
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(threads)
    # A script's own imports have run already, and those libraries have counted the cores.
    threadpool_limits(threads)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
        numba.set_num_threads(threads)
    if itk := sys.modules.get("SimpleITK"):
        itk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    machine.reuse_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _bytes_per_worker(protocol: Protocol) -> int:
    """Enough for a full CT, or for a large patient's reconstruction and projections."""
    voxels = 500 * 400 * 500 / protocol.reconstruction.voxel_mm**3
    views = protocol.imager.station_limit * protocol.scan.views
    pixels = views * math.prod(protocol.scan.detector_pixels)
    return int(max(1.5e9, 3e8 + protocol.bytes_to_fit(voxels, pixels)))


def _workers(protocol: Protocol, most_tasks: int) -> int:
    """One for each core, as far as work and memory allow."""
    most_tasks = min(most_tasks, *(stage.most_workers for stage in protocol.own_stages.values()))
    if sys.platform == "win32":
        most_tasks = min(most_tasks, MOST_WORKERS_ON_WINDOWS)
    fitting = machine.free_bytes() // _bytes_per_worker(protocol)
    return max(min(machine.cores(), most_tasks, fitting), 1)


@contextmanager
def case_executor(
    protocol: Protocol, most_tasks: int, reads_files: bool = False
) -> Iterator[Executor]:
    """For measuring one patient's samples. A process takes longer to start than a sample takes.

    So these run on threads, unless a task runs another project's code or reads a user's files.
    """
    if reads_files or not protocol.is_self_contained:
        with local_executor(protocol, most_tasks) as processes:
            yield processes
        return
    for stage in protocol.own_stages.values():
        stage.load()  # two threads that import at once may see half of a module
    # The limit is the whole process's, so one thread must not lift it while another works.
    with machine.one_blas_thread():
        threads = ThreadPoolExecutor(_workers(protocol, most_tasks))
        try:
            yield threads
        finally:
            threads.shutdown(cancel_futures=True)


@contextmanager
def local_executor(protocol: Protocol, most_tasks: int) -> Iterator[Executor]:
    """A pool of processes. Spare cores run threads."""
    cores, workers = machine.cores(), _workers(protocol, most_tasks)
    spawn, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    with temporary() as folder:
        executor = ProcessPoolExecutor(
            workers, spawn, _start_worker, (cores // workers, str(folder))
        )
        try:
            yield executor
        except BaseException:
            # Their writes are atomic, and one may hang.
            for child in set(multiprocessing.active_children()) - others:
                child.kill()
            raise
        finally:
            executor.shutdown(cancel_futures=True)


def run_all(
    executor: Executor, tasks: Iterable[Callable[[], Outcome]], stage: str, progress: Progress
) -> list[Outcome]:
    """Every task's outcome, in order. Each starts as it comes. The first failure stops the run."""
    try:
        futures = [executor.submit(task) for task in tasks]
        progress(stage, 0, len(futures))
        finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        patience = PATIENCE_SECONDS if isinstance(executor, ProcessPoolExecutor) else None
        for done in range(1, len(futures) + 1):
            finished.get(timeout=patience).result()
            progress(stage, done, len(futures))
    except queue.Empty as error:
        raise UserError(
            f"No task has finished for {PATIENCE_SECONDS / 3600:g} hours, so one has probably "
            "hung. Run the command again; a study resumes where it stopped."
        ) from error
    except BrokenProcessPool as error:
        raise UserError(
            "A worker process was killed, most likely for lack of memory. Close other programs and "
            "run the command again; a study resumes where it stopped."
        ) from error
    return [future.result() for future in futures]
