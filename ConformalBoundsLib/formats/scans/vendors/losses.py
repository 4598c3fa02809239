"""Views that are missing, damaged or duplicated. A few are left out and named; many are refused."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array

MOST_LOST = 0.1
LARGEST_FLEX_MM = 20
LARGEST_JUMP = 1.0  # of a view's mean line integral, against its neighbours'
MOST_NAMED = 5


@dataclass
class Losses:
    """A reason completes the sentence "The file …"."""

    folder: Path
    names: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    count: int = 0

    def add(self, name: str, reason: str, is_loss: bool = True) -> None:
        """A copy, or a frame that was never exposed, is left out with no loss."""
        self.names[reason].append(name)
        self.count += is_loss

    def add_missing(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.add(f"number {number}", "is missing")

    def notes(self) -> list[str]:
        return [
            f"Left out of {self.folder.name or 'the scan'}, because the file {reason}: "
            + ", ".join(names[:MOST_NAMED])
            + (f" and {len(names) - MOST_NAMED} more." if len(names) > MOST_NAMED else ".")
            for reason, names in self.names.items()
        ]

    def check(self, kept: int) -> None:
        if not kept or self.count > max(MOST_LOST * (kept + self.count), 1):
            raise UserError(
                f"Only {kept} of the {kept + self.count} views in {self.folder} can be used. "
                f"{' '.join(self.notes())} Export the scan again."
            )


def unlike_the_rest(shares: Array, offsets_mm: Array) -> Iterator[tuple[int, str]]:
    """Views whose damage shows only in their values. `shares` is counts / air, [view, u, v].

    One wrong byte in a compressed file changes every later pixel, more with each row.
    """
    alive = (shares > 0).mean(axis=(1, 2))
    brightest = np.array([np.quantile(view, 0.98) for view in shares])
    level = np.array([np.log(view[view > 0]).mean() if view.any() else 0 for view in shares])
    usual_level = scipy.ndimage.median_filter(level, 5, mode="mirror")
    flex = np.abs(offsets_mm - np.median(offsets_mm, axis=0)).max(axis=1)
    for found, reason in (
        (alive <= max(np.median(alive) - 0.05, 0), "is blank, wholly or in part"),
        (brightest > 1.5 * max(np.median(brightest), 1), "is much brighter than air"),
        (np.abs(level - usual_level) > LARGEST_JUMP, "is much darker or brighter than the next"),
        (flex > LARGEST_FLEX_MM, "puts the panel far from where the others do"),
    ):
        yield from ((index, reason) for index in np.flatnonzero(found).tolist())


def repeats(counts: Array, angles_deg: Sequence[float]) -> tuple[dict[int, int], list[int]]:
    """Each copy with its original, and the views that have one image under several angles.

    A phantom without noise looks the same from many angles, which is no fault.
    """
    groups: dict[bytes, dict[float, int]] = defaultdict(dict)
    copies = {}
    for index, (view, angle) in enumerate(zip(counts, angles_deg, strict=True)):
        first = groups[hashlib.sha256(view.data).digest()].setdefault(angle, index)
        if first != index:
            copies[index] = first
    doubtful = [index for group in groups.values() if len(group) > 1 for index in group.values()]
    return copies, doubtful if len(doubtful) <= max(len(counts) / 4, 2) else []
