"""The fit's constants, which follow a scan's noise and its number of views."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from ConformalBoundsLib.ct.geometry import Scan


@dataclass(frozen=True)
class Tuning:
    """The defaults suit 3% noise. `length` scales the common fit, and `rate` the middle rates."""

    smoothing: float = 0.036  # λ at 3 mm, for 50 views a station
    rounding: float = 0.01  # of TV: 10 HU
    clearing: float = 0.0  # the pull on haze, as a share of λ
    length: float = 1.0
    rate: float = 1.0
    first_rate: float = 0.085
    last_rate: float = 0.004
    views_per_step: float = 5  # of each station


NOISY = Tuning()
CLEAN = Tuning(
    smoothing=0.1,
    rounding=0.005,
    clearing=0.2,
    length=1.75,
    rate=0.4,
    last_rate=0.001,
    views_per_step=10,
)
NOISY_DEVIATION, CLEAN_DEVIATION = 0.06, 0.015  # of a typical line integral through the patient
STEPS_A_PASS = 60  # at most, so that a fit uses every view


def tuning_for(scan: Scan) -> Tuning:
    """Between the two, by the variance of the scan's rays. Without that it is `NOISY`."""
    if scan.variance is None:
        return NOISY
    some = slice(None, None, max(len(scan.projections) // 10, 1))
    values, variance = scan.projections[some], scan.variance[some]
    deviation = math.sqrt(np.median(variance[values >= values.mean()]))
    share = np.interp(deviation, [CLEAN_DEVIATION, NOISY_DEVIATION], [1, 0])
    pairs = zip(astuple(NOISY), astuple(CLEAN), strict=True)
    tuning = Tuning(*(float(noisy + share * (clean - noisy)) for noisy, clean in pairs))
    most_views = max(map(len, scan.geometry.station_views))
    per_step = max(tuning.views_per_step, math.ceil(most_views / STEPS_A_PASS))
    length = max(tuning.length * tuning.views_per_step / per_step, 1)
    return replace(tuning, views_per_step=per_step, length=length)
