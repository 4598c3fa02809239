"""A clinic's own structures: DICOM RTSTRUCT, DICOM SEG or `.seg.nrrd`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.files import dicom_object
from ConformalBoundsLib.formats.dicom.series import identity_of
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.structures.dicom_segs import read_segment
from ConformalBoundsLib.formats.structures.rtstructs import Rtstruct
from ConformalBoundsLib.formats.structures.segmentations import read_segmentation
from ConformalBoundsLib.volume import Volume

Reader = Callable[[], Volume | None]


@dataclass(frozen=True, eq=False)
class StructureSet:
    """Structures by the file's own names. Each is read when it is first asked for.

    Only an RTSTRUCT has `densities`. They are relative to water, and None for a couch or an
    immobilisation device that states none.
    """

    path: Path
    readers: dict[str, list[Reader]]
    identity: dict[str, str] = field(default_factory=dict)
    densities: dict[str, float | None] | None = None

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
        readers.setdefault(name, []).append(cache(reader))
    return readers


def read_structures(path: Path, image: Image | None = None) -> StructureSet:
    """Open a structure file. If it was drawn on `image`, that gives each plane's thickness."""
    if path.name.lower().endswith((".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha")):
        return StructureSet(path, _by_name(read_segmentation(path)))
    with dicom_object(path) as dataset:
        identity, densities = identity_of(dataset), None
        if dataset.Modality == "RTSTRUCT":
            file = Rtstruct(path, dataset, image)
            names, read, densities = file.names, partial(file.structure), file.densities
            if file.frame_of_reference:
                identity["FrameOfReferenceUID"] = file.frame_of_reference
        elif dataset.Modality == "SEG":
            names = [(int(s.SegmentNumber), str(s.SegmentLabel)) for s in dataset.SegmentSequence]
            read = partial(read_segment, path, image)
        else:
            raise UserError(
                f"{path} is a DICOM {dataset.Modality}. "
                "Structures must be RTSTRUCT, SEG or .seg.nrrd."
            )
    pairs = ((name, partial(read, number, name)) for number, name in names)
    return StructureSet(path, _by_name(pairs), identity, densities)
