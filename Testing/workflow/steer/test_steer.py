import math
import shutil

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.steer.moves import Move, Mover
from ConformalBoundsLib.workflow.steer.search import furthest, search
from Testing.support import RIGHT, refusal, run, voxels

LUNG = "Lung_R:Volume[cc]"
pytestmark = pytest.mark.usefixtures("in_process")


def variation(values):
    return np.sqrt(sum(slope**2 for slope in np.gradient(values))).sum()


@pytest.mark.parametrize("end", ["lower", "upper"])
def test_a_steered_volume_measures_at_its_bound_and_stays_a_patient(clinic, steered, end):
    found, interval = steered.found[end], clinic.answer["metrics"][LUNG]
    measured = run("measure", found["file"], "--metric", LUNG)["metrics"][LUNG]
    assert measured == pytest.approx(found["value"], rel=1e-6)
    assert abs(measured - interval[end]) < 0.05 * (interval["upper"] - interval["lower"])
    assert found["reached"] and found["misfit_ratio"] < 1.2

    name = f"sample-{interval[f'{end}_sample']:02d}"
    image, start = voxels(found["file"]), voxels(clinic.result / f"{name}.nrrd")
    assert variation(image) < 1.03 * variation(start) and image.max() <= start.max()
    lung = read_shares(clinic.result / f"{name}.shares.nrrd")["Lung_R"].values.T > 0.5
    near, change = ndimage.binary_dilation(lung, iterations=2), np.abs(image - start)
    assert change[near].sum() > 0.95 * change.sum()
    # The air that the image holds has changed too, so no segmenter is merely fooled.
    gained_cc = (start - image).sum() / 800 * 0.8**3
    assert gained_cc / (measured - interval["samples"][str(int(name[-2:]))]) > 0.5


def test_steering_changes_no_interval_and_is_exported_as_synthetic(clinic, steered, tmp_path):
    assert run("bound", clinic.calibration, steered.result)["metrics"] == clinic.answer["metrics"]
    run("export", steered.result, "--out", tmp_path / "now", "--format", "dicom")
    for name in ("CT-001", "RTSTRUCT"):
        dataset = pydicom.dcmread(tmp_path / f"now/synthetic-upper-bound/{name}.dcm")
        assert "SYNTHETIC" in dataset.SeriesDescription
    run("export", steered.result, "--out", tmp_path / "later", "--format", "nrrd", "--alpha", 0.5)
    assert not list(tmp_path.glob("later/synthetic*"))
    assert "OUT OF DATE: SYNTHETIC" in (tmp_path / "later/report.html").read_text()


def test_a_steered_volume_is_neither_a_sample_nor_a_full_ct(clinic, steered, tmp_path):
    file = steered.found["upper"]["file"]
    for number, path in enumerate([file, *sorted(clinic.result.glob("sample-0[12].nrrd"))]):
        shutil.copy(path, tmp_path / f"sample-{number}.nrrd")
    assert "no sample" in refusal("bound", clinic.calibration, tmp_path, *RIGHT)
    assert "not a full CT" in refusal("bound", clinic.calibration, file, *RIGHT)


def test_a_dose_is_steered_to_its_one_finite_end(clinic, tmp_path):
    result, metric = shutil.copytree(clinic.result, tmp_path / "result"), "Heart:Mean[Gy]"
    found = run("steer", result, "--metric", metric, "--method", "upper")
    assert found["lower"] is None and found["upper"]["error_percent"] is None
    measured = run("measure", found["upper"]["file"], "--metric", metric)["metrics"][metric]
    start = clinic.answer["metrics"][metric]["samples"][str(found["upper"]["sample"])]
    assert measured - start == pytest.approx(found["upper"]["bound"] - start, rel=0.1)


def test_what_has_no_projections_or_no_ends_is_refused(clinic, tmp_path):
    (tmp_path / "case.csv").write_text(f"patient,sample,{LUNG}\na,1,1\na,2,2\na,3,3")
    run("bound", clinic.calibration, tmp_path / "case.csv", "--out", tmp_path / "result")
    assert "needs the projections" in refusal("steer", tmp_path / "result", "--metric", LUNG)
    assert "unbounded" in refusal("steer", clinic.result, "--metric", LUNG, "--alpha", 0.1)


def test_a_move_shifts_an_edge_by_its_length():
    grid = Grid((20, 3, 3), (4.0, 4.0, 4.0), (0, 0, 0))
    edge = np.broadcast_to(-1000 / (1 + np.exp((grid.mesh_mm()[0] - 38) / 3)), grid.shape)
    shift = np.zeros((3, *grid.shape), np.float32)
    shift[0] = 1
    moved = Mover(Volume(edge.astype(np.float32), grid), (-1000, 0))(Move(shift), 1.5).values
    assert (edge - moved)[:, 0, 0].sum() * 4 / 1000 == pytest.approx(1.5, abs=0.02)


@given(st.floats(0.3, 3), st.floats(-0.3, 0.3), st.sampled_from([-1, 1]))
def test_the_search_finds_the_root_of_a_bent_response(slope, bend, first):
    def gap(amount):
        return first + slope * (amount + bend * math.sin(amount))

    amount, limited = search(gap, lambda _, wanted: wanted, first, 0.02)
    assert abs(gap(amount)) <= 0.02 and not limited


def test_the_search_stops_at_the_limit_and_says_so():
    def allowed(known, wanted):
        return furthest(lambda amount: amount < 0.4, known, wanted)

    amount, limited = search(lambda amount: amount - 1, allowed, -1, 0.02)
    assert limited and 0.38 < amount < 0.4
