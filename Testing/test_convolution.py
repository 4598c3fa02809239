import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from ConformalBoundsLib.convolution import refined

SHAPES = st.tuples(*[st.integers(1, 9)] * 3)


def random_layer(rng):
    return rng.standard_normal((2, 2, 2, 2, 2), "f"), rng.standard_normal(2, "f")


def by_scipy(x, layer, padding):
    padded, (kernel, bias) = np.pad(x, [(padding, padding)] * 3 + [(0, 0)]), layer
    sums = [signal.correlate(padded, own, "valid", "direct") for own in np.moveaxis(kernel, -1, 0)]
    return np.concatenate(sums, axis=-1) + bias


@given(SHAPES, st.integers(1, 3))
def test_residual_blocks_are_scipys_on_any_number_of_threads(shape, threads):
    rng = np.random.default_rng(0)
    x = expected = rng.random((*shape, 2), "f")
    layers = [random_layer(rng) for _ in range(4)]
    for first, second in (layers[:2], layers[2:]):
        expected = expected + by_scipy(by_scipy(expected, first, 1).clip(0), second, 0)
    assert refined(x[None], layers, threads)[0] == pytest.approx(expected, abs=1e-3)
