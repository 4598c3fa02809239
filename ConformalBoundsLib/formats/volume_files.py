"""Volume files (NRRD, NIfTI, MetaImage and the like), through SimpleITK."""

import gzip
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import atomically, visible_entries
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.volume import Array, Grid

SUFFIXES = (
    *(".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".mnc", ".vtk"),
    *(".gipl.gz", ".gipl", ".mrc", ".hdf5"),
)
SEGMENTATION_SUFFIX, DOSE_SUFFIX = ".seg.nrrd", ".dose.nrrd"


def is_volume_file(path: Path) -> bool:
    name = path.name.lower()
    return (
        path.is_file()
        and name.endswith(SUFFIXES)
        and not name.endswith((SEGMENTATION_SUFFIX, DOSE_SUFFIX, ".shares.nrrd"))
    )


def volume_files(folder: Path) -> list[Path]:
    return [path for path in visible_entries(folder) if is_volume_file(path)]


def stem(path: Path) -> str:
    """A file's or folder's name without its format's suffix. Other dots stay."""
    suffix = next((s for s in SUFFIXES if path.is_file() and path.name.lower().endswith(s)), "")
    return path.name[: len(path.name) - len(suffix)]


@contextmanager
def unreadable_reported(path: Path) -> Iterator[None]:
    """ITK reports all faults alike, but one of the machine's must not pass for a damaged file."""
    path.open("rb").close()
    try:
        yield
    except RuntimeError as error:
        if "allocate" in str(error) or "bad_alloc" in str(error):
            raise MemoryError from error
        reason = str(error).strip().splitlines()[-1].removeprefix("sitk::ERROR: ")
        raise UserError(
            f"{path} is damaged, or is not an image that can be read. {reason}"
        ) from error


class VolumeFile:
    """A file's header, checked before any voxel is read."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"There is no file at {path}.")
        self.path = path
        self._reader = reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        with unreadable_reported(path):
            reader.ReadImageInformation()
        size, axes = reader.GetSize(), reader.GetDimension()
        if axes < 3 or np.prod(size[3:]) > 1:
            raise UserError(f"{path} has size {size}. It must be one three-dimensional image.")
        steps = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
        self.placement = Placement(size[:3], steps[:3, :3], np.array(reader.GetOrigin()[:3]))
        self.components: int = reader.GetNumberOfComponents()
        self.fields: dict[str, str] = {k: reader.GetMetaData(k) for k in reader.GetMetaDataKeys()}

    def layers(self) -> Array:
        """The voxels as [component, i, j, k]."""
        with unreadable_reported(self.path):
            values = sitk.GetArrayFromImage(self._reader.Execute())
        self._check_whole()
        return np.asarray(values.reshape(*self.placement.shape[::-1], self.components).T)

    def _check_whole(self) -> None:
        """ITK fills the rest of a NIfTI file that is cut short with zeros, which are water."""
        name = self.path.name.lower()
        if not name.endswith((".nii", ".nii.gz")):
            return
        stored = math.prod(self.placement.shape) * int(self.fields["bitpix"]) // 8
        try:
            with gzip.open(self.path) if name.endswith(".gz") else self.path.open("rb") as file:
                is_whole = file.seek(0, os.SEEK_END) >= float(self.fields["vox_offset"]) + stored
        except (EOFError, gzip.BadGzipFile, zlib.error):
            is_whole = False
        if not is_whole:
            raise UserError(f"{self.path} is damaged: it is cut short. Copy it again.")

    def values(self) -> Array:
        if self.components != 1:
            raise UserError(f"{self.path} has {self.components} values in each voxel, not one.")
        return np.asarray(self.layers()[0])


def placement_of(grid: Grid) -> Placement:
    return Placement(grid.shape, np.diag(grid.spacing_mm), np.array(grid.origin_mm))


def write_volume_file(
    path: Path, values: Array, placement: Placement, fields: Mapping[str, str] | None = None
) -> None:
    """Write voxels given as [i, j, k] or [component, i, j, k]."""
    image = sitk.GetImageFromArray(np.ascontiguousarray(values.T), isVector=values.ndim == 4)
    spacing = np.linalg.norm(placement.steps_mm, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((placement.steps_mm / spacing).ravel().tolist())
    image.SetOrigin(placement.origin_mm.tolist())
    for key, text in (fields or {}).items():
        image.SetMetaData(key, text)
    with atomically(path) as partial:
        try:
            sitk.WriteImage(image, str(partial), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written. Is the disk full?") from error
