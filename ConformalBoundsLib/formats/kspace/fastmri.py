"""fastMRI's HDF5 files."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.arrays import check_size, unplaced
from ConformalBoundsLib.mri.scanner.fourier import with_rows
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.volume import Array, Grid, triple


def read_fastmri(path: Path) -> Subject:
    """The readout's oversampling is cut off. The files give no orientation."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            check_size(file["kspace"].shape, path)
            kspace, attributes = file["kspace"][()], dict(file.attrs)
            header = None
            if "ismrmrd_header" in file:
                header = ElementTree.fromstring(file["ismrmrd_header"][()])
            mask = file["mask"][()] if "mask" in file else 1
    except (OSError, ElementTree.ParseError) as error:
        raise UserError(f"{path} is damaged, or is not fastMRI's HDF5.") from error
    kspace = (kspace[:, None] if kspace.ndim == 3 else kspace) * (np.ravel(mask) != 0)
    if header is None:
        return unplaced(kspace, path)

    def pair(space: str, quantity: str, axes: str = "xy") -> Array:
        at = f"{{*}}encoding/{{*}}{space}/{{*}}{quantity}/{{*}}"
        return np.array([float(header.findtext(at + axis) or "nan") for axis in axes])

    matrix, encoded = pair("reconSpace", "matrixSize"), np.array(kspace.shape[2:])
    *shown_mm, slice_mm = pair("reconSpace", "fieldOfView_mm", "xyz")
    pixel_mm = shown_mm / matrix
    # The scanner may interpolate to a finer matrix than it measured. We show what it measured.
    measured_mm = pair("encodedSpace", "fieldOfView_mm") / encoded
    is_cut_already = (encoded == matrix) & (encoded < pair("encodedSpace", "matrixSize"))
    differs = (measured_mm > 0) & (np.abs(measured_mm - pixel_mm) > 0.01 * pixel_mm)
    differs &= ~is_cut_already
    pixel_mm = np.where(differs, measured_mm, pixel_mm)
    matrix = np.where(differs, np.rint(shown_mm / pixel_mm), matrix)
    rows, columns = (min(int(n), int(most)) for n, most in zip(matrix, encoded, strict=True))
    cut = with_rows(kspace, rows)
    spacing_mm = triple(np.nan_to_num([*pixel_mm[::-1], slice_mm], nan=1))
    identity = {"PatientID": str(attributes["patient_id"])} if "patient_id" in attributes else {}
    return Subject(cut, Grid((columns, rows, len(cut)), spacing_mm, (0, 0, 0)), identity=identity)
