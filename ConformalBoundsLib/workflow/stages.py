"""The interchangeable stages by name, and the revision of each.

Raise a revision whenever that stage's output changes. Calibrations made before it then refuse new
images, whose errors they no longer describe. Stages are imported only when they are needed.
"""

import pkgutil
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np

from ConformalBoundsLib.anatomy.structures import Segmenter
from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.volume import Grid, Volume


class Reconstructor(Protocol):
    def __call__(self, scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
        """One sample in HU. All its randomness comes from `rng`."""


@dataclass(frozen=True)
class Stage:
    function: str
    revision: int


SIMULATION_REVISION = 1
MEASURING_REVISION = 1
RECONSTRUCTORS = {
    "naf": Stage("ConformalBoundsLib.ct.naf:reconstruct", 1),
    "fdk": Stage("ConformalBoundsLib.ct.fdk:reconstruct", 1),
}
SEGMENTERS = {"embedded": Stage("ConformalBoundsLib.anatomy.embedded:segment", 1)}


def reconstructor(name: str) -> Reconstructor:
    return cast(Reconstructor, pkgutil.resolve_name(RECONSTRUCTORS[name].function))


def segmenter(name: str) -> Segmenter:
    return cast(Segmenter, pkgutil.resolve_name(SEGMENTERS[name].function))
