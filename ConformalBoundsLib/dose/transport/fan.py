"""A lattice of diverging rays, cut into layers, and the patient's density on it."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.transport import kernels
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.volume import Array, Grid, Volume

Window = tuple[tuple[float, float], tuple[float, float]]
EVERYWHERE: Window = ((-1500, 1500), (-1500, 1500))
NEAREST_MM = 200.0  # the treatment head ends farther from the source than this


class Medium:
    """Density relative to water, ready to be traced."""

    def __init__(self, density: Volume) -> None:
        self.grid = grid = density.grid
        self.padded = np.zeros(np.add(grid.shape, 2), np.float32)
        self.padded[1:-1, 1:-1, 1:-1] = density.values
        self.corners_mm = _corners_mm(grid, density.values > 0)


def _corners_mm(grid: Grid, filled: Array) -> Array:
    """Points whose hull holds the filled voxels, with room for the dose just beyond the skin."""
    section, (x, y) = np.asarray(filled.any(axis=2)), (grid.centres_mm(axis) for axis in range(2))
    rows = np.asarray(section.any(axis=1))
    ends = y[section.argmax(axis=1)[rows]], y[::-1][section[:, ::-1].argmax(axis=1)[rows]]
    margins = product(*((-mm, mm) for mm in grid.spacing_mm[:2]), (grid.low_mm[2], grid.high_mm[2]))
    return np.hstack(
        [[x[rows] + dx, end + dy, np.full(len(end), z)] for dx, dy, z in margins for end in ends]
    )


@dataclass(frozen=True, eq=False)
class Fan:
    """Rays pass through (u, v) in the isocentre's plane. Layers lie at distances from the source.

    All are placed from the isocentre, so they do not move with the image's grid.
    """

    medium: Medium
    pose: Pose
    u_mm: Array
    v_mm: Array
    distance_mm: Array

    @classmethod
    def through(
        cls,
        medium: Medium,
        pose: Pose,
        pitch_mm: float,
        step_mm: float,
        window: Window = EVERYWHERE,
    ) -> "Fan":
        """The rays within a window that may meet the medium."""
        u, v, distance = pose.view(medium.corners_mm)
        if distance.min() < NEAREST_MM:
            raise UserError(
                "A beam's source lies in or beside the patient. Give the plan of this image."
            )

        def nodes(low: float, high: float, step: float) -> Array:
            first = np.floor(low / step) - 2
            return step * (np.arange(first, max(high / step + 2, first + 2)) + 0.5)

        across = (
            nodes(max(mm.min(), low), min(mm.max(), high), pitch_mm)
            for mm, (low, high) in zip((u, v), window, strict=True)
        )
        beyond = distance - pose.source_axis_mm
        layers = pose.source_axis_mm + nodes(beyond.min(), beyond.max(), step_mm)
        return cls(medium, pose, next(across), next(across), layers)

    @property
    def pitch_mm(self) -> float:
        return float(self.u_mm[1] - self.u_mm[0])

    @property
    def step_mm(self) -> float:
        return float(self.distance_mm[1] - self.distance_mm[0])

    @property
    def magnifications(self) -> Array:
        return np.asarray(self.distance_mm / self.pose.source_axis_mm, np.float32)

    @cached_property
    def slants(self) -> Array:
        """Each ray's length over the axis's."""
        off_axis = np.hypot(self.u_mm[:, None], self.v_mm) / self.pose.source_axis_mm
        return np.hypot(1, off_axis).astype(np.float32)

    @property
    def steps_mm(self) -> Array:
        return self.slants * np.float32(self.step_mm)

    @cached_property
    def density(self) -> Array:
        grid, pose = self.medium.grid, self.pose
        along_u, along_v, forward = (pose.axes / grid.spacing_mm)[..., None, None]
        rays = self.u_mm[:, None] * along_u + self.v_mm * along_v + pose.source_axis_mm * forward
        source = (pose.source_mm - grid.origin_mm) / grid.spacing_mm + 1
        return np.asarray(
            kernels.trace(
                self.medium.padded,
                source.astype(np.float32),
                rays.astype(np.float32),
                self.magnifications,
            )
        )

    @property
    def depth_mm(self) -> Array:
        """Water-equivalent, along each ray."""
        before = np.tri(len(self.density), dtype="f") - np.eye(len(self.density), dtype="f") / 2
        return np.asarray(np.tensordot(before, self.density, 1) * self.steps_mm)

    def add_to(self, total: Array, lattice: Array, points_mm: Array) -> None:
        """Add values on this lattice to a total for each point. Points outside it get nothing."""
        pose = self.pose
        u, v, distance = np.column_stack([pose.axes, -pose.axes @ pose.source_mm])
        matrix = [
            (distance - [0, 0, 0, self.distance_mm[0]]) / self.step_mm,
            (pose.source_axis_mm * u - self.u_mm[0] * distance) / self.pitch_mm,
            (pose.source_axis_mm * v - self.v_mm[0] * distance) / self.pitch_mm,
            distance,
        ]
        kernels.add_lattice(lattice, np.array(matrix, np.float32), points_mm, total)
