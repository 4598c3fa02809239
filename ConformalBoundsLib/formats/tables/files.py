"""A table of metrics: columns `patient`, `sample` and one for each metric."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ConformalBoundsLib.anatomy.names import same_name
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.tables import sheets
from ConformalBoundsLib.formats.tables.rows import Rows
from ConformalBoundsLib.metrics.names import recognised, tidied, unit_of

PATIENT, SAMPLE, TRUTH = "patient", "sample", "truth"
NOT_IMAGED = "not imaged"  # in place of a value whose anatomy the image lacks
MOST_ROWS = 2_000_000


def read_table(path: Path, need_truth: bool, named: Collection[str] = ()) -> dict[str, Rows]:
    """The rows of each patient, by name. Every cell that is needed must hold a finite number.

    A column is a metric if it is `named`, has a metric's name, or varies between some patient's
    rows. So a record number or a date of birth is never read.
    """
    header, body, separator = find_table(path, [PATIENT, SAMPLE])
    keys, wanted = list(map(key_of, header)), list(map(tidied, named))
    body = [row + [""] * (len(header) - len(row)) for row in body]
    owners = [row[keys.index(PATIENT)] for row in body]
    columns = {
        i: tidied(name)
        for i, name in enumerate(header)
        if name
        and keys[i] not in (PATIENT, SAMPLE)
        and (
            same_name(tidied(name), wanted)
            or recognised(name)
            or _varies(name, owners, [row[i] for row in body])
        )
    }
    if not columns:
        raise UserError(
            f"{path} has none of the columns {', '.join(named)}. Use the same names."
            if named
            else f"{path} has no metric column. A metric's values differ between a patient's "
            "rows, or it has a name like Heart:Mean[Gy]. Add one."
        )
    _check_distinct([key for key in keys if key in (PATIENT, SAMPLE)] + [*columns.values()], path)
    cells = (row[i] for row in body for i in columns)
    number = sheets.number_reader(cells, separator, path)

    patients: dict[str, Rows] = {}
    seen = set()
    for row in body:
        name, label = row[keys.index(PATIENT)], row[keys.index(SAMPLE)]
        if not name:
            raise UserError(
                f"A row of {path} has no patient: {separator.join(row)}. Fill it in, "
                "or delete the row."
            )
        if any(row[len(header) :]):
            raise UserError(
                f"A row of patient {name} in {path} has more cells than the header. "
                "With decimal commas, separate the columns with semicolons."
            )
        sample = _sample_number(label, name, path)
        if (name, sample) in seen:
            raise UserError(
                f"Patient {name} has two rows for sample {label} in {path}. Delete one."
            )
        seen.add((name, sample))
        rows = patients.setdefault(name, Rows())
        if sample is None and not need_truth and not any(row[i] for i in columns):
            continue
        values = {
            m: _finite(number, row[i], f"Patient {name}, sample {label}", m)
            for i, m in columns.items()
            if row[i].lower() != NOT_IMAGED
        }
        if sample is None:
            rows.truth = values
        else:
            rows.samples[sample] = values
    _check_patients(patients, list(columns.values()), need_truth, path)
    return {name: rows.complete() for name, rows in patients.items()}


def key_of(heading: str) -> str:
    """`Patient ID` is the patient, and `Sample no.` the sample."""
    found = re.fullmatch(rf"({PATIENT}|{SAMPLE})[\s_-]*(id|no\.?|nr\.?|number|#)?", heading.lower())
    return found[1] if found else heading.lower()


def find_table(path: Path, needed: list[str]) -> tuple[list[str], sheets.Rows, str]:
    """The header that has these columns and more, the rows below it, and the separator."""
    for rows, separator in sheets.readings(path):
        for index, header in enumerate(rows):
            if len(header) > 1 and set(needed) <= set(map(key_of, header)):
                body = [row for row in rows[index + 1 :] if any(row) and row != header]
                if len(body) > MOST_ROWS:
                    raise UserError(
                        f"{path} has {len(body):,} rows, and the limit is {MOST_ROWS:,}."
                    )
                return header, body, separator
    raise UserError(
        f"{path} has no header row with the columns {' and '.join(map(repr, needed))}. Add one."
    )


def _varies(name: str, patients: list[str], cells: list[str]) -> bool:
    """Whether one patient has two values. Remarks, with no unit and no number, do not count."""
    numbers = re.compile(r"[-+−]?([\d.,]+([eE][-+]?\d+)?\s*%?|nan|inf)", re.IGNORECASE)
    if not unit_of(name) and not any(map(numbers.fullmatch, cells)):
        return False
    first: dict[str, str] = {}
    return any(
        first.setdefault(patient, value) != value
        for patient, cell in zip(patients, cells, strict=True)
        if (value := re.sub(r"^0+(?=\d)|[.,]0$", "", cell))  # as a spreadsheet respells numbers
    )


def _check_distinct(names: list[str], path: Path) -> None:
    for index, name in enumerate(names):
        if same_name(name, names[:index]):
            raise UserError(f"{path} has two columns named '{name}'. Rename or delete one.")


def _sample_number(label: str, patient: str, path: Path) -> int | None:
    if label.lower() == TRUTH:
        return None
    whole = re.fullmatch(r"(?:sample[\s_-]*)?([0-9]{1,9})([.,]0+)?", label.lower())
    if not whole:
        raise UserError(
            f"Patient {patient} in {path} has sample '{label}'. It must be a number or '{TRUTH}'."
        )
    return int(whole[1])


def _finite(number: Callable[[str], float], cell: str, who: str, metric: str) -> float:
    per_unit = {"%": 1, "": 100}.get(unit_of(metric)) if cell.endswith("%") else None
    try:
        value = number(cell[:-1]) / per_unit if per_unit else number(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        found = f"'{cell}', which is not a finite number" if cell else "empty"
        raise UserError(
            f"{who}: {metric} is {found}. Measure it again; leaving it out would bias the bounds."
        )
    return value


def _check_patients(
    patients: dict[str, Rows], metrics: list[str], need_truth: bool, path: Path
) -> None:
    if not patients:
        raise UserError(f"{path} has a header but no rows.")
    for name, rows in patients.items():
        if need_truth and not rows.truth:
            raise UserError(
                f"Patient {name} has no truth for {', '.join(metrics)}. "
                f"Add a row whose sample is '{TRUTH}'."
            )
        if not (rows.samples and any(rows.complete().samples.values())):
            raise UserError(
                f"Patient {name} has no samples of {', '.join(metrics)}. Add their rows."
            )


def write_table(path: Path, metrics: list[str], patients: dict[str, Rows]) -> None:
    def lines() -> Iterator[list[str | float]]:
        yield [PATIENT, SAMPLE, *metrics]
        for name, rows in patients.items():
            labelled = [
                (TRUTH, rows.truth),
                *((str(n), v) for n, v in sorted(rows.samples.items())),
            ]
            for label, values in labelled:
                yield [name, label, *(values.get(metric, NOT_IMAGED) for metric in metrics)]

    sheets.write_csv(path, lines())
