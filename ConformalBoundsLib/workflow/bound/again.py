"""Bounding an earlier result again: with another calibration, other limits, or an edit."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import PARTIAL
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.bound.request import Request, destination, measurer_for, new_result
from ConformalBoundsLib.workflow.calibration.answer import limits_for
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.folders import result as results
from ConformalBoundsLib.workflow.folders.identity import merged
from ConformalBoundsLib.workflow.folders.output_kinds import RESULT
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.folders.samples import (
    EDIT_FOLDERS,
)
from ConformalBoundsLib.workflow.folders.staging import Output, claimed
from ConformalBoundsLib.workflow.protocol.limits import parse_limit


def bound_again(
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
    with destination(out) as folder:
        result = with_edit(result, request, folder, progress)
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
        result = with_edit(result, request, scratch, progress)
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


def with_edit(result: Result, request: Request, into: Path, progress: Progress) -> Result:
    """With the request's structures as its edit, whose folder is made in `into`."""
    if request.structures is None:
        return result
    if result.case.own_plan:
        raise UserError(
            "This result has your own plan and contours. Correct them in your planning system, "
            "and bound the scan again with --plan and --structures."
        )
    from ConformalBoundsLib.workflow.bound.edits import apply_edit

    measurer = measurer_for(result.calibration, request)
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
    result = new_result(earlier.folder, calibration, case, request)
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
