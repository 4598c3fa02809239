"""What shapes a model and an acquisition. It imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal, get_args

from ConformalBoundsLib.errors import UserError

MaskKind = Literal["random", "equispaced", "poisson"]
MASK_KINDS: tuple[MaskKind, ...] = ("random", "equispaced", "poisson")
ReconstructorName = Literal["adaptive", "modl", "sense"]
RECONSTRUCTOR_NAMES: tuple[ReconstructorName, ...] = get_args(ReconstructorName)
ACCELERATION_TOLERANCE = 0.1


@dataclass(frozen=True)
class Sampling:
    """`acceleration` is all of k-space over the part that is sampled."""

    mask: MaskKind = "random"
    acceleration: float = 4.0

    def __post_init__(self) -> None:
        if not 1 <= self.acceleration <= 16:
            raise UserError(f"The acceleration is {self.acceleration:.3g}. It must be 1 to 16.")

    def __str__(self) -> str:
        return f"{self.mask} sampling at {self.acceleration:.3g}×"

    def matches(self, other: "Sampling") -> bool:
        return other.mask == self.mask and other.could_be_drawn_at(self.acceleration)

    def could_be_drawn_at(self, acceleration: float) -> bool:
        return abs(self.acceleration / acceleration - 1) <= ACCELERATION_TOLERANCE


@dataclass(frozen=True)
class SampledLines(Sampling):
    """A case's own mask of whole lines, with the range of accelerations that may have drawn it.

    A mask drawn at 4× seldom holds exactly a quarter of the lines.
    """

    nominal_acceleration: tuple[float, float] = (4.0, 4.0)

    def could_be_drawn_at(self, acceleration: float) -> bool:
        low, high = self.nominal_acceleration
        return low <= acceleration <= high or super().could_be_drawn_at(acceleration)


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are the `quick` preset. Each training step takes a strip of one slice.

    `layers` is MoDL's alone. The first `short_steps` of training run fewer iterations.
    `case_steps` fit the adaptive reconstructor to each measured case.
    """

    reconstructor: ReconstructorName = "adaptive"
    layers: int = 5
    filters: int = 48
    iterations: int = 8
    solver_steps: int = 4
    error_filters: int = 24
    short_steps: int = 5000
    unrolled_steps: int = 11_000
    error_steps: int = 4800
    case_steps: int = 24


PRESETS = {
    "quick": ModelSettings(),
    "paper": ModelSettings("modl", 5, 64, 10, 10, 64, 20_000, 100_000, 50_000),
}
