"""The scatter that a coarse volume sends to the panel. It is smooth, so a few points hold it."""

from dataclasses import dataclass

import numpy as np
import scipy

from ConformalBoundsLib.ct.correction.beam import Beam
from ConformalBoundsLib.ct.correction.interactions import interactions, water_and_bone
from ConformalBoundsLib.ct.correction.transport import scatter_signal
from ConformalBoundsLib.ct.geometry import Geometry, Scan
from ConformalBoundsLib.volume import Array, Volume

POINTS = (7, 5)  # along u and v, from edge to edge
BLUR_IN_GAPS = 0.8  # between views, which averages the photons' noise


@dataclass(frozen=True, eq=False)
class Scatter:
    """`signal`, shape (views, *POINTS), is a share of the open beam with no bowtie."""

    signal: Array
    geometry: Geometry

    def on(self, geometry: Geometry) -> Array:
        """At every pixel of any views of the same stations."""
        turn = np.abs((geometry.angles_deg[:, None] - self.geometry.angles_deg + 180) % 360 - 180)
        own, theirs = ([view.couch_mm for view in g.views] for g in (geometry, self.geometry))
        turn[(np.array(own)[:, None] != np.array(theirs)).any(axis=2)] = np.inf
        distance = (turn / (BLUR_IN_GAPS * max(self.geometry.arc.usual_gap_deg, 1))) ** 2 / 2
        weights = np.exp(distance.min(axis=1, keepdims=True) - distance)
        signal = np.tensordot(weights / weights.sum(axis=1, keepdims=True), self.signal, 1)
        along_u, along_v = map(_spline, POINTS, geometry.detector.pixels)
        return np.asarray(np.exp(along_u @ np.log(signal + 1e-9).astype(np.float32) @ along_v.T))


def point_pixels(geometry: Geometry) -> list[Array]:
    """Where the points are along u and along v, in pixels."""
    pixels = geometry.detector.pixels
    return [np.linspace(0, own - 1, count) for own, count in zip(pixels, POINTS, strict=True)]


def _spline(points: int, pixels: int) -> Array:
    curve = scipy.interpolate.CubicSpline(np.linspace(0, 1, points), np.eye(points))
    return np.asarray(curve(np.linspace(0, 1, pixels)), np.float32)


def scatter_of(volume: Volume, scan: Scan, beam: Beam, grid_ratio: float, photons: int) -> Scatter:
    """`volume` is attenuation relative to water, on cubic voxels, and `scan` its line integrals.

    `photons` are for each view.
    """
    geometry = scan.geometry
    frames, rng = geometry.frames_in(volume.grid), np.random.default_rng(photons)
    frames[:, :2] += 0.5
    source, pixel, step_u, step_v = (frames[:, None, index] for index in range(4))
    views, rows = len(frames), geometry.detector.pixels[1]
    # One photon from each equal part of the beam's signal, with the rows spread evenly among them.
    parts = (np.arange(photons) + rng.random((views, 1))) / photons
    chosen = np.searchsorted(beam.signal.cumsum() / beam.signal.sum(), parts)
    column, energy = np.unravel_index(np.minimum(chosen, beam.signal.size - 1), beam.signal.shape)
    row = (np.arange(photons) * (np.sqrt(5) - 1) / 2 + rng.random((views, 1))) % 1 * rows - 0.5
    targets = pixel + column[..., None] * step_u + row[..., None] * step_v
    measured = scan.projections[np.arange(views)[:, None], column, (row + 0.5).astype(int) % rows]
    u, v = (mesh.reshape(-1, 1) for mesh in np.meshgrid(*point_pixels(geometry), indexing="ij"))
    points = pixel + u * step_u + v * step_v
    primary = (points - source) / np.linalg.norm(points - source, axis=-1, keepdims=True)
    voxel_mm = volume.grid.spacing_mm[0]
    per_area = scatter_signal(
        np.ascontiguousarray(water_and_bone(volume.values) * voxel_mm, np.float32),
        interactions(),
        np.ascontiguousarray(source[:, 0]),
        (targets, np.rint(beam.kev).astype(np.int64)[energy], measured / scan.water_per_mm),
        np.stack([points, primary], axis=2),
        float(grid_ratio),
    )
    whole_beam = beam.air.sum() * rows * np.prod(geometry.detector.pitch_mm) / voxel_mm**2
    return Scatter((per_area * whole_beam).reshape(views, *POINTS), geometry)
