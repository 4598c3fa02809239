import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sigpy.mri.linop import Sense

from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.encoding import Encoding
from ConformalBoundsLib.mri.settings import MASK_KINDS, Sampling

kinds, seeds = st.sampled_from(MASK_KINDS), st.integers(0, 10**6)


def problem(seed, kind):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(24, 32, 2))
    maps, kspace = (rng.normal(size=(2, 1, 3, *shape, 2)) @ [1, 1j]).astype(np.complex64)
    mask = masks.draw_mask(shape, Sampling(kind, 2.5), rng)
    return (
        Encoding(torch.tensor(maps), torch.tensor(mask)),
        torch.tensor(kspace[:, 0].conj()),
        torch.tensor(kspace),
    )


@given(seeds, kinds)
def test_the_operator_is_sigpys(seed, kind):
    encoding, image, _ = problem(seed, kind)
    sense = Sense(encoding.maps[0].numpy())
    theirs = sense.H(sense(image[0].numpy()) * encoding.mask.numpy())
    np.testing.assert_allclose(encoding.normal(image)[0], theirs, atol=2e-4)


def test_the_solver_reaches_a_point_where_the_loss_is_flat():
    encoding, prior, coils = problem(0, "random")
    freedom = torch.rand(*prior.shape, 2, generator=torch.Generator().manual_seed(0)) + 0.5
    image = encoding.solve(encoding.combined(encoding.sampled(coils)), prior, 0.5, 80, freedom)
    image.requires_grad_()
    kspace = torch.fft.fft2(encoding.maps * image[:, None] - coils, norm="ortho")
    misfit = (torch.fft.ifftshift(encoding.mask) * kspace).abs().square().sum()
    (misfit + 0.5 * (torch.view_as_real(image - prior) / freedom).square().sum()).backward()
    assert image.grad.abs().max() < 1e-3


@given(seeds, kinds, st.floats(2, 8), st.integers(90, 200))
def test_a_mask_has_its_acceleration_and_is_recognised(seed, kind, acceleration, columns):
    wanted = Sampling(kind, acceleration)
    mask = masks.draw_mask((64, columns), wanted, np.random.default_rng(seed))
    assert 1 / mask.mean() == pytest.approx(acceleration, rel=0.06)
    assert wanted.matches(masks.sampling_of(masks.sampled_points(np.ones((2, 64, columns)) * mask)))
    assert masks.centre_width(mask) >= 6


def test_the_edge_that_partial_fourier_leaves_counts_as_zeros_and_a_chance_gap_does_not():
    lines = np.arange(200)[None]
    assert (masks.with_empty_edges(mask := (lines % 4 == 0) & (lines > 8)) == mask).all()
    found = masks.with_empty_edges(mask := (lines % 4 == 0) & (lines > 50))
    assert found[0, :48].all() and (found == mask)[0, 48:].all()
