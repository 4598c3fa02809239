import numpy as np
import pytest
from scipy import linalg, ndimage
from scipy.interpolate import CubicSpline

from ConformalBoundsLib.dose.engine import BeamModel, aperture
from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.transport import kernels
from ConformalBoundsLib.dose.transport.pencil_kernel import cubic_spline
from ConformalBoundsLib.volume import Grid, Volume
from Testing.lung_slabs import SLABS, lung_over_water

TANK = Grid.covering(np.array([-200.0, 0, -200]), np.array([200.0, 300, 200]), [5] * 3)
SQUARE = aperture((-50, 50), (-50, 50))


def dose_at(points, density=1.0, gantry=0, isocentre=(0, 0, 0), fluence=SQUARE, leakage=0):
    model = BeamModel(Volume(np.broadcast_to(density, TANK.shape), TANK), Pose(gantry, isocentre))
    return model.dose(fluence, model.rays(np.array(points, float).T), leakage)


def test_depth_dose_in_water_is_that_of_6_mv():
    dose = dose_at([(0, depth, 0) for depth in range(101)])  # a 10 cm field at 100 cm
    assert 100 * dose[100] / dose.max() == pytest.approx(67, abs=2)
    assert 11 <= dose.argmax() <= 18


def test_the_beam_has_the_quality_of_its_kernel():
    at_20, at_10 = (dose_at([(0, depth, 0)], isocentre=(0, depth, 0))[0] for depth in (200, 100))
    assert at_20 / at_10 == pytest.approx(0.67, abs=0.012)


def test_the_fields_edge_diverges_from_the_source():
    across = np.arange(40, 75, 0.25)
    profile = dose_at([(x, 200, 0) for x in across], fluence=SQUARE)
    assert across[np.argmin(np.gradient(profile))] == pytest.approx(60, abs=1.5)


@pytest.mark.parametrize("slab", SLABS, ids=lambda slab: f"{slab.mv} MV")
def test_lung_changes_the_dose_as_it_does_in_geant4(slab):
    errors = lung_over_water(slab) / slab.geant4 - 1
    assert np.abs(errors[:, 0]).max() < 0.06  # a field of 2 cm
    assert np.abs(errors[:, 1:]).max() < 0.04


def test_a_blurred_skin_gives_the_same_dose_beside_a_tangent():
    """A blur moves no water, so it must not change what is scattered out of the field."""
    grid = Grid.covering(np.full(3, -120.0), np.full(3, 120.0), [2] * 3)
    x, y, z = grid.mesh_mm()

    def beside(radius_mm, blur_mm):
        cylinder = (radius_mm - np.hypot(x, y) + 0 * z).clip(0, 1)
        water = Volume(ndimage.gaussian_filter(cylinder, blur_mm / 2, mode="nearest"), grid)
        model = BeamModel(water, Pose(0, (110, 0, 0)))
        return model.dose(SQUARE, model.rays(np.zeros((3, 1))))[0]

    # The skin falls at each place between two rays in turn.
    ratios = [beside(radius_mm, 2.5) / beside(radius_mm, 1) for radius_mm in range(97, 105)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.005)


def test_gantry_angles_and_the_openings_axes_follow_iec():
    left_entry, right_exit, wrong_half, too_low = dose_at(
        [(170, 180, 20), (-170, 180, 20), (170, 120, 20), (170, 180, -20)],
        gantry=90,
        isocentre=(0, 150, 0),
        fluence=aperture((0, 60), (0, 60)),
    )
    assert left_entry > 4 * right_exit
    assert max(wrong_half, too_low) < 0.05 * left_entry


def test_leakage_adds_its_share_far_from_the_field():
    (centre, dark), (_, leaking) = (
        dose_at([(0, 50, 0), (150, 50, 0)], leakage=share) for share in (0, 0.01)
    )
    assert (leaking - dark) / centre == pytest.approx(0.01, rel=0.1)


def test_the_interpolation_kernel_agrees_with_scipy():
    rng = np.random.default_rng(0)
    table, points = (
        rng.random((5, 6, 7), np.float32),
        rng.uniform(-2, 8, (3, 200)).astype(np.float32),
    )
    expected = ndimage.map_coordinates(table, points, order=1, mode="nearest")
    np.testing.assert_allclose(kernels.interpolate(table, *points), expected, atol=3e-3)


def test_the_diffusion_kernel_agrees_with_scipy():
    rng = np.random.default_rng(0)
    values, resistance = rng.uniform(0.05, 3, (2, 9, 1)).astype(np.float32)
    flows = np.pad(2 / (resistance[1:, 0] + resistance[:-1, 0]), 1)
    bands = [-flows[:-1], 1 + flows[:-1] + flows[1:], -flows[1:]]
    expected = linalg.solve_banded((1, 1), bands, values)
    kernels.diffuse(values, resistance, np.empty((11, 1), np.float32))
    np.testing.assert_allclose(values, expected, rtol=1e-5)


@pytest.mark.parametrize("at", [0.58, 0.6, 0.673, 0.79])
def test_the_kernels_spline_is_scipys(at):
    knots, rows = np.linspace(0.6, 0.8, 11), np.random.default_rng(0).random((11, 3))
    assert cubic_spline(knots, rows, at) == pytest.approx(CubicSpline(knots, rows)(at), abs=1e-9)
