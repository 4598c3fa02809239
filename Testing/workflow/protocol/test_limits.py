"""Limits as people type them. The case's heart gets 4 to 6 Gy, and its lung's V20 is 29 to 31%."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from Testing.support import refusal, run

MAX, V20 = "Heart:Max[Gy]", "Lung_R:V20Gy[%]"


@pytest.fixture(scope="module")
def bound(tmp_path_factory):
    home, header = tmp_path_factory.mktemp("limits"), f"patient,sample,{MAX},{V20}"
    rows = [f"{n},{s},{n + y},{n + y}" for n in range(10, 19) for s, y in (("truth", 1), (1, 0))]
    (home / "cohort.csv").write_text("\n".join([header, *rows]))
    (home / "case.csv").write_text(f"{header}\nnew,1,5,30")
    run("calibrate", home / "cohort.csv", "--out", home / "c.json")
    return "bound", home / "c.json", home / "case.csv", "--limit"


@pytest.mark.parametrize(
    ("typed", "metric", "limit", "verdict"),
    [
        (f"{MAX}<6", MAX, 6, "cannot-tell"),
        (f"{MAX} <= 6", MAX, 6, "met"),
        (f"{MAX}≤4", MAX, 4, "cannot-tell"),
        (f"{MAX} < 4 Gy", MAX, 4, "exceeded"),
        (f"'{MAX}≦6.500'", MAX, 6.5, "met"),
        (f"{MAX}<6,5", MAX, 6.5, "met"),
        ("Heart:Max[cGy]<500", MAX, 5, "cannot-tell"),
        (f"{MAX} < 350 cGy", MAX, 3.5, "exceeded"),
        ("heart:dmax < 1 200,5cGy", MAX, 12.005, "met"),
        (f"{MAX}>4", MAX, 4, "cannot-tell"),
        (f"{MAX}>=4", MAX, 4, "met"),
        (f"{MAX} > 6", MAX, 6, "exceeded"),
        ("Lung R:V2000cGy < 35 %", V20, 35, "met"),
    ],
)
def test_a_limit_means_what_its_writer_meant(bound, typed, metric, limit, verdict):
    found = run(*bound, typed)["metrics"][metric]
    assert (found["limit"], found["verdict"]) == (limit, verdict)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (f"{MAX}<1,500", "thousands"),
        (f"{MAX}<4.500 cGy", "Write 4.5 or 4500"),
        (f"{MAX}<5 cc", "is in cc"),
        (f"{V20}<500 cc", "is in cc"),
        ("Heart:Max<500", "no unit"),
        (f"{MAX}<5.0.1", "not a number"),
        (f"4<{MAX}<6", "names no metric"),
        ("Lung_L:V20Gy[%]<35", "names no metric"),
        ("Lung_R:V25Gy[%]<35", "names no metric"),
        ("Heart:Mean[Gy]<5", "names no metric"),
    ],
)
def test_a_doubtful_limit_is_refused_and_no_other_metric_is_suggested(bound, typed, cause):
    message = refusal(*bound, typed)
    assert cause in message and "Did you mean" not in message


@given(st.integers(2, 8), st.integers(2, 8))
def test_limits_on_both_sides_are_judged_together(bound, low, high):
    found = run(*bound, f"{MAX}>={low}", f"{MAX}<={high}")["metrics"][MAX]
    expected = "exceeded" if low > 6 or high < 4 else "cannot-tell"
    assert found["verdict"] == ("met" if low <= 4 and high >= 6 else expected)
    assert found["limits"] == [{"relation": "<=", "value": high}, {"relation": ">=", "value": low}]
