import numpy as np
import pytest

from ConformalBoundsLib.report import html, rows
from ConformalBoundsLib.report.names import plain_names
from ConformalBoundsLib.workflow.calibration.answer import answer
from ConformalBoundsLib.workflow.calibration.calibration import Calibration, Patient
from ConformalBoundsLib.workflow.calibration.case import Case

HEART = "Heart:Volume[cc]"


def row_for(truth, name=HEART, method="symmetric"):
    """Nine truths miss their samples by 1 to 9, so the 90% interval is 491 to 509."""
    patients = [Patient([str(n)], {name: 600.0 + n}, {name: [600.0]}) for n in range(1, 10)]
    case = Case({name: {1: 500.0}}, ["case"], truth={name: truth})
    found = answer(Calibration(0.1, method, [name], patients), case, limits=[f"{name}<518"])
    return rows.rows_of(found, found)[0]


def span(row, colour):
    across = [x for mark in row.marks if mark.colour == colour for x, _ in mark.points]
    return (min(across), max(across)) if across else None


def test_a_bar_is_to_scale():
    row = row_for(truth=503)
    assert (row.title, row.lines, row.verdict) == ("Heart volume", ["491 to 509 cc"], "met")
    left, right = span(row, rows.INTERVAL)
    for colour, value in ((rows.SAMPLE, 500), (rows.LIMIT, 518), (rows.TRUTH, 503)):
        share = (np.mean(span(row, colour)) - left) / (right - left)
        assert 491 + 18 * share == pytest.approx(value, abs=0.3)
    assert span(row_for(503, method="upper"), rows.INTERVAL)[0] <= 0


@pytest.mark.parametrize(("truth", "text"), [(512, "3 cc"), (509.25, "0.25 cc")])
def test_a_truth_outside_is_marked_with_its_distance(truth, text):
    row = row_for(truth)
    assert row.lines[1] == f"Truth outside by {text}"
    assert span(row, rows.MISSED) and not span(row, rows.TRUTH)


def test_names_are_plain_and_never_alike():
    names = {
        "Lung_R:V20Gy[%]": "Right lung V20",
        "Lung_L:V20%[%]": "Left lung V20%",
        "Heart:D2cc[Gy]": "Heart D2cc",
        "Heart:Mean[HU]": "Heart mean HU",
        "Heart:Mean[EQD2Gy(3)]": "Heart mean dose (EQD2, α/β 3)",
        "VB_L:Max[Gy]": "VB_L maximum dose",
        "Lungs:V5Gy[%]": "Lungs:V5Gy[%]",
        "Lungs:V5Gy[cc]": "Lungs:V5Gy[cc]",
        "our score": "our score",
    }
    assert plain_names(names) == names


def test_a_users_name_for_a_metric_stays_text_in_the_page():
    page = html.answer_rows([row_for(503, name="a & b")])
    assert "<th>a &amp; b</th>" in page and page.count("<polygon") == 5
