"""A NIfTI file's sform, which may be sheared, as a tilted gantry's is. ITK drops the shear."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ConformalBoundsLib.formats.placement import ALIGNED_WITHIN_MM, Placement

SCANNER_SPACE = 1
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and micrometres
PERMISSION = "ITK_NIFTI_SFORM_PERMISSIVE"
_ONE_THREAD = threading.Lock()


@contextmanager
def shear_allowed() -> Iterator[None]:
    """Let ITK open a file whose only placement is sheared.

    The setting is put back, since others in this process, such as Slicer, would misplace the file.
    """
    with _ONE_THREAD:
        before = os.environ.get(PERMISSION)
        os.environ[PERMISSION] = "ON"
        try:
            yield
        finally:
            if before is None:
                del os.environ[PERMISSION]
            else:
                os.environ[PERMISSION] = before


def placed_by_sform(by_itk: Placement, fields: Mapping[str, str]) -> Placement:
    """The sform's placement, unless the sform leads away from the scanner's space to another."""
    code = int(fields.get("sform_code", 0))
    if code <= 0 or "srow_x" not in fields:
        return by_itk
    sform = np.array([fields[f"srow_{axis}"].split() for axis in "xyz"], float)
    if code != SCANNER_SPACE and int(fields["qform_code"]) > 0:
        qform_origin = [float(fields[f"qoffset_{axis}"]) for axis in "xyz"]
        if not np.allclose(sform[:, 3], qform_origin, atol=ALIGNED_WITHIN_MM):
            return by_itk
    lps = sform * [[-1], [-1], [1]] * MM_PER_UNIT.get(int(fields["xyzt_units"]) & 7, 1.0)
    steps, origin = lps[:, :3], lps[:, 3]
    apart = np.abs(steps - by_itk.steps_mm) @ by_itk.shape + np.abs(origin - by_itk.origin_mm)
    # Where the two agree, ITK's has more digits. Some writers leave the sform empty.
    if apart.max() < ALIGNED_WITHIN_MM or not steps.any():
        return by_itk
    return Placement(by_itk.shape, steps, origin)
