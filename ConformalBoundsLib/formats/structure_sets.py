"""A clinic's own structures: DICOM RTSTRUCT, DICOM SEG or `.seg.nrrd`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.contours import SAME_PLANE_MM, planes_of, rasterised
from ConformalBoundsLib.formats.dicom_files import dicom_object
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.segmentations import read_segmentation
from ConformalBoundsLib.volume import Array, Volume

Reader = Callable[[], Volume | None]


@dataclass(frozen=True, eq=False)
class StructureSet:
    """Structures by the file's own names. Each is read when it is asked for."""

    path: Path
    readers: dict[str, list[Reader]]
    frame_of_reference: str | None = None

    def structure(self, name: str) -> Volume:
        if len(self.readers[name]) > 1:
            raise UserError(
                f"{self.path} has more than one structure named '{name}'. Rename or delete one."
            )
        found = self.readers[name][0]()
        if found is None or not found.values.any():
            raise UserError(
                f"'{name}' in {self.path} is empty: it encloses nothing. Contour it, "
                "or use another."
            )
        return found


def _by_name(pairs: Iterable[tuple[str, Reader]]) -> dict[str, list[Reader]]:
    readers: dict[str, list[Reader]] = {}
    for name, reader in pairs:
        readers.setdefault(name, []).append(reader)
    return readers


def read_structures(path: Path) -> StructureSet:
    if path.name.lower().endswith((".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha")):
        masks = read_segmentation(path)
        return StructureSet(path, _by_name((name, partial(masks.get, name)) for name in masks))
    with dicom_object(path) as dataset:
        if dataset.Modality == "RTSTRUCT":
            return _rtstruct(path, dataset)
        if dataset.Modality == "SEG":
            pairs = (
                (str(s.SegmentLabel), partial(_segment, path, int(s.SegmentNumber)))
                for s in dataset.SegmentSequence
            )
            return StructureSet(path, _by_name(pairs), dataset.get("FrameOfReferenceUID"))
        raise UserError(
            f"{path} is a DICOM {dataset.Modality}. Structures must be RTSTRUCT, SEG or .seg.nrrd."
        )


def _rtstruct(path: Path, dataset: pydicom.Dataset) -> StructureSet:
    contours = {
        int(roi.ReferencedROINumber): [
            c for c in roi.get("ContourSequence", []) if c.ContourGeometricType.startswith("CLOSED")
        ]
        for roi in dataset.ROIContourSequence
    }
    outlines = {
        number: [np.array(c.ContourData, float).reshape(-1, 3) for c in own if c.get("ContourData")]
        for number, own in contours.items()
    }
    gaps = np.diff(planes_of([outline[0, 2] for own in outlines.values() for outline in own]))
    slice_mm = float(np.median(gaps)) if len(gaps) else None
    frames = {
        roi.get("ReferencedFrameOfReferenceUID") for roi in dataset.StructureSetROISequence
    } - {None, ""}
    if len(frames) > 1:
        raise UserError(
            f"{path} has structures in more than one frame of reference. "
            "Export one CT's structures."
        )

    def reader(roi: pydicom.Dataset) -> Reader:
        number = int(roi.ROINumber)
        exclusive = any(c.ContourGeometricType.endswith("XOR") for c in contours.get(number, []))
        return partial(
            _contoured, f"'{roi.ROIName}' in {path}", outlines.get(number, []), slice_mm, exclusive
        )

    pairs = ((str(roi.ROIName), reader(roi)) for roi in dataset.StructureSetROISequence)
    return StructureSet(path, _by_name(pairs), frames.pop() if frames else None)


def _contoured(
    what: str, outlines: list[Array], slice_mm: float | None, exclusive: bool
) -> Volume | None:
    outlines = [outline for outline in outlines if len(outline) >= 3]
    if not outlines:
        return None
    if not all(np.isfinite(o).all() and np.ptp(o[:, 2]) <= 2 * SAME_PLANE_MM for o in outlines):
        raise UserError(
            f"The contours of {what} are not in axial planes. Export them on an axial CT."
        )
    if slice_mm is None:
        raise UserError(
            f"{what} lies in one plane, and nothing in the file says how thick that is."
        )
    return rasterised(outlines, slice_mm, exclusive)


def _segment(path: Path, number: int) -> Volume | None:
    import highdicom

    with dicom_object(path) as dataset:
        volume = highdicom.seg.Segmentation.from_dataset(dataset, copy=False).get_volume(
            segment_numbers=[number]
        )
        values = np.pad(volume.array[..., 0].astype(np.float32), 1)
        steps = volume.affine[:3, :3]
        return Placement(values.shape, steps, volume.affine[:3, 3] - steps.sum(axis=1)).to_patient(
            values, outside=0
        )
