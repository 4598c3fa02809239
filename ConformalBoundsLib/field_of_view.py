"""The part of the x-y plane that an image shows. A body that reaches its edge is clipped."""

from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.volume import Array, Volume

PADDING_BELOW_HU = -950


@dataclass(frozen=True)
class FieldOfView:
    """A box, with its corners cut by a circle about the same centre."""

    centre_mm: tuple[float, float] = (0.0, 0.0)
    half_width_mm: tuple[float, float] = (1e4, 1e4)
    radius_mm: float = 1e4

    @classmethod
    def of(cls, image: Volume) -> "FieldOfView":
        """The image's own box, and the circle in it if all beyond that is a scanner's padding."""
        grid = image.grid
        x, y = ((grid.low_mm + grid.high_mm) / 2)[:2].tolist()
        wide, deep = ((grid.high_mm - grid.low_mm) / 2)[:2].tolist()
        radius = max(wide, deep)
        distance = np.hypot(grid.centres_mm(0)[:, None] - x, grid.centres_mm(1) - y)
        corners = image.values[distance > radius + 2 * grid.spacing_mm[0]]
        is_round = corners.size > 0 and corners.max() < PADDING_BELOW_HU
        return cls((x, y), (wide, deep), radius if is_round else cls.radius_mm)

    def margin_mm(self, x_mm: Array, y_mm: Array) -> Array:
        """How far points lie inside the edge."""
        x, y = np.abs(x_mm - self.centre_mm[0]), np.abs(y_mm - self.centre_mm[1])
        to_box = np.minimum(self.half_width_mm[0] - x, self.half_width_mm[1] - y)
        return np.minimum(to_box, self.radius_mm - np.hypot(x, y))
