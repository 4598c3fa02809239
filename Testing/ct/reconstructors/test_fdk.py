import numpy as np
import pytest
from scipy import ndimage

from ConformalBoundsLib.ct.reconstructors.fdk import add_view


def test_a_view_is_added_as_scipy_interpolates_it():
    rng = np.random.default_rng(0)
    image = rng.random((9, 7), np.float32)
    places = rng.uniform([-2, -3, -1, 0], [10, 8, 1, 2], (6, 5, 4)).astype(np.float32)
    column, first, rise, weight = np.moveaxis(places, 2, 0)[..., None]
    at = np.broadcast_arrays(column, first + rise * np.arange(11))
    total = np.ones((6, 5, 11), np.float32)
    add_view(image, places, total)
    assert total == pytest.approx(1 + weight * ndimage.map_coordinates(image, at, order=1), 1e-5)
