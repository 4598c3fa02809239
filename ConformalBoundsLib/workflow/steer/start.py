"""The sample that steering starts from, with the scan that it must go on fitting."""

from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.misfit import misfit, residuals
from ConformalBoundsLib.ct.projector import project
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.scans.folder import stored_scan
from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.metrics.functions import Functions
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.volume import Array, Volume
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import (
    reconstruct_samples,
    scan_to_fit,
)
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from ConformalBoundsLib.workflow.steer.moves import Mover, moves_for

CHANGED_HU = 10


@dataclass(frozen=True)
class Subject:
    """A result's metric. `range_hu` is that of the whole ensemble."""

    samples: SampleFolder
    protocol: Protocol
    seed: int
    metric: str
    range_hu: tuple[float, float]
    functions: Functions | None


class Start:
    def __init__(self, subject: Subject, number: int) -> None:
        files, protocol = subject.samples, subject.protocol
        self._subject, self.image = subject, read_image(files.image(number)).volume
        grid = self.image.grid
        scan = stored_scan(
            files.scan_of(number) if protocol.ensemble.kind == "repeat-scan" else files.scan
        )
        self.scan = scan_to_fit(scan, protocol)
        self.residuals, self._beyond = residuals(self.scan, self.image), np.zeros(1, np.float32)
        whole = support.natural_grid(self.scan, protocol.reconstruction.voxel_mm)
        if whole.shape != grid.shape:
            # Oblique rays cross slices that a sample leaves out, and those are not stored.
            (uncut,) = reconstruct_samples(scan, protocol, subject.seed, [number], whole)
            self._beyond = residuals(self.scan, uncut) - self.residuals
            self.residuals = self.residuals + self._beyond
        contours = {
            name: share.resampled(grid, 0)
            for name, share in read_shares(files.shares(number)).items()
        }
        dose = (
            read_dose(files.dose(number)).gy.resampled(grid, 0)
            if files.dose(number).exists()
            else None
        )
        self.moves = moves_for(parse_metric(subject.metric), contours, dose, protocol.dose.side)
        self.moved = Mover(self.image, subject.range_hu)

    def value_of(self, image: Volume) -> float:
        """By the real pipeline."""
        subject = self._subject
        examination = ContoursAndDose(
            PatientData(image, seen=self.scan.field_of_view), subject.protocol
        )
        return assess(examination, [subject.metric], subject.functions).values[subject.metric]

    def residuals_of(self, image: Volume) -> Array:
        return np.asarray(residuals(self.scan, image) + self._beyond)

    def misfit_ratio(self, image: Volume) -> float:
        return misfit(self.residuals_of(image)) / misfit(self.residuals)

    def local_misfit_ratio(self, image: Volume) -> float:
        """Over only the rays that cross a voxel that has changed."""
        changed = np.abs(image.values - self.image.values) >= CHANGED_HU
        rays = project(changed, self.scan.geometry, image.grid) > 0
        if rays.any():
            return misfit(self.residuals_of(image)[rays]) / misfit(self.residuals[rays])
        return 1.0

    def variation_ratio(self, image: Volume) -> float:
        return _variation(image.values) / _variation(self.image.values)


def _variation(values: Array) -> float:
    steps = (np.diff(values, axis=a, append=values.take([-1], a)) for a in range(3))
    return float(np.sqrt(sum(step**2 for step in steps)).sum(dtype=float))
