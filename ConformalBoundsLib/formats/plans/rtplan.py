"""Read a DICOM RTPLAN. What the dose engine does not model is refused by name."""

from dataclasses import dataclass, replace
from pathlib import Path

import pydicom

from ConformalBoundsLib.dose.plan import Plan
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.files import dicom_object, nested_items
from ConformalBoundsLib.formats.dicom.series import identity_of
from ConformalBoundsLib.formats.plans.beams import read_beam
from ConformalBoundsLib.formats.plans.problems import BeamProblem, NotModelled

INSTEAD = "Calculate its dose in your planning system, and give that with --dose."
POINTS = ("POINT", "COORDINATES")
PARTICLES = {"PROTON": "protons", "ION": "ions", "ELECTRON": "electrons", "NEUTRON": "neutrons"}


@dataclass(frozen=True, eq=False)
class PlanFile:
    path: Path
    plan: Plan
    identity: dict[str, str]
    uid: str
    notes: tuple[str, ...]


def read_plan(path: Path) -> PlanFile:
    with dicom_object(path) as dataset:
        _check_kind(dataset, path)
        described = {int(beam.BeamNumber): beam for beam in dataset.BeamSequence}
        if len(described) < len(dataset.BeamSequence):
            raise UserError(f"{path} gives two beams the same number. Export it again.")
        beams, used = [], set()
        for count, group in enumerate(dataset.FractionGroupSequence, start=1):
            references = nested_items(group, "ReferencedBeamSequence")
            if len(references) < int(group.get("NumberOfBeams") or 0):
                raise ValueError("a fraction group lacks some of its beams")
            for reference in references:
                beam = described[number := int(reference.ReferencedBeamNumber)]
                if not _gives_dose(beam, reference) or group.get("NumberOfFractionsPlanned") == 0:
                    continue
                used.add(number)
                try:
                    _check_radiation(beam)
                    read = read_beam(beam, reference, group, _position(dataset, beam))
                    beams.append(replace(read, fraction_group=count))
                except NotModelled as error:
                    raise UserError(
                        f"Beam '{_name(beam)}' of {path} uses {error}, which the dose engine "
                        f"does not model. {INSTEAD}"
                    ) from error
                except BeamProblem as error:
                    raise UserError(
                        f"Beam '{_name(beam)}' of {path} {error}. Calculate the plan in your "
                        "planning system, and export it again."
                    ) from error
        if not beams:
            raise UserError(f"No beam of {path} has monitor units. Export the calculated plan.")
        unused = ", ".join(_name(beam) for number, beam in described.items() if number not in used)
        notes = [f"These beams of the plan give no dose, and were left out: {unused}."]
        plan = Plan(str(dataset.get("RTPlanLabel") or ""), tuple(beams), _prescription_gy(dataset))
        uid = str(dataset.get("SOPInstanceUID", ""))
        return PlanFile(path, plan, identity_of(dataset), uid, tuple(notes if unused else ()))


def _name(beam: pydicom.Dataset) -> str:
    return str(beam.get("BeamName") or beam.BeamNumber)


def _check_kind(dataset: pydicom.Dataset, path: Path) -> None:
    if dataset.Modality != "RTPLAN":
        raise UserError(f"{path} is a DICOM {dataset.Modality}. The plan must be an RTPLAN.")
    if ions := dataset.get("IonBeamSequence"):
        kind = PARTICLES.get(ions[0].get("RadiationType"), "ions")
        raise UserError(f"{path} treats with {kind}. The dose engine models photons. {INSTEAD}")
    if dataset.get("ApplicationSetupSequence") or dataset.get("BrachyTreatmentType"):
        raise UserError(f"{path} is brachytherapy. The dose engine models photon beams. {INSTEAD}")
    if dataset.get("RTPlanGeometry") == "TREATMENT_DEVICE":
        raise UserError(f"{path} was not planned on a patient's image. Export a plan that was.")
    if not dataset.get("BeamSequence") or not dataset.get("FractionGroupSequence"):
        raise UserError(
            f"{path} has no beams, or no fractions and monitor units. Export the calculated plan."
        )


def _gives_dose(beam: pydicom.Dataset, reference: pydicom.Dataset) -> bool:
    """A portal image counts if it has monitor units. A treatment beam must state them."""
    kind, meterset = beam.get("TreatmentDeliveryType") or "TREATMENT", reference.get("BeamMeterset")
    if kind == "SETUP":
        return False
    if meterset is None:
        return kind == "TREATMENT" and reference.get("BeamDose") != 0
    return float(meterset) != 0


def _check_radiation(beam: pydicom.Dataset) -> None:
    kind = beam.get("RadiationType")
    if not kind:
        raise BeamProblem("does not say which radiation it uses")
    if kind != "PHOTON":
        raise NotModelled(PARTICLES.get(kind, kind))


def _position(dataset: pydicom.Dataset, beam: pydicom.Dataset) -> str:
    setups = nested_items(dataset, "PatientSetupSequence")
    own = [
        s for s in setups if s.get("PatientSetupNumber") == beam.get("ReferencedPatientSetupNumber")
    ]
    positions = {str(setup.get("PatientPosition") or "") for setup in own or setups}
    if len(positions) != 1 or "" in positions:
        raise BeamProblem("does not say how the patient lies")
    return positions.pop()


def _prescription_gy(dataset: pydicom.Dataset) -> float | None:
    """A point's dose may be a mere check value, and does not count."""
    items = nested_items(dataset, "DoseReferenceSequence")
    stated = [item for item in items if item.get("TargetPrescriptionDose")]
    volumes = [own for own in stated if own.get("DoseReferenceStructureType") not in POINTS]
    doses = {float(item.TargetPrescriptionDose) for item in volumes}
    return doses.pop() if len(doses) == 1 else None
