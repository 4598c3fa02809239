"""CTs and samples, in HU, from and to files."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.series import Series, is_dicom
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.roles import ILLUSTRATIONS, ImageKey
from ConformalBoundsLib.formats.volume_files import (
    VolumeFile,
    is_volume_file,
    placement_of,
    volume_files,
    write_volume_file,
)
from ConformalBoundsLib.machine import require_memory
from ConformalBoundsLib.volume import AIR_HU, Array, Volume

SAMPLE_FIELD = "ConformalBounds_Sample"
LOWEST_HU, HIGHEST_HU = -1024, 32767
PADDING = LOWEST_HU - 1
PLAINLY_PADDING = -1500  # noise and streaks may also fall below the lowest HU
NOTE_FIELD, NIFTI_NOTE = "ConformalBounds_Note", "ITK_FileNotes"
ILLUSTRATION_NOTES = ("SYNTHETIC", "pixel-wise")
DICOM_MODALITY = "0008|0060"


@dataclass(frozen=True, eq=False)
class Image:
    """A volume in HU, how its file laid it out, and whose it is where the file says.

    `positions_mm` are those of a DICOM series' slices, which may be uneven. `padding` marks, on the
    file's own voxels, what lay outside the scanner's view.
    """

    volume: Volume
    placement: Placement
    identity: dict[str, str]
    is_sample: bool
    is_illustration: bool = False  # steered or pixel-wise
    positions_mm: Array | None = None
    padding: Array | None = None

    def slices_mm(self, normal: Array) -> Array:
        """The heights of the slices that face this way, if any do."""
        cosines = np.abs(self.placement.normals @ normal)
        axis, placement = int(cosines.argmax()), self.placement
        if cosines[axis] < 1 - 1e-6:
            return np.zeros(0)
        if axis == 2 and self.positions_mm is not None:
            return np.sort(self.positions_mm @ normal)
        steps = np.outer(np.arange(placement.shape[axis]), placement.steps_mm[:, axis])
        return np.sort((placement.origin_mm + steps) @ normal)


def _opened(path: Path) -> VolumeFile | Series:
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}.")
    if path.is_file():
        return Series(path) if not is_volume_file(path) and is_dicom(path) else VolumeFile(path)
    files = volume_files(path)
    if len(files) > 1:
        raise UserError(f"{path} holds {len(files)} volume files. Name the one that is the CT.")
    return VolumeFile(files[0]) if files else Series(path)


def note_of(file: VolumeFile) -> str:
    """What this program wrote into a file of its own making, or nothing."""
    nifti = file.fields.get(NIFTI_NOTE, "")
    return file.fields.get(NOTE_FIELD) or (nifti if nifti.startswith(SAMPLE_FIELD) else "")


def noted(text: str) -> dict[str, str]:
    """The header fields that mark a file as one of this program's reconstructions."""
    note = f"{SAMPLE_FIELD} NOT FOR PLANNING {text}".strip()
    return {NOTE_FIELD: note, NIFTI_NOTE: note}


def read_placement(path: Path) -> Placement:
    return _opened(path).placement


def read_image(path: Path) -> Image:
    """Read a DICOM folder or a volume file. Padding beyond the range of HU becomes air."""
    source = _opened(path)
    fields = source.fields if isinstance(source, VolumeFile) else {}
    if fields.get(DICOM_MODALITY, "CT").strip() != "CT":
        raise UserError(f"{path} is an {fields[DICOM_MODALITY].strip()} image, not a CT.")
    if min(source.placement.shape) < 2:
        raise UserError(f"{path} is a single slice. For a DICOM series, name its folder.")
    require_memory(16 * math.prod(source.placement.shape), f"Reading {path}")
    values, unseen = source.values().astype(np.float32, copy=False), None
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise UserError(f"{path} has voxels that are not numbers. Set them to −1000 HU.")
    if low < PLAINLY_PADDING or high > HIGHEST_HU:
        unseen = (values < PLAINLY_PADDING) | (values > HIGHEST_HU)
    if low < LOWEST_HU or high > HIGHEST_HU:
        values[(values < LOWEST_HU) | (values > HIGHEST_HU)] = PADDING
    if not any(((own > PADDING) & (own < -500)).any() for own in values.T):
        raise UserError(
            f"{path} is not a CT in HU: apart from any padding, nothing in it is near −1000, as "
            "air is. Export it with its rescale slope and intercept applied."
        )
    volume = source.placement.to_patient(np.maximum(values, LOWEST_HU, out=values), outside=AIR_HU)
    if isinstance(source, Series):
        identity, positions = source.identity, source.positions_mm
        note, is_own = source.note, source.is_sample
    else:
        identity, positions, note = {}, None, note_of(source)
        is_own = SAMPLE_FIELD in fields or bool(note)
    is_illustration = is_own and any(word in note for word in ILLUSTRATION_NOTES)
    return Image(volume, source.placement, identity, is_own, is_illustration, positions, unseen)


def read_full_ct(path: Path) -> Image:
    image = read_image(path)
    if image.is_sample:
        raise UserError(
            f"{path} is a reconstruction from few views, not a full CT. Give the full CT."
        )
    return image


def write_image(
    path: Path, volume: Volume, like: Placement | None = None, sample: ImageKey | None = None
) -> None:
    """Write whole HU, on the voxels of `like` if given. A sample is marked as one."""
    values = like.from_patient(volume, AIR_HU) if like else volume.values
    fields = {}
    if sample is not None:
        note = "SYNTHETIC" if sample in ILLUSTRATIONS else ""
        fields = {SAMPLE_FIELD: str(sample), **noted(note)}
    whole = np.rint(values).clip(LOWEST_HU, HIGHEST_HU).astype(np.int16)
    write_volume_file(path, whole, like or placement_of(volume.grid), fields)
