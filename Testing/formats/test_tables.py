import math
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.tables.files import read_table, write_table
from ConformalBoundsLib.formats.tables.rows import Rows

CLEAN = "patient,sample,Größe[cc]\n007,truth,1977.37\n007,1,-0.5\nNA,truth,2\nNA,1,3.25\n"
EXPECTED = {
    "007": Rows({"Größe[cc]": 1977.37}, {1: {"Größe[cc]": -0.5}}),
    "NA": Rows({"Größe[cc]": 2}, {1: {"Größe[cc]": 3.25}}),
}


def read(folder, content):
    (folder / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(folder / "table.csv", need_truth=True)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1977", "1.977"),
        CLEAN.replace("1977.37", '"1,977.37"'),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("-", "−"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("patient,sample", "Patient ID,Sample no.").replace(",1,", ",Sample 1,"),
        CLEAN.replace("[cc]", "[cc],Remarks").replace("3.25", "3.25,checked"),
        CLEAN.replace("\n", ",,\r\n\r\n"),
        CLEAN.replace("patient,sample", " Patient , SAMPLE").replace("truth", "Truth"),
        "Cohort of 2026,,\n\n" + CLEAN.replace(",1,", ",1.0,"),
    ],
)
def test_ordinary_variants_read_alike(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_an_excel_workbook_reads_alike(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet()
    for row in (
        ["patient", "sample", "Größe[cc]"],
        ["007", "truth", 1977.37],
        ["007", 1, -0.5],
        ["NA", "truth", 2],
        ["NA", 1, 3.25],
    ):
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert read_table(tmp_path / "table.xlsx", need_truth=True) == EXPECTED


def test_a_percentage_is_read_as_the_spreadsheet_shows_it(tmp_path):
    """Excel keeps a typed 35.5% as 0.355, which would meet a limit of 35."""
    book, header = openpyxl.Workbook(), ["patient", "sample", "Lung_R:V20Gy[%]", "share"]
    for row in (header, ["A", "truth", 0.355, 0.5], ["A", 1, 0.07, 0.25]):
        book.active.append(row)
    for cell in ("C2", "C3", "D2", "D3"):
        book.active[cell].number_format = "0%"
    book.save(tmp_path / "table.xlsx")
    expected = {"A": Rows({header[2]: 35.5, "share": 0.5}, {1: {header[2]: 7, "share": 0.25}})}
    assert read_table(tmp_path / "table.xlsx", need_truth=True) == expected
    assert read(tmp_path, ";".join(header) + "\nA;truth;35,5 %;50%\nA;1;7%;25%") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("-0.5", "nan"), r"007.*Größe\[cc\]"),
        (CLEAN.replace("-0.5", ""), r"007.*Größe\[cc\] is empty"),
        (CLEAN.replace("NA,truth,2\n", ""), r"NA has no truth for Größe\[cc\]"),
        (CLEAN.replace("3.25", "3.25%"), "'3.25%'"),
        (CLEAN + "NA,1,4\n", "two rows"),
        (CLEAN.replace("3.25", "3,25"), "more cells"),
        (CLEAN.replace("3.25", '"3,25"'), "mixes"),
        ("patient;sample;x\na;truth;1,234\na;1;5\n", "thousands"),
        ("id,x\n1,2\n", "no header row"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=5))
def test_numbers_survive_a_round_trip(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    table = {"a, b": Rows({"x": values[0]}, {n: {"x": v} for n, v in enumerate(values[1:], 1)})}
    write_table(path, ["x"], table)
    assert read_table(path, need_truth=True, named=["x"]) == table


def test_a_name_is_never_written_as_a_formula(tmp_path):
    write_table(tmp_path / "table.csv", ["x"], {"=1+1": Rows({"x": -1.0})})
    assert (tmp_path / "table.csv").read_text().splitlines()[1] == "'=1+1,truth,-1.0"


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 9),
    st.binary(max_size=4) | st.text(',;\t"\n.e-9²', max_size=4).map(str.encode),
)
def test_a_damaged_table_is_read_or_refused_but_never_crashes(tmp_path_factory, at, cut, junk):
    whole = CLEAN.encode()
    with suppress(UserError):
        table = read(tmp_path_factory.getbasetemp(), whole[:at] + junk + whole[at + cut :])
        assert all(math.isfinite(v) for rows in table.values() for v in rows.truth.values())


def test_a_table_past_the_limit_or_in_an_old_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ConformalBoundsLib.formats.tables.files.MOST_ROWS", 3)
    with pytest.raises(UserError, match="limit"):
        read(tmp_path, CLEAN)
    (tmp_path / "old.xls").touch()
    with pytest.raises(UserError, match="Save it as"):
        read_table(tmp_path / "old.xls", need_truth=True)
