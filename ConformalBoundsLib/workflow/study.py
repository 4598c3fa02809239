"""A study's folder: the protocol, the register of patients, the table of metrics and the log."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.formats.typed import from_mapping
from ConformalBoundsLib.workflow.protocol import Process, Protocol
from ConformalBoundsLib.workflow.protocol_files import save_protocol
from ConformalBoundsLib.workflow.samples import SampleFolder

FORMAT = JsonFormat("study", 1)
MANIFEST, TABLE, PATIENTS = "study.json", "metrics.csv", "patients"
INCLUDED = "included"
EXCLUDED_ON_FULL_CT = "excluded on the full CT"
EXCLUDED_BY_RULE = "excluded by the rule that refuses new cases"
REMOVED_LATER = "removed after their samples were seen"


@dataclass(frozen=True)
class Member:
    """A patient who was offered to the study. One whose CT cannot be read has an empty digest."""

    name: str
    digest: str
    state: str = INCLUDED
    reason: str = ""
    samples: int = 0
    scan: str = "simulated"  # or measured; unknown for ready reconstructions
    other_digests: list[str] = field(
        default_factory=list
    )  # of a measured scan, or of a ready sample
    notes: list[str] = field(default_factory=list)
    person: str = ""  # from the DICOM identity, to notice two scans of one patient
    traits: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    folder: Path
    protocol: Protocol
    process: Process
    seed: int
    members: list[Member] = field(default_factory=list)
    complete: bool = False
    functions_digest: str | None = None
    exclusions: dict[str, str] = field(default_factory=dict)  # the physicist's reasons, by name

    def samples(self, digest: str) -> SampleFolder:
        return SampleFolder(self.folder / PATIENTS / digest[:16])

    def in_state(self, state: str) -> list[Member]:
        return [member for member in self.members if member.state == state]

    def log(self, message: str) -> None:
        """The log may be sent to others, so it names patients by digest alone."""
        with (self.folder / "log.txt").open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {message}\n")


def is_study(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def save_study(study: Study) -> None:
    FORMAT.write(study.folder / MANIFEST, {k: v for k, v in asdict(study).items() if k != "folder"})
    save_protocol(study.folder / "protocol.toml", study.protocol)


def load_study(folder: Path) -> Study:
    content = FORMAT.read(folder / MANIFEST)
    with damage_reported(folder / MANIFEST):
        content["protocol"] = from_mapping(Protocol(), content["protocol"], str(folder / MANIFEST))
        content["members"] = [Member(**member) for member in content["members"]]
        return Study(folder, **content)
