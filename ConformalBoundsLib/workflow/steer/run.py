"""`steer`: for each finite end of a metric's interval, a volume that sits there."""

import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import AnatomyError, UserError
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.roles import STEERED
from ConformalBoundsLib.formats.volume_files import placement_of, write_volume_file
from ConformalBoundsLib.metrics.functions import functions_for
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.calibration.case_bounds import CaseBounds, MetricBounds
from ConformalBoundsLib.workflow.execution.local import local_executor, run_all
from ConformalBoundsLib.workflow.folders import steered as stored
from ConformalBoundsLib.workflow.folders.output_kinds import RESULT, STEERING
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.folders.staging import Output, claimed, install
from ConformalBoundsLib.workflow.folders.steered import End, Steering
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.steer.moves import Move, combined
from ConformalBoundsLib.workflow.steer.search import direction, furthest, search
from ConformalBoundsLib.workflow.steer.start import Start, Subject

MOST_MISFIT = 1.20
MOST_VARIATION = 1.03
MOST_SHIFT_MM = 8.0  # beyond this, moved tissue would start to fold over
AIMED_WITHIN, REACHED_WITHIN = 0.02, 0.05  # of the interval's length


def steer(
    result: Result,
    answer: CaseBounds,
    name: str,
    functions: Path | None = None,
    progress: Progress = silent,
    may_replace: bool = False,
) -> Steering:
    name = answer.named(name)
    metric, subject = answer.metrics[name], _subject(result, answer, name, functions)
    nearest = {"lower": metric.retrieval.lower_sample, "upper": metric.retrieval.upper_sample}
    numbers = {end: number for end, number in nearest.items() if number is not None}
    folder = stored.folder_for(result.folder, name)
    with claimed(result.folder, RESULT) as scratch, local_executor(subject.protocol, 2) as executor:
        if STEERING.is_at(folder):
            Output(folder, may_replace).check_may_replace(f"{name} has been steered already.")
        steering = Steering(scratch, name, answer.alpha, answer.method, {}, result.digest)
        tasks = [_EndTask(subject, steering, metric, end, n) for end, n in numbers.items()]
        ends = dict(zip(numbers, run_all(executor, tasks, "Ends", progress), strict=True))
        stored.save_steering(replace(steering, ends=ends))
        install(scratch, folder, STEERING)
    return replace(steering, folder=folder, ends=ends)


def _subject(result: Result, answer: CaseBounds, name: str, functions: Path | None) -> Subject:
    files = result.samples
    if not files.scan.is_dir():
        raise UserError(
            "Steering needs the projections, and this result was made from a table or from ready "
            "reconstructions. Bound the scan itself."
        )
    if result.case.own_plan:
        raise UserError(
            "Steering moves the automatic contours of a thorax, and this result has your own plan "
            "and contours. Look at the samples nearest the bounds instead."
        )
    if (status := answer.metrics[name].interval.status) != "bounded":
        raise UserError(
            f"The interval of {name} is {status}, so it has no end to steer to. Use a larger α."
        )
    if parse_metric(name).needs_ensemble:
        raise UserError(
            f"{name} belongs to the whole ensemble, so one volume cannot be steered to it."
        )
    protocol, own = result.calibration.protocol_for_images(), functions_for([name], functions)
    result.calibration.check_functions(own.digest if own else None)
    images = (read_image(files.image(number)).volume.values for number in result.numbers)
    lows, highs = zip(*((float(v.min()), float(v.max())) for v in images), strict=True)
    return Subject(files, protocol, result.provenance["seed"], name, (min(lows), max(highs)), own)


def _best_move(start: Start, value: float) -> Move:
    """From the effect of each simple move on the metric and on the rays."""
    slopes, changes = [], []
    for move in start.moves:
        image = start.moved(move, 1)
        slopes.append(_value_or_nan(start, image) - value)
        changes.append(start.residuals_of(image) - start.residuals)
    return combined(start.moves, direction(np.nan_to_num(slopes), changes))


def _value_or_nan(start: Start, image: Volume) -> float:
    try:
        return start.value_of(image)
    except AnatomyError:
        return math.nan


@dataclass(frozen=True, eq=False)
class _EndTask:
    subject: Subject
    steering: Steering
    metric: MetricBounds
    end: str
    number: int

    def __call__(self) -> End:
        start, interval = Start(self.subject, self.number), self.metric.interval
        value, bound = self.metric.values[self.number], getattr(interval, self.end)
        move = _best_move(start, value)
        length, first_gap = interval.upper - interval.lower, value - bound
        scale = length if math.isfinite(length) else 2 * abs(first_gap)
        image_at, longest_mm = lru_cache(maxsize=4)(partial(start.moved, move)), move.longest_mm

        @cache
        def obstacle(amount: float) -> str | None:
            if abs(amount) * longest_mm > MOST_SHIFT_MM:
                return f"tissue would have to move by over {MOST_SHIFT_MM:g} mm"
            if start.variation_ratio(image_at(amount)) > MOST_VARIATION:
                return "the image would get rougher than a reconstruction is"
            if start.misfit_ratio(image_at(amount)) > MOST_MISFIT:
                return "the volume would no longer fit the scan"
            return None

        obstacles: list[str] = []

        def is_allowed(amount: float) -> bool:
            obstacles.extend(filter(None, [obstacle(amount)]))
            return obstacle(amount) is None

        def gap_at(amount: float) -> float:
            return math.nan if obstacle(amount) else _value_or_nan(start, image_at(amount)) - bound

        allowed = partial(furthest, is_allowed)
        amount, limited = search(gap_at, allowed, first_gap, AIMED_WITHIN * scale)
        image = image_at(amount)
        value = self._stored(start, image)
        reached = abs(value - bound) <= REACHED_WITHIN * scale
        why = "The metric does not follow smooth changes of the image that far."
        if limited:
            why = f"Beyond this, {obstacles[-1]}."
        return End(
            sample=self.number,
            bound=bound,
            value=value,
            error_percent=(value - bound) / length * 100 if 0 < length < math.inf else None,
            misfit_ratio=start.misfit_ratio(image),
            local_misfit_ratio=start.local_misfit_ratio(image),
            variation_ratio=start.variation_ratio(image),
            reached=reached,
            why=None if reached else _impossibility(self.subject.metric, bound) or why,
        )

    def _stored(self, start: Start, image: Volume) -> float:
        """Write the volume with its change, contours and dose, and measure it once more."""
        subject, files, number = self.subject, self.steering.files, STEERED[self.end]
        write_image(files.image(number), image, sample=number)
        change = (image.values - start.image.values).astype(np.int16)
        write_volume_file(self.steering.change(self.end), change, placement_of(image.grid))
        protocol = replace(subject.protocol, metrics=(subject.metric,), limits=(), scales={})
        given = PatientData(image, seen=start.scan.field_of_view)
        measured = Measurer(protocol, subject.functions).measure_into(files, number, given)
        return measured.values[subject.metric]


def _impossibility(name: str, bound: float) -> str | None:
    low, high = parse_metric(name).possible
    if low <= bound <= high:
        return None
    return "The bound is physically impossible, so no volume has it."
