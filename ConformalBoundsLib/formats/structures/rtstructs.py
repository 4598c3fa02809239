"""The structures of a DICOM RTSTRUCT."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.files import DAMAGE, nested_items
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.structures import slabs
from ConformalBoundsLib.formats.structures.contours import rasterised
from ConformalBoundsLib.volume import Array, Volume

FLAT_WITHIN_MM = 0.15
SAME_DIRECTION = 2e-4  # in radians: a tenth of a millimetre across a patient
DENSITIES = ("REL_ELEC_DENSITY", "REL_MASS_DENSITY")  # the first that is stated counts
BESIDE_THE_BODY = {"BOLUS": 1.0, "SUPPORT": None, "FIXATION": None}  # where none is stated
AXIAL = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class _Contour:
    """One contour of an RTSTRUCT. `points_mm` is None if its points cannot be read."""

    points_mm: Array | None
    kind: str
    slice_uid: str | None
    thickness_mm: float | None

    @classmethod
    def of(cls, item: pydicom.Dataset) -> "_Contour":
        image = next(iter(item.get("ContourImageSequence") or []), None)
        return cls(
            _points_mm(item),
            str(item.get("ContourGeometricType") or "").upper(),
            image.get("ReferencedSOPInstanceUID") if image else None,
            float(item.get("ContourSlabThickness") or 0) or None,
        )

    @cached_property
    def outline(self) -> Array | None:
        """The points of a closed contour, or None for a point or an open line.

        An unknown type counts as closed, because some tools use names of their own.
        """
        points = self.points_mm
        if points is None or len(points) < 3 or self.kind == "POINT":
            return None
        is_open = self.kind.startswith("OPEN") and not np.allclose(points[0], points[-1], atol=0.01)
        return None if is_open else points


def _points_mm(item: pydicom.Dataset) -> Array | None:
    """Parse the raw bytes. This is fast, and also reads data over 64 kB, which has the VR UN."""
    element = item.get_item("ContourData") if "ContourData" in item else None
    text = (element.value if element else None) or b""
    try:
        numbers = text.strip(b" \0\\").split(b"\\") if isinstance(text, bytes) and text else text
        points = np.array(numbers or [], float).reshape(-1, 3)
    except ValueError:
        return None
    return points if (np.abs(points) < 1e5).all() else None


def _densities(dataset: pydicom.Dataset) -> dict[int, float | None]:
    """By ROI number, relative to water (DICOM PS3.3 C.8.8.8)."""
    found: dict[int, float | None] = {}
    for item in nested_items(dataset, "RTROIObservationsSequence"):
        with suppress(*DAMAGE):  # the contours are of use without it
            number, kind = int(item.ReferencedROINumber), item.get("RTROIInterpretedType")
            if kind in BESIDE_THE_BODY:
                found.setdefault(number, BESIDE_THE_BODY[kind])
            stated = {
                own.get("ROIPhysicalProperty"): own.get("ROIPhysicalPropertyValue")
                for own in nested_items(item, "ROIPhysicalPropertiesSequence")
            }
            values = [float(own) for key in DENSITIES if (own := stated.get(key)) is not None]
            if values and np.isfinite(values[0]):
                found[number] = max(values[0], 0.0)
    return found


class Rtstruct:
    def __init__(self, path: Path, dataset: pydicom.Dataset, image: Image | None) -> None:
        self._path, self._image = path, image
        rois = dataset.StructureSetROISequence
        self.names = [(int(roi.ROINumber), str(roi.get("ROIName") or "")) for roi in rois]
        self._contours: dict[int, list[_Contour]] = defaultdict(list)
        for roi in dataset.ROIContourSequence:
            items = roi.get("ContourSequence") or []
            self._contours[int(roi.ReferencedROINumber)] += map(_Contour.of, items)
        studies = "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence"
        images = nested_items(
            dataset, *studies, "RTReferencedSeriesSequence", "ContourImageSequence"
        )
        self._listed = [str(item.get("ReferencedSOPInstanceUID")) for item in images]
        frames = {roi.get("ReferencedFrameOfReferenceUID") for roi in rois} - {None, ""}
        if len(frames) > 1:
            raise UserError(
                f"{path} has structures in more than one frame of reference. "
                "Export one CT's structures."
            )
        self.frame_of_reference: str | None = frames.pop() if frames else None
        stated = _densities(dataset)
        self.densities = {
            name: stated[number]
            for number, name in self.names
            if number in stated and any(c.kind != "POINT" for c in self._contours[number])
        }

    def structure(self, number: int, name: str) -> Volume | None:
        what, contours = f"'{name}' in {self._path}", self._contours[number]
        if any(c.points_mm is None for c in contours):
            raise UserError(f"{what} is damaged: its points are not numbers. Export it again.")
        if sum(own == number for own, _ in self.names) > 1:
            raise UserError(f"{what} has the same ROI number as another. Export the file again.")
        outlines = [c.outline for c in contours if c.outline is not None]
        if not outlines:
            return None
        lines = (c.points_mm for c in contours if c.outline is None and c.kind != "POINT")
        if any(line is not None and len(line) > 2 for line in lines):
            raise UserError(f"{what} has open lines among its closed contours. Close them.")
        normal = next((n for n in self._normals(outlines) if _are_flat(outlines, n)), None)
        if normal is None:
            raise UserError(
                f"The contours of {what} are not in axial planes, nor in other parallel ones. "
                "Export them on the slices of the CT."
            )
        across = np.eye(3)[int(abs(normal[0]) > 0.7)]
        across -= normal * (across @ normal)
        across /= np.linalg.norm(across)
        axes = np.column_stack([across, np.cross(normal, across), normal])
        heights = np.array([(outline @ normal).mean() for outline in outlines])
        planes = slabs.planes_of(heights)
        by_plane: list[list[Array]] = [[] for _ in planes]
        for outline, plane in zip(outlines, slabs.nearest(heights, planes), strict=True):
            by_plane[plane].append(outline @ axes[:, :2])
        layers = rasterised(by_plane, any(c.kind.endswith("XOR") for c in contours))
        slicing = self._slicing(number, normal)
        return slabs.stacked(layers, slabs.slabs_mm(what, planes, layers.shares, slicing), axes)

    def _normals(self, outlines: list[Array]) -> Iterator[Array]:
        """The normals to try. The whole file's comes first, because it is more exact."""
        yield self._common_normal
        yield _normal_of(outlines)

    @cached_property
    def _common_normal(self) -> Array:
        contours = (c for own in self._contours.values() for c in own)
        normal = _normal_of([c.outline for c in contours if c.outline is not None])
        return self._image.placement.normal_near(normal, 0.001) if self._image else normal

    def _slicing(self, number: int, normal: Array) -> slabs.Slicing:
        others = []
        placed: dict[str, float] = {}
        for other, contours in self._contours.items():
            found = [(c.slice_uid, c.outline) for c in contours if c.outline is not None]
            heights = [(uid, outline @ normal) for uid, outline in found]
            flat = [(uid, float(mm.mean())) for uid, mm in heights if np.ptp(mm) <= FLAT_WITHIN_MM]
            # A structure that is finer than the CT has planes between the slices.
            placed |= {uid: mm for uid, mm in flat if uid and uid not in placed}
            if other != number and flat:
                others.append(slabs.planes_of(mm for _, mm in flat))
        slices = self._image.slices_mm(normal) if self._image else np.zeros(0)
        thickness_mm = self._contours[number][0].thickness_mm
        return slabs.Slicing(slices, others, self._listed, placed, thickness_mm=thickness_mm)


def _are_flat(outlines: list[Array], normal: Array) -> bool:
    return all(np.ptp(outline @ normal) <= FLAT_WITHIN_MM for outline in outlines)


def _normal_of(outlines: list[Array]) -> Array:
    """The normal of the outlines' planes: the direction in which their points spread least."""
    centred = np.concatenate([outline - outline.mean(axis=0) for outline in outlines])
    spread = centred.T @ centred
    if spread[2, 2] < 1e-9:
        return AXIAL
    normal = np.linalg.eigh(spread)[1][:, 0]
    normal = normal * np.sign(normal[np.abs(normal).argmax()])
    return AXIAL if np.linalg.norm(normal - AXIAL) < SAME_DIRECTION else np.asarray(normal)
