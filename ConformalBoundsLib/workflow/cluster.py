"""Running the same tasks on a Dask cluster, an optional extra.

Tasks read and write files, so every worker must see the cohort and the study at the same paths.
"""

import itertools
import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from ConformalBoundsLib import __version__
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import write_text
from ConformalBoundsLib.workflow.protocol import fingerprint
from ConformalBoundsLib.workflow.study import Study

CONNECT_SECONDS = 10


def _fault(
    study: Study, paths: list[Path], token: str, version: str, dask_worker: object
) -> str | None:
    """Runs on each worker, and says why it could not do as this machine would."""
    if version != __version__ or fingerprint(study.protocol.process()) != fingerprint(
        study.process
    ):
        return "runs another version of ConformalBounds"
    probe = study.folder / ".probe"
    if not (
        all(path.exists() for path in paths) and probe.is_file() and probe.read_text() == token
    ):
        return "does not see the cohort and the study at the same paths as this machine"
    if dask_worker.state.nthreads > 1:  # type: ignore[attr-defined]
        return "runs tasks on several threads; start it with --nthreads 1"
    return None


def _take_gpu(index: int) -> None:
    """Runs on a worker, before anything there has started CUDA."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    own = [str(index)] if visible is None else visible.split(",")[index:][:1]
    os.environ["CUDA_VISIBLE_DEVICES"] = "".join(own)


def _seen_gpus() -> tuple[str, str | None]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def gpu_shares(seen: Mapping[str, tuple[str, str | None]]) -> dict[str, int]:
    """Each worker's place among those of its host that see the same GPUs.

    It takes the GPU in that place, and the CPU if there is none.
    """
    places: defaultdict[object, Iterator[int]] = defaultdict(itertools.count)
    return {worker: next(places[seen[worker]]) for worker in sorted(seen)}


@contextmanager
def cluster_executor(address: str, study: Study, patients: list[Path]) -> Iterator[Executor]:
    """The scheduler runs a lost worker's tasks again, which is safe: each is seeded and atomic."""
    try:
        import distributed
    except ImportError as error:
        raise UserError(
            "A cluster needs Dask. Run: pip install 'conformal-bounds[cluster]'"
        ) from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}. Start one, or check the address."
        ) from error
    with client:
        client.wait_for_workers(1)
        token = secrets.token_hex()
        write_text(study.folder / ".probe", token)
        for worker, fault in client.run(_fault, study, patients, token, __version__).items():
            if fault:
                raise UserError(f"The worker {worker} {fault}.")
        for worker, index in gpu_shares(client.run(_seen_gpus)).items():
            client.run(_take_gpu, index, workers=[worker])
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise UserError(
                "One task has killed several workers, most likely for lack of memory. Give each "
                "worker more, and run the command again to resume."
            ) from error
