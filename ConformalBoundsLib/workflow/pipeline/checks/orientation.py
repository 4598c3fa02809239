"""Refusing a reconstruction that is turned, upside down or mirrored.

Such an image fits its projections perfectly, so only the anatomy shows the fault. Each test
combines several signs, and refuses only a clear reversal.
"""

import numpy as np

from ConformalBoundsLib.dose.reference.chest import smaller_lung, with_mirrored_lung
from ConformalBoundsLib.dose.reference.heart_side import check_heart_side, heart_offset_mm
from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import centre_mm, profile, quantiles_mm, ramp
from ConformalBoundsLib.volume import Array

REMEDY = "Check the patient position, and the scan's angles and detector axes."
# The least that 15 patients and the phantoms showed was 1.17, 1.6 and 3.6.
LEAST_WIDTH, LEAST_TAPER, LEAST_BACK = 0.95, 0.85, 0.6


def check_orientation(thorax: Thorax, with_heart: bool, with_apex: bool = True) -> None:
    """The planner checks the heart's side itself. A short scan may show no apex."""
    small, collapsed = smaller_lung(thorax)
    thorax = with_mirrored_lung(thorax, small, collapsed) if collapsed else thorax
    grid, lungs = thorax.grid, thorax.lungs

    (right, left), (front, rear), (low, high) = (
        quantiles_mm(lungs, grid, axis, [0.01, 0.99]) for axis in range(3)
    )
    x, y, z = (mm.ravel() for mm in grid.mesh_mm())
    middle = (right + left) / 2
    depth = (y - front) / (rear - front)
    height = (z - low) / (high - low)

    def in_slices(weights: Array, slices: Array) -> Array:
        """Their sum, as one slice."""
        return np.asarray(weights @ slices.astype(np.float32))[..., None]

    def size(slices: Array) -> float:
        """The lungs' reach to each side, times their depth."""
        part = in_slices(lungs, slices)
        sides = np.abs(quantiles_mm(part, grid, 0, [0.025, 0.975]) - middle)
        return float(sides.prod() * np.ptp(quantiles_mm(part, grid, 1, [0.03, 0.97])))

    def behind(weights: Array, back_from: float) -> float:
        rows = profile(weights, 1)
        return float((rows[depth > back_from].sum() + 1) / (rows[depth < 1 - back_from].sum() + 1))

    if (left - right) / (rear - front) < LEAST_WIDTH:
        raise AnatomyError(
            f"The lungs lie one behind the other, so the image is probably rotated. {REMEDY}"
        )
    if with_apex and size(height < 0.4) / size(height > 0.75) < LEAST_TAPER:
        raise AnatomyError(
            f"The lungs' apex points down, so the image is probably upside down. {REMEDY}"
        )
    central = np.abs(x - middle) < 25
    bone = ramp(thorax.hu[central], 100, 250) * thorax.body[central]
    spine, bases = in_slices(bone, np.abs(height - 0.5) < 0.4), in_slices(lungs, height < 0.33)
    if behind(spine, 0.8) * behind(bases, 0.5) * behind(lungs, 0.7) < LEAST_BACK:
        raise AnatomyError(
            f"The spine lies in front, so the image is probably rotated or mirrored. {REMEDY}"
        )
    if with_heart and not collapsed:  # a lost lung pulls the heart to its side
        midline = centre_mm(thorax.body * (np.abs(height - 0.55) < 0.3), grid)[0]
        check_heart_side(heart_offset_mm(thorax, float(midline)))
