"""The stages that a protocol can name, and the revision of each.

Raise a revision whenever that stage's output changes. Older calibrations then refuse new images.
"""

import importlib.metadata
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import ConformalBoundsLib
from ConformalBoundsLib.formats.checksums import checksum

PACKAGE = Path(ConformalBoundsLib.__file__).parent


@dataclass(frozen=True)
class Stage:
    """`function` is imported only when it is run. It and `weights` are paths in this package.

    `settings` are the stage's own, with their defaults. `package` is another project that does
    the work. A stage without `uses_gpu` is always given the CPU.
    """

    function: str
    revision: int
    settings: Mapping[str, float | str] = field(default_factory=dict)
    weights: str = ""
    package: str = ""
    most_workers: int = 1_000_000
    uses_gpu: bool = False

    def load(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"ConformalBoundsLib.{self.function}")

    @cached_property
    def weights_digest(self) -> str:
        return checksum(PACKAGE / self.weights)[:16] if self.weights else ""

    @cached_property
    def trained_on(self) -> frozenset[str]:
        """The digests of the CTs that the weights have seen, which an .npz lists as `patients`."""
        if not self.weights.endswith(".npz"):
            return frozenset()
        with np.load(PACKAGE / self.weights) as file:
            return frozenset(digest.decode() for digest in file.get("patients", ()))

    @property
    def package_version(self) -> str:
        try:
            return importlib.metadata.version(self.package)
        except importlib.metadata.PackageNotFoundError:
            return "not installed"


SIMULATION_REVISION = 1
CORRECTION_REVISION = 3  # of correcting a measured scan, and fitting it by its own noise
IMAGER_REVISION = 2  # of simulating and correcting a real machine's physics
MEASURING_REVISION = 1
GIVEN_FILES_REVISION = 2  # of reading and measuring a clinic's own structures and doses
RECONSTRUCTORS = {
    "naf": Stage(
        "ct.reconstructors.naf:reconstruct",
        4,
        weights="ct/reconstructors/detail.npz",
        uses_gpu=True,
    ),
    "naf-reference": Stage("ct.reconstructors.naf_reference:reconstruct", 2, uses_gpu=True),
    "tv": Stage("ct.reconstructors.tv:reconstruct", 3, uses_gpu=True),
    "fdk": Stage("ct.reconstructors.fdk:reconstruct", 2),
}
SEGMENTERS = {
    "embedded": Stage(
        "anatomy.embedded.segmenter:segment", 6, weights="anatomy/embedded/heart.npz"
    ),
    "totalsegmentator": Stage(
        "anatomy.totalsegmentator:segment",
        1,
        package="TotalSegmentator",
        most_workers=1,  # it needs many gigabytes
        uses_gpu=True,
    ),
}
OWN_PLAN = "rtplan"
DOSE_SOURCES = {  # a change to the dose engine raises both
    "planner": Stage("dose.reference.planner:plan", 4),
    OWN_PLAN: Stage("dose.recalculation:plan_dose", 2),
}
