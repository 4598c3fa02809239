"""The detail network, and the samples about its image."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ConformalBoundsLib.convolution import unfolded
from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Noise, View, relative_attenuation
from ConformalBoundsLib.ct.noise import with_variance
from ConformalBoundsLib.ct.projector import project
from ConformalBoundsLib.ct.reconstructors import detail, naf
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.scanner.simulation import simulate
from ConformalBoundsLib.formats.images import Image, read_image
from ConformalBoundsLib.formats.scans.folder import stored_scan
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from ConformalBoundsLib.workflow.protocol.stages import RECONSTRUCTORS, SEGMENTERS
from Training.detail.examples import example
from Training.detail.fitting import Patches, loss
from Training.learning import fit

FINE = Grid.covering(np.full(3, -105.0), np.full(3, 105.0), [3] * 3)
QUIET = Noise("poisson", photons=1e6)


def ball(grid, radius, z_mm=0):
    x, y, z = grid.mesh_mm()
    return x**2 + y**2 + (z - z_mm) ** 2 < radius**2


def scanned(noise=QUIET, cavity_mm=0):
    """A ball of water with a cavity."""
    hu = np.where(ball(FINE, 100) & ~ball(FINE, 35, cavity_mm), 0, -1000)
    circle = tuple(View(angle, 1000, 1500) for angle in np.arange(50) * 360 / 50)
    geometry, rng = Geometry(circle, Detector((48, 48), (7.5, 7.5))), np.random.default_rng(0)
    return with_variance(simulate(Volume(hu, FINE), geometry, noise, rng))


def images(scan, grid=None):
    """The grid, the best image and ten samples."""
    grid, rng = grid or support.natural_grid(scan, 6), np.random.default_rng(0)
    draws = [Draw(rng, number) for number in (None, *range(1, 11))]
    best, *samples = (own.values for own in naf.reconstruct(Job(scan, grid, rng), draws))
    return grid, best, np.array(samples)


def misfit(scan, grid, hu):
    projected = project(relative_attenuation(hu) * scan.water_per_mm, scan.geometry, grid)
    return np.sum((projected - scan.projections) ** 2 / (scan.variance + 0.1**2), dtype=float)


def test_samples_of_a_scan_from_rtk_fit_it_and_spread_as_they_err(data):
    scan = with_variance(stored_scan(data / "scans/chest50"))
    ct = read_image(data / "scans/chest50/reference.nii.gz").volume
    grid, best, samples = images(scan, ct.grid.coarsened(4))
    truth = ct.resampled(grid, outside=-1000).values
    assert max(misfit(scan, grid, own) for own in samples) < 1.2 * misfit(scan, grid, best)
    errors, variances = (samples.mean(axis=0) - truth) ** 2, samples.var(axis=0, ddof=1)
    for low, high in ((-900, -600), (-600, -200), (-200, 200), (200, 1500)):
        tissue = (truth > low) & (truth < high)
        assert 0.5 < np.sqrt(variances[tissue].mean() / errors[tissue].mean()) < 1.5


def test_samples_of_a_quiet_scan_fit_it_too():
    grid, best, samples = images(scan := scanned())
    assert max(misfit(scan, grid, own) for own in samples) < 1.2 * misfit(scan, grid, best)


def test_samples_spread_more_with_more_noise():
    def spread(scan):
        grid, _, samples = images(scan)
        return samples.std(axis=0)[ball(grid, 85) & ~ball(grid, 50)].mean()

    assert spread(scanned(Noise())) > 1.3 * spread(scanned())


@pytest.mark.parametrize("noise", [{}, {"model": "poisson", "photons": 1e6}])
def test_samples_of_a_patient_spread_more_with_fewer_views(data, noise):
    ct = read_image(data / "thorax/LUNG1-001.nii.gz")

    def spread(views):
        protocol = revised(Protocol(), {"scan": {"views": views}, "noise": noise})
        grid, _, samples = images(with_variance(simulate_scan(ct, protocol, 0)))
        return samples.std(axis=0)[ct.volume.resampled(grid, -1000).values > -900].mean()

    assert spread(15) > 1.3 * spread(50)


def test_samples_spread_more_where_the_patient_moved():
    still, moved = scanned(), scanned(cavity_mm=15)
    is_moved = np.random.default_rng(0).random((50, 1, 1)) < 0.5
    mixed = replace(still, projections=np.where(is_moved, moved.projections, still.projections))

    def spread(scan):
        grid, _, samples = images(scan)
        return samples.std(axis=0)[ball(grid, 35) ^ ball(grid, 35, 15)].mean()

    assert spread(mixed) > 1.5 * spread(still)


def test_doubt_about_scatter_moves_a_samples_hu_by_as_much():
    scan = scanned()
    grid, _, samples = images(replace(scan, scatter_doubt=0.02 * scan.projections))
    water = samples[:, ball(grid, 85) & ~ball(grid, 50)].mean(axis=1)
    assert water.std() == pytest.approx(20, rel=0.3)  # 2% of water


def test_what_is_trained_in_torch_runs_the_same_without_it(phantom, monkeypatch):
    own = example(Image(phantom.ct, None, {}, False), 6, True, np.random.default_rng(1))
    model = fit(detail.DESIGN, loss, Patches([own]), steps=2, batch=2)
    weights = {name: values.astype("f") for name, values in model.arrays().items()}
    monkeypatch.setattr(detail, "stored_weights", lambda _: weights)
    evidence = own.evidence.each(lambda values: values[10:34, 10:30, 10:26])
    expected = unfolded(model(torch.from_numpy(detail.channels(evidence))).detach().numpy())[0]
    best, deviation = detail.restored(evidence, Cpu())
    assert best == pytest.approx((evidence.fit + 0.05 * expected[..., 0]).clip(0), abs=1e-4)
    assert deviation == pytest.approx(0.05 * np.exp(expected[..., 1]), rel=2e-3)


def test_an_image_in_slabs_is_restored_as_in_one_piece(monkeypatch):
    arrays = np.random.default_rng(0).random((3, 101, 7, 6), np.float32)
    evidence = detail.Evidence(*arrays, settings=(0, 0, 0))
    whole = detail.restored(evidence, Cpu())
    monkeypatch.setattr(detail, "VOXELS_AT_ONCE", 1)
    np.testing.assert_allclose(detail.restored(evidence, Cpu()), whole, atol=1e-5)


def test_the_networks_patients_join_no_cohort_whatever_the_segmenter():
    seen = RECONSTRUCTORS["naf"].trained_on
    assert seen == SEGMENTERS["embedded"].trained_on
    protocol = revised(Protocol(), {"anatomy": {"segmenter": "totalsegmentator"}})
    assert protocol.was_trained_on(seen)
    assert not revised(protocol, {"reconstruction": {"method": "tv"}}).was_trained_on(seen)
