"""What shapes a model and an acquisition. It imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from ConformalBoundsLib.errors import UserError

MaskKind = Literal["random", "equispaced", "poisson"]
MASK_KINDS: tuple[MaskKind, ...] = ("random", "equispaced", "poisson")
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
        near = abs(other.acceleration / self.acceleration - 1) <= ACCELERATION_TOLERANCE
        return near and other.mask == self.mask


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are the `quick` preset. Each training step takes one slice."""

    reconstructor: Literal["modl", "sense"] = "modl"
    layers: int = 5
    filters: int = 32
    iterations: int = 5
    solver_steps: int = 4
    error_filters: int = 32
    single_iteration_steps: int = 400
    unrolled_steps: int = 2000
    error_steps: int = 4800


PRESETS = {
    "quick": ModelSettings(),
    "paper": ModelSettings("modl", 5, 64, 10, 10, 64, 20_000, 100_000, 50_000),
}
