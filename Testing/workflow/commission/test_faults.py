"""Kills, full disks, hangs, changed inputs and limits."""

import errno
import os
import stat
import tempfile
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import SimpleITK as sitk

from ConformalBoundsLib import machine
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats import files
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.progress import silent
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.commission.survey import survey
from ConformalBoundsLib.workflow.execution import local as executors
from ConformalBoundsLib.workflow.execution.local import local_executor, run_all
from ConformalBoundsLib.workflow.folders.study import load_study
from ConformalBoundsLib.workflow.protocol import stages
from ConformalBoundsLib.workflow.protocol.fingerprint import Step, changed_steps
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from Testing import kills
from Testing.support import SMALL_PROTOCOL, folder_of, refusal, rows, run


def test_a_study_that_is_killed_resumes_to_the_same_table(tmp_path):
    assert kills.check(tmp_path, kills=2) >= 1


def test_a_full_disk_spoils_nothing(clinic, copy_of_clinic, monkeypatch, in_process):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = "commission", copy_of_clinic.cohort, "--out", copy_of_clinic.study
    with monkeypatch.context() as patch:
        patch.setattr(files.os, "fsync", full)
        assert "disk space" in refusal(*command)
    run(*command)
    assert rows(copy_of_clinic.study) == rows(clinic.study)


@pytest.mark.parametrize(
    ("task", "cause"), [(partial(os._exit, 9), "killed"), (partial(time.sleep, 600), "hung")]
)
def test_a_lost_task_stops_the_run_with_a_remedy(task, cause, monkeypatch):
    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 1 if cause == "hung" else 100)
    with pytest.raises(UserError, match=f"{cause}.*resumes"), local_executor(Protocol(), 1) as pool:
        run_all(pool, [task], "Samples", silent)


def test_a_ct_that_memory_cannot_hold_excludes_nobody(copy_of_clinic, monkeypatch):
    study = load_study(copy_of_clinic.study)
    task = partial(survey, study, "Name0", copy_of_clinic.cohort / "Name0.nrrd")

    def no_memory(_):
        raise RuntimeError("Failed to allocate memory for image.")

    monkeypatch.setattr(sitk.ImageFileReader, "Execute", no_memory)
    with pytest.raises(MemoryError):
        task()


def test_a_job_that_cannot_fit_is_refused_before_it_starts(clinic, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "free_bytes", lambda: 10**8)
    (tmp_path / "p.toml").write_text("[reconstruction]\nvoxel_mm = 1")
    command = "reconstruct", clinic.result / "scan", "--protocol", tmp_path / "p.toml"
    assert "Reconstructing needs about" in refusal(*command, "--out", tmp_path / "out")


def test_a_containers_limits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert machine.cores() == 1 and machine.free_bytes() < 10**6


def test_a_changed_plan_is_measured_again_on_the_same_samples(
    clinic, copy_of_clinic, tmp_path, in_process
):
    at = copy_of_clinic
    image = folder_of(at.study, "Name0") / "sample-01.nrrd"
    written = image.stat().st_mtime_ns
    (tmp_path / "p.toml").write_text(SMALL_PROTOCOL + "[dose]\nprescription_gy = 25")
    (at.cohort / "Name3.nrrd").unlink()
    run("commission", at.cohort, "--out", at.study, "--protocol", tmp_path / "p.toml", "--replace")
    assert image.stat().st_mtime_ns == written
    for sample in ("truth", "1"):
        now, before = (
            float(rows(s)["Name0", sample]["Heart:Mean[Gy]"]) for s in (at.study, clinic.study)
        )
        assert now == pytest.approx(before / 2, rel=1e-3)
    (old,) = at.study.glob("metrics-*.csv")
    assert old.read_bytes() == (clinic.study / "metrics.csv").read_bytes()
    assert run("calibrate", at.study, "--out", at.calibration)["counts"]["removed_later"] == 1


def test_a_new_revision_is_noticed_at_its_own_stage(monkeypatch):
    before = Protocol().process()
    monkeypatch.setitem(
        stages.RECONSTRUCTORS, "naf", replace(stages.RECONSTRUCTORS["naf"], revision=99)
    )
    assert changed_steps(before, Protocol().process()) == {Step.SAMPLES}


def test_a_ct_whose_header_was_corrected_is_done_again(clinic, copy_of_clinic, in_process):
    path = copy_of_clinic.cohort / "Name0.nrrd"
    ct = read_image(path).volume
    write_image(path, Volume(ct.values, replace(ct.grid, spacing_mm=(4, 4, 4.4))))
    command = "commission", copy_of_clinic.cohort, "--out", copy_of_clinic.study
    assert "files of Name0 have changed" in refusal(*command)
    run(*command, "--replace")
    for sample in ("truth", "2"):
        now, before = (
            float(rows(s)["Name0", sample]["Lung_R:Volume[cc]"])
            for s in (copy_of_clinic.study, clinic.study)
        )
        assert now == pytest.approx(1.1 * before, rel=0.02)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_folders_of_patient_data_are_private_and_hold_nothing_temporary(clinic):
    for folder in (clinic.study, clinic.result):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert not list(folder.rglob(".partial-*"))


def test_a_pool_on_windows_has_at_most_61_workers(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 128)
    monkeypatch.setattr(machine, "free_bytes", lambda: 10**13)
    monkeypatch.setattr(executors, "sys", SimpleNamespace(platform="win32"), raising=False)
    with local_executor(Protocol(), 1000) as pool:
        assert pool._max_workers == 61


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_calibration_is_never_made_in_an_owner_only_folder(clinic, tmp_path, monkeypatch):
    """On Windows a file keeps that folder's access list, and colleagues could not read it."""
    modes, sync = [], os.fsync

    def look(descriptor):
        modes.extend(stat.S_IMODE(p.stat().st_mode) for p in tmp_path.rglob("*") if p.is_dir())
        sync(descriptor)

    monkeypatch.setattr(files.os, "fsync", look)
    run("calibrate", clinic.study, "--out", tmp_path / "c.json")
    (tmp_path / "plain").mkdir()
    assert set(modes) == {stat.S_IMODE((tmp_path / "plain").stat().st_mode)}


def test_what_a_worker_leaves_in_its_temporary_folder_is_cleared():
    with local_executor(Protocol(), 1) as pool:
        (left,) = run_all(pool, [tempfile.mkdtemp], "Samples", silent)
    assert not os.path.lexists(left)
