"""Limits such as `Heart:Max[Gy]<5`, as people type them, and what an interval says about them."""

import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal

from ConformalBoundsLib.anatomy.names import same_name
from ConformalBoundsLib.conformal.intervals import Interval
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.metrics.names import tidied, unit_of, unknown_metric

MET, EXCEEDED, CANNOT_TELL = "met", "exceeded", "cannot-tell"
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SPELLINGS = {"≤": "<=", "=<": "<=", "≥": ">=", "=>": ">="}
# As pasted from a document, or typed on an East Asian keyboard
LOOK_ALIKES = str.maketrans("＜＞≦≧⩽⩾–", "<>≤≥≤≥-")
# Each unit as a multiple of the one that metrics are measured in
UNITS = {
    "cgy": ("gy", Decimal("0.01")),
    "mgy": ("gy", Decimal("0.001")),
    **dict.fromkeys(("ml", "cm3", "cm³"), ("cc", Decimal(1))),
    "l": ("cc", Decimal(1000)),
    "cm": ("mm", Decimal(10)),
}
_LIMIT = re.compile(
    r"(?P<metric>.+?)\s*(?P<relation><=|=<|≤|>=|=>|≥|<|>)\s*"
    r"(?P<number>[-+−]?[\d.,](?:[\d.,]|[\s'’](?=\d{3}))*(?:[eE][-+]?\d{1,2})?)\s*"
    r"\[?(?P<unit>%|[^\W\d]+3?)?\]?"
)


@dataclass(frozen=True)
class Limit:
    """The value is in the metric's own unit."""

    relation: str
    value: float

    def __str__(self) -> str:
        return f"{self.relation} {self.value:g}"

    @property
    def is_upper(self) -> bool:
        return self.relation.startswith("<")

    def holds_for(self, value: float) -> bool:
        return bool(RELATIONS[self.relation](value, self.value))


Limits = tuple[Limit, ...]  # of one metric: an upper one, a lower one, or both in that order


def parse_limits(limits: Iterable[str], metrics: Collection[str]) -> dict[str, Limits]:
    """By metric. A later limit replaces an earlier one in the same direction.

    >>> parse_limits(["heart:max[cGy] <= 500", "Heart:Max > 0,5 Gy"], ["Heart:Max[Gy]"])
    {'Heart:Max[Gy]': (Limit(relation='<=', value=5.0), Limit(relation='>', value=0.5))}
    """
    found: dict[str, dict[bool, Limit]] = {}
    for text in limits:
        metric, limit = parse_limit(text, metrics)
        found.setdefault(metric, {})[limit.is_upper] = limit
    return {m: tuple(own[key] for key in sorted(own, reverse=True)) for m, own in found.items()}


def parse_limit(text: str, metrics: Collection[str]) -> tuple[str, Limit]:
    parts = _LIMIT.fullmatch(text.translate(LOOK_ALIKES).strip().strip("'\"“”‘’"))
    if not parts:
        raise UserError(
            f"'{text}' is not a limit. Write the metric, then <, <=, > or >=, then a number, "
            "like Heart:Max[Gy]<5."
        )
    name_unit = unit_of(tidied(parts["metric"]))
    unit = parts["unit"] or name_unit
    metric = _metric_meant(parts["metric"], name_unit or unit, metrics)
    if metric is None:
        raise unknown_metric(f"The limit '{text}' names no metric in use.", metrics)
    (base, factor), (own_base, own_factor) = _base(unit), _base(unit_of(metric))
    if not unit and own_base:
        raise UserError(f"The limit '{text}' has no unit. Write the metric as {metric}.")
    if base != own_base:
        raise UserError(
            f"The limit '{text}' is in {unit}, but {metric} is not. "
            "Give the number in the metric's unit."
        )
    value = _number(parts["number"], text) * factor / own_factor
    return metric, Limit(SPELLINGS.get(parts["relation"], parts["relation"]), float(value))


def check_typed(limits: Iterable[str]) -> None:
    """Refuse 1.500 cc or 4.500 cGy, where the point may separate thousands.

    This is for new limits only, so that a stored one keeps its meaning.
    """
    for text in limits:
        parts = _LIMIT.fullmatch(text.strip())
        if parts and re.fullmatch(r"[1-9]\.\d\d0", parts["number"]):
            unit = (parts["unit"] or unit_of(tidied(parts["metric"]))).lower()
            if unit in ("cc", "ml", "cm3", "cm³", "cgy", "mgy"):
                raise UserError(
                    f"In the limit '{text}', the point may be a decimal mark or a thousands "
                    f"separator. Write {float(parts['number']):g} or "
                    f"{parts['number'].replace('.', '')}."
                )


def _base(unit: str) -> tuple[str, Decimal]:
    return UNITS.get(unit.lower(), (unit.lower(), Decimal(1)))


def _metric_meant(typed: str, unit: str, metrics: Collection[str]) -> str | None:
    """The one metric with this structure and quantity, even if its unit is a multiple."""

    def standard(name: str, unit: str) -> str:
        stem = re.sub(r"\s*\[[^\[\]]*\]\s*$", "", name)
        stem = re.sub(r"(?i):\s*D_?(max|mean|min)$", r":\1", re.sub(r"(?<=\d),(?=\d)", ".", stem))
        stem = re.sub(r"(?i)(?<=V)(\d+)\s*cGy$", lambda level: f"{int(level[1]) / 100}Gy", stem)
        return tidied(f"{stem}[{_base(unit)[0]}]")

    exact = same_name(tidied(typed), metrics)
    spellings = {m: standard(m, unit_of(m)) for m in metrics}
    alike = [m for m in metrics if same_name(standard(typed, unit or unit_of(m)), [spellings[m]])]
    return exact or (alike[0] if len(alike) == 1 else None)


def _number(typed: str, limit: str) -> Decimal:
    """A point or a comma is a decimal mark. A comma that might separate thousands is refused."""
    text = re.sub(r"[\s'’]", "", typed).replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise UserError(
            f"In the limit '{limit}', the comma may be a decimal mark or a thousands separator. "
            "Write the number with a decimal point, and no separator."
        )
    if grouped := re.fullmatch(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})*(?!\1)[.,]\d+", text):
        text = text.replace(grouped[1], "")
    try:
        return Decimal(text.replace(",", "."))
    except ArithmeticError as error:
        raise UserError(f"'{typed}' in the limit '{limit}' is not a number.") from error


def verdict(interval: Interval, limits: Limits) -> str:
    """`met` if every value in the interval keeps the limits, and `exceeded` if all break one."""
    if interval.status != "bounded":
        return CANNOT_TELL
    kept = [[limit.holds_for(end) for end in (interval.lower, interval.upper)] for limit in limits]
    if all(map(all, kept)):
        return MET
    return CANNOT_TELL if all(map(any, kept)) else EXCEEDED
