"""Finding the CT series in a folder, and stacking its slices where their headers put them."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.volume_files import VolumeFile
from ConformalBoundsLib.volume import Array

MANUFACTURER = "ConformalBounds"
FILE_LIST = "dicom-files.txt"  # in a folder, it stands for the files that it names
IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "FrameOfReferenceUID"),
)
MOST_SLICE_MISPLACEMENT = 0.1  # of the spacing


def headers(path: Path) -> Iterator[pydicom.FileDataset]:
    """The header of a DICOM file, or of each one in and below a folder.

    Other files are passed over.
    """
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    if (path / FILE_LIST).is_file():
        files += map(Path, (path / FILE_LIST).read_text(encoding="utf-8").splitlines())
    for file in files:
        if not file.is_file() or file.name.startswith("."):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                yield pydicom.dcmread(file, stop_before_pixels=True)
        except InvalidDicomError:
            continue
        except (EOFError, ValueError, NotImplementedError) as error:
            raise UserError(f"{file} is a damaged DICOM file. Export the series again.") from error


def identity_of(header: pydicom.Dataset) -> dict[str, str]:
    return {key: str(header.get(key)) for key in (*IDENTITY, "PatientPosition") if header.get(key)}


def _is_ct_slice(header: pydicom.Dataset) -> bool:
    placed = "ImagePositionPatient" in header and "ImageOrientationPatient" in header
    scout = "LOCALIZER" in header.get("ImageType", "")
    capture = header.get("SOPClassUID") == pydicom.uid.SecondaryCaptureImageStorage
    return header.get("Modality") == "CT" and placed and not scout and not capture


class Series:
    """The one CT series of a folder."""

    def __init__(self, folder: Path) -> None:
        found = list(headers(folder))
        by_series: dict[str, dict[str, pydicom.FileDataset]] = defaultdict(dict)
        for header in filter(_is_ct_slice, found):
            # Keyed by instance, so that a second copy of a file counts once.
            instance = header.get("SOPInstanceUID") or str(header.filename)
            by_series[header.get("SeriesInstanceUID", "")][instance] = header
        stacks = [list(slices.values()) for slices in by_series.values() if len(slices) > 1]
        if not stacks:
            kinds = ", ".join(sorted({str(header.get("Modality", "other")) for header in found}))
            raise UserError(
                f"{folder} holds no CT series of two or more slices"
                f"{f' (its DICOM files are: {kinds})' if kinds else ''}. "
                "Name a CT's folder or file."
            )
        if len(stacks) > 1:
            listing = "; ".join(
                f"number {s[0].get('SeriesNumber')} '{s[0].get('SeriesDescription', '')}', "
                f"{len(s)} slices"
                for s in stacks
            )
            raise UserError(
                f"{folder} holds {len(stacks)} CT series: {listing}. "
                "Put the one to use in a folder of its own."
            )
        self._slices, self.placement = _stacked(stacks[0], folder)
        first = self._slices[0]
        self.identity = identity_of(first)
        self.is_sample = first.get("Manufacturer") == MANUFACTURER
        self.note = str(first.get("SeriesDescription", ""))

    def values(self) -> Array:
        """The voxels as [column, row, slice], each slice with its own rescaling applied."""
        planes = [
            VolumeFile(Path(str(s.filename))).values()[..., 0].astype(np.float32)
            for s in self._slices
        ]
        return np.stack(planes, axis=2)


def _stacked(
    slices: list[pydicom.FileDataset], folder: Path
) -> tuple[list[pydicom.FileDataset], Placement]:
    try:
        layouts = np.array(
            [[*s.ImageOrientationPatient, *s.PixelSpacing, s.Columns, s.Rows] for s in slices],
            float,
        )
        positions = np.array([s.ImagePositionPatient for s in slices], float)
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"A slice in {folder} has an incomplete header. Export the series again."
        ) from error
    if np.ptp(layouts, axis=0).max() > 1e-3:
        raise UserError(
            f"The slices in {folder} differ in size or orientation. Export the axial series alone."
        )
    across, down, (row_mm, column_mm, columns, rows) = np.split(layouts[0], [3, 6])
    heights = positions @ np.cross(across, down)
    order = np.argsort(heights)
    positions, gaps = positions[order], np.diff(heights[order])
    # The step follows the positions, not the slices' normal: with a tilted gantry the two differ.
    step = (positions[-1] - positions[0]) / len(gaps)
    misplaced = np.linalg.norm(
        positions - positions[0] - np.arange(len(slices))[:, None] * step, axis=1
    )
    if gaps.min() < 1e-3:
        raise UserError(
            f"Two slices in {folder} lie at one position. Export one phase or acquisition alone."
        )
    if misplaced.max() > MOST_SLICE_MISPLACEMENT * gaps.mean():
        raise UserError(
            f"The slices in {folder} are {gaps.min():.3g} to {gaps.max():.3g} mm apart: a slice is "
            "missing, or the spacing is uneven. Export the whole series at one spacing."
        )
    steps = np.column_stack([across * column_mm, down * row_mm, step])
    return [slices[i] for i in order], Placement(
        (int(columns), int(rows), len(slices)), steps, positions[0]
    )
