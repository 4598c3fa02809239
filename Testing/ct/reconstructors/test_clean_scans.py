"""Scans that state no noise: the estimate, stations, full scans and wide patients."""

from dataclasses import replace

import numpy as np
import pytest

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Noise, View, joined
from ConformalBoundsLib.ct.noise import estimated_noise, with_variance
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw
from ConformalBoundsLib.ct.reconstructors.naf import VOXEL_STEPS
from ConformalBoundsLib.ct.reconstructors.objective import Objective
from ConformalBoundsLib.ct.scanner.simulation import simulate
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.roles import Role
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.reconstruct import (
    reconstruct_samples,
    scan_to_fit,
)
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from Testing.support import run, voxels
from Testing.true_hu import head_psnr_db

COARSE = revised(Protocol(), {"reconstruction": {"voxel_mm": 6}})
GRID = Grid.covering(np.array([-320, -200, -220]), np.array([320, 200, 220]), [4] * 3)
QUIET = Noise("poisson", photons=1e6)


def trunk(x, y, z):
    return np.where(np.hypot(x / 170, y / 120) < 1, 0, -1000) + 0 * z


def scanned(hu, heights_mm=(0,), views=50, noise=QUIET):
    """Half-fan, with a field 46 cm wide and 20 cm long."""
    circle = tuple(View(a, 1000, 1500, (-160, 0)) for a in np.arange(views) * 360 / views)
    stations = [Geometry(circle, Detector((64, 48), (6.2, 6.2)), (0, 0, z)) for z in heights_mm]
    rng = np.random.default_rng(0)
    scan = joined([simulate(Volume(hu, GRID), own, noise, rng) for own in stations])
    return replace(scan, noise=None, length_mm=None, source_field=None)


def image_of(scan):
    return next(reconstruct_samples(scan, COARSE, 0, [Role.AS_MEASURED]))


@pytest.mark.parametrize("noise", [Noise(relative=0.01), Noise("poisson", photons=3e4), QUIET])
def test_the_noise_that_was_drawn_is_estimated_and_drawn_again(noise):
    scan = scanned(trunk(*GRID.mesh_mm()), views=10, noise=noise)
    found = estimated_noise(scan)
    assert found.model == noise.model
    assert (found.relative, found.photons) == pytest.approx(
        (noise.relative, noise.photons), rel=0.1
    )
    drawn = Draw(np.random.default_rng(0), 1).projections(scan_to_fit(scan, COARSE))
    added = drawn - scan.projections
    again = noise.drawn_onto(scan.projections, np.random.default_rng(1)) - scan.projections
    assert added.std() == pytest.approx(again.std(), rel=0.1)


def test_the_measured_head_is_reconstructed_to_36_db(data, tmp_path):
    like = data / "scans/head50/reference.nii.gz"
    run("reconstruct", like.parent, "--like", like, "--samples", 1, "--out", tmp_path)
    assert head_psnr_db(voxels(tmp_path / "sample-01.nrrd"), voxels(like)) >= 36


def test_arms_and_a_couch_outside_the_field_do_not_shade_the_patient():
    x, y, z = GRID.mesh_mm()
    arms = np.hypot(np.abs(x) - 255, y) < 45
    couch = (np.abs(x) < 265) & (np.abs(y - 155) < 25)
    shell = couch & ((np.abs(x) > 261) | (np.abs(y - 155) > 21))
    image = image_of(scanned(np.select([arms, shell, couch], [50, 300, -900], trunk(x, y, z))))
    x, y, z = image.grid.mesh_mm()
    for at_x, at_y in ((0, 0), (135, 0), (-135, 0), (0, 90), (0, -90), (90, 65)):
        spot = (np.hypot(x - at_x, y - at_y) < 20) & (np.abs(z) < 60)
        assert image.values[spot].mean() == pytest.approx(0, abs=15)


def test_three_stations_give_one_even_volume_that_holds_what_only_one_sees():
    x, y, z = GRID.mesh_mm()
    shoulder = np.sqrt((x - 195) ** 2 + y**2 + (z - 170) ** 2) < 35
    image = image_of(scanned(np.where(shoulder, 0, trunk(x, y, z)), (-140, 0, 140)))
    x, y, z = image.grid.mesh_mm()
    along = image.values[(np.hypot(x, y) < 90)[..., 0]].mean(axis=0)[np.abs(z.ravel()) < 200]
    assert len(along) > 60 and np.abs(along).max() < 10
    spot = np.sqrt((x - 195) ** 2 + y**2 + (z - 170) ** 2) < 20
    assert image.values[spot].mean() == pytest.approx(0, abs=40)


def test_stations_that_leave_a_gap_are_refused():
    with pytest.raises(UserError, match="gap of 52 mm"):  # 250 mm apart, and each 198 mm long
        image_of(scanned(trunk(*GRID.mesh_mm()), (-125, 125), views=5))


def test_the_fit_of_a_full_scan_uses_every_view_of_every_station():
    few = scanned(trunk(*GRID.mesh_mm()), (-70, 70), views=9)
    scan = with_variance(few.of_views(np.repeat(np.arange(18), 100)))
    objective = Objective(scan, support.natural_grid(few, 12), Cpu())
    steps = round(VOXEL_STEPS * objective.tuning.length)
    assert len(np.unique(objective.schedule(steps, [np.random.default_rng(0)]))) == 1800
