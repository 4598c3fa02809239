"""RTK's `geometry.xml`. A parameter at the top level holds for every projection that lacks it."""

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ConformalBoundsLib.ct.geometry import MOST_VIEWS, View
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import write_text
from ConformalBoundsLib.volume import Array

ROOT = "RTKThreeDCircularGeometry"
LARGEST_BYTES = 10_000_000
UNMODELLED = {
    "OutOfPlaneAngle": "a tilted orbit",
    "InPlaneAngle": "a detector turned in its own plane",
    "RadiusCylindricalDetector": "a curved detector",
}


def read_views(path: Path) -> tuple[View, ...]:
    if path.stat().st_size > LARGEST_BYTES:
        raise UserError(f"{path} is too large for a geometry of up to {MOST_VIEWS} views.")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not well-formed XML: {error}.") from error
    projections = root.findall("Projection")
    if root.tag != ROOT or not projections:
        raise UserError(f"{path} is not an RTK circular geometry with projections.")
    if len(projections) > MOST_VIEWS:
        raise UserError(f"{path} has {len(projections)} views, and the limit is {MOST_VIEWS}.")
    shared = {child.tag: child.text or "" for child in root}
    return tuple(_view(projection, shared, path) for projection in projections)


def _view(projection: ElementTree.Element, shared: dict[str, str], path: Path) -> View:
    def number(tag: str) -> float:
        text = projection.findtext(tag, shared.get(tag, "0"))
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise UserError(f"{tag} in {path} is '{text.strip()}', which is not a number.")
        return value

    for tag, meaning in UNMODELLED.items():
        value = number(tag)
        if abs(math.remainder(value, 360) if tag.endswith("Angle") else value) > 1e-3:
            raise UserError(
                f"{path} has {meaning} ({tag} {value:g}), which the projector cannot model."
            )
    view = View(
        number("GantryAngle"),
        number("SourceToIsocenterDistance"),
        number("SourceToDetectorDistance"),
        (number("ProjectionOffsetX"), number("ProjectionOffsetY")),
        (number("SourceOffsetX"), number("SourceOffsetY")),
    )
    if not 200 <= view.source_to_isocentre_mm <= view.source_to_detector_mm <= 20_000:
        raise UserError(
            f"{path} puts the isocentre {view.source_to_isocentre_mm:g} and the detector "
            f"{view.source_to_detector_mm:g} from the source. Both must be given, in mm, "
            "for a cone "
            "beam whose detector lies beyond the isocentre."
        )
    return view


def projection_matrix(view: View) -> Array:
    """RTK's 3 × 4 matrix from a point in the room to homogeneous detector coordinates."""
    cos, sin = math.cos(math.radians(view.angle_deg)), math.sin(math.radians(view.angle_deg))
    source_u, source_v = view.source_offset_mm
    sideways = np.array([[cos, 0, -sin, -source_u], [0, 1, 0, -source_v]])
    depth = np.array([sin, 0, cos, -view.source_to_isocentre_mm])
    shift = np.subtract(view.source_offset_mm, view.detector_offset_mm)
    return np.vstack([np.outer(shift, depth) - view.source_to_detector_mm * sideways, depth])


def write_views(path: Path, views: tuple[View, ...]) -> None:
    root = ElementTree.Element(ROOT, version="3")
    for view in views:
        projection = ElementTree.SubElement(root, "Projection")
        for tag, values in {
            "GantryAngle": [view.angle_deg],
            "SourceToIsocenterDistance": [view.source_to_isocentre_mm],
            "SourceToDetectorDistance": [view.source_to_detector_mm],
            "SourceOffsetX": [view.source_offset_mm[0]],
            "SourceOffsetY": [view.source_offset_mm[1]],
            "ProjectionOffsetX": [view.detector_offset_mm[0]],
            "ProjectionOffsetY": [view.detector_offset_mm[1]],
            "Matrix": projection_matrix(view).ravel().tolist(),
        }.items():
            ElementTree.SubElement(projection, tag).text = " ".join(repr(float(v)) for v in values)
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    write_text(path, f'<?xml version="1.0"?>\n<!DOCTYPE RTKGEOMETRY>\n{body}\n')
