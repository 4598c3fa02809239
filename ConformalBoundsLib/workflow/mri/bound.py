"""`mri bound`: from a case, or an earlier result, to its intervals."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ConformalBoundsLib.errors import MismatchError
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.formats.volume_files import stem
from ConformalBoundsLib.mri.acquisition import own_sampling
from ConformalBoundsLib.workflow.folders.identity import person
from ConformalBoundsLib.workflow.folders.output_kinds import MRI_RESULT
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.mri import result as results
from ConformalBoundsLib.workflow.mri.calibration import MriCalibration
from ConformalBoundsLib.workflow.mri.models import Trained
from ConformalBoundsLib.workflow.mri.result import MriCase, MriResult

SIZE_MARGIN = 1.25
UNORIENTED = (
    "The file gives no orientation, so the sides of the image are not the patient's left and right."
)
UNLISTED = (
    "The model's folder has no IDs for the calibration's subjects. "
    "Check yourself that this person is not one of them."
)


def bound(
    model: Callable[[], Trained],
    calibration: MriCalibration,
    path: Path,
    out: Output,
    gamma: float | None = None,
    delta: float | None = None,
    seed: int = 0,
) -> MriResult:
    """γ and δ default to the calibration's. An earlier result needs no model, so none is loaded."""
    terms = calibration.terms
    gamma, delta = terms.gamma if gamma is None else gamma, terms.delta if delta is None else delta
    calibration.lambda_for(gamma, delta)
    with staged(out, MRI_RESULT) as scratch:
        if input_kind(path) == Input.MRI_RESULT:
            result = replace(results.load_mri_result(path), gamma=gamma, delta=delta)
            if result.calibration != calibration:
                raise MismatchError(f"{path} was made with another calibration. Bound its k-space.")
        else:
            result = _estimated(model(), calibration, path, gamma, delta, seed)
        results.save_mri_result(scratch, result)
    return result


def _estimated(
    trained: Trained, calibration: MriCalibration, path: Path, gamma: float, delta: float, seed: int
) -> MriResult:
    if trained.digest != calibration.model:
        raise MismatchError(
            "The calibration was made with another model, "
            "or another version of this program. Calibrate this model."
        )
    subject, wanted = read_subject(path), calibration.terms.sampling
    who = person(subject.identity)
    for role, digests in (
        ("trained the model", trained.subjects),
        ("is in the calibration", calibration.subjects),
    ):
        if subject.digest in digests or trained.people.is_among(who, digests):
            raise MismatchError(
                f"This subject {role}, so the guarantee would not hold. Bound someone else."
            )
    own = own_sampling(subject)
    if own and not wanted.matches(own):
        raise MismatchError(
            f"The case has {own}, but the calibration is for {wanted}. Calibrate with "
            f"--mask {own.mask} --acceleration {own.acceleration:.3g}."
        )
    notes = [] if subject.is_oriented else [UNORIENTED]
    is_unlisted = trained.people.by_subject.keys().isdisjoint(calibration.subjects)
    if who and calibration.kspace != "simulated" and is_unlisted:
        notes.append(UNLISTED)
    side, (least, most) = max(subject.grid.shape[:2]), calibration.sides
    if not least / SIZE_MARGIN <= side <= most * SIZE_MARGIN:
        notes.append(
            f"This image is {side} pixels across, but the calibration's are {least} to {most}. "
            "The intervals may be too short."
        )
    found = trained.estimate(subject, wanted, calibration.terms.coils, seed, with_error=True)
    assert found.error
    case = MriCase(
        subject.digest,
        subject.kspace_kind,
        subject.is_oriented,
        stem(path),
        subject.identity,
        notes,
        subject.coils,
        subject.axes.tolist(),
    )
    return MriResult(calibration, case, gamma, delta, found.image, found.error, found.reference)
