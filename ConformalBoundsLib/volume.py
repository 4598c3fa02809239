"""An array with its place in the patient.

Arrays are indexed [x, y, z], and the axes run to the patient's left, posterior and superior (LPS).
Files in any other orientation are brought to this one when they are read.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ConformalBoundsLib.separable import filtered

Array = NDArray[Any]
Triple = tuple[float, float, float]
Box = tuple[slice, ...]

AIR_HU = -1000.0


def triple(values: Iterable[float]) -> Triple:
    x, y, z = (float(value) for value in values)
    return x, y, z


@dataclass(frozen=True)
class Grid:
    """A lattice of voxels. The origin is the centre of voxel [0, 0, 0]."""

    shape: tuple[int, ...]
    spacing_mm: Triple
    origin_mm: Triple

    @classmethod
    def covering(cls, low_mm: Array, high_mm: Array, spacing_mm: Iterable[float]) -> "Grid":
        """The smallest grid of this spacing that is centred on a box and contains it."""
        spacing = np.array(triple(spacing_mm))
        counts = np.maximum(np.ceil((high_mm - low_mm) / spacing - 1e-4), 1).astype(int)
        origin = (low_mm + high_mm - (counts - 1) * spacing) / 2
        return cls(tuple(counts.tolist()), triple(spacing), triple(origin))

    @classmethod
    def around(cls, grids: Sequence["Grid"], spacing_mm: Iterable[float]) -> "Grid":
        low = np.min([grid.low_mm for grid in grids], axis=0)
        return cls.covering(low, np.max([grid.high_mm for grid in grids], axis=0), spacing_mm)

    @property
    def voxel_cc(self) -> float:
        return float(np.prod(self.spacing_mm)) / 1000

    @property
    def low_mm(self) -> Array:
        """The outer corner of the first voxel."""
        return np.array(self.origin_mm) - np.array(self.spacing_mm) / 2

    @property
    def high_mm(self) -> Array:
        """The outer corner of the last voxel."""
        return self.low_mm + np.multiply(self.shape, self.spacing_mm)

    def centres_mm(self, axis: int) -> Array:
        return self.origin_mm[axis] + self.spacing_mm[axis] * np.arange(self.shape[axis])

    def mesh_mm(self) -> tuple[Array, Array, Array]:
        """Voxel centres as three arrays that broadcast to the grid's shape."""
        x, y, z = (self.centres_mm(axis).astype(np.float32) for axis in range(3))
        return x[:, None, None], y[None, :, None], z[None, None, :]

    def points_mm(self, mask: Array) -> Array:
        """The centres of a mask's voxels, with shape (3, n)."""
        return np.stack([np.broadcast_to(axis, self.shape)[mask] for axis in self.mesh_mm()])

    def crop(self, box: Box) -> "Grid":
        spans = [range(*part.indices(count)) for part, count in zip(box, self.shape, strict=True)]
        shift = np.multiply([span.start for span in spans], self.spacing_mm)
        return Grid(tuple(map(len, spans)), self.spacing_mm, triple(self.origin_mm + shift))

    def weights_onto(self, new: "Grid") -> list[Array]:
        """For each axis, the [new, old] matrix that resamples this grid's values."""
        return [
            resampling_weights(
                self.centres_mm(a), self.spacing_mm[a], new.centres_mm(a), new.spacing_mm[a]
            )
            for a in range(3)
        ]

    def shared_voxels(self, other: "Grid") -> tuple[Box, Box] | None:
        """Where each grid has the voxels that both have, if they are parts of one lattice."""
        shift = np.subtract(other.origin_mm, self.origin_mm) / self.spacing_mm
        drift = (np.divide(other.spacing_mm, self.spacing_mm) - 1) * other.shape
        if max(np.abs(shift - np.rint(shift)).max(), np.abs(drift).max()) > 1e-9:
            return None
        shift = np.rint(shift).astype(int)
        low, high = np.maximum(shift, 0), np.minimum(shift + other.shape, self.shape)
        if (high <= low).any():
            return None
        return tuple(map(slice, low, high)), tuple(map(slice, low - shift, high - shift))

    def coarsened(self, spacing_mm: float) -> "Grid":
        """The same region at this spacing, or at its own along axes that are coarser already."""
        if min(self.spacing_mm) >= spacing_mm * 0.999:
            return self
        return Grid.covering(self.low_mm, self.high_mm, np.maximum(self.spacing_mm, spacing_mm))


@dataclass(frozen=True, eq=False)
class Volume:
    values: Array
    grid: Grid

    def crop(self, box: Box) -> "Volume":
        return Volume(self.values[box], self.grid.crop(box))

    def trimmed(self) -> "Volume":
        """Cropped to what is above zero, with a border of one voxel."""
        return self.crop(bounding_box(self.values > 0, margin=1))

    def extended(self) -> "Volume":
        """With its edge repeated for one more voxel, so that the edge can be interpolated."""
        values, spacing = np.pad(self.values, 1, mode="edge"), self.grid.spacing_mm
        origin = triple(np.subtract(self.grid.origin_mm, spacing))
        return Volume(values, Grid(values.shape, spacing, origin))

    def resampled(self, grid: Grid, outside: float) -> "Volume":
        """Average onto coarser axes and interpolate linearly onto finer ones."""
        if grid == self.grid:
            return self
        if shared := self.grid.shared_voxels(grid):
            if (part := self.values[shared[0]]).shape == grid.shape:
                return Volume(part.astype(np.float32, order="C"), grid)
            values = np.full(grid.shape, outside, np.float32)
            values[shared[1]] = part
            return Volume(values, grid)
        along_x, along_y, along_z = self.grid.weights_onto(grid)
        return Volume(filtered(self.values, along_x, along_y, along_z, outside), grid)

    def rebinned(self, grid: Grid) -> "Volume":
        """Resample shares of a structure, which are zero beyond the grid, keeping their sum."""
        border = np.ceil(np.divide(grid.spacing_mm, self.grid.spacing_mm)).astype(int) + 1
        values = np.pad(self.values, np.column_stack([border, border]))
        origin = triple(self.grid.origin_mm - border * self.grid.spacing_mm)
        padded = Volume(values, Grid(values.shape, self.grid.spacing_mm, origin))
        return padded.resampled(grid, outside=0)

    def digest(self) -> str:
        """Identifies the voxels, rounded to whole HU, whatever file or place they came from."""
        digest = hashlib.sha256()
        for plane in self.values:
            digest.update(np.ascontiguousarray(np.rint(plane), dtype="<i4").data)
        return digest.hexdigest()


def resampling_weights(old: Array, old_step: float, new: Array, new_step: float) -> Array:
    """A [new, old] matrix: how much of each old cell lies in a window about each new centre.

    The window is as wide as the wider cell, which is linear interpolation when the new cells are
    finer. A centre beyond the old cells gets no weight at all.
    """
    window = max(old_step, new_step)
    distance = np.abs(new[:, None] - old[None, :])
    overlap = np.clip((window + old_step) / 2 - distance, 0, old_step)
    inside = distance.min(axis=1, keepdims=True) <= old_step / 2 * 1.001
    total = np.maximum(overlap.sum(axis=1, keepdims=True), 1e-12)
    return np.asarray(overlap / total * inside, dtype=np.float32)


def bounding_box(mask: Array, margin: int = 0) -> Box:
    """The slices that hold every true voxel of a mask that has some, and a margin."""
    box = []
    while mask.ndim:
        filled = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
        box.append(slice(max(int(filled[0]) - margin, 0), int(filled[-1]) + margin + 1))
        mask = np.asarray(mask[box[-1]].any(axis=0))
    return tuple(box)
