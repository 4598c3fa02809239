"""The units of work. Each is seeded, so its outcome is the same in any process and order."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.checksums import checksum
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.scans.folder import stored_scan, write_scan
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.execution.devices import choose_device
from ConformalBoundsLib.workflow.folders.samples import Measurements, SampleFolder
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import treated_span_mm
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData, read_patient_data
from ConformalBoundsLib.workflow.protocol.settings import Protocol


@dataclass(frozen=True)
class ReconstructTask:
    """Reconstruct samples of the folder's scan or, with `ct`, of a new scan of that CT."""

    folder: SampleFolder
    numbers: tuple[ImageKey, ...]
    protocol: Protocol
    seed: int
    device: str
    ct: Path | None = None
    keeps_scan: bool = False

    def __call__(self) -> None:
        for number, sample in self.samples():
            write_image(self.folder.image(number), sample, sample=number)

    def samples(self) -> Iterator[tuple[ImageKey, Volume]]:
        from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
        from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan

        if self.ct:
            ct = read_image(self.ct)
            span_mm = treated_span_mm(self.folder, ct.identity, self.protocol)
            scan = simulate_scan(ct, self.protocol, self.seed, self.numbers[0], span_mm=span_mm)
            if self.keeps_scan:
                write_scan(self.folder.scan_of(self.numbers[0]), scan)
        else:
            scan = stored_scan(self.folder.scan)
        device = choose_device(self.device).name
        samples = reconstruct_samples(scan, self.protocol, self.seed, self.numbers, device=device)
        return zip(self.numbers, samples, strict=True)


def reconstruct_tasks(
    folder: SampleFolder,
    numbers: Iterable[ImageKey],
    measurer: Measurer,
    seed: int,
    ct: Path | None,
) -> list[ReconstructTask]:
    """Tasks for the missing samples. The samples of one scan share a task, and their early fit."""
    protocol, device = measurer.protocol, measurer.device
    missing = tuple(
        n for n in numbers if not (folder.image(n).exists() or measurer.stored(folder, n))
    )
    if protocol.ensemble.kind == "single-scan":
        return [ReconstructTask(folder, missing, protocol, seed, device)] if missing else []
    return [
        ReconstructTask(folder, (n,), protocol, seed, device, None if n == Role.AS_MEASURED else ct)
        for n in missing
    ]


def reconstruct_here(
    tasks: Sequence[ReconstructTask], progress: Progress
) -> Iterator[tuple[SampleFolder, ImageKey, Volume]]:
    """The tasks' samples, made in this process with all the cores or the GPU. None is stored."""
    total = sum(len(task.numbers) for task in tasks)
    progress("Reconstructions", 0, total)
    samples = ((task.folder, *sample) for task in tasks for sample in task.samples())
    for done, sample in enumerate(samples, start=1):
        yield sample
        progress("Reconstructions", done, total)


@dataclass(frozen=True)
class SampleTask:
    """Measure a sample of the folder's scan. Without `image`, the folder has that too."""

    folder: SampleFolder
    number: ImageKey
    measurer: Measurer
    image: Volume | None = None

    def __call__(self) -> Measurements:
        if record := self.measurer.stored(self.folder, self.number):
            return record
        file = self.folder.image(self.number)
        if self.image and self.measurer.keeps_files:
            write_image(file, self.image, sample=self.number)
        image, scan = self.image or read_image(file).volume, self.folder.scan
        seen, identity = _about_scan(scan, digest_of_files(Export(scan)))
        given = PatientData(image, seen=seen, identity=identity, is_from_scan=True)
        return self.measurer.measure_into(self.folder, self.number, given)


@lru_cache(maxsize=2)
def _about_scan(folder: Path, digest: str) -> tuple[FieldOfView, Identity]:
    """A scan is read once for all its samples."""
    scan = stored_scan(folder)
    return scan.field_of_view, scan.identity


@dataclass(frozen=True)
class ReadyTask:
    """Measure a reconstruction from another program, with any structures and dose that it has."""

    folder: SampleFolder
    number: ImageKey
    measurer: Measurer
    export: Export
    seen: FieldOfView | None = None
    identity: Identity = field(default_factory=dict)  # of the scan, for files that state none

    def __call__(self) -> Measurements:
        source = digest_of_files(self.export)
        if record := self.measurer.stored(self.folder, self.number, source):
            return record
        given = replace(
            read_patient_data(self.export), seen=self.seen, is_from_scan=self.seen is not None
        )
        given = replace(given, identity=given.identity or self.identity)
        if given.is_illustration:
            raise UserError(
                f"{self.export.image} is a steered or pixel-wise volume, "
                "which is no sample and no truth. Take it out."
            )
        if given.image is not None and self.number != Role.TRUTH:
            write_image(self.folder.image(self.number), given.image, sample=self.number)
        return self.measurer.measure_into(self.folder, self.number, given, source)


def digest_of_files(export: Export) -> str:
    digest = hashlib.sha256()
    for path in filter(None, (export.image, export.structures, *export.dose)):
        for file in sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]:
            digest.update(bytes.fromhex(checksum(file)))
    return digest.hexdigest()
