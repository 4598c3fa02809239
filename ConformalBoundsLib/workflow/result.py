"""A result: one patient's folder of samples and intervals, with a copy of the calibration."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from ConformalBoundsLib import __version__
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.workflow.answers import Answer, Case, answer
from ConformalBoundsLib.workflow.calibration import Calibration, load_calibration, save_calibration
from ConformalBoundsLib.workflow.samples import SampleFolder

FORMAT = JsonFormat("result", 1)
MANIFEST, CALIBRATION = "result.json", "calibration.json"


@dataclass(frozen=True)
class Result:
    """`alpha`, `method` and `limits` are the ones that were asked for when it was made."""

    folder: Path
    calibration: Calibration
    case: Case
    alpha: float
    method: str
    limits: list[str]
    seed: int

    @property
    def samples(self) -> SampleFolder:
        return SampleFolder(self.folder)

    def answer(self, alpha: float | None = None, method: str | None = None) -> Answer:
        alpha = self.alpha if alpha is None else alpha
        return answer(self.calibration, self.case, alpha, method or self.method, self.limits)


def is_result(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def save_result(result: Result) -> None:
    save_calibration(result.folder / CALIBRATION, result.calibration)
    made = datetime.now(UTC).isoformat(timespec="seconds")
    FORMAT.write(
        result.folder / MANIFEST,
        {
            "provenance": {"program": __version__, "made": made, "seed": result.seed},
            "limits": result.limits,
            "intervals": result.answer().as_json(),
            "case": asdict(result.case),
        },
    )


def load_result(folder: Path) -> Result:
    content = FORMAT.read(folder / MANIFEST)
    calibration = load_calibration(folder / CALIBRATION)
    with damage_reported(folder / MANIFEST):
        case, asked = content["case"], content["intervals"]
        values = {
            m: {int(n): float(v) for n, v in by.items()} for m, by in case.pop("values").items()
        }
        seed = content["provenance"]["seed"]
        return Result(
            folder,
            calibration,
            Case(values, **case),
            asked["alpha"],
            asked["method"],
            content["limits"],
            seed,
        )
