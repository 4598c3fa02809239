"""One beam of an RTPLAN: its energy and what stands in its way."""

import numpy as np
import pydicom

from ConformalBoundsLib.dose.plan import Beam, Block, StatedDose, Wedge
from ConformalBoundsLib.dose.pose import PATIENT_POSITIONS
from ConformalBoundsLib.formats.dicom.files import nested_items
from ConformalBoundsLib.formats.plans.control_points import control_points, mlcs_of
from ConformalBoundsLib.formats.plans.problems import BeamProblem, NotModelled, numbers
from ConformalBoundsLib.volume import triple

LOWEST_MV, HIGHEST_MV, HIGHEST_UNFLATTENED_MV = 6, 18, 10
TYPICAL_TRAY_FACTOR = 0.97
LEAST_MOTORISED_DEG = 50  # the typical factor is that of a 60° wedge
ACCESSORIES = {
    "a compensator": ("CompensatorSequence", "NumberOfCompensators"),
    "a bolus": ("ReferencedBolusSequence", "NumberOfBoli"),
    "an applicator or a cone": ("ApplicatorSequence",),
    "an enhanced description of its collimator": ("EnhancedRTBeamLimitingDeviceSequence",),
}


def read_beam(
    beam: pydicom.Dataset, reference: pydicom.Dataset, group: pydicom.Dataset, position: str
) -> Beam:
    _check_machine(beam, position)
    if reference.get("BeamMeterset") is None or not 0 < float(reference.BeamMeterset) < 1e5:
        raise BeamProblem("has no valid monitor units")
    fractions = int(group.get("NumberOfFractionsPlanned") or 0)
    if fractions < 1:
        raise BeamProblem("has no number of fractions")
    flattened, wedge, blocks = _is_flattened(beam), _wedge(beam), _blocks(beam)
    stated_dose = _stated_dose(reference)
    points, is_split_stated = control_points(beam, float(reference.BeamMeterset), position)
    if wedge and wedge.kind in ("dynamic", "virtual"):
        jaws_mm = [(point.jaws_x_mm, point.jaws_y_mm) for point in points]
        if np.ptp(jaws_mm, axis=0).max() > 1:  # which may be the wedge itself, stated again
            raise NotModelled("a dynamic wedge together with moving jaws")
    if not is_split_stated and stated_dose is None:
        raise BeamProblem("does not say how many monitor units have the wedge in")
    return Beam(
        str(beam.get("BeamName") or beam.BeamNumber),
        _energy_mv(beam, flattened),
        fractions,
        points,
        tuple(mlcs_of(beam).values()),
        blocks,
        wedge,
        flattened,
        float(beam.get("TotalBlockTrayFactor") or TYPICAL_TRAY_FACTOR) if blocks else 1.0,
        stated_dose,
        is_split_stated,
    )


def _check_machine(beam: pydicom.Dataset, position: str) -> None:
    for accessory, keys in ACCESSORIES.items():
        if any(beam.get(key) for key in keys):
            raise NotModelled(accessory)
    if beam.get("PrimaryDosimeterUnit") == "MINUTE":
        raise NotModelled("minutes for a meterset, as cobalt and helical units do")
    if abs((distance := float(beam.get("SourceAxisDistance") or 1000)) - 1000) > 10:
        raise NotModelled(
            f"a source {distance:g} mm from the isocentre, as helical, robotic and MR units have"
        )
    if position not in PATIENT_POSITIONS:
        raise NotModelled(f"the patient position {position}")


def _is_flattened(beam: pydicom.Dataset) -> bool:
    for mode in nested_items(beam, "PrimaryFluenceModeSequence"):
        if mode.get("FluenceMode") == "NON_STANDARD":
            if "FFF" not in (name := str(mode.get("FluenceModeID") or "")).upper():
                raise NotModelled(f"the fluence mode '{name}'")
            return False
    return True


def _energy_mv(beam: pydicom.Dataset, flattened: bool) -> float:
    stated = {float(mv) for p in beam.ControlPointSequence if (mv := p.get("NominalBeamEnergy"))}
    if not stated:
        raise BeamProblem("has no energy")
    if len(stated) > 1:
        raise NotModelled("more than one energy")
    energy, highest = stated.pop(), HIGHEST_MV if flattened else HIGHEST_UNFLATTENED_MV
    if not LOWEST_MV <= energy <= highest:
        kind = "" if flattened else " without a flattening filter"
        raise NotModelled(f"{energy:g} MV{kind}, outside {LOWEST_MV} to {highest} MV")
    return energy


def _listed(beam: pydicom.Dataset, sequence: str, count: str) -> list[pydicom.Dataset]:
    items = nested_items(beam, sequence)
    if len(items) < int(beam.get(count) or 0):
        raise BeamProblem(
            f"has a {sequence.removesuffix('Sequence').lower()} that is not described"
        )
    return items


def _wedge(beam: pydicom.Dataset) -> Wedge | None:
    wedges = _listed(beam, "WedgeSequence", "NumberOfWedges")
    if not wedges:
        return None
    if len(wedges) > 1:
        raise NotModelled("two wedges at once")
    item, name = wedges[0], str(wedges[0].get("WedgeID") or "")
    if any(item.get(key) in (None, "") for key in ("WedgeType", "WedgeAngle", "WedgeOrientation")):
        raise BeamProblem("does not give its wedge's type, angle and orientation")
    angle, factor = float(item.WedgeAngle), float(item.get("WedgeFactor") or 0) or None
    if not 0 <= angle <= 60:
        raise NotModelled(f"a wedge of {angle:g}°")
    if factor and not 0.1 <= factor <= 1.1:
        raise BeamProblem(f"has a wedge factor of {factor:g}")
    described = (angle, float(item.WedgeOrientation), factor, name)
    match item.WedgeType:
        case "STANDARD":
            return Wedge("physical", *described)
        case "MOTORIZED":
            if angle < LEAST_MOTORISED_DEG and not factor:  # the whole beam's angle, perhaps
                raise NotModelled(f"a motorised wedge of {angle:g}° with no wedge factor")
            return Wedge("motorised", *described)
        case "DYNAMIC":
            return Wedge("virtual" if "VW" in name.upper() else "dynamic", *described)
    raise NotModelled(f"a wedge of the type {item.WedgeType}")


def _blocks(beam: pydicom.Dataset) -> tuple[Block, ...]:
    blocks = []
    for item in _listed(beam, "BlockSequence", "NumberOfBlocks"):
        outline = numbers(item.get("BlockData") or [])
        if len(outline) < 6 or item.get("BlockType") not in ("APERTURE", "SHIELDING"):
            raise BeamProblem("has a block without an outline or a type")
        stated = item.get("BlockTransmission")
        transmission = None if stated is None else float(stated)
        if not 0 <= (transmission or 0) <= 1:
            raise BeamProblem(f"has a block that transmits {transmission:g}, not a share of 1")
        blocks.append(
            Block(np.reshape(outline, (-1, 2)), item.BlockType == "APERTURE", transmission)
        )
    return tuple(blocks)


def _stated_dose(reference: pydicom.Dataset) -> StatedDose | None:
    point, gy = reference.get("BeamDoseSpecificationPoint"), reference.get("BeamDose")
    return StatedDose(triple(numbers(point)), float(gy)) if point and gy else None
