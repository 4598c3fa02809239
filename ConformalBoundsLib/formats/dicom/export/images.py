"""A CT series, an MR series and an RTDOSE."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag

from ConformalBoundsLib.formats.dicom.export.instances import (
    WARNING,
    Labelling,
    decimals,
    instance,
    reference,
)
from ConformalBoundsLib.volume import Array, Grid, Volume

LPS_AXES = np.eye(3)
STORAGE = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage}
UNKNOWN_IN_MR = (
    "ScanOptions",
    "MRAcquisitionType",
    "RepetitionTime",
    "EchoTime",
    "EchoTrainLength",
)


def _plane(grid: Grid, z_mm: float, axes: Array = LPS_AXES) -> dict[str, Any]:
    return {
        "ImagePositionPatient": decimals(axes @ [*grid.origin_mm[:2], z_mm]),
        "ImageOrientationPatient": decimals(axes.T[:2].ravel()),
        "PixelSpacing": decimals(grid.spacing_mm[1::-1]),
        "SliceThickness": decimals(grid.spacing_mm[2:])[0],
    }


def _set_pixels(dataset: Dataset, values: Array, dtype: type) -> None:
    pixels: Array = np.ascontiguousarray(np.rint(values.T), dtype=dtype)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)


def _slices(
    image: Volume, labelling: Labelling, modality: str, slope: float, axes: Array, **own: Any
) -> Iterator[Dataset]:
    """Pixels are stored in 16 bits. The rescale slope gives back the image's own units."""
    series = uid.generate_uid()
    for index, z_mm in enumerate(image.grid.centres_mm(2)):
        dataset = instance(
            labelling,
            modality,
            STORAGE[modality],
            series,
            ImageComments=labelling.comment,
            InstanceNumber=index + 1,
            Laterality="",
            RescaleIntercept=0,
            RescaleSlope=f"{slope:.6g}",
            **own,
            **_plane(image.grid, z_mm, axes),
        )
        _set_pixels(dataset, image.values[..., index] / slope, np.int16)
        yield dataset


def ct_slices(image: Volume, labelling: Labelling) -> Iterator[Dataset]:
    own = {"ImageType": ["DERIVED", "SECONDARY", "AXIAL"], "KVP": "", "AcquisitionNumber": ""}
    position = labelling.patient_position
    return _slices(image, labelling, "CT", 1, LPS_AXES, PatientPosition=position, **own)


def write_mr_series(folder: Path, image: Volume, axes: Array, labelling: Labelling) -> None:
    """The grid's point p lies at `axes` · p in the patient."""
    folder.mkdir()
    slope = float(f"{np.abs(image.values).max() / 32000:.6g}")
    own = {
        "ImageType": ["DERIVED", "SECONDARY", "OTHER"],
        "PatientPosition": labelling.identity.get("PatientPosition", ""),
        "ScanningSequence": "RM",
        "SequenceVariant": "NONE",
        **dict.fromkeys(UNKNOWN_IN_MR, ""),
    }
    for number, dataset in enumerate(_slices(image, labelling, "MR", slope, axes, **own), 1):
        dataset.save_as(folder / f"MR-{number:03d}.dcm", enforce_file_format=True)


def rtdose(dose_gy: Volume, plan: Dataset, labelling: Labelling) -> Dataset:
    grid = dose_gy.grid
    scaling = f"{max(float(dose_gy.values.max()), 1) / 65000:.6g}"
    dataset = instance(
        labelling,
        "RTDOSE",
        uid.RTDoseStorage,
        uid.generate_uid(),
        ImageType=["DERIVED", "SECONDARY"],
        OperatorsName="",
        InstanceNumber=1,
        DoseUnits="GY",
        DoseType="PHYSICAL",
        DoseSummationType="PLAN",
        DoseComment=WARNING,
        DoseGridScaling=scaling,
        ReferencedRTPlanSequence=[reference(plan)],
        FrameIncrementPointer=Tag("GridFrameOffsetVector"),
        GridFrameOffsetVector=decimals(grid.centres_mm(2) - grid.origin_mm[2]),
        **_plane(grid, grid.origin_mm[2]),
    )
    _set_pixels(dataset, dose_gy.values.clip(min=0) / float(scaling), np.uint16)
    return dataset
