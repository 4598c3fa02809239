"""Risk-controlling prediction sets (Bates et al., 2021), for losses between 0 and 1.

Losses have the shape (units, …), with independent units in a random order. A bound is a test: does
it show, with confidence 1 − δ, that the mean loss is below a given risk?
"""

import bisect
import math
from collections.abc import Callable

import numpy as np
import scipy

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array

Test = Callable[[Array, float, float], Array]
# 0.25% apart from 1.5 to 8, where λ lands for a trained error network, and 2% apart elsewhere.
_SPANS = ((0.05, 1.5, 173), (1.5, 8, 671), (8, 500, 210))
LAMBDAS = np.unique(np.concatenate([np.geomspace(*span) for span in _SPANS]).round(6))


def waudby_smith_ramdas(losses: Array, risk: float, delta: float) -> Array:
    """Bet against the risk on each unit in turn, and see if the capital ever passes 1/δ."""
    seen = np.arange(2, len(losses) + 2, dtype=losses.dtype).reshape(-1, *[1] * (losses.ndim - 1))
    means = (0.5 + losses.cumsum(axis=0)) / seen
    variances = (0.25 + ((losses - means) ** 2).cumsum(axis=0)) / seen
    before = np.concatenate([np.full_like(variances[:1], 0.25), variances[:-1]])
    bets = np.minimum(1, np.sqrt(2 * math.log(1 / delta) / (len(losses) * before)))
    with np.errstate(divide="ignore"):
        capital = np.log1p(bets * (risk - losses)).cumsum(axis=0)
    return np.asarray(capital.max(axis=0) > math.log(1 / delta))


def hoeffding_bentkus(losses: Array, risk: float, delta: float) -> Array:
    n, mean = len(losses), np.minimum(losses.mean(axis=0, dtype=float), risk)
    divergence = scipy.special.rel_entr(mean, risk) + scipy.special.rel_entr(1 - mean, 1 - risk)
    binomial = scipy.special.bdtr(np.ceil(n * mean), n, risk)
    return np.asarray(np.minimum(np.exp(-n * divergence), math.e * binomial) < delta)


BOUNDS: dict[str, Test] = {"wsr": waudby_smith_ramdas, "hb": hoeffding_bentkus}


def upper_bound(losses: Array, delta: float, bound: str = "wsr") -> float:
    """R⁺, the least risk that the test rules out.

    >>> round(upper_bound(np.zeros(48), 0.1), 7), round(upper_bound(np.full(100, 0.02), 0.1), 7)
    (0.0498477, 0.0437812)
    """
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if BOUNDS[bound](losses, middle, delta) else (middle, high)
    return high


def smallest_safe(curves: Array, gamma: float, delta: float, bound: str = "wsr") -> int | None:
    """The first column whose R⁺ is below γ, as is that of every later one.

    >>> smallest_safe(np.tile([0.5, 0, 0.5, 0, 0], (48, 1)), 0.05, 0.1)
    3
    """
    unsafe = np.flatnonzero(~BOUNDS[bound](curves, gamma, delta))
    first = int(unsafe[-1]) + 1 if unsafe.size else 0
    return first if first < curves.shape[1] else None


def units_needed(gamma: float, delta: float, bound: str = "wsr") -> int:
    """The fewest that can show the risk to be below γ, which they do if they lose nothing.

    >>> units_needed(0.05, 0.1)
    48
    """
    return 1 + bisect.bisect_left(
        range(1, 200_000), True, key=lambda n: bool(BOUNDS[bound](np.zeros(n), gamma, delta))
    )


def check_risk(gamma: float, delta: float) -> None:
    meanings = (
        ("γ", gamma, "pixels that may lie outside their intervals: use 0.05 for 95%"),
        ("δ", delta, "calibrations that may break the promise: use 0.1 for 90%"),
    )
    for name, value, meaning in meanings:
        if not 0.001 <= value <= 0.5:
            raise UserError(
                f"{name} is {value:g}, and must be 0.001 to 0.5. It is the share of {meaning}."
            )


def loss_curve(ratios: Array, lambdas: Array = LAMBDAS) -> Array:
    """The share of pixels outside x̂ ± λ · error, from each one's |x − x̂| / error."""
    inside = np.searchsorted(np.sort(ratios, axis=None), lambdas, side="right")
    return np.asarray((ratios.size - inside) / max(ratios.size, 1))
