import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial

from ConformalBoundsLib.filters import (
    ACROSS,
    IN_SLICE,
    blurred,
    centre_mm,
    grown,
    grown_in_box,
    range_nearby,
    within_hull,
)
from ConformalBoundsLib.volume import Grid, Volume

SHAPES = st.tuples(*[st.integers(1, 9)] * 3)


@given(SHAPES, st.tuples(*[st.sampled_from([0, 2, 7])] * 3))
def test_a_blur_is_scipys(shape, sigma_mm):
    values, spacing = np.random.default_rng(0).random(shape), (1, 2, 3)
    sigma = np.divide(sigma_mm, spacing)
    expected = ndimage.gaussian_filter(values, sigma, mode="nearest", truncate=3)
    found = blurred(values, Grid(shape, spacing, (0, 0, 0)), sigma_mm)
    assert found == pytest.approx(expected, abs=1e-5)


@given(SHAPES)
def test_a_centre_is_scipys_centre_of_mass(shape):
    weights = np.random.default_rng(0).random(shape)
    expected = np.add((4, 5, 6), np.multiply(ndimage.center_of_mass(weights), (1, 2, 3)))
    assert centre_mm(weights, Grid(shape, (1, 2, 3), (4, 5, 6))) == pytest.approx(expected, 1e-5)


@given(SHAPES, st.integers(1, 3))
def test_growing_a_mask_is_scipys_dilation(shape, times):
    mask = np.random.default_rng(times).random(shape) < 0.05
    assert (grown(mask, times=times) == ndimage.binary_dilation(mask, iterations=times)).all()
    assert (grown(mask, ACROSS, times) == ndimage.binary_dilation(mask, IN_SLICE, times)).all()


@given(SHAPES)
def test_the_range_nearby_is_scipys_erosion_and_dilation(shape):
    values, near = np.random.default_rng(0).random(shape), ndimage.generate_binary_structure(3, 1)
    low, high = range_nearby(values)
    assert (low == ndimage.minimum_filter(values, footprint=near, mode="nearest")).all()
    assert (high == ndimage.maximum_filter(values, footprint=near, mode="nearest")).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_hull_is_qhulls_to_within_its_few_sides(seed):
    mask = np.random.default_rng(seed).random((40, 30, 2)) < [0.01, 0]
    found = within_hull(mask, Grid(mask.shape, (2, 2, 2), (5, -70, 0)), margin_mm=0.1)
    sides = spatial.ConvexHull(np.argwhere(mask[..., 0])).equations
    beyond = (np.moveaxis(np.indices((40, 30)), 0, -1) @ sides[:, :2].T + sides[:, 2]).max(axis=2)
    assert found[beyond <= 0, 0].all() and not found[beyond > 3, 0].any()
    assert not found[..., 1].any()


@given(SHAPES, st.tuples(*[st.integers(0, 3)] * 3))
def test_growing_by_a_box_is_scipys_maximum_filter(shape, reach):
    mask = np.random.default_rng(0).random(shape) < 0.05
    expected = ndimage.maximum_filter(mask, [2 * count + 1 for count in reach], mode="constant")
    assert (grown_in_box(mask, reach) == expected).all()


@pytest.mark.parametrize("shift_mm", [(4, -6, 3), (1.3, -0.4, 70), (500, 0, 0)])
def test_resampling_a_large_image_is_scipys_linear_interpolation(shift_mm):
    values, spacing = np.random.default_rng(0).random((21, 37, 70)), np.array([2, 2, 3])
    new = Grid((25, 40, 75), (2, 2, 3), shift_mm)
    found = Volume(values, Grid(values.shape, (2, 2, 3), (0, 0, 0))).resampled(new, -5).values
    at = np.indices(new.shape) + (shift_mm / spacing)[:, None, None, None]
    beyond = np.maximum(-at, at + 1 - np.reshape(values.shape, (3, 1, 1, 1))).max(axis=0) > 0.5
    expected = ndimage.map_coordinates(values, at, order=1, mode="nearest")
    assert found == pytest.approx(np.where(beyond, -5, expected), abs=1e-5)
