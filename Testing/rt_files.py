"""Small DICOM-RT objects, written with pydicom alone."""

import numpy as np
import pydicom
from pydicom import uid

FRAME = "1.2.3.4"


def _item(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _save(path, dataset, sop_class):
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def _decimals(values):
    return [f"{value:.4f}" for value in np.ravel(values)]


def box(x, y, heights):
    """A rectangle's outline at each height."""
    return [[(x[0], y[0], z), (x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z)] for z in heights]


def write_rtstruct(path, structures, frame=FRAME, kind="CLOSED_PLANAR"):
    """`structures` maps a name to its outlines, each a list of points."""
    dataset = _item(Modality="RTSTRUCT", StructureSetROISequence=[], ROIContourSequence=[])
    for number, (name, outlines) in enumerate(structures.items(), start=3):
        dataset.StructureSetROISequence.append(
            _item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        contours = [_item(ContourGeometricType=kind, ContourData=_decimals(o)) for o in outlines]
        dataset.ROIContourSequence.insert(
            0, _item(ReferencedROINumber=number, ContourSequence=contours)
        )
    return _save(path, dataset, uid.RTStructureSetStorage)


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
    del dataset.file_meta
    return _save(path, dataset, uid.RTDoseStorage)
