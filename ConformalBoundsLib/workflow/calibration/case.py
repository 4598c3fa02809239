"""What is known of a new patient, as a result stores it."""

from dataclasses import dataclass, field

from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.workflow.protocol.fingerprint import Process


@dataclass(frozen=True)
class Edit:
    """A clinician's correction, and the samples' values after it.

    `folder` lies in the result's, and `files` has its checksums. `source` is the name of the given
    file. With no `structures`, that changed nothing. `settled` has the checksums of label maps
    whose changes by hand this edit applies or replaces.
    """

    source: str
    settled: list[str]
    structures: list[str]
    notes: list[str]
    folder: str = ""
    values: dict[str, dict[int, float]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """What is known of a new patient once their samples are measured.

    `values` is by metric, then sample number. `scan` is simulated, measured or unknown. `truth` is
    known when the scan was simulated from a full CT. A table has neither `scan` nor `process`.
    With any `doubts` about the image, contours or dose, no limit counts as met. `missing` says why
    a metric has no value, and `cuts` are its ends that lie inside the lungs.
    `seen` is the field of view of ready reconstructions, whose result holds no scan.
    `own_plan` is an `OwnPlan`, if the clinic's plan was recalculated.
    """

    values: dict[str, dict[int, float]]
    digests: list[str]
    scan: str | None = None
    process: Process | None = None
    truth: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    functions_digest: str | None = None
    traits: dict[str, float] = field(default_factory=dict)
    identity: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    cuts: list[str] = field(default_factory=list)
    seen: Json | None = None
    edit: Edit | None = None
    own_plan: Json | None = None
