import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from ConformalBoundsLib.convolution import convolved, refined

SHAPES = st.tuples(*[st.integers(1, 9)] * 3)


def random_layer(rng, side, width):
    return rng.standard_normal((side, side, side, 2, width), "f"), rng.standard_normal(width, "f")


def by_scipy(x, layer, padding):
    padded, (kernel, bias) = np.pad(x, [(padding, padding)] * 3 + [(0, 0)]), layer
    sums = [signal.correlate(padded, own, "valid", "direct") for own in np.moveaxis(kernel, -1, 0)]
    return np.concatenate(sums, axis=-1) + bias


@given(SHAPES, st.sampled_from([1, 3]))
def test_a_convolution_is_scipys(shape, side):
    rng = np.random.default_rng(0)
    x, layer = rng.random((*shape, 2), "f"), random_layer(rng, side, 3)
    assert convolved(x[None], *layer)[0] == pytest.approx(by_scipy(x, layer, side // 2), abs=1e-4)


@given(SHAPES, st.integers(1, 3))
def test_residual_blocks_are_scipys_on_any_number_of_threads(shape, threads):
    rng = np.random.default_rng(0)
    x = expected = rng.random((*shape, 2), "f")
    layers = [random_layer(rng, 2, 2) for _ in range(4)]
    for first, second in (layers[:2], layers[2:]):
        expected = expected + by_scipy(by_scipy(expected, first, 1).clip(0), second, 0)
    assert refined(x[None], layers, threads)[0] == pytest.approx(expected, abs=1e-3)
