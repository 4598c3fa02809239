"""Opening a plan's files, and placing them in an image's frame of reference."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.structures import BODY
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.doses.sums import total_gy
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.plans.registrations import read_registration
from ConformalBoundsLib.formats.plans.rtplan import read_plan
from ConformalBoundsLib.formats.plans.treatments import Treatment, TreatmentFiles, stored_files
from ConformalBoundsLib.formats.structures.structure_sets import read_structures
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.volume import Volume, bounding_box
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.pipeline.checks.overlay import (
    FRAME,
    common_identity,
)
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.own_plan.densities import density_notes
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol

BEYOND_ISOCENTRE_MM = 60.0
UNLINKED = (
    "No frame of reference links the plan to the image, so their coordinates are taken to be "
    "the same."
)
SAME_FRAME = "The plan and the image share a frame of reference, so the registration was not used."


def open_treatment(files: TreatmentFiles, identity: Identity, ct: Image | None = None) -> Treatment:
    """In the frame of the image with this identity. `ct` is the one that was contoured."""
    plan = read_plan(files.plan)
    frame = identity.get(FRAME)
    is_elsewhere = frame and plan.identity.get(FRAME, frame) != frame
    structures = files.structures and read_structures(
        files.structures, None if is_elsewhere else ct
    )
    doses = [read_dose(path) for path in files.dose]
    parts = {part.path: part.identity for part in (plan, structures, *doses) if part}
    common_identity(parts | {Path("the image"): {k: v for k, v in identity.items() if k != FRAME}})
    dose_gy, notes = total_gy(doses) if doses else (None, [])
    notes += density_notes(structures or None, has_dose=bool(doses))
    treatment = Treatment(plan.plan, structures or None, dose_gy, (*plan.notes, *notes))
    own_frame = next(filter(None, (part.get(FRAME) for part in parts.values())), None)
    if not (frame and own_frame):
        if files.registration:
            raise UserError(
                f"{files.registration} cannot be applied, because the "
                f"{'plan' if frame else 'image'} states no frame of reference. Give the DICOM "
                "files, or leave out the registration if the plan already lies on the image."
            )
        return replace(treatment, notes=(*treatment.notes, UNLINKED))
    if frame == own_frame:
        unused = [SAME_FRAME] if files.registration else []
        return replace(treatment, notes=(*treatment.notes, *unused))
    if files.registration is None:
        raise UserError(
            f"{files.plan} is in another frame of reference than the image. Give the plan of this "
            "image, or a rigid registration (DICOM REG): with --registration, or in the "
            "patient's folder."
        )
    moved = treatment.moved(read_registration(files.registration, own_frame, frame))
    return replace(moved, notes=(*moved.notes, "The plan was moved by the registration."))


def stored_treatment(folder: SampleFolder, identity: Identity) -> Treatment:
    """A scan has no CT to show the contours' slices, so the truth is not given one either."""
    files = stored_files(folder.treatment)
    if files is None:
        raise UserError(f"There is no plan in {folder.treatment}. Run the command again.")
    return _opened_once(files, files.digest, identity.get(FRAME))


@lru_cache(maxsize=2)
def _opened_once(files: TreatmentFiles, digest: str, frame: str | None) -> Treatment:
    """A patient's samples share their structures, which are slow to draw."""
    return open_treatment(files, {FRAME: frame} if frame else {})


def placed_treatment(
    files: TreatmentFiles, identity: Identity, is_measured_scan: bool
) -> Treatment:
    """A measured scan's coordinates mean nothing without a frame of reference."""
    if is_measured_scan and FRAME not in identity:
        raise UserError(
            "The scan states no frame of reference, so nothing says where the plan lies in it. If "
            "the patient lay at the plan's isocentre, put that isocentre and the plan's "
            "FrameOfReferenceUID in the scan's scan.json. Otherwise state the scan's own, and give "
            "a rigid registration."
        )
    return open_treatment(files, identity)


def check_structures(treatment: Treatment, protocol: Protocol) -> dict[str, Volume]:
    """The clinic's structures that the metrics name. One that is missing is refused."""
    if not protocol.brings_structures:
        return {}
    contours = ContoursAndDose(PatientData(structures=treatment.structures), protocol)
    metrics = (metric for metric in map(parse_metric, protocol.metrics) if not metric.is_function)
    return {metric.structure: contours.structure(metric.structure) for metric in metrics}


def treated_span_mm(
    folder: SampleFolder, identity: Identity, protocol: Protocol
) -> tuple[float, float] | None:
    """From feet to head, what a scan should show: the isocentres and the measured structures."""
    if not protocol.brings_plan:
        return None
    treatment = stored_treatment(folder, identity)
    isocentres = [beam.control_points[0].pose.isocentre_mm[2] for beam in treatment.plan.beams]
    ends = [min(isocentres) - BEYOND_ISOCENTRE_MM, max(isocentres) + BEYOND_ISOCENTRE_MM]
    for name, structure in check_structures(treatment, protocol).items():
        if name != BODY:
            box = structure.grid.crop(bounding_box(structure.values > 0))
            ends += [box.low_mm[2], box.high_mm[2]]
    return float(np.min(ends)), float(np.max(ends))
