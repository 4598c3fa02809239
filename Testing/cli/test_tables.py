import csv
import math

import pytest

from Testing.support import invoke, refusal, run


@pytest.fixture
def made(tmp_path):
    """Nine patients whose truths miss their samples by 1 to 9, and a case whose samples are 50."""
    lines = [
        f"P{i},{label},{100 * i + miss}"
        for i in range(1, 10)
        for label, miss in (("truth", i), (1, 0), (2, 0))
    ]
    (tmp_path / "cohort.csv").write_text("\n".join(["patient,sample,x", *lines]))
    (tmp_path / "case.csv").write_text("patient,sample,X\nnew,1,50\nnew,2,50\n")
    run("calibrate", tmp_path / "cohort.csv", "--out", tmp_path / "c.json")
    return tmp_path / "c.json", tmp_path / "case.csv"


def test_bound_reproduces_the_expected_table(data, tmp_path):
    run("calibrate", data / "tables/cohort.csv", "--out", tmp_path / "c.json")
    with (data / "tables/expected.csv").open() as file:
        expected = list(csv.DictReader(file))
    assert len(expected) == 24
    for row in expected:
        choice = ("--alpha", row["alpha"], "--method", row["method"])
        found = run("bound", tmp_path / "c.json", data / "tables/case.csv", *choice)["metrics"][
            row["metric"]
        ]
        for end in ("lower", "upper"):
            value, sample = float(row[end]), row[f"{end}_sample"]
            assert found[end] == (pytest.approx(value, abs=1e-3) if math.isfinite(value) else None)
            assert found[f"{end}_sample"] == (int(sample) if sample else None)
        assert len(found["outliers"]) == int(row["outliers"])


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [(59.1, "met"), (59, "cannot-tell"), (41.1, "cannot-tell"), (41, "exceeded")],
)
def test_verdicts_turn_at_the_ends(made, limit, verdict):
    found = run("bound", *made, "--limit", f"x<{limit}")["metrics"]["x"]
    assert (found["lower"], found["upper"], found["limit"], found["verdict"]) == (
        41,
        59,
        limit,
        verdict,
    )


def test_too_few_patients_is_unbounded_and_says_how_many_are_needed(made):
    found = run("bound", *made, "--alpha", 0.05, "--limit", "x<1e9")["metrics"]["x"]
    assert (found["status"], found["upper"], found["patients_needed"], found["verdict"]) == (
        "unbounded",
        None,
        19,
        "cannot-tell",
    )
    assert "needs 19 patients" in invoke("bound", *made, "--alpha", 0.05).stdout


def test_shown_ends_are_rounded_outwards(made):
    made[1].write_text("patient,sample,x\nnew,1,500.5\nnew,2,500.5\n")
    assert "491 to 510" in invoke("bound", *made).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--alpha", "0.9"), "coverage"),
        (("--alpha", "10%"), "0.1 for 90%"),
        (("--limit", "x=5"), "not a limit"),
        (("--limit", "y<5"), "names no metric"),
        (("--device", "tpu"), "cuda"),
    ],
)
def test_a_mistaken_option_names_its_cause(made, options, cause):
    assert cause in refusal("bound", *made, *options)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("x\nnew,1,50", "1 samples"),
        ("y\nnew,1,50\nnew,2,51", "none of the calibration's metrics"),
        ("y\nnew,1,50\nnew,2,50", "none of the columns x"),
        ("x\na,1,50\nb,1,50", "2 patients"),
        ("x\nrenamed,1,300\nrenamed,2,300", "in the calibration's cohort"),
    ],
)
def test_a_case_that_does_not_match_is_refused(made, rows, cause):
    made[1].write_text(f"patient,sample,{rows}")
    assert cause in refusal("bound", *made)
