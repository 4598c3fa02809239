"""The unit of work: make and measure one sample of one patient, in any process and order."""

from dataclasses import dataclass
from pathlib import Path

from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.scans import read_scan
from ConformalBoundsLib.workflow.assessment import assess_into, stored_record
from ConformalBoundsLib.workflow.protocol import Protocol
from ConformalBoundsLib.workflow.samples import Record, SampleFolder


@dataclass(frozen=True)
class SampleTask:
    """The folder holds the patient's scan already. A repeat-scan ensemble needs the CT as well."""

    folder: SampleFolder
    number: int
    protocol: Protocol
    seed: int
    ct: Path | None = None

    def __call__(self) -> Record:
        if record := stored_record(self.folder, self.number, self.protocol):
            return record
        path = self.folder.image(self.number)
        if not path.exists():
            self._reconstruct(path)
        return assess_into(self.folder, self.number, read_image(path).volume, self.protocol)

    def _reconstruct(self, path: Path) -> None:
        from ConformalBoundsLib.workflow.acquisition import reconstruct_sample, simulate_scan

        if self.ct and self.protocol.ensemble.kind == "repeat-scan":
            scan = simulate_scan(read_image(self.ct), self.protocol, self.seed, self.number)
        else:
            scan = read_scan(self.folder.scan)
        write_image(
            path,
            reconstruct_sample(scan, self.protocol, self.seed, self.number),
            sample=self.number,
        )
