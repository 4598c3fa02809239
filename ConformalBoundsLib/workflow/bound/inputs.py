"""The cases of `bound` that have images. Each is checked against the protocol before any work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.errors import AnatomyError, MismatchError, UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.checksums import check_unchanged
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.files import damage_reported
from ConformalBoundsLib.formats.images import read_full_ct, write_image
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.scans.folder import write_scan
from ConformalBoundsLib.formats.settings import from_mapping
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.folders.ensemble import ENSEMBLE, ENSEMBLE_FORMAT
from ConformalBoundsLib.workflow.folders.identity import merged
from ConformalBoundsLib.workflow.folders.samples import (
    SAMPLE_FILES,
    Measurements,
    SampleFolder,
    numbered,
)
from ConformalBoundsLib.workflow.pipeline.external import ready_exports, ready_patient
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.measured_scan import open_scan
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import treated_span_mm
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.seeds import scan_digest
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.pipeline.tasks import (
    ReadyTask,
    SampleTask,
    reconstruct_here,
    reconstruct_tasks,
)
from ConformalBoundsLib.workflow.protocol.fingerprint import Step, differences

Tasks = Iterator[tuple[ImageKey, Callable[[], Measurements]]]
MOST_HELD_BYTES = 500_000_000  # a larger ensemble waits on disk to be measured


@dataclass(frozen=True)
class ImageCase:
    """`prepare` puts the tasks' inputs in a result's folder, and gives each when it is ready."""

    digests: list[str]
    scan: str  # simulated, measured or unknown
    samples: int
    prepare: Callable[[SampleFolder], Tasks]
    identity: Identity
    notes: Sequence[str] = ()
    seen: FieldOfView | None = None  # of ready reconstructions
    is_ready: bool = False


def open_case(
    path: Path, measurer: Measurer, seed: int, given: Identity, progress: Progress
) -> ImageCase:
    protocol = measurer.protocol
    kind = input_kind(path)
    is_folder_of_own = protocol.brings_samples and path.is_dir() and kind != Input.SCAN
    if kind == Input.RECONSTRUCTIONS or is_folder_of_own:
        return _reconstructions(path, measurer, given)
    if protocol.brings_samples:
        raise MismatchError(
            "The cohort brought its own reconstructions, so the case must too: a folder with a "
            "file or a folder for each, named sample-01, sample-02 and so on."
        )
    numbers = range(1, protocol.ensemble.samples + 1)

    def tasks(folder: SampleFolder, scan: Scan, ct: Path | None = None) -> Tasks:
        write_scan(folder.scan, scan)
        wanted: list[ImageKey] = [Role.AS_MEASURED, *numbers]
        made = reconstruct_tasks(folder, wanted, measurer, seed, ct)
        made = [replace(task, keeps_scan=True) for task in made]
        for _, number, image in reconstruct_here(made, progress):
            if len(wanted) * image.values.nbytes < MOST_HELD_BYTES:
                yield number, SampleTask(folder, number, measurer, image)
            else:
                write_image(folder.image(number), image, sample=number)
                yield number, SampleTask(folder, number, measurer)

    if kind == Input.SCAN:
        opened = open_scan(path, protocol, position=given.get("PatientPosition"))
        scan = opened.scan
        own = merged({"PatientPosition": scan.geometry.patient_position, **scan.identity}, given)
        origin, scan = "simulated" if scan.simulated else "measured", replace(scan, identity=own)
        prepare, notes = partial(tasks, scan=scan), list(opened.notes)
        if (used := len(scan.projections)) < (views := len(opened.whole.projections)):
            notes.append(f"{used} of the scan's {views} views were used.")
        return ImageCase([scan_digest(scan)], origin, len(numbers), prepare, own, notes)

    ct = read_full_ct(path)
    ct = replace(ct, identity=merged(ct.identity, given))

    def rehearse(folder: SampleFolder) -> Tasks:
        if not protocol.truth.is_full_scan:  # else the CT's values are not the truth
            whole = PatientData(ct.volume, identity=ct.identity)
            truth = measurer.measure_into(folder, Role.TRUTH, whole)
            if truth.refusal:
                raise AnatomyError(truth.refusal)
        span_mm = treated_span_mm(folder, ct.identity, protocol)
        return tasks(folder, simulate_scan(ct, protocol, seed, span_mm=span_mm), path)

    return ImageCase([ct.volume.digest()], "simulated", len(numbers), rehearse, ct.identity)


def _reconstructions(path: Path, measurer: Measurer, given: Identity) -> ImageCase:
    exports = ready_exports(path, measurer.protocol)
    found = ready_patient(exports)
    if found.false_truth:
        raise UserError(found.false_truth)
    digests, own = found.digests, found.identity
    kind, seen = "unknown", None
    if (path / ENSEMBLE).is_file() and not measurer.protocol.brings_samples:
        origin = ENSEMBLE_FORMAT.read(path / ENSEMBLE)
        with damage_reported(path / ENSEMBLE):
            if "files" in origin:  # version 1 has no checksums
                check_unchanged(path, SAMPLE_FILES, origin["files"])
            changes = differences(
                measurer.protocol.process(),
                origin["process"],
                Step.SAMPLES,
                not origin["simulated"],
            )
            if changed := "; ".join(changes) or origin["departure"]:
                raise MismatchError(
                    "These samples were not made as the cohort's were: "
                    f"{changed.rstrip('.')}. Bound the scan itself."
                )
            digests, kind = [origin["digest"]], "simulated" if origin["simulated"] else "measured"
            own = origin["identity"]
            seen = from_mapping(FieldOfView(), origin["field_of_view"], ENSEMBLE)

    def tasks(folder: SampleFolder) -> Tasks:
        for number, export in exports.items():
            yield number, ReadyTask(folder, number, measurer, export, seen, merged(own, given))

    return ImageCase(
        digests, kind, len(numbered(exports)), tasks, merged(own, given), seen=seen, is_ready=True
    )
