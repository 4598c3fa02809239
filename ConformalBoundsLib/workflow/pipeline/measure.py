"""From an image to its metrics. The full CT and every sample go through the same functions."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from ConformalBoundsLib.anatomy.structures import BODY, ISODOSES
from ConformalBoundsLib.errors import AnatomyError, NotImaged, WorkExists
from ConformalBoundsLib.formats.doses.files import write_dose
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.formats.plans.stored import save_plan
from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.structures.segmentations import (
    read_shares,
    write_segmentation,
    write_shares,
)
from ConformalBoundsLib.formats.volume_files import placement_of
from ConformalBoundsLib.machine import one_blas_thread
from ConformalBoundsLib.metrics.distances import majority_vote
from ConformalBoundsLib.metrics.functions import Functions
from ConformalBoundsLib.metrics.measuring import measure
from ConformalBoundsLib.metrics.names import Metric, parse_metric
from ConformalBoundsLib.metrics.quantities import Organ
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.calibration.cohort_range import traits_of
from ConformalBoundsLib.workflow.folders.samples import Measurements, SampleFolder
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.own_plan.engine_error import own_plan_of
from ConformalBoundsLib.workflow.pipeline.own_plan.findings import UnderOwnPlan
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import open_treatment, stored_treatment
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData, read_patient_data
from ConformalBoundsLib.workflow.protocol.settings import Protocol

FINEST_STORED_MM = 2.5


@one_blas_thread()
def assess(
    examination: ContoursAndDose, metrics: Iterable[str], functions: Functions | None = None
) -> Measurements:
    """A metric whose anatomy the image lacks is left out, unless all are."""
    values, missing = {}, {}
    for name in dict.fromkeys(metrics):
        try:
            values[name] = _value(examination, name, functions)
        except NotImaged as error:
            missing[name] = str(error)
    if missing and not values:
        raise NotImaged(next(iter(missing.values())))
    cuts: list[str] = [cut.end for cut in examination.cuts]
    doubts = examination.dose_doubts
    return Measurements(values, examination.notes, doubts, missing=missing, cuts=cuts)


def _value(examination: ContoursAndDose, name: str, functions: Functions | None) -> float:
    metric = parse_metric(name)
    return (functions.measure if functions and metric.is_function else measure)(metric, examination)


def measure_own_plan(
    ct: Path,
    files: TreatmentFiles,
    protocol: Protocol,
    metrics: Iterable[str],
    functions: Functions | None = None,
    device: str = "cpu",
) -> Measurements:
    given = read_patient_data(Export(ct))
    treatment = open_treatment(files, given.identity, given.image_file)
    findings = UnderOwnPlan(given, treatment, protocol, device)
    record = assess(findings, metrics, functions)
    if why := next(iter(record.missing.values()), None):
        raise NotImaged(f"{why} Give a CT that holds it.")
    return _with_engine_error(record, findings, protocol, functions)


def _with_engine_error(
    record: Measurements, findings: UnderOwnPlan, protocol: Protocol, functions: Functions | None
) -> Measurements:
    metrics = map(parse_metric, record.values)
    doses = {
        name: value
        for (name, value), metric in zip(record.values.items(), metrics, strict=True)
        if metric.needs_dose or metric.is_function
    }
    found = own_plan_of(findings, doses, protocol.dose.linac, partial(_value, functions=functions))
    return replace(record, own_plan=asdict(found))


@dataclass(frozen=True)
class Measurer:
    """Measures a protocol's metrics into a patient's folder. Finished measurements are kept.

    Without `may_replace`, a refusal never replaces values that were measured. Without
    `keeps_files`, no dose or plan is stored, and contours only for a metric of the whole ensemble.
    """

    protocol: Protocol
    functions: Functions | None = None
    may_replace: bool = False
    device: str = "cpu"
    keeps_files: bool = True

    @property
    def _own_metrics(self) -> list[str]:
        return [name for name in self.protocol.metrics if not parse_metric(name).needs_ensemble]

    @property
    def ensemble_metrics(self) -> list[Metric]:
        return [m for m in map(parse_metric, self.protocol.metrics) if m.needs_ensemble]

    @property
    def _recipe(self) -> list[str]:
        """What measurements depend on, beyond the study's fingerprint."""
        return [*self.protocol.metrics, *([self.functions.digest] if self.functions else [])]

    def stored(
        self, folder: SampleFolder, number: ImageKey, source: str = ""
    ) -> Measurements | None:
        """An earlier run's measurements, if they are of the same source and have every metric."""
        record = folder.record(number)
        if record is None or record.source != source:
            return None
        asked, answered = set(self._recipe), set(record.recipe)
        # A refusal may have come from a metric that is no longer asked for.
        return record if (asked == answered if record.refusal else asked <= answered) else None

    @one_blas_thread()
    def measure_into(
        self, folder: SampleFolder, number: ImageKey, given: PatientData, source: str = ""
    ) -> Measurements:
        """Store an image's contours, dose and metrics, or the rule's reason for refusing it."""
        examination = self._examination(folder, given)
        try:
            doubts = examination.check_image()
            record = assess(examination, self._own_metrics, self.functions)
            if isinstance(examination, UnderOwnPlan) and number in (Role.TRUTH, 1):
                record = _with_engine_error(record, examination, self.protocol, self.functions)
            missing = record.missing | self._ensemble_metrics_not_imaged(examination)
            record = replace(record, doubts=[*doubts, *record.doubts], missing=missing)
            contours = examination.contours(metric.structure for metric in self.ensemble_metrics)
        except AnatomyError as error:
            if not self.may_replace and (folder.record(number) or Measurements()).values:
                raise WorkExists(
                    f"The new metrics would exclude a patient who was measured already: {error}"
                ) from error
            record = Measurements(refusal=str(error))
        else:
            if self.keeps_files:
                _store(folder, number, examination, contours)
            elif self.ensemble_metrics:
                write_shares(folder.shares(number), contours, _storage_grid(given, contours))
            curves = {name: histogram.curve() for name, histogram in examination.histograms.items()}
            record = replace(
                record, histograms=curves, traits=traits_of(given.image) if given.image else {}
            )
        record = replace(record, recipe=self._recipe, source=source)
        folder.save_record(number, record)
        return record

    def _examination(self, folder: SampleFolder, given: PatientData) -> ContoursAndDose:
        if not self.protocol.brings_plan:
            return ContoursAndDose(given, self.protocol, self.device)
        treatment = stored_treatment(folder, given.identity)
        return UnderOwnPlan(given, treatment, self.protocol, self.device)

    def _ensemble_metrics_not_imaged(self, examination: ContoursAndDose) -> dict[str, str]:
        missing = {}
        for metric in self.ensemble_metrics:
            try:
                examination.structure(metric.structure)
            except NotImaged as error:
                missing[str(metric)] = str(error)
        return missing

    def with_distances(
        self, folder: SampleFolder, records: dict[ImageKey, Measurements]
    ) -> dict[ImageKey, Measurements]:
        """Add the metrics that compare each contour, the truth's too, with the samples' vote."""
        missing = {name for record in records.values() for name in record.missing}
        metrics = [metric for metric in self.ensemble_metrics if str(metric) not in missing]
        if not metrics or any(record.refusal for record in records.values()):
            return records
        names = {metric.structure for metric in metrics}
        contours = {number: read_shares(folder.shares(number)) for number in records}
        votes = {
            name: majority_vote([own[name] for n, own in contours.items() if n != Role.TRUTH])
            for name in sorted(names)
        }
        write_segmentation(folder.majority_vote, votes, placement_of(_covering(votes)))
        completed = {}
        for number, record in records.items():
            organs = {n: Organ(n, contours[number][n], vote=votes[n]) for n in names}
            distances = {str(m): m.definition.value(organs[m.structure]) for m in metrics}
            completed[number] = replace(record, values=record.values | distances)
            folder.save_record(number, completed[number])
        return completed


def _store(
    folder: SampleFolder,
    number: ImageKey,
    examination: ContoursAndDose,
    contours: dict[str, Volume],
) -> None:
    """The shares are for computing. The label map is for Slicer to show, and has isodoses too."""
    given = examination.given
    dose_gy = examination.own_dose or given.dose_gy
    if examination.planned:
        save_plan(folder.plan(number), examination.planned.plan)
    elif isinstance(examination, UnderOwnPlan) and number == 1:
        save_plan(folder.plan(number), examination.plan)
    if dose_gy is not None:
        write_dose(folder.dose(number), dose_gy)
    if not contours:
        return
    grid, shown = _storage_grid(given, contours), dict(contours)
    write_shares(folder.shares(number), contours, grid)
    if dose_gy is not None:
        dose = dose_gy.resampled(grid, outside=0).values
        if BODY in contours:
            dose = dose * (contours[BODY].resampled(grid, outside=0).values > 0.5)
        shown |= {name: Volume(dose >= gy, grid) for name, gy in ISODOSES.items()}
    write_segmentation(folder.segmentation(number), shown, placement_of(grid))


def _storage_grid(given: PatientData, contours: dict[str, Volume]) -> Grid:
    if given.image is None:
        return _covering(contours)
    return given.image.grid.coarsened(FINEST_STORED_MM)


def _covering(structures: dict[str, Volume]) -> Grid:
    return Grid.around([structure.grid for structure in structures.values()], [2.0] * 3)
