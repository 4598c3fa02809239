"""A case's intervals and verdicts at one α and method, and their JSON."""

import math
from dataclasses import asdict, dataclass, field

from ConformalBoundsLib.conformal.intervals import Interval
from ConformalBoundsLib.conformal.retrieval import Retrieval
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.metrics.names import metric_named
from ConformalBoundsLib.workflow.calibration.case import Edit
from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
from ConformalBoundsLib.workflow.protocol.limits import (
    Limits,
)
from ConformalBoundsLib.workflow.protocol.settings import TruthSettings


@dataclass(frozen=True)
class MetricBounds:
    interval: Interval
    retrieval: Retrieval
    values: dict[int, float]
    truth: float | None
    limits: Limits
    verdict: str | None
    plan: DoseSettings | None  # of a dose metric
    is_planned: bool  # by this program, and not by the clinic
    patients: int  # of the cohort, who have this metric
    rests_on_engine: bool = False  # its error could change the verdict, so there is none


@dataclass(frozen=True)
class CaseBounds:
    """The guarantee holds if `caveats` is empty. Otherwise they say why it does not.

    `metrics` are of the automatic contours. After an `edit`, `edited` has the same metrics of the
    edited contours, and the same verdicts. `lost` names the limits that are met only without it.
    """

    alpha: float
    method: str
    exploratory: bool
    patients: int
    patients_needed: int
    caveats: list[str]
    notes: list[str]
    doubts: list[str]
    metrics: dict[str, MetricBounds]
    confidence: float | None
    joint: bool
    truth: TruthSettings
    refused: dict[str, str]  # why, by metric
    edit: Edit | None = None
    edited: dict[str, MetricBounds] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)
    own_plan: OwnPlan | None = None
    unlike: list[str] = field(default_factory=list)  # the notes on how it is unlike the cohort

    @property
    def shown(self) -> dict[str, MetricBounds]:
        """The metrics of the contours that are looked at and exported."""
        return self.edited or self.metrics

    def named(self, typed: str) -> str:
        """The metric that a user means."""
        return metric_named(typed, self.metrics, "result")

    @property
    def joint_inliers(self) -> list[int]:
        first, *others = (set(metric.retrieval.inliers) for metric in self.metrics.values())
        return sorted(first.intersection(*others))

    def as_json(self) -> Json:
        return {
            "alpha": self.alpha,
            "method": self.method,
            "confidence": self.confidence,
            "joint": self.joint,
            **({"joint_inliers": self.joint_inliers} if self.joint else {}),
            "exploratory": self.exploratory,
            "truth": self.truth.source,
            "refused": self.refused,
            "guarantee": not self.caveats,
            "why_no_guarantee": self.caveats,
            "patients": self.patients,
            "notes": self.notes,
            "doubts": self.doubts,
            "edited": self.edit.structures if self.edit else [],
            **({"own_plan": asdict(self.own_plan)} if self.own_plan else {}),
            "metrics": {name: self._metric_json(name) for name in self.metrics},
        }

    def _metric_json(self, name: str) -> Json:
        metric = self.metrics[name]
        content = _interval_json(metric)
        if self.edited:
            content["edited"] = _interval_json(self.edited[name])
        if metric.patients != self.patients:
            content["patients"] = metric.patients
        if metric.interval.status == "unbounded":
            content["patients_needed"] = self.patients_needed
        if metric.plan:
            content["plan"] = metric.plan.description
        if metric.is_planned:
            content |= {
                key: getattr(metric.plan, key) for key in ("side", "prescription_gy", "fractions")
            }
        if metric.truth is not None:
            content["truth"] = metric.truth
        if metric.limits:
            content |= {"limit": metric.limits[0].value, "verdict": metric.verdict}
        if any(limit.relation != "<" for limit in metric.limits):
            content["limits"] = list(map(asdict, metric.limits))
        return content


def _interval_json(metric: MetricBounds) -> Json:
    ends = {end: v if math.isfinite(v) else None for end, v in asdict(metric.interval).items()}
    samples = {str(number): value for number, value in metric.values.items()}
    return {
        "status": metric.interval.status,
        **ends,
        **asdict(metric.retrieval),
        "samples": samples,
    }
