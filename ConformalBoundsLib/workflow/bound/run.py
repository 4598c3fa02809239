"""Bounding a new patient: from any kind of case to a result."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ConformalBoundsLib import __version__
from ConformalBoundsLib.conformal.intervals import check_choice
from ConformalBoundsLib.errors import AnatomyError, MismatchError, UserError
from ConformalBoundsLib.formats.checksums import checksums
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.files import PARTIAL
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.tables.files import read_table
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.calibration.answer import limits_for
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.folders import result as results
from ConformalBoundsLib.workflow.folders.identity import identity_of_table, merged
from ConformalBoundsLib.workflow.folders.output_kinds import RESULT
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.folders.samples import (
    EDIT_FOLDERS,
    MEASURED_FILES,
    Measurements,
    SampleFolder,
    by_metric,
    from_samples,
    rows_of,
)
from ConformalBoundsLib.workflow.folders.scratch import temporary
from ConformalBoundsLib.workflow.folders.staging import Output, claimed, staged
from ConformalBoundsLib.workflow.protocol.limits import parse_limit

if TYPE_CHECKING:
    from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles
    from ConformalBoundsLib.workflow.bound.inputs import ImageCase
    from ConformalBoundsLib.workflow.pipeline.measure import Measurer


@dataclass(frozen=True, kw_only=True)
class Request:
    """α and method default to the commissioned ones. With no `out`, nothing is kept.

    `structures` is a file of contours that a clinician has corrected. With a `plan`, it has the
    plan's own contours, and `dose` is the planning system's, to compare with.
    """

    out: Output | None = None
    alpha: float | None = None
    method: str | None = None
    limits: Sequence[str] = ()
    seed: int = 0
    side: str | None = None
    functions: Path | None = None
    structures: Path | None = None
    plan: Path | None = None
    dose: Sequence[Path] = ()
    registration: Path | None = None
    identity: Identity = field(default_factory=dict)
    device: str = "auto"


def bound(
    calibration: Calibration, path: Path, request: Request, progress: Progress = silent
) -> CaseBounds:
    alpha = calibration.alpha if request.alpha is None else request.alpha
    check_choice(
        alpha,
        request.method or calibration.method,
        calibration.confidence,
        bool(calibration.scales),
    )
    limits_for(calibration, request.limits)
    for given in filter(None, (path, request.structures, request.plan, request.registration)):
        if not given.exists():
            raise UserError(f"There is no file or folder at {given}.")
    treatment = _treatment(calibration, path, request)
    if treatment:
        request = replace(request, structures=None)  # they are no edit
    else:
        calibration.check_side(request.side, required=False)
    if input_kind(path) == Input.RESULT:
        return _bound_again(calibration, path, request, progress)
    with _destination(request.out) as folder:
        if input_kind(path) == Input.TABLE:
            case = _table_case(path, calibration, request.identity)
        else:
            files = SampleFolder(folder)
            case = _measured_case(calibration, path, request, treatment, files, progress)
        result = _result(folder, calibration, case, request)
        if request.out or request.structures:
            result = replace(result, files=checksums(folder, MEASURED_FILES))
        result = _edited(result, request, folder, progress)
        if request.out:
            results.save_result(result)
        return result.answer()


def _treatment(calibration: Calibration, path: Path, request: Request) -> "TreatmentFiles | None":
    """The clinic's plan, from the request or else from the case's own folder."""
    has_images = input_kind(path) not in (Input.TABLE, Input.RESULT)
    if request.plan and not has_images:
        raise UserError(f"{path} is {input_kind(path)}. To bound a plan, give the scan itself.")
    if not request.plan and (request.dose or request.registration):
        raise UserError("--dose and --registration belong to a plan. Give it with --plan.")
    protocol = calibration.protocol
    if not (has_images and protocol and (request.plan or protocol.brings_plan)):
        return None
    from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles, find_treatment

    if protocol.brings_dose:
        raise MismatchError(
            "The cohort brought a dose for each reconstruction, so the case must too."
        )
    found: TreatmentFiles | None
    if request.plan:
        found = TreatmentFiles(request.plan, None, tuple(request.dose), request.registration)
    else:
        found = find_treatment(path, in_subfolders=not protocol.brings_samples)
    found = found and replace(found, structures=request.structures or found.structures)
    if found is None or (protocol.brings_structures and not found.structures):
        raise MismatchError(
            "The cohort's patients brought their own plans and structures, so the case must too. "
            "Give them with --plan and --structures."
        )
    return found


def _destination(out: Output | None) -> AbstractContextManager[Path]:
    return staged(out, RESULT) if out else temporary()


def _result(folder: Path, calibration: Calibration, case: Case, request: Request) -> Result:
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return Result(
        folder,
        calibration,
        case,
        calibration.alpha if request.alpha is None else request.alpha,
        request.method or calibration.method,
        list(request.limits),
        {"program": __version__, "made": made, "seed": request.seed},
    )


def _table_case(path: Path, calibration: Calibration, given: Identity) -> Case:
    table = read_table(path, need_truth=False, named=calibration.metrics)
    if len(table) > 1:
        raise UserError(f"{path} has {len(table)} patients. A case's table must have one.")
    ((label, rows),) = table.items()
    digests = list(dict.fromkeys([rows.only(calibration.metrics).digest(), rows.digest()]))
    identity = identity_of_table(label, given)
    return Case(by_metric(rows), digests, truth=rows.truth, identity=identity)


def _bound_again(
    calibration: Calibration, path: Path, request: Request, progress: Progress
) -> CaseBounds:
    """The new result keeps the earlier one's images, edit, reviews, steered volumes and limits."""
    out = request.out
    if out and out.path.exists() and out.path.samefile(path):
        return _bound_in_place(calibration, out, request, progress)
    result = _answered_again(calibration, results.load_result(path), request)
    result.answer()
    if not (out or request.structures):
        return result.answer()
    with _destination(out) as folder:
        result = _edited(result, request, folder, progress)
        if out:
            for own in filter(lambda entry: _is_part_of(result, entry), path.iterdir()):
                if own.is_dir():
                    shutil.copytree(
                        own, folder / own.name, ignore=shutil.ignore_patterns(f"{PARTIAL}*")
                    )
                else:
                    shutil.copyfile(own, folder / own.name)
            results.save_result(replace(result, folder=folder))
    return result.answer()


def _bound_in_place(
    calibration: Calibration, out: Output, request: Request, progress: Progress
) -> CaseBounds:
    """An edit gets a new folder, so the result is whole until its manifest names that."""
    with claimed(out.path, RESULT) as scratch:
        earlier = results.load_result(out.path)
        result = _answered_again(calibration, earlier, request)
        result.answer()
        if not _only_adds(result, earlier):
            out.check_may_replace(
                f"The result in {out.path} has another calibration, α, method or limit."
            )
        if request.structures and earlier.edit_folder:
            out.check_may_replace(f"The result in {out.path} has an earlier edit.")
        result = _edited(result, request, scratch, progress)
        for made in scratch.iterdir():
            made.rename(out.path / made.name)
        results.save_result(result)
        for folder in out.path.glob(EDIT_FOLDERS):
            if not _is_part_of(result, folder):
                shutil.rmtree(folder, ignore_errors=True)
    return result.answer()


def _is_part_of(result: Result, entry: Path) -> bool:
    is_other_edit = entry.match(EDIT_FOLDERS) and entry.name != result.edit_folder
    return RESULT.owns(entry.name) and not is_other_edit


def _edited(result: Result, request: Request, into: Path, progress: Progress) -> Result:
    """With the request's structures as its edit, whose folder is made in `into`."""
    if request.structures is None:
        return result
    if result.case.own_plan:
        raise UserError(
            "This result has your own plan and contours. Correct them in your planning system, "
            "and bound the scan again with --plan and --structures."
        )
    from ConformalBoundsLib.workflow.bound.edits import apply_edit

    measurer = _measurer(result.calibration, request)
    edit = apply_edit(result, request.structures, measurer, into, progress)
    return results.with_hand_changes(replace(result, case=replace(result.case, edit=edit)))


def _answered_again(calibration: Calibration, earlier: Result, request: Request) -> Result:
    limits = []
    for limit in earlier.limits:
        with suppress(UserError):  # this calibration lacks its metric
            parse_limit(limit, calibration.metrics)
            if limit not in request.limits:
                limits.append(limit)
    request = replace(request, seed=earlier.provenance["seed"], limits=[*limits, *request.limits])
    case = replace(earlier.case, identity=merged(earlier.case.identity, request.identity))
    result = _result(earlier.folder, calibration, case, request)
    return replace(
        result, files=earlier.files, reviews=earlier.reviews, hand_changes=earlier.hand_changes
    )


def _only_adds(result: Result, earlier: Result) -> bool:
    """Whether no stored interval or verdict would change."""
    now, before = (limits_for(own.calibration, own.limits) for own in (result, earlier))
    return (
        result.calibration == earlier.calibration
        and (result.alpha, result.method) == (earlier.alpha, earlier.method)
        and all(set(limits) <= set(now.get(metric, ())) for metric, limits in before.items())
    )


def _measurer(calibration: Calibration, request: Request) -> "Measurer":
    protocol = calibration.protocol_for_images()
    # Imported here so that tables and stored results are answered without numba.
    from ConformalBoundsLib.metrics.functions import functions_for
    from ConformalBoundsLib.workflow.pipeline.measure import Measurer

    functions = functions_for(protocol.metrics, request.functions)
    calibration.check_functions(functions.digest if functions else None)
    return Measurer(protocol, functions, device=request.device)


def _measured_case(
    calibration: Calibration,
    path: Path,
    request: Request,
    treatment: "TreatmentFiles | None",
    folder: SampleFolder,
    progress: Progress,
) -> Case:
    protocol = calibration.protocol_for_images()
    if not treatment:
        calibration.check_side(request.side, required=True)
    from ConformalBoundsLib.workflow.bound.drawn import open_drawn
    from ConformalBoundsLib.workflow.bound.inputs import open_case
    from ConformalBoundsLib.workflow.execution.local import local_executor, run_all
    from ConformalBoundsLib.workflow.pipeline.own_plan.placing import (
        check_structures,
        placed_treatment,
    )

    progress("Input", 0, 1)
    measurer = _measurer(calibration, request)
    if treatment:
        measurer = replace(measurer, protocol=protocol.with_own_plan())
    source = open_case(path, measurer, request.seed, request.identity, progress)
    calibration.check_patient(source.digests)
    calibration.check_sample_count(source.samples)
    if request.structures:  # a wrong file is refused before the long work
        open_drawn(request.structures, source.identity, protocol)
    if treatment:
        placed = placed_treatment(treatment, source.identity, source.scan == "measured")
        check_structures(placed, protocol)
        treatment.copy_into(folder.treatment)
    progress("Input", 1, 1)
    tasks = source.prepare(folder)
    if not (request.out or request.structures):
        tasks.pop(Role.AS_MEASURED, None)  # it is only for looking at
    with local_executor(protocol, len(tasks)) as executor:
        outcomes = run_all(executor, list(tasks.values()), "Samples", progress)
    records = dict(zip(tasks, outcomes, strict=True))
    records.pop(Role.AS_MEASURED, None)
    if truth := folder.record(Role.TRUTH):
        records[Role.TRUTH] = truth
    records = measurer.with_distances(folder, records)
    return _image_case(records, source, calibration)


def _image_case(
    records: dict[ImageKey, Measurements], source: "ImageCase", calibration: Calibration
) -> Case:
    for number, record in records.items():
        if record.refusal:
            raise AnatomyError(
                f"{'The full CT' if number == Role.TRUTH else f'Sample {number}'}: {record.refusal}"
            )
    rows, found = rows_of(records), from_samples(records)
    most_telling = records.get(Role.TRUTH) or max(
        records.values(), key=lambda record: len(record.notes)
    )
    doubts = {*found.doubts, *records.get(Role.TRUTH, Measurements()).doubts}
    if calibration.protocol_for_images().was_trained_on(source.digests):
        doubts.add("The segmenter was trained on this patient, so the guarantee does not hold.")
    return Case(
        values=by_metric(rows),
        digests=[*source.digests, rows.digest()],
        scan=source.scan,
        process=calibration.process,
        truth=rows.truth,
        notes=[*source.notes, *most_telling.notes],
        doubts=sorted(doubts),
        functions_digest=calibration.functions_digest,
        traits=found.traits,
        identity=source.identity,
        missing=found.missing,
        cuts=found.cuts,
        seen=asdict(source.seen) if source.seen else None,
        own_plan=records.get(Role.TRUTH, records[1]).own_plan,
    )
