"""Siemens raw data (`meas.dat`), through twixtools. The last scan of the file is the image."""

import io
import struct
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.readouts import Readout, Space, assembled, not_cartesian
from ConformalBoundsLib.mri.scanner.subject import Subject

READOUT_OVERSAMPLING = 2
CARTESIAN, THREE_DIMENSIONS, CENTRE_WITHIN_THE_SCAN = 1, 4, 2  # codes in the protocol
SEXES = {1: "F", 2: "M"}


def read_siemens(path: Path) -> Subject:
    from twixtools import read_twix

    damaged = UserError(
        f"{path} is damaged or cut short, or is not Siemens raw data. Copy it again."
    )
    quiet = dict.fromkeys(("parse_pmu", "parse_geometry", "verbose", "keep_syncdata"), False)
    path.open("rb").close()  # so that a fault of the machine does not pass for damage
    try:
        with redirect_stdout(io.StringIO()):
            (scan,) = read_twix(str(path), include_scans=-1, keep_acqend=True, **quiet)
    except (OSError, ValueError, LookupError, NameError, OverflowError, struct.error) as error:
        raise damaged from error
    blocks, header = scan["mdb"], scan["hdr"]
    try:
        # Without its last lines, a file would pass for a partial-Fourier scan.
        if not any(one.is_flag_set(end) for one in blocks for end in ("ACQEND", "LASTSCANINMEAS")):
            raise damaged
        protocol = header["MeasYaps"]
        has_centre = protocol.get("sPat", {}).get("ucRefScanMode") == CENTRE_WITHIN_THE_SCAN
        kept = [one for one in blocks if one.is_image_scan() or (has_centre and _is_centre(one))]
        is_reflected = any(one.is_flag_set("REFLECT") for one in kept)
        if protocol["sKSpace"].get("ucTrajectory", CARTESIAN) != CARTESIAN or is_reflected:
            raise not_cartesian(path)
        return assembled([_readout(one) for one in kept], _space(header), _identity(header), path)
    finally:
        for one in blocks[:1]:
            one.fid.close()


def _is_centre(block: Any) -> bool:
    others = ("PHASCOR", "NOISEADJSCAN", "REFPHASESTABSCAN", "PHASESTABSCAN")
    return bool(block.is_flag_set("PATREFSCAN")) and not any(map(block.is_flag_set, others))


def _readout(block: Any) -> Readout:
    """The quaternion gives the gradients' phase, readout and slice directions.

    The image runs against all three, as twixtools' own geometry has it.
    """
    head, samples = block.mdh, block.data
    count, place = head.Counter, head.SliceData.SlicePos
    real, *imaginary = head.SliceData.Quaternion
    axes = np.zeros((3, 3))
    if real or any(imaginary):
        axes = -Rotation.from_quat([*imaginary, real]).as_matrix()[:, [1, 0, 2]]
    return Readout(
        samples[:, head.CutOff.Pre : samples.shape[1] - head.CutOff.Post],
        (head.CutOff.Pre - head.CenterCol, count.Lin - head.CenterLin, count.Par - head.CenterPar),
        count.Sli,
        (count.Eco, count.Phs, count.Rep, count.Set),
        np.array([place.Sag, place.Cor, place.Tra], float),
        axes,
    )


def _space(header: Any) -> Space:
    sizes, meas = header["MeasYaps"]["sKSpace"], header.get("Meas", {})
    first = header["MeasYaps"]["sSliceArray"]["asSlice"][0]
    is_volume = sizes.get("ucDimension") == THREE_DIMENSIONS
    shown_mm = [first["dReadoutFOV"], first["dPhaseFOV"], first["dThickness"]]
    phase = meas.get("phaseOversampling") or sizes.get("dPhaseOversamplingForDialog", 0)
    slab = sizes.get("dSliceOversamplingForDialog", 0) * is_volume
    matrix = (
        READOUT_OVERSAMPLING * int(sizes["lBaseResolution"]),
        int(sizes["lPhaseEncodingLines"]),
        int(sizes["lPartitions"]) if is_volume else 1,
    )
    factors = READOUT_OVERSAMPLING, 1 + phase, 1 + slab
    return Space(matrix, np.multiply(shown_mm, factors).tolist(), shown_mm)


def _identity(header: Any) -> dict[str, str]:
    """The scanner's anonymiser writes a row of x over a value."""
    config = header.get("Config", {})
    keys = {
        "PatientID": "PatientID",
        "PatientName": "PatientName",
        "PatientBirthDate": "PatientBirthDay",
        "PatientPosition": "PatientPosition",
    }
    found = {key: config.get(theirs, "") for key, theirs in keys.items()}
    texts = {key: f"{v:.0f}" if isinstance(v, float) else str(v) for key, v in found.items()}
    texts["PatientSex"] = SEXES.get(config.get("PatientSex"), "")
    return {key: text for key, text in texts.items() if text.strip("x")}
