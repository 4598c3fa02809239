"""Structures by their TG-263 names, and what a segmenter returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ConformalBoundsLib.anatomy.cuts import Cut
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.volume import Array, Grid, Volume

BODY, LUNG_R, LUNG_L, LUNGS, HEART = "Body", "Lung_R", "Lung_L", "Lungs", "Heart"
TARGET, BREAST_R, BREAST_L = "Target", "Breast_R", "Breast_L"  # these come with a reference plan
SMALLEST_LUNG_CC = 150  # of air; with less, a lung counts as collapsed or removed
ISODOSE_COLOURS = {
    5: (0.6, 0.6, 1.0),
    20: (1.0, 1.0, 1.0),
    45: (1.0, 0.27, 1.0),
    55: (1.0, 0.0, 0.0),
}
ISODOSES = {f"{gy} Gy isodose": gy for gy in ISODOSE_COLOURS}
COLOURS = {
    **{name: ISODOSE_COLOURS[gy] for name, gy in ISODOSES.items()},
    LUNG_R: (0.34, 0.71, 0.91),
    LUNG_L: (0.0, 0.62, 0.45),
    HEART: (0.84, 0.37, 0.0),
    BODY: (0.94, 0.89, 0.26),
    TARGET: (1.0, 0.2, 0.2),
    **dict.fromkeys((BREAST_R, BREAST_L), (0.6, 0.45, 0.85)),
    LUNGS: (0.8, 0.47, 0.65),
}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The share of each voxel that lies in each structure, and where the image cuts them."""

    grid: Grid
    fractions: dict[str, Array]
    cuts: Sequence[Cut] = ()

    @property
    def notes(self) -> list[str]:
        return [*(str(cut) for cut in self.cuts if not cut.is_large), *self.collapsed.values()]

    @cached_property
    def collapsed(self) -> dict[str, str]:
        """A lung that has collapsed or was removed, with words that say so."""
        return {
            name: f"{name} holds almost no air. It has collapsed, or was removed."
            for name in (LUNG_R, LUNG_L)
            if self.fractions[name].sum() * self.grid.voxel_cc < SMALLEST_LUNG_CC
        }

    @cached_property
    def large_cuts(self) -> list[Cut]:
        heart = {HEART: self.fractions[HEART]}
        return [cut.with_structures(heart) for cut in self.cuts if cut.is_large]


class Segmenter(Protocol):
    def __call__(self, image: Volume, settings: Mapping[str, Any], device: str) -> Segmentation:
        """Contour an image in HU, or raise `AnatomyError`."""
