"""The units of work: one sample of one patient, in any process and order."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.exports import Export
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.scans import read_scan
from ConformalBoundsLib.workflow.assessment import Assessor
from ConformalBoundsLib.workflow.findings import Given, read_given
from ConformalBoundsLib.workflow.samples import AS_MEASURED, TRUTH, Record, SampleFolder


@dataclass(frozen=True)
class SampleTask:
    """Reconstruct and measure.

    The folder holds the scan; a repeat-scan ensemble needs the CT too.
    """

    folder: SampleFolder
    number: int
    assessor: Assessor
    seed: int
    ct: Path | None = None

    def __call__(self) -> Record:
        if record := self.assessor.stored(self.folder, self.number):
            return record
        path, scan = self.folder.image(self.number), read_scan(self.folder.scan)
        if not path.exists():
            self._reconstruct(scan, path)
        given = Given(read_image(path).volume, seen=scan.field_of_view)
        return self.assessor.assess_into(self.folder, self.number, given)

    def _reconstruct(self, scan: Scan, path: Path) -> None:
        from ConformalBoundsLib.workflow.acquisition import reconstruct_sample, simulate_scan

        protocol = self.assessor.protocol
        if self.number == AS_MEASURED:
            protocol = replace(protocol, ensemble=replace(protocol.ensemble, samples=1))
        elif self.ct and protocol.ensemble.kind == "repeat-scan":
            scan = simulate_scan(read_image(self.ct), protocol, self.seed, self.number)
        write_image(
            path,
            reconstruct_sample(scan, protocol, self.seed, max(self.number, 1)),
            sample=self.number,
        )


@dataclass(frozen=True)
class ReadyTask:
    """Measure a reconstruction that was made already, with whatever came with it."""

    folder: SampleFolder
    number: int
    assessor: Assessor
    export: Export
    seen: FieldOfView | None = None

    def __call__(self) -> Record:
        source = _digest_of_files(self.export)
        if record := self.assessor.stored(self.folder, self.number, source):
            return record
        given = replace(read_given(self.export), seen=self.seen)
        if given.image is not None and self.number != TRUTH:
            write_image(self.folder.image(self.number), given.image, sample=self.number)
        return self.assessor.assess_into(self.folder, self.number, given, source)


def _digest_of_files(export: Export) -> str:
    digest = hashlib.sha256()
    for path in filter(None, vars(export).values()):
        for file in sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]:
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
