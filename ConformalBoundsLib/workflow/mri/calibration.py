"""An MRI calibration: each subject's loss at every λ, with no images, names or IDs."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.conformal.risk import check_risk, smallest_safe, units_needed
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.formats.settings import from_mapping
from ConformalBoundsLib.mri.settings import Sampling

FORMAT = JsonFormat("MRI calibration", 3)


@dataclass(frozen=True, kw_only=True)
class RiskSettings:
    """The risk level, and the mask and acceleration that it holds for.

    `coils` is the number that magnitude volumes are scanned with. Without it, each draws its own.
    """

    gamma: float = 0.05
    delta: float = 0.1
    bound: str = "wsr"
    region: str = "anatomy"
    sampling: Sampling = Sampling()  # noqa: RUF009 (it is frozen)
    coils: int | None = None

    def check_count(self, subjects: int) -> None:
        check_risk(self.gamma, self.delta)
        if subjects < (needed := units_needed(self.gamma, self.delta, self.bound)):
            raise UserError(
                f"γ = {self.gamma:g} with δ = {self.delta:g} needs at least {needed} subjects, and "
                f"there are {subjects}. A subject's slices count as one. Add subjects, or raise γ."
            )


@dataclass(frozen=True)
class MriCalibration:
    """`subjects` are digests, in the random order in which the bound takes their `losses`.

    `kspace` is simulated, measured or mixed. `sides` is the range of the images' longer side.
    `coils` has each number of coils that a measured subject had. Version 1 has none.
    """

    terms: RiskSettings
    model: str
    kspace: str
    sides: list[int]
    subjects: list[str]
    lambdas: list[float]
    losses: list[list[float]]
    coils: list[int] = field(default_factory=list)

    def lambda_for(self, gamma: float, delta: float) -> float:
        replace(self.terms, gamma=gamma, delta=delta).check_count(len(self.subjects))
        index = smallest_safe(np.array(self.losses), gamma, delta, self.terms.bound)
        if index is None:
            raise UserError(
                f"No width keeps the risk under γ = {gamma:g}: some subjects' errors are far "
                "beyond the predicted ones. Add subjects, raise γ, or train on subjects like these."
            )
        return self.lambdas[index]


def save_mri_calibration(path: Path, calibration: MriCalibration) -> None:
    FORMAT.write_sealed(path, asdict(calibration))


def load_mri_calibration(path: Path) -> MriCalibration:
    content = FORMAT.read_sealed(path)
    with damage_reported(path):
        given = content.pop("terms")
        terms = from_mapping(RiskSettings(coils=given.pop("coils", None)), given, str(path))
        return MriCalibration(terms=terms, **content)
