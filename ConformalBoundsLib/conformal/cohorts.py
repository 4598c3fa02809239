"""Patients' truths and sample values, and the margin that their scores call for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ConformalBoundsLib.conformal.ranks import Level, kth, smallest
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Array


@dataclass(frozen=True)
class Cohort:
    """One metric's truths, shape (n,), and each patient's sample values, of any length.

    `removed` counts patients who were taken out after their samples were seen. Each scores +∞.
    `peers` are other metrics of the same patients that must be covered at once, each with the
    factor that turns its scores into this metric's. In a leave-one-out trial, `left_out` has
    each case's own place in the cohort, and that case is bounded without it.
    """

    truths: Array
    samples: Sequence[ArrayLike] | Array
    removed: int = 0
    peers: Sequence[tuple["Cohort", float]] = ()
    left_out: Array | None = None

    @property
    def size(self) -> int:
        """The removed patients count too."""
        return len(self.truths) + self.removed - (self.left_out is not None)

    @cached_property
    def _table(self) -> Array | None:
        """The samples as one array, if everyone has as many."""
        is_even = isinstance(self.samples, np.ndarray) or len(set(map(np.size, self.samples))) == 1
        table = np.asarray(self.samples, dtype=float) if is_even else None
        rows = self.samples if table is None else [table]
        if not all(np.isfinite(np.asarray(values)).all() for values in (self.truths, *rows)):
            raise UserError("A truth or a sample value is not a finite number.")
        return table

    def quantiles(self, level: Fraction) -> Array:
        if self._table is None:
            return np.array([np.quantile(np.asarray(own), float(level)) for own in self.samples])
        return np.asarray(np.quantile(self._table, float(level), axis=1))

    def shares_within(self, lower: Array, upper: Array) -> Array:
        """Of each patient's samples, between that patient's two ends."""
        if (table := self._table) is not None:
            return np.asarray(((lower[:, None] <= table) & (table <= upper[:, None])).mean(axis=1))
        rows = zip(map(np.asarray, self.samples), lower, upper, strict=True)
        return np.array([np.mean((low <= own) & (own <= high)) for own, low, high in rows])

    def ranked(self, values: Array, k: int) -> Array | float:
        """The k-th smallest of a value for each patient. A removed patient's is +∞."""
        return smallest(values, k, self.left_out)

    def margin(self, score: Callable[["Cohort"], Array], level: Level) -> Array | float:
        scores = np.max([score(self), *(score(peer) * by for peer, by in self.peers)], axis=0)
        scores = np.append(scores, [math.inf] * self.removed)
        return kth(scores, level.alpha, level.confidence, self.left_out)

    def subset(self, indices: Array) -> "Cohort":
        table = self._table
        samples = [self.samples[i] for i in indices] if table is None else table[indices]
        peers = [(peer.subset(indices), by) for peer, by in self.peers]
        return Cohort(self.truths[indices], samples, self.removed, peers)


def jointly(cohorts: Mapping[str, Cohort], scales: Mapping[str, float]) -> dict[str, Cohort]:
    """Cohorts whose intervals all hold at once. The scales must not depend on these patients."""
    return {
        name: replace(
            own, peers=[(c, scales[name] / scales[n]) for n, c in cohorts.items() if n != name]
        )
        for name, own in cohorts.items()
    }
