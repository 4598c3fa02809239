"""The protocol's `[dose]` table."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from ConformalBoundsLib.dose.linac import LinacSettings
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array


@dataclass(frozen=True)
class DoseSettings:
    """`density` pairs HU with electron density relative to water; values between are interpolated.

    `leakage` is the fluence that passes the closed jaws and the head, as a share of an open beam's.
    The prescription is the reference plan's. A clinic's own dose has the `given_` one, where 0
    means that it is not known.
    """

    source: str = "planner"
    side: Literal["right", "left"] = "right"
    target: Literal["chest-wall", "whole-breast"] = "chest-wall"
    supraclavicular: bool = True
    prescription_gy: float = 50.0
    fractions: int = 25
    given_prescription_gy: float = 0.0
    given_fractions: int = 0
    leakage: float = 0.005
    density: tuple[tuple[float, float], ...] = (
        (-1000.0, 0.0),
        (-100.0, 0.93),
        (0.0, 1.0),
        (100.0, 1.07),
        (1000.0, 1.55),
        (3000.0, 2.6),
    )
    linac: LinacSettings = field(default_factory=LinacSettings)

    def __post_init__(self) -> None:
        doses = self.prescription_gy, self.given_prescription_gy or 1
        counts = self.fractions, self.given_fractions or 1
        if not (all(1 <= gy <= 100 for gy in doses) and all(1 <= n <= 60 for n in counts)):
            raise UserError(
                "The protocol's prescription must be 1 to 100 Gy (not cGy), in 1 to 60 fractions."
            )
        if not 0 <= self.leakage <= 0.05:
            raise UserError(
                "The protocol's dose.leakage is a share between 0 and 0.05: write 0.005 for 0.5%."
            )
        table = self.density
        rising = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(table))
        if len(table) < 2 or not rising or table[0][1] < 0 or table[-1][1] > 25:
            raise UserError(
                "The protocol's dose.density must be two or more [HU, "
                "density relative to water] pairs, both rising."
            )
        if not 0.9 <= self.density_of(np.zeros(1))[0] <= 1.1:
            raise UserError(
                "The protocol's dose.density must give about 1 at 0 HU. "
                "Its pairs are [HU, density]."
            )

    def density_of(self, hu: Array) -> Array:
        """Linear between the table's pairs. A sum of ramps is faster than a search."""
        density = np.full(hu.shape, self.density[0][1], np.result_type(hu, np.float32))
        for (low, first), (high, last) in pairwise(self.density):
            density += (hu.clip(low, high) - low) * ((last - first) / (high - low))
        return density

    @property
    def description(self) -> str:
        if self.source != "planner":
            return f"the clinic's own plan{', recalculated' if self.source == 'rtplan' else ''}"
        beams = {
            ("chest-wall", True): "side",
            ("chest-wall", False): "chest wall",
            ("whole-breast", True): "breast and supraclavicular field",
            ("whole-breast", False): "breast",
        }[self.target, self.supraclavicular]
        return f"{self.side} {beams}, {self.prescription_gy:g} Gy in {self.fractions} fractions"
