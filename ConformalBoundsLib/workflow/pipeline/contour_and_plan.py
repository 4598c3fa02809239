"""An image's structures and dose. Those that were not given are contoured and planned."""

from collections.abc import Iterable

import numpy as np

from ConformalBoundsLib.anatomy.corrections import corrected
from ConformalBoundsLib.anatomy.cuts import LARGEST_CUT, Cut
from ConformalBoundsLib.anatomy.names import STANDARD_NAMES, find_structure, planned_name
from ConformalBoundsLib.anatomy.structures import (
    BODY,
    BREAST_L,
    BREAST_R,
    HEART,
    LUNG_L,
    LUNG_R,
    LUNGS,
    TARGET,
    Segmentation,
    Segmenter,
)
from ConformalBoundsLib.dose.prescription import Prescription
from ConformalBoundsLib.dose.source import DoseSource, PlannedDose, Thorax
from ConformalBoundsLib.errors import AnatomyError, NotImaged, UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.metrics.histogram import Histogram, check_covered, histogram, subdivided
from ConformalBoundsLib.volume import AIR_HU, Grid, Volume, bounding_box
from ConformalBoundsLib.workflow.execution.devices import choose_device
from ConformalBoundsLib.workflow.pipeline.checks.image import hu_doubts, thorax_doubts
from ConformalBoundsLib.workflow.pipeline.checks.orientation import check_orientation
from ConformalBoundsLib.workflow.pipeline.checks.overlay import (
    check_on_image,
    imaged_mean_hu,
)
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from ConformalBoundsLib.workflow.protocol.stages import Stage


def _device_for(stage: Stage, asked: str) -> str:
    return choose_device(asked, own_kernels=False).name if stage.uses_gpu else "cpu"


def segment(image: Volume, protocol: Protocol, device: str, is_scan: bool = False) -> Segmentation:
    """A CT must hold the whole lungs. A scan may be short, and then loses only some metrics."""
    stage = protocol.anatomy.stage
    contour: Segmenter = stage.load()
    found = contour(image, protocol.anatomy.own_settings(), _device_for(stage, device))
    if not is_scan and (cut := next((cut for cut in found.cuts if cut.is_large), None)):
        raise AnatomyError(
            f"{cut} The limit is {LARGEST_CUT:.0%}. Use an image of the whole lungs."
        )
    return found


def _not_imaged(cuts: list[Cut]) -> NotImaged:
    ends = " and one ".join(cut.towards for cut in cuts)
    return NotImaged(f"{' '.join(map(str, cuts))} Scan one more station {ends}.")


class ContoursAndDose:
    """The `Findings` of one image. Each part is made once, when a metric first needs it."""

    def __init__(self, given: PatientData, protocol: Protocol, device: str = "cpu") -> None:
        self.given, self._protocol, self._device = given, protocol, device
        self.notes = list(given.notes)
        self.structures: dict[str, Volume] = {}
        self.planned: PlannedDose | None = None
        self.histograms: dict[str, Histogram] = {}
        self._from_file: set[str] = set()
        if given.image_file and given.structures:
            check_on_image(given.image_file, given.structures, protocol.anatomy.names)

    @property
    def image(self) -> Volume:
        if self.given.image is None:
            raise UserError(
                "A metric needs the CT, for its HU or to contour or plan on. Give the CT as well."
            )
        return self.given.image

    @property
    def dose_gy(self) -> Volume:
        if self.given.dose_gy is not None:
            return self.given.dose_gy
        return self._reference_plan().dose_gy

    def _reference_plan(self) -> PlannedDose:
        if self.planned is None:
            if self.given.image is None:
                raise UserError(
                    "A metric needs a dose. Give the plan's RTDOSE, or a CT to plan on."
                )
            if self._protocol.brings_plan:
                raise UserError("The protocol is for the clinic's own plan. Give it with --plan.")
            # The beams are placed from the top of the lungs and from the heart.
            if cuts := [c for c in self.cuts if c.end == "highest" or HEART in c.structures]:
                raise _not_imaged(cuts)
            stage = self._protocol.stage("dose")
            plan: DoseSource = stage.load()
            self.planned = plan(self.thorax, self._protocol.dose, _device_for(stage, self._device))
        return self.planned

    @property
    def own_dose(self) -> Volume | None:
        """The dose that was calculated here, if a metric has needed it."""
        return self.planned.dose_gy if self.planned else None

    @property
    def dose_doubts(self) -> list[str]:
        return self.planned.doubts if self.planned else []

    @property
    def prescription_gy(self) -> float:
        return self._prescription.dose_gy

    @property
    def fractions(self) -> int:
        return self._prescription.fractions

    @property
    def _prescription(self) -> Prescription:
        return Prescription(self._protocol.dose, is_given=self.given.dose_gy is not None)

    @cached_property
    def thorax(self) -> Thorax:
        found = self._segmentation
        hu = self.image.resampled(found.grid, outside=AIR_HU).values
        body, right, left, heart = (found.fractions[n] for n in (BODY, LUNG_R, LUNG_L, HEART))
        return Thorax(
            found.grid, hu, body, right, left, heart, self.given.seen or FieldOfView.of(self.image)
        )

    @property
    def cuts(self) -> list[Cut]:
        """Where a short scan ends inside the lungs."""
        return self._segmentation.large_cuts if self.given.seen else []

    def check_image(self) -> list[str]:
        """Refuse a reconstruction that lies wrongly. Return doubts about its HU or sizes."""
        if not self.given.is_from_scan or self.given.structures:
            return []
        try:
            with_heart = bool(self.cuts) or not self._protocol.plans_dose
            check_orientation(self.thorax, with_heart, with_apex=not self.cuts)
        except AnatomyError as error:
            raise AnatomyError(" ".join([str(error), *hu_doubts(self.image)])) from error
        return thorax_doubts(self.thorax, is_whole=not self.cuts)

    def structure(self, name: str) -> Volume:
        found = self._contour(name)
        cuts = [
            cut
            for cut in self.cuts
            if any(find_structure(own, [name], {}) for own in (*cut.structures, LUNGS, BODY))
        ]
        if name in self._from_file:
            return found
        if cuts:
            raise _not_imaged(cuts)
        for lung, words in self._segmentation.collapsed.items():
            if find_structure(lung, [name], {}):
                raise NotImaged(f"{words} Measure {LUNGS} or the other lung.")
        return found

    def _contour(self, name: str) -> Volume:
        if name not in self.structures:
            if given := self._given_structure(name):
                self._from_file.add(name)
            self.structures[name] = given or self._own_structure(name)
        return self.structures[name]

    def histogram(self, name: str) -> Histogram:
        if name not in self.histograms:
            structure = self.structure(name)
            is_exact = name in self._from_file
            correction = self.given.corrections.get(name)
            if correction and (drawn := correction.outlines_within(self.dose_gy.grid)):
                structure, is_exact = drawn, True
            if grids := self.given.dose_grids:
                fine = subdivided(structure, is_exact)
                for grid in grids:
                    check_covered(name, grid.share_outside(fine))
            self.histograms[name] = histogram(name, structure, self.dose_gy, is_exact)
        return self.histograms[name]

    def mean_hu(self, name: str) -> float:
        structure = self.structure(name)
        if name in self._from_file and self.given.image_file:
            return imaged_mean_hu(name, structure, self.given.image_file)
        hu = self.image.resampled(structure.grid, outside=AIR_HU).values
        return float(np.average(hu.astype(float), weights=structure.values))

    def contours(self, also: Iterable[str]) -> dict[str, Volume]:
        """The given structures that were measured, or else all of the segmenter's."""
        names = self.structures if self.given.structures else self._segmentation.fractions
        found = {name: self._contour(name) for name in [*names, *also]}
        planned = self._planned_structures() if self.planned else {}
        return found | {n: own for n, own in planned.items() if n not in map(planned_name, found)}

    @property
    def _uses_reference_plan(self) -> bool:
        return self.given.dose_gy is None and not self._protocol.brings_plan

    def _planned_structures(self) -> dict[str, Volume]:
        if not self._uses_reference_plan:
            return {}
        plan, other = (
            self._reference_plan(),
            BREAST_R if self._protocol.dose.side == "left" else BREAST_L,
        )
        return {TARGET: plan.target, other: plan.other_breast}

    @cached_property
    def _segmentation(self) -> Segmentation:
        found = segment(self.image, self._protocol, self._device, self.given.seen is not None)
        self.notes += found.notes
        return corrected(found, self.given.corrections)

    def _given_structure(self, name: str) -> Volume | None:
        given = self.given.structures
        if given is None:
            return None
        if found := find_structure(name, given.readers, self._protocol.anatomy.names):
            return given.structure(found)
        if (
            name == LUNGS
            and (right := self._given_structure(LUNG_R))
            and (left := self._given_structure(LUNG_L))
        ):
            return _union(right, left)
        may_contour = self.given.image is not None and not self._protocol.brings_structures
        is_planned = planned_name(name) and self._uses_reference_plan
        if not may_contour or not (name in STANDARD_NAMES or is_planned):
            raise UserError(
                f"{given.path} has no structure named {name}. It has: {', '.join(given.readers)}. "
                "Use one of those names, or map it in the protocol under [anatomy.names]."
            )
        self.notes.append(f"{given.path.name} has no {name}, so it was contoured automatically.")
        return None

    def _own_structure(self, name: str) -> Volume:
        if standard := planned_name(name):
            if structure := self._planned_structures().get(standard):
                return structure
            raise UserError(
                f"{name} is not contoured. A reference plan has the {TARGET}, and the breast of "
                "the other side. For any other, and with your own dose, give --structures."
            )
        found = self._segmentation
        own = next((n for n in found.fractions if find_structure(n, [name], {})), None)
        if own is None:
            raise UserError(
                f"The segmenter has no structure named {name}. It has: "
                f"{', '.join(found.fractions)}."
            )
        return Volume(found.fractions[own], found.grid)


def _union(a: Volume, b: Volume) -> Volume:
    """The grid fits the two structures exactly and is no finer than theirs, so no edge blurs."""
    filled = [part.grid.crop(bounding_box(part.values > 0)) for part in (a, b)]
    low = np.minimum(*(grid.low_mm for grid in filled))
    high = np.maximum(*(grid.high_mm for grid in filled))
    counts = np.floor((high - low) / np.maximum(a.grid.spacing_mm, b.grid.spacing_mm) + 1e-3)
    spacing = (high - low) / np.clip(counts, 1, np.ceil(high - low))
    grid = Grid.covering(low - spacing, high + spacing, spacing)
    return Volume(np.minimum(a.rebinned(grid).values + b.rebinned(grid).values, 1).round(4), grid)
