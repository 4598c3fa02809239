"""Which of a patient's samples stand for the ends of an interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ConformalBoundsLib.conformal.intervals import Interval


@dataclass(frozen=True)
class Retrieval:
    """Sample numbers and errors. None stands for what an infinite end leaves undefined."""

    lower_sample: int | None
    upper_sample: int | None
    lower_error_percent: float | None
    upper_error_percent: float | None
    inliers: list[int]
    outliers: list[int]


def retrieve(values: Mapping[int, float], interval: Interval) -> Retrieval:
    """Find the sample nearest each end, the lowest number on a tie, and those inside and outside.

    >>> found = retrieve({1: 12.0, 2: 19.0, 3: 25.0}, Interval(10.0, 20.0))
    >>> found.lower_sample, found.lower_error_percent, found.outliers
    (1, 20.0, [3])
    """
    numbers = sorted(values)
    length = interval.upper - interval.lower

    def nearest(end: float) -> int | None:
        return min(numbers, key=lambda n: abs(values[n] - end)) if math.isfinite(end) else None

    def error(number: int | None, end: float) -> float | None:
        if number is None or not 0 < length < math.inf:
            return None
        return (values[number] - end) / length * 100

    lower, upper = nearest(interval.lower), nearest(interval.upper)
    return Retrieval(
        lower_sample=lower,
        upper_sample=upper,
        lower_error_percent=error(lower, interval.lower),
        upper_error_percent=error(upper, interval.upper),
        inliers=[n for n in numbers if values[n] in interval],
        outliers=[n for n in numbers if values[n] not in interval],
    )
