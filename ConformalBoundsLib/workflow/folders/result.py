"""A result: one patient's folder of samples and intervals, with a copy of the calibration."""

import math
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.checksums import Checksums, foreign_file
from ConformalBoundsLib.formats.files import Json, JsonFormat, damage_reported
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.inputs import MANIFESTS, Input
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.workflow.calibration.answer import answer
from ConformalBoundsLib.workflow.calibration.calibration import (
    Calibration,
    load_calibration,
    save_calibration,
)
from ConformalBoundsLib.workflow.calibration.case import Case, Edit
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.calibration.cohort_range import traits_of
from ConformalBoundsLib.workflow.folders import reviews as reviewing
from ConformalBoundsLib.workflow.folders.hand_changes import (
    NOT_APPLIED,
    changed_by_hand,
    doubt_about,
)
from ConformalBoundsLib.workflow.folders.reviews import Review
from ConformalBoundsLib.workflow.folders.samples import EDIT_FOLDERS, EditFolder, SampleFolder
from ConformalBoundsLib.workflow.folders.steered import Steering, load_steering

FORMAT = JsonFormat("result", 3)
MANIFEST, CALIBRATION = MANIFESTS[Input.RESULT], "calibration.json"


@dataclass(frozen=True)
class Result:
    """`alpha`, `method` and `limits` are those that the user asked for.

    `files` has the checksums of the scan and of all that was made from it. Version 1 has none.
    `hand_changes` names the files whose contours are no longer those that were measured.
    `is_out_of_date` says that contours were edited in Slicer's scene, and not applied.
    """

    folder: Path
    calibration: Calibration
    case: Case
    alpha: float
    method: str
    limits: list[str]
    provenance: Json
    files: Checksums | None = None
    reviews: dict[str, Review] = field(default_factory=dict)
    hand_changes: list[str] = field(default_factory=list)
    is_out_of_date: bool = False

    @property
    def samples(self) -> SampleFolder:
        """With their automatic contours."""
        return SampleFolder(self.folder)

    @property
    def edit_folder(self) -> str:
        """Its name, or nothing if no contour was edited."""
        return self.case.edit.folder if self.case.edit else ""

    @property
    def shown(self) -> SampleFolder:
        """The samples as they are looked at and exported: with the edited contours, if any."""
        return EditFolder(self.folder / self.edit_folder) if self.edit_folder else self.samples

    @property
    def review_lines(self) -> list[str]:
        return reviewing.review_lines(self.reviews, self.edit_folder)

    @property
    def numbers(self) -> list[int]:
        return sorted(next(iter(self.case.values.values())))

    @property
    def contoured(self) -> list[ImageKey]:
        """The as-measured image, if it has contours, and then the samples."""
        has_it = self.samples.shares(Role.AS_MEASURED).is_file()
        return [Role.AS_MEASURED, *self.numbers] if has_it else [*self.numbers]

    @property
    def has_images(self) -> bool:
        """False for a table, and for structures and doses that came without their CT."""
        return bool(self.case.traits)

    @property
    def digest(self) -> str:
        """Identifies the samples' values. Reviews and steered volumes are tied to it."""
        return self.case.digests[-1]

    def steering(self, metric: str) -> Steering | None:
        found = load_steering(self.folder, metric)
        if found and found.case not in ("", self.digest):
            raise foreign_file(found.folder)
        return found

    def commissioned_answer(self) -> CaseBounds:
        return self.answer(self.calibration.alpha, self.calibration.method)

    def answer(self, alpha: float | None = None, method: str | None = None) -> CaseBounds:
        alpha = self.alpha if alpha is None else alpha
        choice = alpha, method or self.method
        if choice not in self._answers:
            doubts = [*self.case.doubts, *reviewing.rejections(self.reviews)]
            doubts += map(doubt_about, self.hand_changes)
            doubts += [NOT_APPLIED] if self.is_out_of_date else []
            case = replace(self.case, doubts=doubts)
            self._answers[choice] = answer(self.calibration, case, *choice, self.limits)
        return self._answers[choice]

    @cached_property
    def _answers(self) -> dict[tuple[float, str], CaseBounds]:
        return {}


def save_result(result: Result) -> None:
    intervals = result.answer().as_json()
    save_calibration(result.folder / CALIBRATION, result.calibration)
    FORMAT.write(
        result.folder / MANIFEST,
        {
            "provenance": result.provenance,
            "limits": result.limits,
            "intervals": intervals,
            "case": asdict(result.case),
            "files": result.files,
        },
    )


def record_review(shown: Result, part: str, accepted: bool, by: str) -> Result:
    """Store a review, and update the verdicts: after a rejection, no limit is `met`."""
    if not by.strip():
        raise UserError("A review needs the reviewer's name. Enter it first.")
    result, now = reloaded(shown), datetime.now().astimezone().isoformat(" ", "minutes")
    review = Review(accepted, by.strip(), now, result.digest, result.edit_folder)
    reviews = result.reviews | {part: review}
    reviewing.save_reviews(result.folder, reviews)
    save_result(replace(result, reviews=reviews))
    return replace(shown, reviews=reviews, hand_changes=result.hand_changes)


def reloaded(shown: Result) -> Result:
    """The result as its folder holds it now. Another result in that folder is refused."""
    if not shown.folder.is_dir():
        raise UserError(f"The result's folder, {shown.folder}, is not on this machine.")
    result = load_result(shown.folder)
    if len({(str(r.provenance), r.digest, r.edit_folder) for r in (result, shown)}) > 1:
        raise UserError(
            f"{shown.folder} now holds another result than the one shown. Open it again."
        )
    return result


def load_result(folder: Path) -> Result:
    content = FORMAT.read(folder / MANIFEST)
    calibration = load_calibration(folder / CALIBRATION)
    with damage_reported(folder / MANIFEST):
        case, asked = _with_numbers(content["case"]), content["intervals"]
        if case.get("edit"):
            case["edit"] = edit = Edit(**_with_numbers(case["edit"]))
            if edit.structures and not fnmatch(edit.folder, EDIT_FOLDERS):
                raise ValueError(edit.folder)
        result = Result(
            folder,
            calibration,
            Case(**case),
            asked["alpha"],
            asked["method"],
            content["limits"],
            content["provenance"],
            content.get("files"),
            reviewing.load_reviews(folder),
        )
        result = with_hand_changes(result)
        _check_one_patient(result)
    return result


def _with_numbers(content: Json) -> Json:
    """JSON holds a sample's number as text."""
    values = {m: {int(n): float(v) for n, v in by.items()} for m, by in content["values"].items()}
    return content | {"values": values}


def with_hand_changes(result: Result) -> Result:
    """Look for contours that were changed by hand. Any other changed file is refused."""
    edit = result.case.edit
    settled = edit.settled if edit else []
    found = changed_by_hand(result.folder, result.files, settled)
    if edit and edit.structures:
        found += changed_by_hand(result.shown.path, edit.files, settled)
    return replace(result, hand_changes=[p.relative_to(result.folder).as_posix() for p in found])


def _check_one_patient(result: Result) -> None:
    if any(review.case not in ("", result.digest) for review in result.reviews.values()):
        raise foreign_file(result.folder / reviewing.FILE)
    files = result.samples
    for number in result.numbers:
        if (record := files.record(number)) is None:
            continue
        if any(record.values.get(m) != own[number] for m, own in result.case.values.items()):
            raise foreign_file(files.record_file(number))
        if result.files is None and files.image(number).is_file():
            # With no checksums, an image must have the size of body that was recorded for it.
            traits = traits_of(read_image(files.image(number)).volume)
            if not all(
                math.isclose(traits[key], value, rel_tol=0.003, abs_tol=0.1)
                for key, value in record.traits.items()
            ):
                raise foreign_file(files.image(number))
