"""From a file's own voxel axes to the patient's (LPS), and back."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, optimize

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

    @property
    def _order(self) -> Array:
        """The file's axis that is nearest each of the patient's."""
        cosines = np.abs(self.steps_mm) / np.linalg.norm(self.steps_mm, axis=0)
        return np.asarray(optimize.linear_sum_assignment(cosines, maximize=True)[1])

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
            return Volume(np.ascontiguousarray(turned), grid)
        inverse = np.linalg.inv(self.steps_mm)
        matrix, offset = inverse * grid.spacing_mm, inverse @ (grid.origin_mm - self.origin_mm)
        return Volume(_sampled(values, matrix, offset, grid.shape, outside), grid)

    def from_patient(self, volume: Volume, outside: float) -> Array:
        if self._aligned:
            values = volume.resampled(self.grid, outside).values
            return np.flip(values, self._reversed).transpose(np.argsort(self._order))
        spacing = np.array(volume.grid.spacing_mm)
        matrix, offset = (
            self.steps_mm / spacing[:, None],
            (self.origin_mm - volume.grid.origin_mm) / spacing,
        )
        return _sampled(volume.values, matrix, offset, self.shape, outside)


def _sampled(
    values: Array, matrix: Array, offset: Array, shape: tuple[int, ...], outside: float
) -> Array:
    return ndimage.affine_transform(
        values,
        matrix,
        offset,
        shape,
        output=np.float32,
        order=1,
        mode="grid-constant",
        cval=outside,
    )
