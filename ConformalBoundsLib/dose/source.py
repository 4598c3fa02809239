"""What a source of dose is given, and what it returns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ConformalBoundsLib.dose.plan import Plan
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.volume import Array, Grid, Volume


@dataclass(frozen=True, eq=False)
class Thorax:
    """An image in HU, each structure's share of its voxels, and what the scanner saw."""

    grid: Grid
    hu: Array
    body: Array
    right_lung: Array
    left_lung: Array
    heart: Array
    seen: FieldOfView

    @cached_property
    def lungs(self) -> Array:
        return np.asarray(self.right_lung + self.left_lung)


@dataclass(frozen=True, eq=False)
class PlannedDose:
    """`doubts` are reasons to distrust the dose. With any, no limit counts as met."""

    dose_gy: Volume
    target: Volume
    doubts: list[str]
    plan: Plan
    other_breast: Volume


class DoseSource(Protocol):
    def __call__(self, thorax: Thorax, settings: DoseSettings, device: str) -> PlannedDose:
        """Plan a treatment, or raise `AnatomyError`."""
