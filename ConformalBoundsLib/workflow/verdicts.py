"""Limits such as `Heart:Max[Gy]<5`, and what an interval says about them."""

import re
from collections.abc import Collection, Iterable

from ConformalBoundsLib.anatomy.names import same_name
from ConformalBoundsLib.conformal.intervals import Interval
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.typed import suggestion
from ConformalBoundsLib.metrics.names import tidied

MET, EXCEEDED, CANNOT_TELL = "met", "exceeded", "cannot-tell"


def parse_limits(limits: Iterable[str], metrics: Collection[str]) -> dict[str, float]:
    """Each limit's value under its metric's name. A later limit replaces an earlier one."""
    values = {}
    for limit in limits:
        parts = re.fullmatch(
            r"(.+)<\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)", limit.strip()
        )
        if not parts:
            raise UserError(
                f"'{limit}' is not a limit. Write the metric, "
                "'<' and a number with a decimal point "
                "and no unit, like Heart:Max[Gy]<5."
            )
        metric = same_name(tidied(parts[1]), metrics)
        if metric is None:
            raise UserError(
                f"The limit '{limit}' names no metric in use. {suggestion(parts[1], metrics)}"
            )
        values[metric] = float(parts[2])
    return values


def verdict(interval: Interval, limit: float) -> str:
    if interval.status != "bounded":
        return CANNOT_TELL
    if interval.upper < limit:
        return MET
    return EXCEEDED if interval.lower >= limit else CANNOT_TELL
