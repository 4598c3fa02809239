from dataclasses import replace

import numba
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from torch.nn import functional

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends import fit_kernels
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Noise, View
from ConformalBoundsLib.ct.reconstructors import fdk, naf, naf_reference, tv
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.reconstructors.naf_field import Field
from ConformalBoundsLib.ct.reconstructors.objective import Adam
from ConformalBoundsLib.ct.scanner.simulation import simulate
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Grid, Volume
from Testing.support import psnr_db, run, voxels

SPOT_MM = (45, -20, 25)


def ball(grid, centre, radius):
    return sum((axis - c) ** 2 for axis, c in zip(grid.mesh_mm(), centre, strict=True)) < radius**2


@pytest.fixture(scope="module")
def scan():
    """A ball of water that holds a ball of 800 HU, off every axis."""
    grid = Grid.covering(np.full(3, -105.0), np.full(3, 105.0), [2.5] * 3)
    hu = np.select([ball(grid, SPOT_MM, 30), ball(grid, (0, 0, 0), 100)], [800, 0], -1000)
    views = tuple(View(angle, 1000, 1500, (15, -10)) for angle in np.arange(50) * 7.2)
    geometry = Geometry(views, Detector((72, 64), (6, 6)), (5, 0, -5), "FFP")
    return simulate(Volume(hu, grid), geometry, Noise(), np.random.default_rng(0))


def sample(reconstruct, scan, grid, seed=0, number=None):
    rng = np.random.default_rng(seed)
    return next(reconstruct(Job(scan, grid, rng), [Draw(rng, number)])).values


@pytest.mark.parametrize("reconstruct", [naf.reconstruct, tv.reconstruct, fdk.reconstruct])
def test_reconstructions_have_true_hu_in_the_right_place(scan, reconstruct):
    grid = support.natural_grid(scan, 5)
    hu = sample(reconstruct, scan, grid)
    assert hu[ball(grid, SPOT_MM, 18)].mean() == pytest.approx(800, abs=40)
    assert hu[ball(grid, (-40, 20, -20), 30)].mean() == pytest.approx(0, abs=20)
    assert hu[~ball(grid, (0, 0, 0), 115)].mean() == pytest.approx(-1000, abs=20)


def test_the_published_model_finds_the_ball_when_made_small(scan):
    grid, rng = support.natural_grid(scan, 10), np.random.default_rng(0)
    small = naf_reference.Settings(4, 2, 2**12, 4, 16, 256, 32, steps=300, rate=0.02)
    hu = naf_reference.fit(Job(scan, grid, rng), Draw(rng), small).values
    assert hu[ball(grid, SPOT_MM, 18)].mean() == pytest.approx(800, abs=150)
    assert hu[ball(grid, (-40, 20, -20), 30)].mean() == pytest.approx(0, abs=60)
    with pytest.raises(UserError, match="needs an NVIDIA GPU"):
        sample(naf_reference.reconstruct, scan, grid)


@pytest.mark.parametrize("reconstruct", [naf.reconstruct, tv.reconstruct])
def test_a_sample_does_not_depend_on_which_others_are_made(scan, reconstruct):
    def made(numbers):
        job = Job(scan, support.natural_grid(scan, 10), np.random.default_rng(0))
        draws = [Draw(np.random.default_rng(n), n) for n in numbers]
        return [volume.values for volume in reconstruct(job, draws)]

    *others, last = made([1, 2, 3, 4])
    np.testing.assert_array_equal(last, made([4])[0])
    assert all(np.abs(last - other).max() > 10 for other in others)


def test_the_fields_gradients_are_what_autograd_finds():
    rng, shape = np.random.default_rng(0), (13, 9, 11)
    field, slope = Field(shape, Cpu(), rng), rng.normal(size=shape).astype(np.float32)
    for grid in field.grids:
        grid *= 30
    *grids, table = parameters = [
        torch.tensor(p, requires_grad=True) for p in (*field.grids, field.weights)
    ]
    levels = [
        functional.interpolate(g[None], shape, mode="trilinear", align_corners=True) for g in grids
    ]
    hidden = (table[:, :6] @ torch.cat(levels).reshape(6, -1) + table[:, 6:7]).relu()
    total = (table[:, 7] @ hidden).reshape(shape)
    output = (total + (total**2 + 0.01).sqrt()) / 2
    np.testing.assert_allclose(field()[0], output.detach().numpy(), atol=1e-5)
    expected = torch.autograd.grad(output, parameters, torch.tensor(slope))
    for ours, theirs in zip(field.gradients(slope), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-3)


def test_one_seed_gives_one_field_on_any_number_of_threads(scan):
    grid, threads = support.natural_grid(scan, 10), numba.get_num_threads()
    first, other = (sample(naf.reconstruct, scan, grid, seed, 1) for seed in (1, 2))
    numba.set_num_threads(1)
    try:
        again = sample(naf.reconstruct, scan, grid, 1, 1)
    finally:
        numba.set_num_threads(threads)
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 1


def test_fdk_refuses_half_a_circle(scan):
    half = replace(scan, geometry=replace(scan.geometry, views=scan.geometry.views[:25]))
    with pytest.raises(UserError, match="full circle"):
        sample(fdk.reconstruct, half, support.natural_grid(scan, 10))


def test_the_grid_hugs_the_patient_of_a_measured_scan(scan):
    grid = support.natural_grid(replace(scan, length_mm=None), 5)
    assert (grid.low_mm < -100).all() and (grid.low_mm > -130).all()
    assert (grid.high_mm > 100).all() and (grid.high_mm < 130).all()


def test_a_grid_smaller_than_the_patient_is_grown_on_its_own_lattice(scan):
    small = Grid.covering(np.full(3, -30.0), np.full(3, 30.0), [5, 6, 7])
    grown = support.extended_grid(scan, small)
    steps = (small.low_mm - grown.low_mm) / small.spacing_mm
    assert (grown.low_mm < -100).all() and (grown.high_mm > 100).all()
    np.testing.assert_allclose(steps, np.rint(steps), atol=1e-9)


@pytest.mark.parametrize(
    ("noise", "deviation"), [(Noise(), 0.03 * 2), (Noise("poisson"), np.sqrt(np.e**2 / 1e4))]
)
def test_noise_has_the_stated_size(noise, deviation):
    noisy = noise.drawn_onto(np.full(100_000, 2, np.float32), np.random.default_rng(0))
    assert (noisy.mean(), noisy.std()) == (
        pytest.approx(2, abs=0.002),
        pytest.approx(deviation, rel=0.02),
    )


def test_the_variation_gradient_is_what_autograd_finds():
    volume = torch.rand(5, 6, 11, generator=torch.Generator().manual_seed(0), requires_grad=True)
    steps = [torch.diff(volume, dim=d, append=volume.narrow(d, -1, 1)) for d in range(3)]
    (0.3 * torch.sqrt(sum(step**2 for step in steps) + 0.1**2)).sum().backward()
    gradient, scratch = np.zeros((2, 5, 6, 11), np.float32)
    fit_kernels.add_variation_gradient(
        volume.detach().numpy(), np.float32(0.3), np.float32(0.1), scratch, gradient
    )
    np.testing.assert_allclose(gradient, volume.grad.numpy(), atol=1e-5)


def test_the_optimiser_takes_the_steps_of_torchs_adam():
    ours, theirs = np.zeros(20, np.float32), torch.zeros(20, requires_grad=True)
    optimiser, reference = (
        Adam(Cpu(), ours, (0.8, 0.9)),
        torch.optim.Adam([theirs], 0.1, (0.8, 0.9)),
    )
    for gradient in np.random.default_rng(0).normal(size=(8, 20)).astype(np.float32):
        theirs.grad = torch.tensor(gradient)
        reference.step()
        optimiser.step(gradient, 0.1)
    np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=1e-5)


def test_a_scan_projected_by_rtk_is_reconstructed_to_34_db(data, tmp_path):
    reference = data / "scans/chest50/reference.nii.gz"
    made = run(
        "reconstruct", reference.parent, "--like", reference, "--samples", 1, "--out", tmp_path
    )
    ours, theirs = sitk.ReadImage(made["samples"][0]), sitk.ReadImage(str(reference))
    assert ours.GetOrigin() + ours.GetSpacing() == pytest.approx(
        theirs.GetOrigin() + theirs.GetSpacing()
    )
    assert psnr_db(voxels(tmp_path / "sample-01.nrrd"), voxels(reference)) >= 34.0
