"""Subgroups of patients, from a table of their attributes."""

from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats import sheets
from ConformalBoundsLib.formats.tables import find_table, key_of
from ConformalBoundsLib.volume import Array

MOST_LEVELS = 4  # a numeric attribute with more values is split at its median
UNKNOWN = "not given"


def read_subgroups(path: Path, names: list[str]) -> dict[tuple[str, str], Array]:
    """For each attribute and value, which of the named patients have it."""
    header, body, separator = find_table(path, ["patient"])
    key = list(map(key_of, header)).index("patient")
    rows: dict[str, list[str]] = {}
    for row in (row + [""] * len(header) for row in body):
        if row[key] and rows.setdefault(row[key].casefold(), row) != row:
            raise UserError(f"Patient {row[key]} has two rows in {path}. Delete one.")
    found = [rows.get(name.casefold()) for name in names]
    if not any(found):
        raise UserError(
            f"{path} names none of the patients, such as '{names[0]}'. Use their names."
        )
    subgroups: dict[tuple[str, str], Array] = {}
    for column, attribute in enumerate(header):
        if attribute and column != key:
            cells = [row[column] if row else "" for row in found]
            labels = np.array(_labels(cells, separator, path))
            subgroups |= {
                (attribute, label): labels == label for label in sorted(set(labels.tolist()))
            }
    return subgroups


def _labels(cells: list[str], separator: str, path: Path) -> list[str]:
    try:
        read = sheets.number_reader(cells, separator, path)
        numbers = {cell: read(cell) for cell in cells if cell}
    except (ValueError, UserError):
        numbers = {}
    if len(set(numbers.values())) <= MOST_LEVELS:
        spelling = {cell.casefold(): cell for cell in reversed(cells)}
        return [spelling[cell.casefold()] or UNKNOWN for cell in cells]
    median = np.median([numbers[cell] for cell in cells if cell])
    return [
        f"{'above' if numbers[cell] > median else 'up to'} {median:g}" if cell else UNKNOWN
        for cell in cells
    ]
