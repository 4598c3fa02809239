"""Read a dose in Gy from an RTDOSE or a volume file, and write one as a volume file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydicom
import scipy

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats import volume_files
from ConformalBoundsLib.formats.dicom.files import dicom_object, modality_of
from ConformalBoundsLib.formats.dicom.series import identity_of
from ConformalBoundsLib.formats.doses.scopes import Scope, scope_of
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.volume import Array, Volume

HIGHEST_GY = 500


@dataclass(frozen=True, eq=False)
class Dose:
    """One file's dose. It is known only inside `placement`, which may be oblique."""

    path: Path
    gy: Volume
    placement: Placement
    scope: Scope = field(default_factory=Scope)
    identity: dict[str, str] = field(default_factory=dict)


def is_dose_file(path: Path) -> bool:
    """Whether a file is a dose. A CT has negative values."""
    if volume_files.is_volume_file(path):
        return bool(volume_files.VolumeFile(path).values().min() > -1)
    return path.name.lower().endswith(volume_files.DOSE_SUFFIX) or modality_of(path) == "RTDOSE"


def read_dose(path: Path) -> Dose:
    if volume_files.is_volume_file(path) or path.name.lower().endswith(volume_files.DOSE_SUFFIX):
        file = volume_files.VolumeFile(path)
        gy = file.placement.dose_in_patient(file.values().astype(np.float32))
        dose = Dose(path, gy, file.placement)
    else:
        with dicom_object(path) as dataset:
            _check_kind(dataset, path)
            scope, (values, placement) = scope_of(dataset, path), _rtdose(dataset, path)
            gy = placement.dose_in_patient(values)
            dose = Dose(path, gy, placement, scope, identity_of(dataset))
    low, high = dose.gy.values.min(), dose.gy.values.max()
    if not (low >= -1e-3 and high <= HIGHEST_GY):
        raise UserError(
            f"{path} runs from {low:g} to {high:g}, which is not a dose in Gy. "
            "Export it in Gy, not cGy."
        )
    return dose


def _check_kind(dataset: pydicom.Dataset, path: Path) -> None:
    if dataset.Modality != "RTDOSE":
        raise UserError(f"{path} is a DICOM {dataset.Modality}. The dose must be an RTDOSE.")
    if dataset.DoseUnits.upper() != "GY":
        raise UserError(f"{path} is in {dataset.DoseUnits.lower()} units. Export the dose in Gy.")
    if dataset.get("DoseType") == "ERROR" or "PixelData" not in dataset:
        raise UserError(
            f"{path} holds no dose grid, but a difference or histograms. Export the 3D dose."
        )


def _rtdose(dataset: pydicom.Dataset, path: Path) -> tuple[Array, Placement]:
    across, down = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
    origin, normal = np.array(dataset.ImagePositionPatient, float), np.cross(across, down)
    offsets = np.atleast_1d(np.array(dataset.GridFrameOffsetVector, float))
    if len(offsets) < 2:
        raise UserError(f"{path} holds one plane of dose. Export the 3D dose.")
    if abs(offsets[0]) > 1e-3:
        # Offsets that do not start at 0 are the z positions of the frames.
        if abs(offsets[0] - origin[2]) > 0.01 or abs(normal[2]) < 0.9999:
            raise UserError(
                f"The frame offsets of {path} start neither at 0 nor at its z position. "
                "Export it again."
            )
        offsets = (offsets - origin[2]) * normal[2]
    values = (dataset.pixel_array * float(dataset.DoseGridScaling)).astype(np.float32).T
    values, step = _evenly_spaced(values, offsets, path)
    row_mm, column_mm = map(float, dataset.PixelSpacing)
    steps = np.column_stack([across * column_mm, down * row_mm, normal * step])
    return values, Placement(values.shape, steps, origin)


def _evenly_spaced(values: Array, offsets: Array, path: Path) -> tuple[Array, float]:
    gaps = np.diff(offsets) * np.sign(offsets[-1])
    if values.shape[2] != len(offsets) or gaps.min() <= 0:
        raise UserError(
            f"The frame offsets of {path} do not describe its frames in order. Export it again."
        )
    if np.abs(offsets - np.linspace(0, offsets[-1], len(offsets))).max() > 0.05:
        even = np.linspace(0, gaps.sum(), round(gaps.sum() / max(gaps.min(), 0.5)) + 1)
        line = scipy.interpolate.make_interp_spline(np.abs(offsets), values, k=1, axis=2)
        values = line(even).astype(np.float32)
    return values, float(offsets[-1] / (values.shape[2] - 1))


def write_dose(path: Path, dose_gy: Volume) -> None:
    """The dose is rounded to 1/1024 Gy, so that the file compresses well."""
    values = (np.rint(dose_gy.values * 1024) / 1024).astype(np.float32)
    volume_files.write_volume_file(path, values, volume_files.placement_of(dose_gy.grid))
