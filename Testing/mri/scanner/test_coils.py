import numpy as np
import pytest
import torch

from ConformalBoundsLib.mri.acquisition import measure
from ConformalBoundsLib.mri.networks.adaptive import refined_maps
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.coils import noise_covariance, virtual_coils
from ConformalBoundsLib.mri.scanner.espirit import coil_maps
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.settings import Sampling
from Testing.mri.scans import scanned

IMAGE = head(0, (96, 128, 1)).values[..., 0].T
MASK = masks.draw_mask(IMAGE.shape, Sampling("random", 3), np.random.default_rng(0))
MIXING = np.array([[2, 0, 0], [1j, 3, 0], [0, 1, 1]])


def agreement(found, maps):
    return np.abs((np.conj(found) * maps).sum(axis=0))[IMAGE > 50].mean()


@pytest.mark.parametrize("padding", [0, 20])
def test_the_noises_covariance_is_found_beside_the_anatomy(padding):
    kspace = scanned(np.pad(IMAGE, ((30, 30), (0, 0))), 3, MIXING).kspace * MASK
    found = noise_covariance(np.pad(kspace, ((0, 0), (padding, padding), (0, 0))))
    np.testing.assert_allclose(found, MIXING @ MIXING.conj().T, atol=0.4, rtol=0.2)


def test_virtual_coils_are_few_and_white_and_keep_the_root_sum_of_squares():
    kspace = scanned(IMAGE, 24, np.diag(np.linspace(0.3, 0.6, 24))).kspace
    virtual = virtual_coils(kspace)
    levels = noise_covariance(virtual.kspace).diagonal().real
    assert len(virtual.kspace) <= 12 and levels.max() < 1.6 * levels.min()
    ours = np.linalg.norm(np.tensordot(virtual.unmixing, np.fft.ifft2(virtual.kspace), 1), axis=0)
    theirs = np.linalg.norm(np.fft.ifft2(kspace), axis=0)
    bright = theirs > theirs.max() / 4
    np.testing.assert_allclose(ours[bright], theirs[bright], rtol=0.02)


def test_espirit_finds_the_coils_that_made_the_data():
    kspace, maps = scanned(IMAGE)
    assert agreement(coil_maps(torch.tensor(kspace), 10, True, 0.5).numpy(), maps) > 0.998


def test_refining_wrong_maps_fits_the_samples_better():
    measured = measure(scanned(IMAGE).kspace, MASK, "cpu")
    maps, image = measured.encoding.maps, measure(scanned(IMAGE).kspace, MASK | True, "cpu")
    image = image.zero_filled * image.scale / measured.scale
    maps[:, 0] *= torch.linspace(0.7, 1.3, 96)

    def misfit(scan, image):
        return (scan.coils - scan.encoding.sampled(scan.encoding.maps * image[:, None])).norm()

    refined, turn = refined_maps(measured, image)
    assert misfit(refined, image * turn) < 0.8 * misfit(measured, image)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_units_and_a_dead_coil_change_nothing(factor):
    kspace = scanned(IMAGE).kspace
    other = np.concatenate([kspace * np.float32(factor), 0 * kspace[:1]])
    found = [measure(own, MASK, "cpu") for own in (kspace, other)]
    first, second = (one.brightness(one.coils) * one.scale for one in found)
    torch.testing.assert_close(first, second / factor, atol=1, rtol=0)


def test_one_coil_needs_no_centre():
    measured = measure(scanned(IMAGE, 1).kspace, np.arange(96)[None] % 2 == 1, "cpu")
    torch.testing.assert_close(measured.zero_filled, measured.coils[:, 0])
