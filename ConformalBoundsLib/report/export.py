"""A result's volumes for other programs, with its report beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalBoundsLib.formats.dicom.export.folders import write_dicom
from ConformalBoundsLib.formats.dicom.export.instances import Labelling, completed
from ConformalBoundsLib.formats.dicom.export.plans import ClinicsPlan
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.doses.files import read_dose, write_dose
from ConformalBoundsLib.formats.files import write_text
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.plans.rtplan import read_plan
from ConformalBoundsLib.formats.plans.stored import load_plan
from ConformalBoundsLib.formats.plans.treatments import stored_files
from ConformalBoundsLib.formats.roles import ILLUSTRATIONS, PIXEL_WISE, STEERED, ImageKey, Role
from ConformalBoundsLib.formats.structures.segmentations import read_shares, write_segmentation
from ConformalBoundsLib.formats.volume_files import placement_of, write_volume_file
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.report import wording
from ConformalBoundsLib.report.result_page import report
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds
from ConformalBoundsLib.workflow.folders.identity import patient_label
from ConformalBoundsLib.workflow.folders.output_kinds import EXPORT, REPORT
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.pipeline.checks.overlay import FRAME
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import stored_treatment
from ConformalBoundsLib.workflow.pipeline.pixel_wise import LABEL, pixel_wise_bounds


@dataclass(frozen=True)
class Selection:
    """The metric defaults to the first. `groups` may hold inliers, outliers and pixel-wise."""

    format: str
    metric: str | None = None
    alpha: float | None = None
    method: str | None = None
    groups: Sequence[str] = ()


@dataclass(frozen=True)
class _Item:
    name: str
    number: ImageKey
    subject: str
    role: str
    comment: str
    files: SampleFolder | None = None  # where they are not the result's own


def export(
    result: Result, out: Output, selection: Selection, progress: Progress = silent
) -> list[Path]:
    """Write a folder for each volume, and the report."""
    answer = result.answer(selection.alpha, selection.method)
    name = answer.named(selection.metric) if selection.metric else next(iter(answer.metrics))
    items = _items(answer, name, selection.groups) if result.has_images else []
    if not result.samples.image(Role.AS_MEASURED).exists():
        items = [item for item in items if item.number != Role.AS_MEASURED]
    if (steering := result.steering(name)) and steering.is_current(answer):
        for end in steering.ends:
            folder, role = f"synthetic-{end}-bound", f"SYNTHETIC {end} alpha={answer.alpha:g}"
            comment = f"{wording.steered_text(answer, steering, end)} {wording.SYNTHETIC}"
            items.append(_Item(folder, STEERED[end], name, role, comment, steering.files))
    identity, clinics = _identity_and_clinics_plan(result)
    with staged(out, EXPORT) as scratch:
        for index, item in enumerate(items):
            progress("Export", index, len(items) + 1)
            is_sample = item.number not in ILLUSTRATIONS
            comment = " ".join([item.comment, *(wording.statements(answer) if is_sample else [])])
            edited = answer.edit.structures if answer.edit and is_sample else []
            role = f"EDITED {item.role}" if edited else item.role
            labelling = Labelling(identity, 9001 + index, item.subject, role, comment, edited)
            _write(result, answer, item, scratch / item.name, selection.format, labelling, clinics)
        write_text(scratch / REPORT, report(result, answer, name))
        progress("Export", len(items) + 1, len(items) + 1)
    return [*(out.path / item.name for item in items), out.path / REPORT]


def _identity_and_clinics_plan(result: Result) -> tuple[Identity, ClinicsPlan | None]:
    """An image without a patient or a frame of reference takes its plan's."""
    own, files = result.case.identity, stored_files(result.samples.treatment)
    if files is None:
        return completed(own, result.digest), None
    plans = read_plan(files.plan).identity
    identity = completed(plans | own, result.digest)
    is_elsewhere = plans.get(FRAME, identity[FRAME]) != identity[FRAME]
    placed = stored_treatment(result.samples, own).plan
    return identity, ClinicsPlan(files.plan, placed, files.registration if is_elsewhere else None)


def _items(answer: CaseBounds, name: str, groups: Sequence[str]) -> list[_Item]:
    metric, alpha = answer.shown[name], f"alpha={answer.alpha:g}"
    items = []
    for end in wording.ENDS:
        if (number := wording.nearest_sample(metric, end)) is not None:
            comment = f"Sample {number}, {name} {wording.nearest_text(name, metric, end, number)}."
            items.append(_Item(f"{end}-bound", number, name, f"{end} bound {alpha}", comment))
    comment = "The projections as measured."
    items.append(_Item("as-measured", Role.AS_MEASURED, "", "as measured", comment))
    if "pixel-wise" in groups:
        comment = f"Each voxel's own quantile at {alpha}. NO GUARANTEE, and not a reconstruction."
        for end, key in PIXEL_WISE.items():
            items.append(_Item(f"pixel-wise-{end}", key, "", LABEL.format(end=end), comment))
    for group in sorted({"inliers", "outliers"}.intersection(groups)):
        kind = group.removesuffix("s")
        for n in getattr(metric.retrieval, group):
            items.append(_Item(f"{kind}-{n:02d}", n, name, f"{kind} {n} {alpha}", f"Sample {n}."))
    return items


def _write(
    result: Result,
    answer: CaseBounds,
    item: _Item,
    folder: Path,
    form: str,
    labelling: Labelling,
    clinics: ClinicsPlan | None,
) -> None:
    files, number = item.files or result.shown, item.number
    if end := next((end for end, role in PIXEL_WISE.items() if role == number), None):
        samples = [read_image(files.image(n)).volume for n in result.numbers]
        image = pixel_wise_bounds(samples, answer.alpha)[end]
    else:
        image = read_image(files.image(number)).volume
    structures = read_shares(files.shares(number)) if files.shares(number).exists() else {}
    dose = read_dose(files.dose(number)).gy if files.dose(number).exists() else None
    if form == "dicom":
        plan = clinics or (load_plan(files.plan(number)) if files.plan(number).exists() else None)
        write_dicom(folder, image, structures, dose, plan, labelling)
        return
    suffix, placement = {"nrrd": ".nrrd", "nifti": ".nii.gz"}[form], placement_of(image.grid)
    write_image(folder / f"image{suffix}", image, sample=number)
    patient = patient_label(result.case.identity)
    write_text(folder / "README.txt", f"{patient}\n{labelling.description}\n{labelling.comment}\n")
    if dose is not None:
        write_dose(folder / f"dose{suffix}", dose)
    if form == "nrrd" and structures:
        write_segmentation(folder / "structures.seg.nrrd", structures, placement, labelling.edited)
    elif structures:
        for index, (name, share) in enumerate(structures.items(), start=1):
            mask = (share.resampled(image.grid, outside=0).values > 0.5).astype(np.uint8)
            safe = "".join(letter if letter.isalnum() else "_" for letter in name)
            write_volume_file(folder / f"structure-{index}-{safe}{suffix}", mask, placement)
