"""An MRI subject from any k-space file or a magnitude volume."""

from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import damage_reported, visible_entries
from ConformalBoundsLib.formats.images import note_of
from ConformalBoundsLib.formats.kspace.arrays import read_bart, read_numpy
from ConformalBoundsLib.formats.kspace.fastmri import read_fastmri
from ConformalBoundsLib.formats.kspace.mrd import is_mrd, read_mrd
from ConformalBoundsLib.formats.kspace.siemens import read_siemens
from ConformalBoundsLib.formats.volume_files import VolumeFile, is_volume_file
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.volume import Array

SMALLEST_SIDE, MOST_COILS = 24, 128


def _hdf5(path: Path) -> Subject:
    return read_mrd(path) if is_mrd(path) else read_fastmri(path)


READERS = {
    **dict.fromkeys((".h5", ".hdf5"), _hdf5),
    ".mrd": read_mrd,
    ".dat": read_siemens,
    ".cfl": read_bart,
    ".npy": read_numpy,
}


def subject_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"There is no folder at {folder}. Name one with a file for each subject.")
    files = [p for p in visible_entries(folder) if not _is_bart_header(p)]
    files = [p for p in files if p.suffix.lower() in READERS or is_volume_file(p)]
    if not files:
        raise UserError(
            f"{folder} holds no subjects. Put one k-space file or magnitude volume in it for each."
        )
    return files


def _is_bart_header(path: Path) -> bool:
    return path.suffix == ".hdr" and path.with_suffix(".cfl").is_file()


def read_subject(path: Path) -> Subject:
    if not path.is_file():
        raise UserError(f"There is no file at {path}. Name a k-space file or a magnitude volume.")
    reader = read_bart if _is_bart_header(path) else READERS.get(path.suffix.lower(), _magnitude)
    with damage_reported(path):
        subject = reader(path)
    data = subject.data
    if not np.isfinite(data).all() or not data.any():
        raise UserError(
            f"{path} holds only zeros, or values that are not numbers. Export it again."
        )
    if min(data.shape[-2:]) < SMALLEST_SIDE or (data.ndim == 4 and data.shape[1] > MOST_COILS):
        raise UserError(
            f"{path} was read as {' × '.join(map(str, data.shape))}. It must be slices, up to "
            f"{MOST_COILS} coils, and rows and columns of at least {SMALLEST_SIDE}, in that order."
        )
    if not subject.is_simulated:
        _check_centred(data[len(data) // 2], path)
    return subject


def _check_centred(kspace: Array, path: Path) -> None:
    energy = (np.abs(kspace) ** 2).sum(axis=0)
    middle = tuple(slice(n * 3 // 8, n * 5 // 8 + 1) for n in energy.shape)
    if energy[middle].sum() < 0.35 * energy.sum():
        raise UserError(
            f"{path} does not have its strongest signal in the middle, "
            "so it is not centred k-space. "
            "If it holds images, transform them; if its centre is in the corner, apply fftshift."
        )


def _magnitude(path: Path) -> Subject:
    file = VolumeFile(path)
    if note_of(file):
        raise UserError(
            f"{path} is one of this program's reconstructions. Give the k-space, or a full image."
        )
    values = file.values()
    if np.iscomplexobj(values) or values.min() < -0.1 * values.max():
        raise UserError(
            f"{path} has negative or complex values, so it is not a magnitude MR image."
        )
    magnitude = np.maximum(values, 0).astype(np.float32)
    return Subject.of_image(file.placement.to_patient(magnitude, outside=0))
