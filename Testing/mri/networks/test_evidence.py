from dataclasses import replace

import numpy as np
import pytest
import torch

from ConformalBoundsLib.mri.acquisition import measure
from ConformalBoundsLib.mri.networks.adaptive import Adaptive
from ConformalBoundsLib.mri.networks.case_fit import fitted
from ConformalBoundsLib.mri.networks.evidence import held_out_misfit, upside_down
from ConformalBoundsLib.mri.networks.model import Model
from ConformalBoundsLib.mri.networks.reconstructors import Reconstruction, Sense
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import RECONSTRUCTOR_NAMES, ModelSettings, Sampling
from ConformalBoundsLib.volume import Grid
from Testing.mri.scans import centred_fft, scanned


def zero_filling(scan):
    return Reconstruction(scan.brightness(scan.coils), scan.coils, [])


def test_held_out_lines_tell_the_size_of_the_error_without_the_reference():
    rng = np.random.default_rng(0)
    kspace = centred_fft(rng.normal(size=(1, 64, 160))).astype(np.complex64)
    mask = masks.draw_mask((64, 160), Sampling(), rng)
    measured = measure(kspace, mask, "cpu", is_full=False)
    misfit, _ = held_out_misfit(zero_filling, measured)
    lost = np.mean(np.abs(kspace * ~mask) ** 2)
    assert misfit.square().mean() * measured.scale**2 == pytest.approx(lost, rel=0.1)


@pytest.mark.parametrize("name", RECONSTRUCTOR_NAMES)
def test_an_odd_matrix_and_a_blank_slice_get_finite_images_and_errors_above_zero(name):
    kspace = scanned(np.outer(np.hanning(29), np.hanning(35)) * 100, 3).kspace
    subject = Subject(np.stack([kspace, 0 * kspace]), Grid((35, 29, 2), (1, 1, 1), (0, 0, 0)))
    mask = masks.draw_mask((29, 35), Sampling(), np.random.default_rng(0))
    model = Model(ModelSettings(name, 3, 8, 3, 2, 8, case_steps=2))
    found = model.estimate(subject, lambda index: measure(subject.data[index], mask, "cpu"), True)
    assert np.isfinite(found.image.values).all() and (found.error.values > 0).all()
    assert found.image.values[..., 1].max() < 1e-9


def test_a_strip_of_rows_is_the_same_problem_as_in_the_whole_slice():
    kspace = scanned(np.outer(np.hanning(40), np.hanning(32)) * 100).kspace
    measured = measure(
        kspace, masks.draw_mask((40, 32), Sampling(), np.random.default_rng(0)), "cpu"
    )
    whole, strip = (
        one.encoding.solve(one.zero_filled, one.zero_filled, 0.1, 30)
        for one in (measured, measured.rows(slice(10, 20)))
    )
    torch.testing.assert_close(whole[:, 10:20], strip, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["random", "poisson"])
def test_upside_down_the_physics_is_the_same(kind):
    mask = masks.draw_mask((56, 48), Sampling(kind), np.random.default_rng(0))
    measured = measure(scanned(head(0).values[..., 1].T).kspace, mask, "cpu")
    straight = Sense()(measured).image
    torch.testing.assert_close(upside_down(Sense(), measured), straight, atol=2e-3, rtol=0)


def test_a_fit_to_the_samples_alone_comes_nearer_the_reference_and_leaves_the_model_alone():
    mask = masks.draw_mask((56, 48), Sampling("random", 3), np.random.default_rng(0))
    measured = measure(scanned(head(0).values[..., 1].T).kspace, mask, "cpu")
    torch.manual_seed(0)
    network = Adaptive(ModelSettings(filters=12, iterations=2, solver_steps=2))
    before = network(measured).image
    after = fitted(network, lambda _: replace(measured, reference=None), 1, 15)(measured).image
    assert (after - measured.reference).norm() < (before - measured.reference).norm()
    assert torch.equal(network(measured).image, before)
