"""Bounding a new patient: from any kind of case to a result."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from ConformalBoundsLib import __version__
from ConformalBoundsLib.conformal.intervals import check_choice
from ConformalBoundsLib.errors import AnatomyError, UserError
from ConformalBoundsLib.formats.tables import Rows, is_table, read_table
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow import result as results
from ConformalBoundsLib.workflow.answers import Answer, Case, answer, limits_for
from ConformalBoundsLib.workflow.calibration import Calibration
from ConformalBoundsLib.workflow.identity import Identity
from ConformalBoundsLib.workflow.likeness import typical
from ConformalBoundsLib.workflow.output_folders import staged
from ConformalBoundsLib.workflow.samples import (
    AS_MEASURED,
    SAMPLE_FILES,
    TRUTH,
    Record,
    SampleFolder,
)
from ConformalBoundsLib.workflow.steer.stored import FOLDER as STEERED_FOLDER


@dataclass(frozen=True, kw_only=True)
class Request:
    """α and method default to the commissioned ones. With no `out`, nothing is kept."""

    out: Path | None = None
    alpha: float | None = None
    method: str | None = None
    limits: Sequence[str] = ()
    seed: int = 0
    side: str | None = None
    functions: Path | None = None
    identity: Identity = field(default_factory=dict)
    device: str = "auto"


def bound(
    calibration: Calibration, path: Path, request: Request, progress: Progress = silent
) -> Answer:
    alpha = calibration.alpha if request.alpha is None else request.alpha
    check_choice(
        alpha,
        request.method or calibration.method,
        calibration.confidence,
        bool(calibration.scales),
    )
    limits_for(calibration, request.limits)
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}.")
    calibration.check_side(request.side, required=False)
    if is_table(path):
        case = _table_case(path)
        with _destination(request.out, case.digests[0]) as folder:
            return _answered(folder, calibration, case, request)
    if results.is_result(path):
        return _bound_again(calibration, results.load_result(path), request)
    return _bound_images(calibration, path, request, progress)


@contextmanager
def _destination(out: Path | None, digest: str) -> Iterator[Path]:
    if out is None:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    else:
        with staged(
            out,
            results.MANIFEST,
            lambda _: digest in results.load_result(out).case.digests,
            stale=[*SAMPLE_FILES, "review.json", STEERED_FOLDER],
        ) as scratch:
            yield scratch


def _answered(folder: Path, calibration: Calibration, case: Case, request: Request) -> Answer:
    found = answer(calibration, case, request.alpha, request.method, request.limits)
    made = datetime.now(UTC).isoformat(timespec="seconds")
    provenance = {"program": __version__, "made": made, "seed": request.seed}
    results.save_result(
        results.Result(
            folder, calibration, case, found.alpha, found.method, list(request.limits), provenance
        )
    )
    return found


def _by_metric(rows: Rows) -> dict[str, dict[int, float]]:
    metrics = next(iter(rows.samples.values()))
    return {
        metric: {n: rows.samples[n][metric] for n in sorted(rows.samples)} for metric in metrics
    }


def _table_case(path: Path) -> Case:
    table = read_table(path, need_truth=False)
    if len(table) > 1:
        raise UserError(f"{path} has {len(table)} patients. A case's table must have one.")
    (rows,) = table.values()
    return Case(_by_metric(rows), [rows.digest()], truth=rows.truth)


def _bound_again(calibration: Calibration, earlier: results.Result, request: Request) -> Answer:
    with _destination(request.out, earlier.case.digests[0]) as folder:
        if request.out:
            skipped = shutil.ignore_patterns(
                ".*", request.out.name if request.out.parent == earlier.folder else ".*"
            )
            shutil.copytree(earlier.folder, folder, ignore=skipped, dirs_exist_ok=True)
        return _answered(
            folder, calibration, earlier.case, replace(request, seed=earlier.provenance["seed"])
        )


def _bound_images(
    calibration: Calibration, path: Path, request: Request, progress: Progress
) -> Answer:
    protocol = calibration.protocol_for_images()
    calibration.check_side(request.side, required=True)
    # Imported here so that tables and stored results are answered without numba.
    from ConformalBoundsLib.metrics.functions import functions_for
    from ConformalBoundsLib.workflow.assessment import Assessor
    from ConformalBoundsLib.workflow.cases import open_case
    from ConformalBoundsLib.workflow.executors import local_executor, run_all

    progress("Input", 0, 1)
    assessor = Assessor(protocol, functions_for(protocol.metrics, request.functions))
    calibration.check_functions(assessor.functions.digest if assessor.functions else None)
    source = open_case(path, assessor, request.seed, request.identity, request.device, progress)
    calibration.check_patient(source.digests)
    calibration.check_sample_count(source.samples)
    progress("Input", 1, 1)
    with _destination(request.out, source.digests[0]) as scratch:
        folder = SampleFolder(scratch)
        tasks = source.prepare(folder)
        if request.out is None:
            tasks.pop(AS_MEASURED, None)  # it is only for looking at
        with local_executor(protocol, len(tasks)) as executor:
            records = dict(
                zip(
                    tasks, run_all(executor, list(tasks.values()), "Samples", progress), strict=True
                )
            )
        records.pop(AS_MEASURED, None)
        if truth := folder.record(TRUTH):
            records[TRUTH] = truth
        case = _image_case(
            assessor.with_distances(folder, records), source.digests, source.scan, calibration
        )
        return _answered(scratch, calibration, replace(case, identity=source.identity), request)


def _image_case(
    records: dict[int, Record], digests: list[str], scan: str, calibration: Calibration
) -> Case:
    for number, record in records.items():
        if record.refusal:
            raise AnatomyError(
                f"{'The full CT' if number == TRUTH else f'Sample {number}'}: {record.refusal}"
            )
    rows = Rows(samples={n: record.values for n, record in records.items() if n != TRUTH})
    most_telling = records.get(TRUTH) or max(records.values(), key=lambda record: len(record.notes))
    return Case(
        values=_by_metric(rows),
        digests=[*digests, rows.digest()],
        scan=scan,
        process=calibration.process,
        truth=records.get(TRUTH, Record()).values,
        notes=most_telling.notes,
        doubts=sorted({doubt for record in records.values() for doubt in record.doubts}),
        functions_digest=calibration.functions_digest,
        traits=typical([records[number].traits for number in rows.samples]),
    )
