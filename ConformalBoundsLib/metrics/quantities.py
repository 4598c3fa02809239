"""Each quantity that a metric can name, with its units and its function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Protocol, cast

from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.filters import profile
from ConformalBoundsLib.metrics.distances import hausdorff_mm
from ConformalBoundsLib.metrics.equivalence import EQD2, Equivalence
from ConformalBoundsLib.metrics.histogram import Histogram
from ConformalBoundsLib.volume import Volume


class Findings(Protocol):
    """What metrics are taken from, and what a user's function is given.

    Each part is made when it is first asked for, and may have a grid of its own.
    """

    @property
    def image(self) -> Volume:
        """In HU."""

    @property
    def dose_gy(self) -> Volume: ...

    @property
    def prescription_gy(self) -> float: ...

    @property
    def fractions(self) -> int: ...

    def structure(self, name: str) -> Volume:
        """The share of each voxel that lies in it."""

    def histogram(self, name: str) -> Histogram: ...

    def mean_hu(self, name: str) -> float: ...


@dataclass(frozen=True, eq=False)
class Organ:
    """One structure of one image. `level` is the number in a name such as V20Gy.

    `vote` is the samples' majority-vote contour, for a quantity that needs the ensemble.
    `alpha_beta_gy` is the tissue's α/β, for a quantity in EQD2Gy.
    """

    name: str
    shares: Volume
    level: float = 0.0
    findings: Findings | None = None
    vote: Volume | None = None
    alpha_beta_gy: float = math.inf

    @property
    def volume_cc(self) -> float:
        return float(profile(self.shares.values, 0).sum()) * self.shares.grid.voxel_cc

    @property
    def mean_hu(self) -> float:
        return cast(Findings, self.findings).mean_hu(self.name)

    @property
    def dose(self) -> Histogram:
        return cast(Findings, self.findings).histogram(self.name)

    @property
    def prescription_gy(self) -> float:
        return cast(Findings, self.findings).prescription_gy

    @property
    def equivalence(self) -> Equivalence:
        return Equivalence(cast(Findings, self.findings).fractions, self.alpha_beta_gy)

    def distance_to_vote_mm(self, percentile: float) -> float:
        return hausdorff_mm(self.shares, cast(Volume, self.vote), percentile)


Needs = Enum("Needs", "IMAGE DOSE ENSEMBLE")


@dataclass(frozen=True)
class Quantity:
    """`level_unit` is that of the number in its name. `possible` is what physics allows."""

    name: str
    unit: str
    needs: Needs
    value: Callable[[Organ], float]
    level_unit: str = ""
    possible: tuple[float, float] = (0, math.inf)

    def __str__(self) -> str:
        return f"{self.name}{self.level_unit and 'x'}{self.level_unit}[{self.unit}]"


def _dose_to_hottest_cc(organ: Organ) -> float:
    if organ.level > organ.volume_cc:
        raise AnatomyError(
            f"{organ.name} is only {organ.volume_cc:.3g} cc, so D{organ.level:g}cc has no value."
        )
    return organ.dose.dose_to_hottest(organ.level / organ.volume_cc)


def _in_every_dose_unit(
    name: str, gy: Callable[[Organ], float], level_unit: str = ""
) -> list[Quantity]:
    """A dose in Gy, as a percentage of the prescription, and as its equivalent in 2 Gy fractions.

    The equivalent rises with the dose, so the hottest part is the same in both. A mean differs.
    """

    def equivalent(organ: Organ) -> float:
        if name == "Mean":
            return organ.equivalence.of_mean(organ.dose.mean_gy, organ.dose.mean_square_gy2)
        return organ.equivalence.of(gy(organ))

    values = {"Gy": gy, "%": lambda o: 100 * gy(o) / o.prescription_gy, EQD2: equivalent}
    return [Quantity(name, unit, Needs.DOSE, value, level_unit) for unit, value in values.items()]


def _volumes_receiving(level_unit: str, level_gy: Callable[[Organ], float]) -> list[Quantity]:
    def share(organ: Organ) -> float:
        return organ.dose.share_receiving(level_gy(organ))

    return [
        Quantity("V", "%", Needs.DOSE, lambda o: share(o) * 100, level_unit, (0, 100)),
        Quantity("V", "cc", Needs.DOSE, lambda o: share(o) * o.volume_cc, level_unit),
    ]


QUANTITIES = [
    Quantity("Volume", "cc", Needs.IMAGE, lambda o: o.volume_cc),
    Quantity("Mean", "HU", Needs.IMAGE, lambda o: o.mean_hu, possible=(-math.inf, math.inf)),
    *_in_every_dose_unit("Mean", lambda o: o.dose.mean_gy),
    *_in_every_dose_unit("Max", lambda o: o.dose.max_gy),
    *_in_every_dose_unit("Min", lambda o: o.dose.min_gy),
    *_in_every_dose_unit("D", lambda o: o.dose.dose_to_hottest(o.level / 100), "%"),
    *_in_every_dose_unit("D", _dose_to_hottest_cc, "cc"),
    *_volumes_receiving("Gy", lambda o: o.level),
    *_volumes_receiving("%", lambda o: o.level / 100 * o.prescription_gy),
    *_volumes_receiving(EQD2, lambda o: o.equivalence.physical_gy(o.level)),
    Quantity("HD", "mm", Needs.ENSEMBLE, lambda o: o.distance_to_vote_mm(100)),
    Quantity("HD95", "mm", Needs.ENSEMBLE, lambda o: o.distance_to_vote_mm(95)),
]
