"""Volume files (NRRD, NIfTI, MetaImage and the like), through SimpleITK."""

import gzip
import locale
import math
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import atomically, visible_entries
from ConformalBoundsLib.formats.nifti import placed_by_sform, shear_allowed
from ConformalBoundsLib.formats.nrrd import write_nrrd
from ConformalBoundsLib.formats.placement import Placement, in_own_order
from ConformalBoundsLib.volume import Array, Grid

SUFFIXES = (
    *(".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".mnc", ".vtk"),
    *(".gipl.gz", ".gipl", ".mrc", ".hdf5"),
)
SEGMENTATION_SUFFIX, DOSE_SUFFIX = ".seg.nrrd", ".dose.nrrd"
COMPRESSION = 2  # ITK's level 1 is hardly faster, and makes a third more bytes


def _accept_any_path() -> None:
    """ITK hands paths to the C library in UTF-8, which Windows reads in a legacy code page.

    Only the character set is changed, so numbers keep their decimal point.
    """
    if sys.platform == "win32":
        with suppress(locale.Error):  # before Windows 10 version 1803
            locale.setlocale(locale.LC_CTYPE, ".UTF-8")


_accept_any_path()  # in every process that reads or writes through ITK, a spawned worker too


def is_volume_file(path: Path) -> bool:
    name = path.name.lower()
    is_other = name.endswith((SEGMENTATION_SUFFIX, DOSE_SUFFIX, ".shares.nrrd"))
    return path.is_file() and name.endswith(SUFFIXES) and not is_other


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
        self._is_only_sheared = False
        with unreadable_reported(path):
            try:
                reader.ReadImageInformation()
            except RuntimeError as error:
                if "orthonormal" not in str(error):
                    raise
                self._is_only_sheared = True
                with shear_allowed():
                    reader.ReadImageInformation()
        size, axes = reader.GetSize(), reader.GetDimension()
        if axes < 3 or np.prod(size[3:]) > 1:
            raise UserError(f"{path} has size {size}. It must be one three-dimensional image.")
        steps = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
        self.components: int = reader.GetNumberOfComponents()
        self.fields: dict[str, str] = {k: reader.GetMetaData(k) for k in reader.GetMetaDataKeys()}
        self.placement = Placement(size[:3], steps[:3, :3], np.array(reader.GetOrigin()[:3]))
        if self._nifti_voxels:  # other formats may carry a NIfTI file's fields from a conversion
            self.placement = placed_by_sform(self.placement, self.fields)

    @property
    def _nifti_voxels(self) -> Path | None:
        """The file that holds the voxels, if this is NIfTI or its forerunner Analyze."""
        name = self.path.name.lower()
        if name.endswith(".hdr"):
            beside = (self.path.with_suffix(suffix) for suffix in (".img", ".img.gz", ".IMG"))
            return next((path for path in beside if path.is_file()), None)
        return self.path if name.endswith((".nii", ".nii.gz", ".img", ".img.gz")) else None

    def layers(self) -> Array:
        """The voxels as [component, i, j, k]."""
        permission = shear_allowed() if self._is_only_sheared else nullcontext()
        with unreadable_reported(self.path), permission:
            values = sitk.GetArrayFromImage(self._reader.Execute())
        self._check_whole()
        return np.asarray(values.reshape(*self.placement.shape[::-1], self.components).T)

    def _check_whole(self) -> None:
        """ITK fills the rest of a NIfTI file that is cut short with zeros, which are water."""
        path = self._nifti_voxels
        if path is None or "bitpix" not in self.fields:
            return
        stored = math.prod(self.placement.shape) * int(self.fields["bitpix"]) // 8
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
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
    with atomically(path) as partial:
        try:
            write = write_nrrd if path.suffix.lower() == ".nrrd" else _write_with_itk
            write(partial, values, placement, fields or {})
        except (OSError, RuntimeError, UserError) as error:
            raise OSError(f"{path} could not be written whole") from error


def _write_with_itk(
    path: Path, values: Array, placement: Placement, fields: Mapping[str, str]
) -> None:
    """ITK does not report every write that fails, so the file is read back."""
    image = sitk.GetImageFromArray(in_own_order(values.T), isVector=values.ndim == 4)
    spacing = np.linalg.norm(placement.steps_mm, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((placement.steps_mm / spacing).ravel().tolist())
    image.SetOrigin(placement.origin_mm.tolist())
    for key, text in fields.items():
        image.SetMetaData(key, text)
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=COMPRESSION)
    del image
    stored = VolumeFile(path).layers().reshape(values.shape)
    if not np.array_equal(stored, values, equal_nan=True):
        raise RuntimeError("The file differs from the image.")
