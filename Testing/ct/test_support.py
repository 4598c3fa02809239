import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Scan, View
from ConformalBoundsLib.ct.projector import project
from ConformalBoundsLib.volume import Grid

VIEWS = tuple(View(angle, 1000, 1500) for angle in range(0, 360, 30))


def scan_of_block(low_mm, high_mm, rows, offset_mm=0):
    """Of water. It does not say how long the patient is."""
    grid = Grid.covering(np.array(low_mm, float), np.array(high_mm, float), [10] * 3)
    geometry = Geometry(VIEWS, Detector((90, rows), (8, 8), (offset_mm, 0)))
    return Scan(project(np.full(grid.shape, 0.02, np.float32), geometry, grid), geometry)


@settings(max_examples=15)
@given(st.integers(-15, 5), st.integers(3, 10), st.integers(-5, 5), st.sampled_from([0, 300]))
def test_the_grid_holds_a_block_whose_ends_are_seen(bottom_cm, length_cm, side_cm, offset_mm):
    low = np.array([side_cm - 12, -8, bottom_cm]) * 10
    high = low + np.array([24, 16, length_cm]) * 10
    grid = support.natural_grid(scan_of_block(low, high, 90, offset_mm), 4)
    assert (grid.low_mm <= low).all() and (grid.high_mm >= high).all()


def test_the_grid_ends_where_the_narrowest_shadow_does():
    """The near edge of the block's flat side, 80 mm off the axis, shades the axis up to here."""
    grid = support.natural_grid(scan_of_block([-150, -80, -150], [150, 80, 150], 90), 4)
    assert 150 < grid.high_mm[2] < 150 * 1000 / (1000 - 80) + 20


@pytest.mark.parametrize("blank_rows", [0, 3, 20])
def test_a_patient_who_is_longer_than_the_beam_keeps_all_that_oblique_rays_cross(blank_rows):
    scan = scan_of_block([-150, -80, -400], [150, 80, 400], 30 + 2 * blank_rows)
    scan.projections[:, :, :blank_rows] = scan.projections[:, :, 30 + blank_rows :] = 0
    assert support.natural_grid(scan, 4).high_mm[2] > 120 * (1000 + 150) / 1500
