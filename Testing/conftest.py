import os
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import settings

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from Testing.support import DATA, SMALL_PROTOCOL, run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        if os.environ.get("CI"):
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


@pytest.fixture
def copy_of_clinic(clinic, tmp_path):
    cohort, study = (shutil.copytree(p, tmp_path / p.name) for p in (clinic.cohort, clinic.study))
    return SimpleNamespace(cohort=cohort, study=study, calibration=tmp_path / "calibration.json")
