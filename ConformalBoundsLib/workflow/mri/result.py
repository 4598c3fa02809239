"""An MRI result. Its reconstruction and predicted error answer any γ and δ at once."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ConformalBoundsLib.formats.checksums import check_unchanged, checksums, foreign_file
from ConformalBoundsLib.formats.files import Json, JsonFormat, damage_reported
from ConformalBoundsLib.formats.images import noted
from ConformalBoundsLib.formats.inputs import MANIFESTS, Input
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.volume_files import VolumeFile, write_volume_file
from ConformalBoundsLib.mri.region import region_of
from ConformalBoundsLib.volume import Array, Grid, Volume, triple
from ConformalBoundsLib.workflow.folders.mri_files import MRI_FILES, MRI_SHOWN, MRI_STORED
from ConformalBoundsLib.workflow.folders.result import CALIBRATION
from ConformalBoundsLib.workflow.mri import calibration as calibrations

FORMAT = JsonFormat("MRI result", 3)
MANIFEST = MANIFESTS[Input.MRI_RESULT]


@dataclass(frozen=True)
class MriCase:
    """`kspace` is simulated or measured. `is_oriented` says whether the axes are the patient's.

    The volumes' point p lies at `axes` · p in the patient. A simulated case has no `coils`, nor has
    one of version 1.
    """

    digest: str
    kspace: str
    is_oriented: bool
    name: str
    identity: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    coils: int | None = None
    axes: list[list[float]] = field(default_factory=lambda: np.eye(3).tolist())


@dataclass(frozen=True, eq=False)
class MriResult:
    calibration: calibrations.MriCalibration
    case: MriCase
    gamma: float
    delta: float
    image: Volume
    error: Volume
    reference: Volume | None

    @cached_property
    def factor(self) -> float:
        """λ."""
        return self.calibration.lambda_for(self.gamma, self.delta)

    @property
    def caveats(self) -> list[str]:
        case, known = self.case, self.calibration.coils
        if case.kspace != self.calibration.kspace:
            return [
                f"This k-space is {case.kspace}, but the calibration's was "
                f"{self.calibration.kspace}. Simulation is not a scanner: the guarantee needs "
                "subjects who were acquired as this one was."
            ]
        if case.kspace == "simulated" or case.coils in (None, *known):
            return []
        if not known:
            return [
                "The calibration does not say how many coils its subjects had. Calibrate again."
            ]
        return [
            f"The number of coils is {case.coils}, but the calibration's subjects had "
            f"{' or '.join(map(str, known))}. Calibrate on subjects with this coil."
        ]

    @property
    def exploratory(self) -> bool:
        terms = self.calibration.terms
        return (self.gamma, self.delta) != (terms.gamma, terms.delta)

    @cached_property
    def region(self) -> np.ndarray:
        return region_of(self.image.values, self.calibration.terms.region)

    def volumes(self) -> dict[str, Volume]:
        """The uncertainty is half an interval's width."""
        image, half = self.image.values, np.float32(self.factor) * self.error.values
        shown = zip(MRI_SHOWN, (image, image - half, image + half, half), strict=True)
        return {name: Volume(values, self.image.grid) for name, values in shown}

    @property
    def risk(self) -> float | None:
        if self.reference is None:
            return None
        ratios = np.abs(self.reference.values - self.image.values) / self.error.values
        return float(np.mean(ratios[self.region] > self.factor))

    def as_json(self) -> Json:
        terms = self.calibration.terms
        return {
            "lambda": self.factor,
            "gamma": self.gamma,
            "delta": self.delta,
            **({} if self.reference is None else {"risk": self.risk}),
            "region": terms.region,
            **asdict(terms.sampling),
            "subjects": len(self.calibration.subjects),
            "simulated": self.case.kspace == "simulated",
            "exploratory": self.exploratory,
            "guarantee": not self.caveats,
            "why_no_guarantee": self.caveats,
            "notes": self.case.notes,
        }


def write_mr_image(path: Path, volume: Volume, axes: ArrayLike, note: str) -> None:
    grid, turn = volume.grid, np.asarray(axes)
    placement = Placement(grid.shape, turn * grid.spacing_mm, turn @ grid.origin_mm)
    write_volume_file(path, volume.values.astype(np.float32), placement, noted(note))


def along_axes(values: Array, spacing_mm: Array, origin_mm: Array, axes: ArrayLike) -> Volume:
    """A stored volume, whose origin is in LPS, on a grid that runs along the case's axes."""
    origin = triple(np.linalg.solve(np.asarray(axes, float), origin_mm))
    return Volume(values, Grid(values.shape, triple(spacing_mm), origin))


def save_mri_result(folder: Path, result: MriResult) -> None:
    volumes = *result.volumes().values(), result.error, result.reference
    for name, volume in zip(MRI_STORED, volumes, strict=True):
        if volume is not None:
            note = f"{name}, from {result.case.kspace} k-space"
            write_mr_image(folder / f"{name}.nrrd", volume, result.case.axes, note)
    calibrations.save_mri_calibration(folder / CALIBRATION, result.calibration)
    content = {"intervals": result.as_json(), "case": asdict(result.case)}
    FORMAT.write(folder / MANIFEST, content | {"files": checksums(folder, MRI_FILES)})


def load_mri_result(folder: Path) -> MriResult:
    def volume(name: str) -> Volume:
        file = VolumeFile(folder / f"{name}.nrrd")
        spacing_mm = np.linalg.norm(file.placement.steps_mm, axis=0)
        return along_axes(file.values(), spacing_mm, file.placement.origin_mm, case.axes)

    content = FORMAT.read(folder / MANIFEST)
    with damage_reported(folder / MANIFEST):
        if "files" in content:  # version 1 has no checksums
            check_unchanged(folder, MRI_FILES, content["files"])
        asked, case = content["intervals"], MriCase(**content["case"])
        result = MriResult(
            calibrations.load_mri_calibration(folder / CALIBRATION),
            case,
            asked["gamma"],
            asked["delta"],
            volume("reconstruction"),
            volume("predicted-error"),
            volume("reference") if "risk" in asked else None,
        )
    if any(own and own.grid != result.image.grid for own in (result.error, result.reference)):
        raise foreign_file(folder / "reconstruction.nrrd")
    return result
