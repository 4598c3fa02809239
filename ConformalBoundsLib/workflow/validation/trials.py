"""Bounding patients whose truth is known, each from a cohort that leaves them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.conformal.intervals import Interval, band, intervals
from ConformalBoundsLib.conformal.ranks import Level, exact
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.calibration.calibration import Calibration
from ConformalBoundsLib.workflow.commission.calibrate import Label, with_labels
from ConformalBoundsLib.workflow.folders import study as studies
from ConformalBoundsLib.workflow.folders.samples import SampleFolder

UNCALIBRATED = "uncalibrated"


@dataclass(frozen=True)
class Group:
    """A study's or a table's patients. `labels` are in the order of the calibration's."""

    source: Path
    calibration: Calibration
    labels: list[Label]

    @classmethod
    def load(cls, source: Path, named: Sequence[str] = ()) -> "Group":
        return cls(source, *with_labels(source, named))

    @cached_property
    def cohorts(self) -> dict[str, Cohort]:
        return self.calibration.cohorts()

    @cached_property
    def folders(self) -> list[SampleFolder]:
        """Each patient's, or none for a table."""
        if self.calibration.protocol is None:
            return []
        study = studies.load_study(self.source)
        return [study.samples(patient.digests[0]) for patient in self.calibration.patients]

    def having(self, metric: str) -> list[int]:
        """The indices of the patients whose scans were long enough for a metric."""
        return [n for n, patient in enumerate(self.calibration.patients) if metric in patient.truth]

    def among(self, metric: str, places: list[int | None]) -> list[int | None]:
        """Places in this group as places in one metric's cohort."""
        own = {index: place for place, index in enumerate(self.having(metric))}
        return [None if index is None else own.get(index) for index in places]

    def places_of(self, tested: "Group") -> list[int | None]:
        """Where each tested patient is in this group too, as they are when scanned another way."""
        if tested is self:
            return list(range(len(self.labels)))
        keys = [self._keys(n) for n in range(len(self.labels))]
        place = {key: n for n, own in enumerate(keys) for key in own}
        return [
            next((place[key] for key in tested._keys(n) if key in place), None)
            for n in range(len(tested.labels))
        ]

    def _keys(self, index: int) -> list[str]:
        patient = self.calibration.patients[index]
        truth = sorted(patient.truth.items())
        return [*patient.digests, *(repr((n, truth)) for n in self.labels[index])]


@dataclass(frozen=True, eq=False)
class Trial:
    """One metric's interval for each tested patient. An empty one is a miss of length 0."""

    cases: Cohort
    lower: Array
    upper: Array

    @property
    def covered(self) -> Array:
        return np.asarray((self.lower <= self.cases.truths) & (self.cases.truths <= self.upper))

    @property
    def lengths(self) -> Array:
        return np.asarray(np.fmax(self.upper - self.lower, 0))

    @property
    def intervals(self) -> list[Interval]:
        return list(map(Interval, self.lower.tolist(), self.upper.tolist()))

    @property
    def outlier_share(self) -> float:
        return float(np.mean(1 - self.cases.shares_within(self.lower, self.upper)))


def run_trial(
    cohort: Cohort, cases: Cohort, places: list[int | None], alpha: float, method: str
) -> Trial:
    """`places` says which of the cohort each case is, so that their own truth is left out."""
    if method == UNCALIBRATED:
        return Trial(cases, *band(cases, Level(exact(alpha))))
    lower, upper = intervals(cohort, cases, alpha, method)
    inside = np.flatnonzero([place is not None for place in places])
    if len(inside):
        others = replace(cohort, left_out=np.array([places[index] for index in inside]))
        lower[inside], upper[inside] = intervals(others, cases.subset(inside), alpha, method)
    return Trial(cases, lower, upper)
