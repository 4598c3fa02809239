"""The cone-beam transform A and its transpose: (Aμ)[view, u, v] = ∫ μ along that pixel's ray.

Joseph's method: step from plane to plane of the in-plane axis that the ray follows most, and
interpolate bilinearly in each plane. Outside the grid μ is zero.
"""

import numba
import numpy as np
from scipy import ndimage

from ConformalBoundsLib.ct import projector_kernels
from ConformalBoundsLib.ct.geometry import Geometry
from ConformalBoundsLib.volume import Array, Grid

Views = slice | Array
ALL = slice(None)


class Projector:
    """A matched pair between a grid and a geometry.

    With `group` above 1, that many steps share one magnification along z. The pair stays matched,
    runs faster, and misplaces a voxel along z by at most (group − 1)/2 steps times the ray's slope.
    """

    def __init__(self, geometry: Geometry, grid: Grid, group: int = 1) -> None:
        self.geometry = geometry
        self.grid = grid
        self._group = group
        self._spacing = np.array(grid.spacing_mm)
        self._frames = geometry.frames_in(grid)

    def forward(self, volume: Array, views: Views = ALL, out: Array | None = None) -> Array:
        frames = self._frames[views]
        if out is None:
            out = np.empty((len(frames), *self.geometry.detector.pixels), np.float32)
        volume = np.ascontiguousarray(volume, dtype=np.float32)
        projector_kernels.forward(volume, frames, self._spacing, self._group, out)
        return out

    def adjoint(self, projections: Array, views: Views = ALL, add_to: Array | None = None) -> Array:
        out = np.zeros(self.grid.shape, np.float32) if add_to is None else add_to
        projections = np.ascontiguousarray(projections, dtype=np.float32)
        projector_kernels.adjoint(
            projections,
            self._frames[views],
            self._spacing,
            self._group,
            numba.get_num_threads(),
            out,
        )
        return out


def project(attenuation: Array, geometry: Geometry, grid: Grid) -> Array:
    return Projector(geometry, grid).forward(attenuation)


def reference_forward(volume: Array, geometry: Geometry, grid: Grid) -> Array:
    """The same transform, ray by ray and slowly, to check the kernels against."""
    out = np.zeros((len(geometry.views), *geometry.detector.pixels))
    frames = geometry.frames_mm()
    for view, u, v in np.ndindex(out.shape):
        source, pixel, step_u, step_v = frames[view]
        ray_mm = pixel + u * step_u + v * step_v - source
        start, ray = (source - grid.origin_mm) / grid.spacing_mm, ray_mm / grid.spacing_mm
        major = int(np.argmax(np.abs(ray[:2])))
        shares = (np.arange(grid.shape[major]) - start[major]) / ray[major]
        points = start[:, None] + ray[:, None] * shares
        samples = ndimage.map_coordinates(volume, points, order=1, mode="grid-constant")
        out[view, u, v] = samples.sum() * np.linalg.norm(ray_mm) / abs(ray[major])
    return out
