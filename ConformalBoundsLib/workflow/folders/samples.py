"""A patient's files in a study, a result or the output of `reconstruct`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json, JsonFormat, damage_reported
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.tables.rows import Rows
from ConformalBoundsLib.workflow.calibration.cohort_range import typical
from ConformalBoundsLib.workflow.calibration.reasons import without_repeats

Item = TypeVar("Item")
RECORD = JsonFormat("measurements", 2)
SEEN = "samples-were-measured"  # an empty file, left where those samples were discarded
EDIT_FOLDERS = "edit-" + "[0-9a-f]" * 6
_SUFFIXES = (".nrrd", ".seg.nrrd", ".shares.nrrd", ".dose.nrrd", ".plan.json", ".json", ".scan")
SAMPLE_FILES = [f"sample-{'[0-9]' * digits}{suffix}" for digits in (2, 3) for suffix in _SUFFIXES]
MEASURED_FILES = [  # all that a patient's scan and its measurement make
    *SAMPLE_FILES,
    *(role + suffix for role in (Role.TRUTH, Role.AS_MEASURED) for suffix in _SUFFIXES[1:]),
    *("as-measured.nrrd", "majority-vote.seg.nrrd", "scan", "treatment"),
]


@dataclass(frozen=True)
class Measurements:
    """One image's metrics, or why the automatic rule refused it.

    `recipe` lists the metrics that were asked for. `source` identifies the image's files.
    """

    values: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    refusal: str | None = None
    recipe: list[str] = field(default_factory=list)
    source: str = ""
    traits: dict[str, float] = field(default_factory=dict)
    histograms: dict[str, list[list[float]]] = field(default_factory=dict)  # rows of Gy and %
    missing: dict[str, str] = field(default_factory=dict)  # why a metric has no value
    cuts: list[str] = field(default_factory=list)  # the ends of the scan that lie inside the lungs
    own_plan: Json | None = None  # an `OwnPlan`, for the truth and the first sample


@dataclass(frozen=True)
class SampleFolder:
    path: Path

    @property
    def scan(self) -> Path:
        return self.path / "scan"

    @property
    def treatment(self) -> Path:
        """Copies of the clinic's plan, structures, dose and registration."""
        return self.path / "treatment"

    @property
    def majority_vote(self) -> Path:
        return self.path / "majority-vote.seg.nrrd"

    def _file(self, key: ImageKey, suffix: str) -> Path:
        return self.path / ((key if isinstance(key, Role) else f"sample-{key:02d}") + suffix)

    def scan_of(self, key: ImageKey) -> Path:
        """In a repeat-scan result, each sample has a scan of its own."""
        return self._file(key, ".scan")

    def image(self, key: ImageKey) -> Path:
        return self._file(key, ".nrrd")

    def segmentation(self, key: ImageKey) -> Path:
        return self._file(key, ".seg.nrrd")

    def shares(self, key: ImageKey) -> Path:
        return self._file(key, ".shares.nrrd")

    def dose(self, key: ImageKey) -> Path:
        return self._file(key, ".dose.nrrd")

    def plan(self, key: ImageKey) -> Path:
        """The reference plan that was laid on this image. The clinic's own is kept once."""
        return self._file(1 if self.treatment.is_dir() else key, ".plan.json")

    def record_file(self, key: ImageKey) -> Path:
        return self._file(key, ".json")

    def has_measured_samples(self) -> bool:
        return (self.path / SEEN).exists() or any(self.path.glob("sample-*.json"))

    def record(self, key: ImageKey) -> Measurements | None:
        path = self.record_file(key)
        if not path.exists():
            return None
        with damage_reported(path):
            return Measurements(**RECORD.read(path))

    def intact_record(self, key: ImageKey) -> Measurements | None:
        """None if the file is missing or damaged."""
        try:
            return self.record(key)
        except UserError:
            return None

    def save_record(self, key: ImageKey, record: Measurements) -> None:
        RECORD.write(self.record_file(key), asdict(record))


class EditFolder(SampleFolder):
    """A result's contours, doses and metrics after an edit. The images stay in the result's own."""

    def image(self, key: ImageKey) -> Path:
        return SampleFolder(self.path.parent).image(key)


def image_keys(samples: int) -> list[ImageKey]:
    return [Role.TRUTH, *range(1, samples + 1)]


def numbered(by_key: Mapping[ImageKey, Item]) -> dict[int, Item]:
    """The samples alone."""
    return {key: item for key, item in by_key.items() if isinstance(key, int)}


def rows_of(records: Mapping[ImageKey, Measurements]) -> Rows:
    """A patient has a metric only if every one of their images has it."""
    truth = records.get(Role.TRUTH, Measurements()).values
    return Rows(truth, {n: record.values for n, record in numbered(records).items()}).complete()


def by_metric(rows: Rows) -> dict[str, dict[int, float]]:
    metrics = next(iter(rows.samples.values()))
    return {
        metric: {n: rows.samples[n][metric] for n in sorted(rows.samples)} for metric in metrics
    }


def from_samples(records: Mapping[ImageKey, Measurements]) -> Measurements:
    """The ensemble's typical traits, with each doubt, cut and missing metric of any sample."""
    samples = numbered(records).values()
    return Measurements(
        doubts=sorted(without_repeats(text for own in samples for text in own.doubts)),
        traits=typical([own.traits for own in samples]),
        missing={name: why for own in records.values() for name, why in own.missing.items()},
        cuts=sorted({end for own in samples for end in own.cuts}),
    )
