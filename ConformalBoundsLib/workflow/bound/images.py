"""Measuring a case that has images, and gathering its samples' values."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.bound.drawn import open_drawn
from ConformalBoundsLib.workflow.bound.inputs import ImageCase, open_case
from ConformalBoundsLib.workflow.bound.request import Request, measurer_for
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.execution.local import case_executor, run_all
from ConformalBoundsLib.workflow.folders.samples import (
    Measurements,
    SampleFolder,
    by_metric,
    from_samples,
    rows_of,
)
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import check_structures, placed_treatment


def measured_case(
    calibration: Calibration,
    path: Path,
    request: Request,
    treatment: TreatmentFiles | None,
    folder: SampleFolder,
    progress: Progress,
) -> Case:
    protocol = calibration.protocol_for_images()
    if not treatment:
        calibration.check_side(request.side, required=True)
    progress("Input", 0, 1)
    is_kept = bool(request.out or request.structures)
    measurer = replace(measurer_for(calibration, request), keeps_files=is_kept)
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
    keys: list[ImageKey] = []

    def tasks() -> Iterator[Callable[[], Measurements]]:
        for key, task in source.prepare(folder):
            if is_kept or key != Role.AS_MEASURED:  # it is only for looking at
                keys.append(key)
                yield task

    with case_executor(measurer.protocol, source.samples + 1, source.is_ready) as executor:
        outcomes = run_all(executor, tasks(), "Samples", progress)
    records = dict(zip(keys, outcomes, strict=True))
    records.pop(Role.AS_MEASURED, None)
    if truth := folder.record(Role.TRUTH):
        records[Role.TRUTH] = truth
    records = measurer.with_distances(folder, records)
    return _image_case(records, source, calibration)


def _image_case(
    records: dict[ImageKey, Measurements], source: ImageCase, calibration: Calibration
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
        doubts.add("A network was trained on this patient, so the guarantee does not hold.")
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
