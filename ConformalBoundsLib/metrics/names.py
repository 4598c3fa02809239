"""Metric names in AAPM TG-263 notation: `Structure:Quantity[unit]`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ConformalBoundsLib.anatomy.structures import STANDARD_NAMES
from ConformalBoundsLib.errors import UserError

UNITS = {"Volume": ("cc",), "Mean": ("HU",)}
EXAMPLES = "Lung_R:Volume[cc] or Lungs:Mean[HU]"


@dataclass(frozen=True)
class Metric:
    structure: str
    quantity: str
    unit: str

    def __str__(self) -> str:
        return f"{self.structure}:{self.quantity}[{self.unit}]"


def same_name(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that differs from `name` at most in case, spaces and underscores."""

    def key(text: str) -> str:
        return re.sub(r"[\s_]", "", text.casefold())

    return next((other for other in names if key(other) == key(name)), None)


def parse_metric(name: str) -> Metric:
    """
    >>> str(parse_metric("heart: volume [CC]"))
    'Heart:Volume[cc]'
    """
    parts = re.fullmatch(r"(.+):([^:\[\]]+)\[([^\[\]]+)\]", name.strip())
    quantity = same_name(parts[2], UNITS) if parts else None
    unit = same_name(parts[3], UNITS[quantity]) if parts and quantity else None
    if not (parts and quantity and unit):
        raise UserError(f"'{name}' is not a metric that can be measured. Write it like {EXAMPLES}.")
    return Metric(same_name(parts[1], STANDARD_NAMES) or parts[1].strip(), quantity, unit)


def tidied(name: str) -> str:
    """A TG-263 metric's name in its standard spelling; any other name as it is."""
    try:
        return str(parse_metric(name))
    except UserError:
        return name


def unit_of(name: str) -> str:
    """What stands in the brackets at the end of any metric's name, if anything does."""
    found = re.search(r"\[([^\[\]]*)\]\s*$", name)
    return found[1].strip() if found else ""
