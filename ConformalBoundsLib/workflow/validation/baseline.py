"""The pixel-wise baseline's metrics, from the same segmenter and planner as the samples'."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.roles import PIXEL_WISE
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.execution.local import local_executor, run_all
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.pipeline.pixel_wise import pixel_wise_bounds
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from ConformalBoundsLib.workflow.validation.trials import Group, Trial

AS_PUBLISHED, SORTED = "pixel-wise", "pixel-wise-sorted"
Values = dict[str, dict[str, float]]  # by end, then by metric


@dataclass(frozen=True)
class Baseline:
    """Each patient's folder of pixel-wise volumes, and their values. A refused volume has none."""

    metrics: tuple[str, ...]
    folders: list[SampleFolder]
    values: list[Values]

    def ends(self, metric: str) -> np.ndarray:
        return np.array(
            [[own[end].get(metric, math.nan) for own in self.values] for end in PIXEL_WISE]
        )

    def trials(self, metric: str, cases: Cohort, patients: list[int]) -> dict[str, Trial]:
        ends = self.ends(metric)[:, patients]
        return {AS_PUBLISHED: Trial(cases, *ends), SORTED: Trial(cases, *np.sort(ends, axis=0))}


@dataclass(frozen=True)
class _Task:
    source: SampleFolder
    samples: int
    target: SampleFolder
    protocol: Protocol
    alpha: float

    def __call__(self) -> Values:
        from ConformalBoundsLib.workflow.pipeline.measure import Measurer
        from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData

        images = [read_image(self.source.image(n + 1)).volume for n in range(self.samples)]
        values = {}
        for end, volume in pixel_wise_bounds(images, self.alpha).items():
            number = PIXEL_WISE[end]
            write_image(self.target.image(number), volume, sample=number)
            values[end] = (
                Measurer(self.protocol)
                .measure_into(self.target, number, PatientData(volume, seen=FieldOfView.of(volume)))
                .values
            )
        return values


def why_no_baseline(group: Group) -> str | None:
    protocol, process = group.calibration.protocol, group.calibration.process
    if protocol is None or process is None:
        return "a table has no images"
    if protocol.brings_structures or protocol.brings_dose:
        return "the contours or doses came from another program"
    if group.calibration.differences_from(protocol.process()):
        return "this program no longer computes as the one that made the study"
    if not all(folder.image(1).is_file() for folder in group.folders):
        return "the study's images are gone"
    return None if _own_metrics(protocol) else "no metric can be taken from a single volume"


def _own_metrics(protocol: Protocol) -> tuple[str, ...]:
    parsed = map(parse_metric, protocol.metrics)
    return tuple(str(m) for m in parsed if not (m.is_function or m.needs_ensemble))


def measure_baseline(group: Group, alpha: float, out: Path, progress: Progress) -> Baseline:
    protocol = group.calibration.protocol_for_images()
    protocol = replace(protocol, metrics=_own_metrics(protocol), limits=(), scales={})
    samples = [next(iter(own.samples.values())) for own in group.calibration.patients]
    tasks = [
        _Task(folder, np.size(own), SampleFolder(out / folder.path.name), protocol, alpha)
        for folder, own in zip(group.folders, samples, strict=True)
    ]
    with local_executor(protocol, len(tasks)) as executor:
        values = run_all(executor, tasks, "Pixel-wise", progress)
    return Baseline(protocol.metrics, [task.target for task in tasks], values)
