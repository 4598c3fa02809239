"""ISMRMRD files, also called MRD, through that format's own library."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.readouts import Readout, Space, assembled, not_cartesian
from ConformalBoundsLib.mri.scanner.subject import Subject

NOT_OF_THE_IMAGE = (
    *("NOISE_MEASUREMENT", "NAVIGATION_DATA", "PHASECORR_DATA", "HPFEEDBACK_DATA"),
    *("DUMMYSCAN_DATA", "RTFEEDBACK_DATA", "SURFACECOILCORRECTIONSCAN_DATA"),
    *("PHASE_STABILIZATION", "PHASE_STABILIZATION_REFERENCE"),
)
IDENTITY = {
    "PatientID": "subjectInformation/patientID",
    "PatientName": "subjectInformation/patientName",
    "PatientBirthDate": "subjectInformation/patientBirthdate",
    "PatientSex": "subjectInformation/patientGender",
    "PatientPosition": "measurementInformation/patientPosition",
    "StudyInstanceUID": "studyInformation/studyInstanceUID",
    "StudyDate": "studyInformation/studyDate",
}


def _groups(path: Path) -> list[str]:
    """The names of the file's scans. There are none if it is not ISMRMRD."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            groups = {name: own for name, own in file.items() if isinstance(own, h5py.Group)}
            return [name for name, group in groups.items() if "xml" in group and "data" in group]
    except OSError:
        return []


def is_mrd(path: Path) -> bool:
    return bool(_groups(path))


def read_mrd(path: Path) -> Subject:
    """The header is read as plain XML, because converters often stray from its schema."""
    import ismrmrd

    if len(groups := _groups(path)) != 1:
        raise UserError(f"{path} must hold one ISMRMRD scan in HDF5, and it holds {len(groups)}.")
    try:
        with ismrmrd.Dataset(str(path), groups[0], mode="r") as dataset:
            header = ElementTree.fromstring(dataset.read_xml_header())
        with ismrmrd.File(str(path), "r") as file:
            acquisitions = file[groups[0]].acquisitions[:]
    except (OSError, ElementTree.ParseError) as error:
        raise UserError(f"{path} is damaged. Copy or convert it again.") from error

    def text(at: str) -> str:
        return (header.findtext("/".join("{*}" + part for part in at.split("/"))) or "").strip()

    def numbers(at: str) -> list[float]:
        return [float(text(f"encoding/{at}/{axis}")) for axis in "xyz"]

    def is_any(acquisition: Any, *names: str) -> bool:
        return any(acquisition.is_flag_set(getattr(ismrmrd, f"ACQ_IS_{name}")) for name in names)

    is_apart = text("encoding/parallelImaging/calibrationMode") in ("separate", "external")
    left_out = (*NOT_OF_THE_IMAGE, *["PARALLEL_CALIBRATION"] * is_apart)
    kept = [one for one in acquisitions if not (one.encoding_space_ref or is_any(one, *left_out))]
    is_reflected = any(is_any(one, "REVERSE") for one in kept)
    if text("encoding/trajectory") not in ("cartesian", "") or is_reflected:
        raise not_cartesian(path)
    matrix = [int(count) for count in numbers("encodedSpace/matrixSize")]
    line, partition = (
        int(
            text(f"encoding/encodingLimits/kspace_encoding_step_{axis}/center") or matrix[axis] // 2
        )
        for axis in (1, 2)
    )
    # Siemens' converter keeps the gradients' directions, and the image runs against those.
    sign = -1 if "siemens" in text("acquisitionSystemInformation/systemVendor").lower() else 1
    readouts = [_readout(one, line, partition, sign) for one in kept]
    space = Space(matrix, *(numbers(f"{own}Space/fieldOfView_mm") for own in ("encoded", "recon")))
    identity = {key: text(at) for key, at in IDENTITY.items() if text(at).strip("x")}
    return assembled(readouts, space, identity, path)


def _readout(acquisition: Any, centre_line: int, centre_partition: int, sign: int) -> Readout:
    count, samples, start = acquisition.idx, acquisition.data, acquisition.discard_pre
    directions = acquisition.read_dir, acquisition.phase_dir, acquisition.slice_dir
    return Readout(
        samples[:, start : samples.shape[1] - acquisition.discard_post],
        (
            start - (acquisition.center_sample or samples.shape[1] // 2),
            count.kspace_encode_step_1 - centre_line,
            count.kspace_encode_step_2 - centre_partition,
        ),
        count.slice,
        (count.contrast, count.phase, count.repetition, count.set),
        np.array(acquisition.position, float),
        sign * np.array([list(direction) for direction in directions]).T,
    )
