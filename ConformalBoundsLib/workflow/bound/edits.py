"""Planning and measuring a result's samples again, with a clinician's corrections."""

import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ConformalBoundsLib.anatomy.corrections import Correction
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.checksums import checksum, checksums
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.scans.folder import stored_scan
from ConformalBoundsLib.formats.settings import from_mapping
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.bound.drawn import find_changes
from ConformalBoundsLib.workflow.calibration.case import Edit
from ConformalBoundsLib.workflow.execution.local import case_executor, run_all
from ConformalBoundsLib.workflow.folders.result import MANIFEST, Result
from ConformalBoundsLib.workflow.folders.samples import (
    MEASURED_FILES,
    Measurements,
    SampleFolder,
    by_metric,
    from_samples,
    rows_of,
)
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData


@dataclass(frozen=True, eq=False)
class _EditTask:
    """The sample is contoured again, since the stored shares are rounded."""

    samples: SampleFolder
    into: SampleFolder
    number: ImageKey
    measurer: Measurer
    corrections: dict[str, Correction]
    seen: FieldOfView | None

    def __call__(self) -> Measurements:
        files, number = self.samples, self.number
        given = PatientData(
            read_image(files.image(number)).volume,
            dose_gy=read_dose(files.dose(number)).gy
            if self.measurer.protocol.brings_dose
            else None,
            seen=self.seen,
            corrections=self.corrections,
        )
        return self.measurer.measure_into(self.into, number, given)


def apply_edit(
    result: Result, path: Path, measurer: Measurer, into: Path, progress: Progress
) -> Edit:
    """The edit's folder is made in `into`. It also keeps a copy of the given file."""
    if not result.has_images:
        raise UserError("This case has no images, so it has no contours to edit. Bound its scan.")
    progress("Corrections", 0, 1)
    changes = find_changes(result, path, measurer.protocol)
    replaced = [result.samples.segmentation(changes.drawn_on)] if changes.corrections else []
    settled = [checksum(file) for file in (path, *replaced) if file.is_file()]
    edit = Edit(path.name, settled, list(changes.corrections), changes.notes)
    progress("Corrections", 1, 1)
    if not edit.structures:
        return edit

    files, folder = result.samples, SampleFolder(into / f"edit-{secrets.token_hex(3)}")
    folder.path.mkdir()
    if path.is_file():
        shutil.copyfile(path, folder.path / f"given{''.join(path.suffixes[-2:])}")
    keys, seen = result.contoured, _field_of_view(result)
    tasks = [_EditTask(files, folder, key, measurer, changes.corrections, seen) for key in keys]
    with case_executor(measurer.protocol, len(tasks)) as executor:
        records = dict(zip(keys, run_all(executor, tasks, "Edited samples", progress), strict=True))
    if refusal := next((record.refusal for record in records.values() if record.refusal), None):
        raise UserError(f"The contours in {path} cannot be measured: {refusal}")
    records.pop(Role.AS_MEASURED, None)
    records = measurer.with_distances(folder, records)
    values, found = by_metric(rows_of(records)), from_samples(records)
    if lost := next((name for name in result.case.values if name in found.missing), None):
        raise UserError(f"With the contours in {path}, {lost} has no value: {found.missing[lost]}")
    return replace(
        edit,
        folder=folder.path.name,
        values={name: values[name] for name in result.case.values if name in values},
        doubts=found.doubts,
        files=checksums(folder.path, MEASURED_FILES),
    )


def _field_of_view(result: Result) -> FieldOfView | None:
    if result.samples.scan.is_dir():
        return stored_scan(result.samples.scan).field_of_view
    return from_mapping(FieldOfView(), result.case.seen, MANIFEST) if result.case.seen else None
