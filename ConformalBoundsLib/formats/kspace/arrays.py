"""K-space as a bare array, with no place in the patient: NumPy's `.npy` and BART's `.cfl`."""

from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.mri.scanner.fourier import to_image
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.volume import Array, Grid

MOST_POINTS = 500_000_000
BART_SLICE_AXIS = 13


def check_size(shape: tuple[int, ...], path: Path) -> None:
    if np.prod(shape, dtype=float) > MOST_POINTS:
        raise UserError(
            f"{path} has the shape {shape}, and the limit is {MOST_POINTS:,} points. "
            "Compress its coils."
        )


def unplaced(kspace: Array, path: Path) -> Subject:
    """From (slices, coils, rows, columns). A line that is skipped whole is a column."""
    if not np.iscomplexobj(kspace):
        raise UserError(
            f"{path} is not complex, so it is not k-space. Save a magnitude image as NRRD or NIfTI."
        )
    sampled = (kspace[len(kspace) // 2] != 0).any(axis=0)
    skips_rows = (np.diff(np.flatnonzero(sampled.any(axis=1))) > 1).any()
    if skips_rows and sampled.any(axis=0).mean() > 0.9:
        kspace = kspace.swapaxes(2, 3)
    slices, _, rows, columns = kspace.shape
    grid = Grid((columns, rows, slices), (1, 1, 1), (0, 0, 0))
    return Subject(np.array(kspace, np.complex64, order="C"), grid)


def read_numpy(path: Path) -> Subject:
    try:
        kspace = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged, or is not a plain NumPy array.") from error
    check_size(kspace.shape, path)
    if not 2 <= kspace.ndim <= 4:
        raise UserError(
            f"{path} has {kspace.ndim} axes. It must be ([slices,] [coils,] rows, columns)."
        )
    if kspace.ndim > 2 and kspace.shape[-1] < min(kspace.shape[-3:-1]) / 2:
        kspace = np.moveaxis(kspace, -1, -3)
    return unplaced(kspace[(None,) * (4 - kspace.ndim)], path)


def read_bart(path: Path) -> Subject:
    """The axes are readout, two of phase encoding and coils, with the first running fastest."""
    if not path.with_suffix(".hdr").is_file():
        raise UserError(f"{path} needs its header, {path.with_suffix('.hdr').name}, beside it.")
    lines = path.with_suffix(".hdr").read_text(encoding="latin-1").splitlines()
    sizes = next((line for line in lines if not line.startswith("#")), "").split()
    shape = [*map(int, sizes), *[1] * 16][:16]
    check_size(tuple(shape), path)
    if np.prod(shape[4:]) != shape[BART_SLICE_AXIS]:
        raise UserError(f"{path} has echoes, frames or sets of maps. Take out one with bart slice.")
    values = np.fromfile(path.with_suffix(".cfl"), "<c8").reshape((*shape[:4], -1), order="F")
    if min(shape[:3]) > 1:
        slices = to_image(values.reshape(shape[:4], order="F"), axes=(0,))
        return unplaced(slices.transpose(0, 3, 1, 2), path)
    return unplaced(values.squeeze(shape.index(1)).transpose(3, 2, 0, 1), path)
