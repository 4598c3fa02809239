"""One person's stack of slices: measured k-space, or a magnitude image to simulate it from."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from ConformalBoundsLib.volume import Array, Grid, Volume, triple

# Left to right and top to bottom, as sagittal, coronal and axial slices are read.
USUAL_VIEWS = (((0, 1, 0), (0, 0, -1)), ((1, 0, 0), (0, 0, -1)), ((1, 0, 0), (0, 1, 0)))


class Turn(NamedTuple):
    """How an array of [column, row, slice] is shown: these axes reversed, then in this order."""

    reversed: tuple[int, ...] = ()
    order: tuple[int, ...] = (0, 1, 2)


@dataclass(frozen=True, eq=False)
class Subject:
    """`data` is centred k-space, (slices, coils, rows, columns), or an image with no coil axis.

    Phase encoding runs along the columns. `grid` is the part that is shown: the middle of the
    image, after the `turn`. Its point p lies at `axes` · p in the patient (LPS), so that an oblique
    scan is never resampled. Without `is_oriented`, the axes are unknown.
    """

    data: Array
    grid: Grid
    is_oriented: bool = False
    identity: dict[str, str] = field(default_factory=dict)
    axes: Array = field(default_factory=lambda: np.eye(3))
    turn: Turn = field(default_factory=Turn)

    @classmethod
    def of_image(cls, image: Volume) -> "Subject":
        return cls(np.ascontiguousarray(image.values.T, np.float32), image.grid, is_oriented=True)

    @classmethod
    def placed(
        cls,
        kspace: Array,
        shape: tuple[int, ...],
        steps_mm: Array,
        corner_mm: Array,
        identity: dict[str, str],
    ) -> "Subject":
        """Shown pixel [column, row, slice] lies at corner + steps · it. It is turned as usual."""
        spacing_mm = np.linalg.norm(steps_mm, axis=0)
        own = steps_mm / spacing_mm
        view = np.transpose(USUAL_VIEWS[np.abs(own[:, 2]).argmax()])
        turns = product(product((1, -1), repeat=2), ([0, 1], [1, 0]))
        signs, order = max(turns, key=lambda t: ((own[:, :2] * t[0])[:, t[1]] * view).sum())
        across, down = (own[:, :2] * signs)[:, order].T
        axes, order = np.column_stack([across, down, np.cross(across, down)]), [*order, 2]
        is_reversed = np.array([*signs, axes[:, 2] @ own[:, 2]]) < 0
        origin_mm = corner_mm + steps_mm @ (is_reversed * np.subtract(shape, 1))
        shown = tuple(shape[axis] for axis in order)
        grid = Grid(shown, triple(spacing_mm[order]), triple(np.linalg.solve(axes, origin_mm)))
        turn = Turn(tuple(np.flatnonzero(is_reversed).tolist()), tuple(order))
        return cls(kspace, grid, True, identity, axes, turn)

    @property
    def is_simulated(self) -> bool:
        return self.data.ndim == 3

    @property
    def kspace_kind(self) -> str:
        return "simulated" if self.is_simulated else "measured"

    @property
    def coils(self) -> int | None:
        return None if self.is_simulated else self.data.shape[1]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.data).data).hexdigest()

    def middle_slice(self) -> "Subject":
        index = len(self.data) // 2
        shown = len(self.data) - 1 - index if 2 in self.turn.reversed else index
        grid = self.grid.crop(np.s_[:, :, shown : shown + 1])
        return replace(self, data=self.data[index : index + 1], grid=grid)

    def volume(self, slices: Array) -> Volume:
        """The shown part of an array of shape (slices, rows, columns), as a volume."""
        columns, rows = (self.grid.shape[axis] for axis in self.turn.order[:2])
        top, left = (slices.shape[1] - rows) // 2, (slices.shape[2] - columns) // 2
        part = slices[:, top : top + rows, left : left + columns].T
        return Volume(np.flip(part, self.turn.reversed).transpose(self.turn.order), self.grid)
