"""A result: one patient's folder of samples and intervals, with a copy of the calibration."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from ConformalBoundsLib.formats.files import Json, JsonFormat, damage_reported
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
    provenance: Json

    @property
    def samples(self) -> SampleFolder:
        return SampleFolder(self.folder)

    @property
    def numbers(self) -> list[int]:
        return sorted(next(iter(self.case.values.values())))

    @property
    def has_images(self) -> bool:
        """A table has none, and nor have structures and doses that came without their CT."""
        return bool(self.case.traits)

    def commissioned_answer(self) -> Answer:
        return self.answer(self.calibration.alpha, self.calibration.method)

    def answer(self, alpha: float | None = None, method: str | None = None) -> Answer:
        alpha = self.alpha if alpha is None else alpha
        choice = alpha, method or self.method
        if choice not in self._answers:
            self._answers[choice] = answer(self.calibration, self.case, *choice, self.limits)
        return self._answers[choice]

    @cached_property
    def _answers(self) -> dict[tuple[float, str], Answer]:
        return {}


def is_result(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def save_result(result: Result) -> None:
    save_calibration(result.folder / CALIBRATION, result.calibration)
    FORMAT.write(
        result.folder / MANIFEST,
        {
            "provenance": result.provenance,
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
        return Result(
            folder,
            calibration,
            Case(values, **case),
            asked["alpha"],
            asked["method"],
            content["limits"],
            content["provenance"],
        )
