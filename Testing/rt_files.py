"""Small DICOM-RT objects, written with pydicom alone."""

from itertools import cycle

import numpy as np
import pydicom
from pydicom import uid

FRAME = "1.2.3.4"


def _item(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _save(path, dataset, sop_class, implicit_vr=True):
    dataset.SOPClassUID = sop_class
    dataset.setdefault("SOPInstanceUID", uid.generate_uid())
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = (
        uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian
    )
    dataset.save_as(path, enforce_file_format=True)
    return path


def _decimals(values):
    return [f"{value:.4f}" for value in np.ravel(values)]


def box(x, y, heights):
    """A rectangle's outline at each height."""
    return [[(x[0], y[0], z), (x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z)] for z in heights]


def ring(radius, heights, points=360):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return [[(radius * np.cos(a), radius * np.sin(a), z) for a in angles] for z in heights]


def _slice(z):
    return _item(ReferencedSOPInstanceUID=f"1.2.{round(100 * z) + 10**6}")


def write_rtstruct(
    path, structures, frame=FRAME, kind="CLOSED_PLANAR", slices=(), implicit_vr=True, **attributes
):
    """`structures` maps a name to its outlines, each a list of points.

    `slices` are the heights of the CT's slices, to be listed. `kind` may be a list to go through.
    """
    dataset = _item(
        Modality="RTSTRUCT", StructureSetROISequence=[], ROIContourSequence=[], **attributes
    )
    kinds = cycle([kind] if isinstance(kind, str) else kind)
    if len(slices):
        series = _item(ContourImageSequence=[_slice(z) for z in slices])
        study = _item(RTReferencedSeriesSequence=[series])
        dataset.ReferencedFrameOfReferenceSequence = [_item(RTReferencedStudySequence=[study])]
    for number, (name, outlines) in enumerate(structures.items(), start=3):
        dataset.StructureSetROISequence.append(
            _item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        contours = [
            _item(
                ContourGeometricType=next(kinds),
                ContourData=_decimals(outline),
                ContourImageSequence=[_slice(outline[0][2])] if len(slices) else [],
            )
            for outline in outlines
        ]
        dataset.ROIContourSequence.insert(
            0, _item(ReferencedROINumber=number, ContourSequence=contours)
        )
    return _save(path, dataset, uid.RTStructureSetStorage, implicit_vr)


def write_seg(path, positions, frame, kind="BINARY", orientation=(1, 0, 0, 0, 1, 0), **measures):
    """Segment 1, Heart: the same [row, column] frame of 4 mm pixels at each position."""
    shared = _item(
        PlaneOrientationSequence=[_item(ImageOrientationPatient=_decimals(orientation))],
        PixelMeasuresSequence=[_item(PixelSpacing=[4, 4], **measures)],
        SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=1)],
    )
    dataset = _item(
        Modality="SEG",
        SegmentationType=kind,
        MaximumFractionalValue=200,
        SegmentSequence=[_item(SegmentNumber=1, SegmentLabel="Heart")],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            _item(PlanePositionSequence=[_item(ImagePositionPatient=_decimals(position))])
            for position in positions
        ],
    )
    frames = np.array([frame] * len(positions), np.uint8)
    dataset.set_pixel_data(frames if len(frames) > 1 else frames[0], "MONOCHROME2", 8)
    if kind == "BINARY":
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 1, 1, 0
        dataset.PixelData = pydicom.pixels.pack_bits(frames)
    return _save(path, dataset, uid.SegmentationStorage)


def of_plan(kind, plan="7.1", group=None, beam=None):
    """The attributes of an RTDOSE that say what it is the dose of."""
    beams = [_item(ReferencedBeamNumber=beam)] if beam else []
    groups = [_item(ReferencedFractionGroupNumber=group or 1, ReferencedBeamSequence=beams)]
    reference = _item(
        ReferencedSOPInstanceUID=plan,
        ReferencedFractionGroupSequence=groups if group or beam else [],
    )
    return {"DoseSummationType": kind, "ReferencedRTPlanSequence": [reference]}


def write_rtplan(path, *groups, plan="7.1"):
    """Each fraction group maps its beams' numbers to their monitor units."""
    dataset = _item(Modality="RTPLAN", SOPInstanceUID=plan, FractionGroupSequence=[])
    for number, group in enumerate(groups, start=1):
        beams = [_item(ReferencedBeamNumber=n, BeamMeterset=mu) for n, mu in group.items()]
        dataset.FractionGroupSequence.append(
            _item(FractionGroupNumber=number, ReferencedBeamSequence=beams)
        )
    return _save(path, dataset, uid.RTPlanStorage)


def write_rtdose(
    path, dose_at, orientation=(1, 0, 0, 0, 1, 0), offsets=None, absolute=False, **attributes
):
    """`dose_at(x, y, z)` in Gy, on a cube of about 12 cm around the origin."""
    across, down = np.reshape(orientation, (2, 3))
    normal = np.cross(across, down)
    offsets = np.arange(31) * 4.0 if offsets is None else np.array(offsets, float)
    corner = -60 * (across + down) - offsets[-1] / 2 * normal
    k, j, i = (
        a[..., None]
        for a in np.meshgrid(offsets, np.arange(41) * 3.0, np.arange(61) * 2.0, indexing="ij")
    )
    dose = dose_at(*np.moveaxis(corner + i * across + j * down + k * normal, -1, 0))
    defaults = {
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": "PLAN",
        "FrameOfReferenceUID": FRAME,
    }
    dataset = _item(
        Modality="RTDOSE",
        ImageOrientationPatient=list(orientation),
        ImagePositionPatient=_decimals(corner),
        PixelSpacing=[3, 2],
        GridFrameOffsetVector=_decimals(offsets + (corner[2] if absolute else 0)),
        DoseGridScaling=0.002,
        **(defaults | attributes),
    )
    dataset.set_pixel_data(np.rint(dose / 0.002).astype(np.uint16), "MONOCHROME2", 16)
    return _save(path, dataset, uid.RTDoseStorage)
