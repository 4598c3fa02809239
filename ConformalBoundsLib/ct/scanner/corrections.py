"""From a raw scan to clean line integrals.

When the output changes, raise `CORRECTION_REVISION`.
"""

from dataclasses import replace

import numpy as np
import scipy

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.ct.scanner.raw_scan import RawScan
from ConformalBoundsLib.ct.scanner.upright import upright
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array

LARGEST_LINE_INTEGRAL = 30  # 1.5 m of water
MOST_DEAD = 0.05
STUCK_BY = 0.7  # a pixel's mean line integral, against its neighbours'


def corrected(raw: RawScan) -> Scan:
    """A scan that is simulated, or is corrected already, has no stuck pixels to look for."""
    values = _line_integrals(raw)
    if not (raw.scan.simulated or raw.scan.is_corrected):
        values = _without_stuck_pixels(values)
    air = raw.scan.air
    if raw.flat is not None:
        air = np.maximum((raw.flat.mean(axis=0) if raw.flat.ndim == 3 else raw.flat) - raw.dark, 0)
    scan = replace(raw.scan, projections=values, air=air, is_corrected=True)
    return scan if raw.tilts_deg is None else upright(scan, raw.tilts_deg)


def _line_integrals(raw: RawScan) -> Array:
    values = raw.scan.projections
    if raw.flat is not None:
        open_beam, counts = raw.flat - raw.dark, values - raw.dark
        # A ray that delivered nothing has no value of its own, so its neighbours fill it in.
        usable = (open_beam > 0.1 * np.median(open_beam)) & (counts > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.where(usable, np.log(open_beam / counts), np.nan)
    dead = ~(np.abs(values) <= LARGEST_LINE_INTEGRAL)
    if dead.mean() > MOST_DEAD:
        raise UserError(
            f"{dead.mean():.0%} of {raw.name} are dead pixels or zero counts. Check the flat field."
            if raw.flat is not None
            else f"{raw.name} does not hold line integrals, −log(counts / counts in air). "
            "For raw counts, put flat.mha or flat.tif beside it, and dark too."
        )
    return _filled(values, dead)


def _without_stuck_pixels(values: Array) -> Array:
    """Anatomy moves between views, so a pixel that always stands out is faulty."""
    mean = values.mean(axis=0)
    stuck = np.abs(mean - scipy.ndimage.median_filter(mean, 3)) > STUCK_BY
    return _filled(values, np.broadcast_to(stuck, values.shape))


def _filled(values: Array, dead: Array) -> Array:
    """A dead pixel takes the mean of its live neighbours, or else the nearest live value."""
    for view, holes in zip(values, dead, strict=True):
        if holes.any():
            view[holes] = 0
            live = 1 - holes.astype(np.float32)
            weights, sums = (scipy.ndimage.uniform_filter(a, 3) for a in (live, view))
            nearest = scipy.ndimage.distance_transform_edt(holes, None, False, return_indices=True)
            means = sums / np.maximum(weights, 0.01)
            view[holes] = np.where(weights > 0.01, means, view[tuple(nearest)])[holes]
    return values
