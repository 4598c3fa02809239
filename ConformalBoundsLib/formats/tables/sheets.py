"""The cells of a CSV or Excel file, and the numbers in them, as people really save them."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import write_text

LARGEST_BYTES = 200_000_000
Rows = list[list[str]]

_GROUPING = re.compile(r"[\s'’]")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def readings(path: Path) -> Iterator[tuple[Rows, str]]:
    """Each way to read the file as a table: its rows, and the separator that gave them."""
    if not path.is_file():
        raise UserError(f"There is no table at {path}.")
    if path.stat().st_size > LARGEST_BYTES:
        raise UserError(
            f"{path} is larger than the limit for a table, {LARGEST_BYTES // 10**6} MB."
        )
    if path.suffix.lower() in (".xls", ".ods"):
        raise UserError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from ((rows, ",") for rows in _sheets(path))
        return
    text = read_text(path)
    for separator in ",;\t|":
        lines = io.StringIO(text, newline=None)
        try:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            yield [[cell.strip() for cell in row] for row in reader], separator
        except csv.Error as error:
            raise UserError(f"{path} is not a CSV file: {error}.") from error


def read_text(path: Path) -> str:
    """A text file in whichever encoding an editor or a spreadsheet saved it."""
    from bs4 import UnicodeDammit  # which Slicer lacks, and it reads studies

    return str(UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup)


def _sheets(path: Path) -> Iterator[Rows]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > LARGEST_BYTES:
                raise UserError(
                    f"{path} unpacks to more than the limit, {LARGEST_BYTES // 10**6} MB."
                )
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state a size that is not the sheet's
            yield [list(map(_shown, row)) for row in sheet.iter_rows()]
    except (zipfile.BadZipFile, KeyError, SyntaxError, zlib.error) as error:
        raise UserError(
            f"{path} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from error


def _shown(cell: Any) -> str:
    """A workbook holds 35% as 0.35. A % in quotes or after a backslash is only a label."""
    if type(cell.value) in (int, float) and "%" in re.sub(r'".*?"|\\.', "", cell.number_format):
        return f"{100 * cell.value:.15g}%"
    return "" if cell.value is None else str(cell.value).strip()


def number_reader(cells: Iterable[str], separator: str, path: Path) -> Callable[[str], float]:
    """A parser for one table's numbers. The whole table settles whether 1,234 is about one."""
    marks, doubtful = set(), []
    for cell in (_GROUPING.sub("", cell).removesuffix("%") for cell in cells):
        found = re.findall(r"[.,]", cell)
        if _EITHER.fullmatch(cell):
            doubtful.append(cell)
        elif found and re.fullmatch(r"[-+−\d.,eE]+", cell):
            repeated = found.count(found[-1]) > 1
            marks.add({".": ",", ",": "."}[found[-1]] if repeated else found[-1])
    if len(marks) > 1:
        raise UserError(f"{path} mixes decimal points and decimal commas. Use one throughout.")
    if not marks and doubtful and (separator == ";" or any("," in cell for cell in doubtful)):
        raise UserError(
            f"In {path}, '{doubtful[0]}' may have a decimal mark or a thousands separator. "
            "Save it with no thousands separators, and with 2 or 4 decimals."
        )
    decimal = marks.pop() if marks else "."
    thousands = {".": ",", ",": "."}[decimal]

    def read(cell: str) -> float:
        plain = _GROUPING.sub("", cell).replace("−", "-")
        return float(plain.replace(thousands, "").replace(decimal, "."))

    return read


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same keys, which become the header."""
    cells = (["" if value is None else value for value in row.values()] for row in rows)
    write_csv(path, [list(rows[0]), *cells])


def write_csv(path: Path, rows: Iterable[Sequence[str | float]]) -> None:
    text = io.StringIO()
    cells = ([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text).writerows(cells)
    write_text(path, text.getvalue())
