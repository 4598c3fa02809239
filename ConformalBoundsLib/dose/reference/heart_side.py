"""Noticing an image that is mirrored, from the side that the heart lies on."""

import numpy as np

from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import centre_mm

# Most hearts lie 6 to 15 mm to the left by this measure; disease can pull one to the right.
MIRRORED_BELOW_MM, PERHAPS_MIRRORED_BELOW_MM = -6.5, -2.0


def heart_offset_mm(thorax: Thorax, midline_mm: float) -> float:
    """How far to the left the tissue between the lungs lies, at the heart's level and depth.

    It does not use the heart's contour across, which assumes that the heart is on the left.
    """
    grid = thorax.grid
    _, depth, height = centre_mm(thorax.heart, grid)
    across, deep, along = (
        np.exp(-0.5 * ((grid.centres_mm(axis) - mm) / width) ** 2)
        for axis, (mm, width) in enumerate([(midline_mm, 50), (depth, 25), (height, 20)])
    )
    tissue = np.clip(thorax.body - thorax.lungs, 0, 1) @ along.astype(np.float32) @ deep
    return float(np.average(grid.centres_mm(0), weights=across * tissue) - midline_mm)


def check_heart_side(offset_mm: float) -> list[str]:
    if offset_mm < MIRRORED_BELOW_MM:
        raise AnatomyError(
            "The heart lies on the patient's right, so the image is probably mirrored, and its "
            "sides would be swapped. Check the patient position and the scan's geometry."
        )
    if offset_mm < PERHAPS_MIRRORED_BELOW_MM:
        return [
            "The heart lies somewhat to the patient's right. Check that the image is not mirrored."
        ]
    return []
