"""An RTSTRUCT."""

from collections.abc import Mapping, Sequence
from typing import Any

import contourpy
import numpy as np
from pydicom import DataElement, Dataset, uid

from ConformalBoundsLib.anatomy.structures import BODY, COLOURS, TARGET
from ConformalBoundsLib.formats.dicom.export.instances import (
    WARNING,
    Labelling,
    instance,
    item,
    reference,
)
from ConformalBoundsLib.volume import Array, Grid, Triple, Volume

ISOCENTRE = "Isocentre"
DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def _outlines(share: Array, grid: Grid) -> list[Array]:
    """The outlines of a structure in one slice, drawn where its share of a voxel is one half."""
    lines = contourpy.contour_generator(z=np.pad(share, 1).T).lines(0.5)
    rings = [np.asarray(line)[:-1] - 1 for line in lines]
    return [ring * grid.spacing_mm[:2] + grid.origin_mm[:2] for ring in rings if len(ring) >= 3]


def rtstruct(
    structures: Mapping[str, Volume],
    isocentres_mm: Sequence[Triple],
    grid: Grid,
    slices: list[Dataset],
    labelling: Labelling,
) -> Dataset:
    first = slices[0]
    series = item(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=list(map(reference, slices)),
    )
    study = item(
        ReferencedSOPClassUID=DETACHED_STUDY,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    dataset = instance(
        labelling,
        "RTSTRUCT",
        uid.RTStructureSetStorage,
        uid.generate_uid(),
        OperatorsName="",
        StructureSetLabel=WARNING,
        StructureSetDate=first.SeriesDate,
        StructureSetTime=first.SeriesTime,
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    rois = {name: (_kind(name), _contours(own, grid, slices)) for name, own in structures.items()}
    for number, point_mm in enumerate(isocentres_mm, start=1):
        point = _contour(np.array([point_mm]), "POINT")
        rois[ISOCENTRE if number == 1 else f"{ISOCENTRE} {number}"] = "ISOCENTER", [point]
    for number, (name, (kind, contours)) in enumerate(rois.items(), start=1):
        colour = [round(255 * part) for part in COLOURS.get(name, (0.6, 0.6, 0.6))]
        how = "SEMIAUTOMATIC" if name in labelling.edited else ""
        roi = item(ROINumber=number, ROIName=name[:64], ROIGenerationAlgorithm=how)
        roi.ReferencedFrameOfReferenceUID = first.FrameOfReferenceUID
        dataset.StructureSetROISequence.append(roi)
        drawn = {"ContourSequence": contours} if contours else {}
        dataset.ROIContourSequence.append(
            item(ReferencedROINumber=number, ROIDisplayColor=colour, **drawn)
        )
        observation = item(ObservationNumber=number, ReferencedROINumber=number, ROIInterpreter="")
        observation.RTROIInterpretedType = kind
        dataset.RTROIObservationsSequence.append(observation)
    return dataset


def _kind(name: str) -> str:
    if name[:3].upper() in ("GTV", "CTV", "PTV"):
        return name[:3].upper()
    return {BODY: "EXTERNAL", TARGET: "PTV"}.get(name, "ORGAN")


def _contour(points_mm: Array, kind: str, **more: Any) -> Dataset:
    """The numbers go in as finished text, since pydicom is slow to check each of them."""
    contour = item(ContourGeometricType=kind, NumberOfContourPoints=len(points_mm), **more)
    text = "\\".join(["%.3f"] * points_mm.size) % tuple(points_mm.ravel().tolist())
    contour.add(DataElement("ContourData", "DS", text, already_converted=True))
    return contour


def _contours(structure: Volume, grid: Grid, slices: list[Dataset]) -> list[Dataset]:
    shares = structure.resampled(grid, outside=0).values
    return [
        _contour(
            np.insert(outline, 2, z_mm, axis=1),
            "CLOSED_PLANAR",
            ContourImageSequence=[reference(ct)],
        )
        for index, (ct, z_mm) in enumerate(zip(slices, grid.centres_mm(2), strict=True))
        for outline in _outlines(shares[..., index], grid)
    ]
