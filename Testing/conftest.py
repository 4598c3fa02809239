import os
import pickle
import shutil
from concurrent.futures import Executor, Future
from types import SimpleNamespace

import pytest
from hypothesis import settings

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.formats.volume_files import placement_of, write_volume_file
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.settings import ModelSettings
from ConformalBoundsLib.workflow.folders.staging import Output
from Testing import kills
from Testing.support import DATA, SMALL_PROTOCOL, run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        if os.environ.get("CI") and not os.environ.get("WITHOUT_TEST_DATA"):
            pytest.fail(f"CI must run the tests on real data, and {DATA} is missing")
        pytest.skip("the public test data is not beside the checkout")
    return DATA


@pytest.fixture(scope="session")
def dicom_tools():
    if not (os.environ.get("CI") or (shutil.which("dciodvfy") and shutil.which("plastimatch"))):
        pytest.skip("dicom3tools and plastimatch are not installed")


@pytest.fixture(scope="session")
def phantom():
    return thorax(100, voxel_mm=4)


@pytest.fixture(scope="session")
def clinic(tmp_path_factory, phantom):
    """Four phantoms commissioned, a calibration at α = 0.25, and a fifth phantom bounded."""
    home = tmp_path_factory.mktemp("Klinik Süd")
    names = ("cohort", "study", "result", "protocol.toml", "calibration.json", "case.nrrd")
    at = SimpleNamespace(**{name.split(".")[0]: home / name for name in names})
    at.protocol.write_text(SMALL_PROTOCOL)
    for seed in range(4):
        write_image(at.cohort / f"Name{seed}.nrrd", thorax(seed, voxel_mm=4).ct)
    write_image(at.case, phantom.ct)
    run("commission", at.cohort, "--out", at.study, "--protocol", at.protocol)
    run("calibrate", at.study, "--out", at.calibration, "--alpha", 0.25)
    at.answer = run("bound", at.calibration, at.case, "--side", "right", "--out", at.result)
    return at


@pytest.fixture(scope="session")
def mri_clinic(tmp_path_factory):
    """A tiny model, a calibration at γ = 0.25 on twelve phantoms, and one more bounded."""
    from ConformalBoundsLib.workflow.mri.train import train

    home = tmp_path_factory.mktemp("MRT Süd")
    names = ("training", "subjects", "model", "result", "calibration.json", "case.nrrd")
    at = SimpleNamespace(**{name.split(".")[0]: home / name for name in names})
    paths = [
        *(at.training / f"{n}.nrrd" for n in range(4)),
        *(at.subjects / f"Name{n}.nrrd" for n in range(12)),
        at.case,
    ]
    for seed, path in enumerate(paths):
        image = head(seed)
        write_volume_file(path, image.values, placement_of(image.grid))
    train(at.training, Output(at.model), ModelSettings("adaptive", 0, 12, 2, 3, 12, 0, 96, 192, 2))
    run(
        "mri",
        "calibrate",
        at.model,
        at.subjects,
        "--out",
        at.calibration,
        "--gamma",
        0.25,
        "--coils",
        8,
    )
    at.answer = run("mri", "bound", at.model, at.calibration, at.case, "--out", at.result)
    return at


@pytest.fixture(scope="session")
def steered(clinic, tmp_path_factory):
    """A copy of the clinic's result, with the right lung's volume steered."""
    result = shutil.copytree(clinic.result, tmp_path_factory.mktemp("steered") / "result")
    return SimpleNamespace(
        result=result, found=run("steer", result, "--metric", "lung_r:volume[cc]")
    )


@pytest.fixture
def copy_of_clinic(clinic, tmp_path):
    cohort, study = (shutil.copytree(p, tmp_path / p.name) for p in (clinic.cohort, clinic.study))
    return SimpleNamespace(cohort=cohort, study=study, calibration=tmp_path / "calibration.json")


@pytest.fixture
def in_process(monkeypatch):
    """Tasks run in this process, which saves starting workers for each of many small commands."""

    class Immediate(Executor):
        def __init__(self, *_):
            pass

        def submit(self, task):
            future = Future()
            future.set_result(pickle.loads(pickle.dumps(task))())  # as a worker gets it
            return future

    monkeypatch.setattr(
        "ConformalBoundsLib.workflow.execution.local.ProcessPoolExecutor", Immediate
    )


@pytest.fixture
def pair(clinic, tmp_path, in_process):
    """A cohort of two of the clinic's phantoms, and a protocol that takes a second for each."""
    at = SimpleNamespace(
        cohort=tmp_path / "cohort", study=tmp_path / "study", protocol=tmp_path / "tiny.toml"
    )
    at.cohort.mkdir()
    for name in ("Name0.nrrd", "Name1.nrrd"):
        shutil.copy(clinic.cohort / name, at.cohort)
    at.protocol.write_text(kills.PROTOCOL)
    at.into_study = at.cohort, "--out", at.study
    return at
