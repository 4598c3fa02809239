"""A plan as a study or a result keeps it: JSON that Slicer's own process can read."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from ConformalBoundsLib.dose.plan import Plan
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.volume import Array

FORMAT = JsonFormat("plan", 1)


def save_plan(path: Path, plan: Plan) -> None:
    FORMAT.write(path, _plain(plan))


def load_plan(path: Path) -> Plan:
    with damage_reported(path):
        plan: Plan = _typed(FORMAT.read(path), Plan)
    return plan


def _plain(value: Any) -> Any:
    """An array becomes rows of text, which keeps a bank of leaves on one line."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, np.ndarray):
        if value.ndim > 1:
            return _plain(tuple(value))
        return " ".join(["%.6g"] * len(value)) % tuple(value.tolist())
    return value


def _typed(value: Any, hint: Any) -> Any:
    if hint == Array:
        return np.array(
            value.split() if isinstance(value, str) else list(map(str.split, value)), float
        )
    if isinstance(hint, UnionType):
        return None if value is None else _typed(value, get_args(hint)[0])
    if get_origin(hint) is tuple:
        return tuple(_typed(item, get_args(hint)[0]) for item in value)
    if isinstance(hint, type) and is_dataclass(hint):
        hints = get_type_hints(hint)
        return hint(**{key: _typed(item, hints[key]) for key, item in value.items()})
    return value
