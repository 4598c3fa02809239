"""From a file's own voxel axes to the patient's (LPS), and back."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
import scipy

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array, Grid, Volume, triple

MOST_VOXELS = 600_000_000
ALIGNED_WITHIN_MM = 0.05  # over the whole image


def check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MOST_VOXELS:
        raise UserError(
            f"The image has {' × '.join(map(str, shape))} voxels, and the limit is "
            f"{MOST_VOXELS:,}. Crop it to the thorax, or resample it."
        )


@dataclass(frozen=True, eq=False)
class Placement:
    """Voxel [i, j, k] of a file lies at origin + steps @ (i, j, k). Steps may be sheared."""

    shape: tuple[int, ...]
    steps_mm: Array
    origin_mm: Array

    def __post_init__(self) -> None:
        check_size(self.shape)
        if not np.isfinite(self.steps_mm).all() or abs(np.linalg.det(self.steps_mm)) < 1e-9:
            raise UserError("The image's header gives its voxels no size. Export it again.")

    @cached_property
    def _order(self) -> Array:
        """The file's axis that is nearest each of the patient's."""
        cosines = np.abs(self.steps_mm) / np.linalg.norm(self.steps_mm, axis=0)
        return np.array(max(permutations(range(3)), key=lambda axes: cosines[:, axes].trace()))

    @property
    def _aligned(self) -> bool:
        drift = np.abs(self.steps_mm * self.shape)[:, self._order] * (1 - np.eye(3))
        return bool(drift.max() < ALIGNED_WITHIN_MM)

    @property
    def _reversed(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.steps_mm[:, self._order].diagonal() < 0).tolist())

    @property
    def grid(self) -> Grid:
        """The LPS grid that holds the image: its own voxels, unless its axes are oblique."""
        steps = self.steps_mm[:, self._order]
        indices = np.array(list(product(*((0, n - 1) for n in self.shape))))
        corners = self.origin_mm + indices @ self.steps_mm.T
        if self._aligned:
            shape = tuple(self.shape[axis] for axis in self._order)
            return Grid(shape, triple(np.abs(steps.diagonal())), triple(corners.min(axis=0)))
        spacing = np.linalg.norm(steps, axis=0)
        grid = Grid.covering(corners.min(axis=0), corners.max(axis=0), spacing)
        check_size(grid.shape)
        return grid

    def to_patient(self, values: Array, outside: float) -> Volume:
        grid = self.grid
        if self._aligned:
            turned = np.flip(values.transpose(self._order), self._reversed)
            return Volume(in_own_order(turned), grid)
        inverse = np.linalg.inv(self.steps_mm)
        matrix, offset = inverse * grid.spacing_mm, inverse @ (grid.origin_mm - self.origin_mm)
        return Volume(_sampled(values, matrix, offset, grid.shape, outside), grid)

    def _padded(self, voxels: int) -> "Placement":
        shape = tuple(count + 2 * voxels for count in self.shape)
        return Placement(shape, self.steps_mm, self.origin_mm - voxels * self.steps_mm.sum(axis=1))

    def shares_in_patient(self, shares: Array) -> Volume:
        """A structure, which loses nothing at the edge of an oblique grid."""
        if self._aligned:
            return self.to_patient(shares, outside=0)
        return self._padded(1).to_patient(np.pad(shares, 1), outside=0)

    def dose_in_patient(self, dose_gy: Array) -> Volume:
        """A dose, which does not fade towards the edge of an oblique grid."""
        if self._aligned:
            return self.to_patient(dose_gy, outside=0)
        return self._padded(3).to_patient(np.pad(dose_gy, 3, mode="edge"), outside=0)

    @property
    def normals(self) -> Array:
        """Row a is the normal of the planes in which index a is constant."""
        inverse = np.linalg.inv(self.steps_mm)
        return np.asarray(inverse / np.linalg.norm(inverse, axis=1, keepdims=True))

    def normal_near(self, normal: Array, radians: float) -> Array:
        """That of the image's own slices if it lies so near, and otherwise the one given."""
        own = self.normals[np.abs(self.normals @ normal).argmax()]
        own = own * np.sign(own @ normal)
        return np.asarray(own) if np.linalg.norm(own - normal) < radians else normal

    def share_outside(self, structure: Volume) -> float:
        """The share of a structure that lies beyond the file's own voxels."""
        inverse, grid = np.linalg.inv(self.steps_mm), structure.grid
        inside = structure.values.astype(np.float32)
        offsets = [mm - np.float32(self.origin_mm[axis]) for axis, mm in enumerate(grid.mesh_mm())]
        for row, count in zip(inverse.astype(np.float32), self.shape, strict=True):
            index = sum(step * offsets[axis] for axis, step in enumerate(row) if abs(step) > 1e-7)
            width = float(np.abs(row) @ grid.spacing_mm)
            # An oblique structure was blurred by a voxel when it was resampled.
            slack = 0.02 * float(np.linalg.norm(row)) if self._aligned else width
            depth = count / 2 + slack - np.abs(index - (count - 1) / 2)
            inside *= np.clip(0.5 + depth / width, 0, 1)
        return float(1 - inside.sum(dtype=float) / structure.values.sum(dtype=float))

    def from_patient(self, volume: Volume, outside: float) -> Array:
        if self._aligned:
            values = volume.resampled(self.grid, outside).values
            return np.flip(values, self._reversed).transpose(np.argsort(self._order))
        spacing = np.array(volume.grid.spacing_mm)
        matrix = self.steps_mm / spacing[:, None]
        offset = (self.origin_mm - volume.grid.origin_mm) / spacing
        return _sampled(volume.values, matrix, offset, self.shape, outside)


def in_own_order(values: Array) -> Array:
    """As `numpy.ascontiguousarray`, but a plane at a time, since a plane fits the cache."""
    if values.flags.c_contiguous or values.ndim != 3:
        return np.ascontiguousarray(values)
    ordered = np.empty(values.shape, values.dtype)
    for j in range(values.shape[1]):
        ordered[:, j] = values[:, j].copy(order="K")
    return ordered


def _sampled(
    values: Array, matrix: Array, offset: Array, shape: tuple[int, ...], outside: float
) -> Array:
    return scipy.ndimage.affine_transform(
        values, matrix, offset, shape, np.float32, order=1, mode="grid-constant", cval=outside
    )
