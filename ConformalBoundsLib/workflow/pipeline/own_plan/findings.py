"""An image's dose under the clinic's plan. Nothing here assumes a part of the body."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ConformalBoundsLib.anatomy.cuts import Cut
from ConformalBoundsLib.anatomy.embedded.body import find_body
from ConformalBoundsLib.anatomy.names import find_structure, same_name, target_names
from ConformalBoundsLib.anatomy.structures import BODY
from ConformalBoundsLib.dose.plan import Plan
from ConformalBoundsLib.dose.prescription import Prescription
from ConformalBoundsLib.dose.recalculation import body_density, plan_dose
from ConformalBoundsLib.dose.wedge_split import with_wedge_splits
from ConformalBoundsLib.errors import AnatomyError, NotImaged, UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.plans.treatments import Treatment
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.metrics.histogram import Histogram
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume, triple
from ConformalBoundsLib.workflow.pipeline.checks.image import hu_doubts
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.own_plan import check_fit
from ConformalBoundsLib.workflow.pipeline.own_plan.densities import with_stated_densities
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol

DENSITY_VOXEL_MM = 2.5
MOST_TARGETS = 3  # that are stored only to be shown
MOST_UNSEEN = 0.01  # the share of a structure that may lie beyond the image
ESTIMATED_SPLIT = (
    "The plan does not say how many monitor units have the wedge in. They were fitted to each "
    "beam's stated dose on this image, which hides part of the image's effect on dose. Export the "
    "plan with its meterset weights."
)


class UnderOwnPlan(ContoursAndDose):
    """The clinic's structures are taken as given, and its plan is recalculated on the image."""

    def __init__(
        self, given: PatientData, treatment: Treatment, protocol: Protocol, device: str = "cpu"
    ) -> None:
        notes = (*given.notes, *treatment.notes)
        own = replace(given, structures=treatment.structures, notes=notes)
        super().__init__(own, protocol, device)
        self.treatment = treatment
        self.recalculated: Volume | None = None
        self._uses_prescription = False

    def with_dose(self, dose_gy: Volume) -> "UnderOwnPlan":
        other = copy.copy(self)
        other.recalculated, other.histograms, other.notes = dose_gy, {}, []
        return other

    @property
    def dose_gy(self) -> Volume:
        if self.recalculated is None:
            dose = plan_dose(self.plan, self._density, self._protocol.dose)
            check_fit.check_beams_strike(self.plan, dose)
            self.recalculated = _reaching(dose, self.image.grid)
        return self.recalculated

    def dose_with_stated_densities(self) -> Volume | None:
        """On the grid of the dose. None if the structures state no couch, bolus or density."""
        structures, settings = self.treatment.structures, self._protocol.dose
        if not (structures and structures.densities):
            return None
        density = with_stated_densities(self._density, self._hu, structures, settings)
        dose = _reaching(plan_dose(self.plan, density, settings), self.image.grid)
        return dose.resampled(self.dose_gy.grid, outside=0)

    @property
    def prescription_gy(self) -> float:
        self._uses_prescription = True
        return self._prescription.dose_gy

    @property
    def own_dose(self) -> Volume | None:
        return self.recalculated

    @cached_property
    def plan(self) -> Plan:
        return with_wedge_splits(self.treatment.plan, self._density, self._protocol.dose)

    @property
    def dose_doubts(self) -> list[str]:
        if self.recalculated is None:
            return []
        doubts = [] if all(beam.is_split_stated for beam in self.plan.beams) else [ESTIMATED_SPLIT]
        used, stated = self._protocol.dose.given_prescription_gy, self.plan.prescription_gy
        if self._uses_prescription and used and stated and abs(used / stated - 1) > 0.01:
            doubts.append(
                f"The plan prescribes {stated:g} Gy, but metrics in % are of the protocol's "
                f"{used:g} Gy. Check which is right, or write them in Gy."
            )
        doubts += check_fit.clipping_doubts(self.recalculated, self.body, self._seen)
        return doubts + check_fit.outline_doubts(self._outline, self._tissue, self._hu, self._seen)

    @property
    def cuts(self) -> list[Cut]:
        """A structure that the image cuts is refused by itself, in `structure`."""
        return []

    def check_image(self) -> list[str]:
        if not self.given.is_from_scan:
            return []
        structures, names = self.treatment.structures, self._protocol.anatomy.names
        return hu_doubts(self.image, self.body) + check_fit.organ_doubts(
            self.image, structures, names
        )

    def structure(self, name: str) -> Volume:
        found = self._contour(name)
        if name not in self._from_file and self.given.seen and self._segmentation.large_cuts:
            raise NotImaged(f"The scan cuts the lungs, so {name} cannot be contoured on it.")
        return found

    def histogram(self, name: str) -> Histogram:
        self._check_imaged(name)
        return super().histogram(name)

    def mean_hu(self, name: str) -> float:
        self._check_imaged(name)
        return super().mean_hu(name)

    def contours(self, also: Iterable[str]) -> dict[str, Volume]:
        """Those that were measured, and the body and the targets, to show the plan on."""
        found = {BODY: self.body} | {n: self._contour(n) for n in [*self.structures, *also]}
        given = self.treatment.structures
        for name in target_names(given.readers)[:MOST_TARGETS] if given else ():
            with suppress(UserError):  # it is empty or damaged, and no metric needs it
                found |= {} if same_name(name, found) else {name: self._contour(name)}
        return found

    @cached_property
    def body(self) -> Volume:
        """All within the clinic's outline, and the tissue that this image shows beyond it."""
        shares = [part.values for part in (self._outline, self._tissue) if part]
        if not shares:
            raise AnatomyError("No body was found, and none is contoured. Give a CT in HU.")
        return Volume(np.max(shares, axis=0), self._hu.grid)

    @property
    def _prescription(self) -> Prescription:
        """The protocol's dose counts before the plan's, but the plan's fractions count first."""
        settings, plan = self._protocol.dose, self.treatment.plan
        fractions, *other_groups = plan.fractions_by_group
        settings = replace(
            settings,
            given_prescription_gy=settings.given_prescription_gy or plan.prescription_gy or 0,
            given_fractions=settings.given_fractions if other_groups else fractions,
        )
        return Prescription(settings, is_given=True)

    @cached_property
    def _hu(self) -> Volume:
        return self.image.resampled(self.image.grid.coarsened(DENSITY_VOXEL_MM), AIR_HU)

    @cached_property
    def _seen(self) -> FieldOfView:
        return self.given.seen or FieldOfView.of(self.image)

    @cached_property
    def _outline(self) -> Volume | None:
        given = self.treatment.structures
        name = given and find_structure(BODY, given.readers, self._protocol.anatomy.names)
        return given.structure(name).rebinned(self._hu.grid) if given and name else None

    @cached_property
    def _tissue(self) -> Volume | None:
        with suppress(AnatomyError):
            return Volume(find_body(self._hu).fraction, self._hu.grid)
        return None

    @cached_property
    def _density(self) -> Volume:
        return body_density(self._hu, self.body.values, self._protocol.dose)

    def _check_imaged(self, name: str) -> None:
        share = _share_unseen(self.structure(name), self.image.grid, self._seen)
        if share > MOST_UNSEEN:
            raise NotImaged(f"{share:.0%} of {name} lies beyond what the image shows.")


def _share_unseen(structure: Volume, image: Grid, seen: FieldOfView) -> float:
    x, y, z = structure.grid.mesh_mm()
    inside: Array = (seen.margin_mm(x, y) > 0) & (z > image.low_mm[2]) & (z < image.high_mm[2])
    return 1 - float(
        (structure.values * inside).sum(dtype=float) / structure.values.sum(dtype=float)
    )


def _reaching(dose: Volume, image: Grid) -> Volume:
    """On a wider grid, for a target that reaches into air or an organ on the image's last slice."""
    spacing = dose.grid.spacing_mm
    wide = dose.extended().extended()
    room = np.array([wide.grid.low_mm - image.low_mm, image.high_mm - wide.grid.high_mm])
    margins = np.ceil(room.clip(0, 30) / spacing).astype(int)
    values = np.pad(wide.values, margins.T)
    return Volume(
        values, Grid(values.shape, spacing, triple(wide.grid.origin_mm - margins[0] * spacing))
    )
