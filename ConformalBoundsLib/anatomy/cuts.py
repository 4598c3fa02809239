"""Where the end of an image passes through the lungs or the heart."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ConformalBoundsLib.volume import Array

End = Literal["lowest", "highest"]
LARGEST_CUT = 0.25  # of the lungs' largest section; with more, a cut structure is not measured
SMALLEST_CUT = 0.02  # that is worth a note


@dataclass(frozen=True)
class Cut:
    """`index` is the end slice. `share` is how much of the lungs' largest section it holds."""

    end: End
    index: int
    share: float
    structures: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"The image cuts off {' and '.join(self.structures)}: "
            f"its {self.end} slice holds {self.share:.0%} of the lungs' largest section."
        )

    @property
    def towards(self) -> str:
        return f"towards the {'feet' if self.end == 'lowest' else 'head'}"

    @property
    def is_large(self) -> bool:
        return self.share > LARGEST_CUT

    def passes_through(self, shares: Array) -> bool:
        areas = shares.sum(axis=(0, 1))
        return bool(areas[self.index] > SMALLEST_CUT * areas.max())

    def with_structures(self, structures: dict[str, Array]) -> "Cut":
        cut = [name for name, shares in structures.items() if self.passes_through(shares)]
        return Cut(self.end, self.index, self.share, (*self.structures, *cut))


def find_cuts(lungs: dict[str, Array], body: Array) -> list[Cut]:
    """The image ends where the body does: a reconstruction can have empty slices beyond that."""
    body_areas = body.sum(axis=(0, 1))
    whole = np.flatnonzero(body_areas > 0.6 * np.median(body_areas[body_areas > 0]))
    both = np.sum([shares.sum(axis=(0, 1)) for shares in lungs.values()], axis=0)
    ends: dict[End, int] = {"lowest": whole[0], "highest": whole[-1]}
    cuts = (Cut(end, index, float(both[index] / both.max()), ()) for end, index in ends.items())
    return [cut.with_structures(lungs) for cut in cuts if cut.share > SMALLEST_CUT]
