"""What a user asks of `bound`, and what every kind of case makes of that."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ConformalBoundsLib import __version__
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.calibration.case import Case
from ConformalBoundsLib.workflow.folders.output_kinds import RESULT
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.folders.scratch import temporary
from ConformalBoundsLib.workflow.folders.staging import Output, staged

if TYPE_CHECKING:
    from ConformalBoundsLib.workflow.pipeline.measure import Measurer


@dataclass(frozen=True, kw_only=True)
class Request:
    """α and method default to the commissioned ones. With no `out`, nothing is kept.

    `structures` is a file of contours that a clinician has corrected. With a `plan`, it has the
    plan's own contours, and `dose` is the planning system's, to compare with.
    """

    out: Output | None = None
    alpha: float | None = None
    method: str | None = None
    limits: Sequence[str] = ()
    seed: int = 0
    side: str | None = None
    functions: Path | None = None
    structures: Path | None = None
    plan: Path | None = None
    dose: Sequence[Path] = ()
    registration: Path | None = None
    identity: Identity = field(default_factory=dict)
    device: str = "auto"


def destination(out: Output | None) -> AbstractContextManager[Path]:
    return staged(out, RESULT) if out else temporary()


def new_result(folder: Path, calibration: Calibration, case: Case, request: Request) -> Result:
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return Result(
        folder,
        calibration,
        case,
        calibration.alpha if request.alpha is None else request.alpha,
        request.method or calibration.method,
        list(request.limits),
        {"program": __version__, "made": made, "seed": request.seed},
    )


def measurer_for(calibration: Calibration, request: Request) -> "Measurer":
    protocol = calibration.protocol_for_images()
    # Imported here so that tables and stored results are answered without numba.
    from ConformalBoundsLib.metrics.functions import functions_for
    from ConformalBoundsLib.workflow.pipeline.measure import Measurer

    functions = functions_for(protocol.metrics, request.functions)
    calibration.check_functions(functions.digest if functions else None)
    return Measurer(protocol, functions, device=request.device)
