"""Bounding a new patient: from any kind of case to a result."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ConformalBoundsLib.conformal.intervals import check_choice
from ConformalBoundsLib.errors import MismatchError, UserError
from ConformalBoundsLib.formats.checksums import checksums
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.tables.files import read_table
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.bound.again import bound_again, with_edit
from ConformalBoundsLib.workflow.bound.request import Request, destination, new_result
from ConformalBoundsLib.workflow.calibration.answer import limits_for
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.folders import result as results
from ConformalBoundsLib.workflow.folders.identity import identity_of_table
from ConformalBoundsLib.workflow.folders.samples import (
    MEASURED_FILES,
    SampleFolder,
    by_metric,
)

if TYPE_CHECKING:
    from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles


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
        return bound_again(calibration, path, request, progress)
    with destination(request.out) as folder:
        if input_kind(path) == Input.TABLE:
            case = _table_case(path, calibration, request.identity)
        else:
            # Imported here so that tables and stored results are answered without numba.
            from ConformalBoundsLib.workflow.bound.images import measured_case

            files = SampleFolder(folder)
            case = measured_case(calibration, path, request, treatment, files, progress)
        result = new_result(folder, calibration, case, request)
        if request.out or request.structures:
            result = replace(result, files=checksums(folder, MEASURED_FILES))
        result = with_edit(result, request, folder, progress)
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


def _table_case(path: Path, calibration: Calibration, given: Identity) -> Case:
    table = read_table(path, need_truth=False, named=calibration.metrics)
    if len(table) > 1:
        raise UserError(f"{path} has {len(table)} patients. A case's table must have one.")
    ((label, rows),) = table.items()
    digests = list(dict.fromkeys([rows.only(calibration.metrics).digest(), rows.digest()]))
    identity = identity_of_table(label, given)
    return Case(by_metric(rows), digests, truth=rows.truth, identity=identity)
