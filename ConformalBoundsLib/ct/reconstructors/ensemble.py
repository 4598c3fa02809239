"""A reconstructor's inputs, and what it must give."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.volume import Array, Grid, Volume


@dataclass(frozen=True, eq=False)
class Job:
    """One scan to reconstruct. `rng` is for the draws that its samples share."""

    scan: Scan
    grid: Grid
    rng: np.random.Generator
    device: str = "cpu"
    settings: Mapping[str, Any] = field(default_factory=dict)  # the reconstructor's own


@dataclass(frozen=True, eq=False)
class Draw:
    """One image to make: a sample of a single scan or, with no `number`, the best image."""

    rng: np.random.Generator
    number: int | None = None

    def projections(self, scan: Scan) -> Array:
        """For a method whose samples differ only in noise."""
        return scan.projections if self.number is None else scan.with_more_noise(self.rng)


class Reconstructor(Protocol):
    def __call__(self, job: Job, draws: Iterable[Draw]) -> Iterator[Volume]:
        """A sample in HU for each draw. It must not depend on the other draws."""


def falling(first: float, last: float, steps: int) -> Array:
    """Rates along half a cosine."""
    return last + (first - last) * (1 + np.cos(np.linspace(0, np.pi, steps))) / 2
