"""The one rule for outputs: finished work is replaced only with --replace."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from Testing.support import RIGHT, contents, invoke, refusal, run, write_case_table

HEART, LUNG = "Heart:Volume[cc]", "Lung_R:Volume[cc]"
REVIEW = {
    "format": "conformal-bounds review",
    "version": 1,
    "contours": {"accepted": True, "by": "Reviewer", "at": "2026-03-01 10:00+00:00"},
}


@pytest.fixture
def reviewed(steered, tmp_path):
    result = shutil.copytree(steered.result, tmp_path / "result")
    (result / "review.json").write_text(json.dumps(REVIEW))
    return result


def commands(at):
    scan, small = at.result / "scan", ("--protocol", at.protocol)
    return {
        "scan": ("simulate", at.case, *small),
        "samples": ("reconstruct", scan, "--samples", 1, *small),
        "x.seg.nrrd": ("segment", at.case),
        "p.toml": ("protocol", scan),
        "c.json": ("calibrate", at.study),
        "result": ("bound", at.calibration, at.result),
        "validation": ("validate", at.study / "metrics.csv"),
        "export": ("export", at.result, "--format", "nrrd"),
    }


@pytest.mark.parametrize(
    "name", ["scan", "samples", "x.seg.nrrd", "p.toml", "c.json", "result", "validation", "export"]
)
def test_every_command_replaces_only_its_own_kind_and_only_when_asked(clinic, tmp_path, name):
    command, out = (*commands(clinic)[name], "--out"), tmp_path / "ours" / name
    run(*command, out)
    if out.is_dir():
        (out / "notes.txt").write_text("mine")
    before = contents(out.parent)
    assert "--replace" in refusal(*command, out)
    assert contents(out.parent) == before
    run(*command, out, "--replace")
    assert contents(out.parent).keys() == before.keys()

    other = tmp_path / "theirs" / name
    (other if out.is_dir() else other.parent).mkdir(parents=True)
    (other / "report.html" if out.is_dir() else other).write_text("mine")
    refusal(*command, other, "--replace")
    assert list(contents(other.parent).values()) == [b"mine"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("c.json", "calibration.json"),
        ("c.json", "review.json"),
        ("x.seg.nrrd", "sample-01.seg.nrrd"),
        ("scan", "scan"),
        ("export", "steered/new"),
    ],
)
def test_nothing_is_written_over_a_part_of_a_result(clinic, reviewed, command, name):
    before = contents(reviewed)
    for flags in ((), ("--replace",)):
        message = refusal(*commands(clinic)[command], "--out", reviewed / name, *flags)
        assert "part of the result" in message
    assert contents(reviewed) == before


def test_a_measured_scan_is_never_replaced_by_a_simulated_one(clinic, tmp_path):
    scan = shutil.copytree(clinic.result / "scan", tmp_path / "scan")
    (scan / "scan.json").write_text('{"patient_position": "HFS"}')
    assert "other files" in refusal("simulate", clinic.case, "--out", scan, "--replace")


def test_bounding_a_result_in_place_keeps_its_review_steering_and_limits(clinic, reviewed):
    before, again = contents(reviewed), ("bound", clinic.calibration, reviewed, "--out", reviewed)
    run(*again, "--limit", f"{HEART}<5000")
    found = run(*again, "--limit", f"{LUNG}<10")["metrics"]
    assert (found[HEART]["verdict"], found[LUNG]["verdict"]) == ("met", "exceeded")
    for change in (("--alpha", 0.5), ("--limit", f"{HEART}<10")):
        assert "--replace" in refusal(*again, *change)
    assert run(*again, "--alpha", 0.5, "--replace")["metrics"][HEART]["limit"] == 5000
    assert contents(reviewed) | {"result.json": b""} == before | {"result.json": b""}


def test_a_new_case_takes_a_results_place_only_when_asked_and_only_if_it_works(
    clinic, reviewed, tmp_path
):
    before, table = contents(reviewed), write_case_table(tmp_path / "case.csv")
    for case in (table, clinic.case):
        assert "--replace" in refusal("bound", clinic.calibration, case, *RIGHT, "--out", reviewed)
    replacing = "--out", reviewed, "--replace"
    refusal("bound", clinic.calibration, write_case_table(tmp_path / "short.csv", [1]), *replacing)
    assert "--replace" in refusal("steer", reviewed, "--metric", LUNG)
    assert contents(reviewed) == before
    run("bound", clinic.calibration, table, *replacing)
    assert set(contents(reviewed)) == {"result.json", "calibration.json"}


@contextmanager
def under_way(tmp_path, *arguments):
    """A command that has written patient data, and is held there. It has its own temp folder."""
    (tmp_path / "temp").mkdir(exist_ok=True)
    code = (
        "import sys, time; from ConformalBoundsLib.workflow.pipeline import tasks; "
        "tasks.ReconstructTask.samples = lambda _: print(flush=True) or time.sleep(300); "
        "from ConformalBoundsLib.cli.main import main; main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path / "temp")},
    ) as process:
        try:
            assert process.stdout.readline() and list(tmp_path.rglob("projections.mha"))
            yield process
        finally:
            process.kill()


def test_a_second_run_is_refused_and_a_killed_one_is_cleared_by_the_next(clinic, tmp_path):
    bound, table = ("bound", clinic.calibration), write_case_table(tmp_path / "case.csv")
    with under_way(tmp_path, *bound, clinic.case, *RIGHT, "--out", tmp_path / "first"):
        assert "Another run" in refusal(*bound, table, "--out", tmp_path / "first", "--replace")
        run(*bound, table, "--out", tmp_path / "second")
        assert list(tmp_path.rglob("projections.mha"))
    run(*bound, table, "--out", tmp_path / "third")
    assert not [*tmp_path.rglob("projections.mha"), *tmp_path.rglob(".partial-*")]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_run_that_is_stopped_leaves_no_scan_in_the_temporary_folder(
    clinic, tmp_path, monkeypatch, name
):
    with under_way(tmp_path, "bound", clinic.calibration, clinic.case, *RIGHT) as process:
        process.send_signal(signal.Signals[name])
        assert process.wait(timeout=60) != 0
    if name == "SIGKILL":
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))
        invoke("bound", clinic.calibration, write_case_table(tmp_path / "case.csv"))
    assert not list(tmp_path.glob("temp/*"))


def test_what_an_earlier_version_left_half_written_is_cleared(clinic, tmp_path):
    (tmp_path / ".partial-k3j2h1g0/scan").mkdir(parents=True)
    run("bound", clinic.calibration, clinic.result, "--out", tmp_path)
    assert not list(tmp_path.rglob(".partial-*"))
