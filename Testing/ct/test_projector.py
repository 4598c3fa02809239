import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.ct.geometry import ROOM_AXES, Detector, Geometry, View
from ConformalBoundsLib.ct.projector import Projector, reference_forward
from ConformalBoundsLib.volume import Grid


def random_setting(seed):
    rng = np.random.default_rng(seed)
    angles = [rng.choice([0, 45, 90, 180]), *rng.uniform(0, 360, 2)]
    views = tuple(
        View(a, 500, 800, tuple(rng.uniform(-20, 20, 2)), tuple(rng.uniform(-5, 5, 2)))
        for a in angles
    )
    detector = Detector((9, 7), tuple(rng.uniform(4, 25, 2)))
    geometry = Geometry(views, detector, (3.0, -4.0, 5.0), rng.choice(list(ROOM_AXES)))
    half = rng.uniform(15, 50, 3)
    grid = Grid.covering(-half, half, rng.uniform(4, 10, 3))
    return geometry, grid, rng.random(grid.shape, np.float32), rng.random((3, 9, 7), np.float32)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 4]))
def test_the_pair_is_adjoint(seed, group):
    geometry, grid, volume, projections = random_setting(seed)
    projector = Projector(geometry, grid, group)
    left = np.vdot(projector.forward(volume).astype(float), projections)
    right = np.vdot(projector.adjoint(projections).astype(float), volume)
    assert left > 0
    assert left == pytest.approx(right, rel=1e-5)


@given(st.integers(0, 10**6))
def test_the_kernel_agrees_with_the_plain_reference(seed):
    geometry, grid, volume, _ = random_setting(seed)
    expected = reference_forward(volume, geometry, grid)
    np.testing.assert_allclose(Projector(geometry, grid).forward(volume), expected, atol=1e-3)


def test_the_adjoint_is_the_same_on_one_thread():
    geometry, grid, _, projections = random_setting(1)
    threads, expected = numba.get_num_threads(), Projector(geometry, grid, 4).adjoint(projections)
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(Projector(geometry, grid, 4).adjoint(projections), expected)
    finally:
        numba.set_num_threads(threads)


@pytest.mark.parametrize("group", [1, 4])
def test_line_integrals_through_an_ellipsoid_are_its_chords(group):
    centre, radii, offset = (
        np.array([25.0, -15.0, 30.0]),
        np.array([60.0, 40.0, 30.0]),
        (30.0, -12.0),
    )
    grid = Grid.covering(np.full(3, -90.0), np.full(3, 90.0), [1.0, 1.25, 1.5])
    inside = (
        sum(((a - c) / r) ** 2 for a, c, r in zip(grid.mesh_mm(), centre, radii, strict=True)) < 1
    )
    angles = [0, 37, 90, 201, 315]
    geometry = Geometry(
        tuple(View(a, 1000, 1500, offset) for a in angles), Detector((60, 50), (6, 6))
    )
    found = Projector(geometry, grid, group).forward(inside)

    u, v = np.meshgrid(
        (np.arange(60) - 29.5) * 6 + offset[0],
        (np.arange(50) - 24.5) * 6 + offset[1],
        indexing="ij",
    )
    for angle, projection in zip(np.radians(angles), found, strict=True):
        # IEC 61217, head first and supine: the source starts in front and moves to the
        # patient's left.
        towards_source, along_u = (
            np.array([np.sin(angle), -np.cos(angle), 0]),
            np.array([np.cos(angle), np.sin(angle), 0]),
        )
        ray = -1500 * towards_source + u[..., None] * along_u + v[..., None] * np.array([0, 0, 1])
        direction = ray / np.linalg.norm(ray, axis=-1, keepdims=True) / radii
        start = (1000 * towards_source - centre) / radii
        a, b, c = (direction**2).sum(-1), direction @ start, start @ start - 1
        chords = 2 * np.sqrt(np.maximum(b**2 - a * c, 0)) / a
        # Rays that graze the surface see the voxels' steps, so they count in the sum alone.
        assert np.abs(projection - chords)[chords > 40].mean() < 0.4
        assert projection.sum() == pytest.approx(chords.sum(), rel=0.005)


@pytest.mark.parametrize("position", ROOM_AXES)
def test_no_patient_position_is_a_mirror_image(position):
    axes = np.array(ROOM_AXES[position])
    lying_on = {"S": (0, 1, 0), "P": (0, -1, 0), "DL": (1, 0, 0), "DR": (-1, 0, 0)}[position[2:]]
    assert np.linalg.det(axes) == pytest.approx(1)
    assert tuple(-axes[2]) == lying_on
    assert axes[1, 2] == (1 if position[0] == "H" else -1)
