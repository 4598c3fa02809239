"""Whether a CT, structures and doses belong together, and how much of a structure a CT shows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.names import matching_structures
from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R, LUNGS
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.structures.structure_sets import StructureSet
from ConformalBoundsLib.volume import AIR_HU, Array, Volume
from ConformalBoundsLib.workflow.folders.identity import is_same_person, person

FRAME = "FrameOfReferenceUID"
MOST_UNSEEN = 0.01  # the share of a structure that its mean HU may leave out
CHECKED_ON_MM, FEWEST_VOXELS = 4.0, 50
# The organs, what they cannot be mostly made of, its range of HU, and the largest share of it.
# The shares leave room for a poor reconstruction, and for contours from another day.
WRONG_TISSUES = (
    ((LUNG_R, LUNG_L, LUNGS), "soft tissue or bone", (-300, np.inf), 0.3),
    ((LUNG_R, LUNG_L, LUNGS), "empty air", (-np.inf, -985), 0.6),
    ((HEART,), "lung or air", (-np.inf, -450), 0.25),
    ((BODY,), "empty air", (-np.inf, -960), 0.5),
)


def common_identity(files: Mapping[Path, Identity]) -> Identity:
    """The first identity that names someone. Files of different patients or frames are refused."""
    for (first, a), (path, b) in combinations(files.items(), 2):
        faults = []
        if person(a) and person(b) and not is_same_person(person(a), person(b)):
            faults.append("of another patient (PatientID or birth date)")
        if a.get(FRAME) and b.get(FRAME) and a[FRAME] != b[FRAME]:
            faults.append("in another frame of reference")
        if faults:
            raise UserError(
                f"{path} is {' and '.join(faults)} than {first}, so they cannot be laid over each "
                "other. Export the CT, structures and dose of one plan."
            )
    stated = [identity for identity in files.values() if identity]
    named = next(filter(person, stated), {})
    return {**stated[0], **named} if stated else {}


def imaged_mean_hu(name: str, structure: Volume, image: Image) -> float:
    """The mean over the part that the image shows. Padding is left out, not counted as air."""
    placement, grid = image.placement, structure.grid

    def mean(volume: Volume, outside: float) -> float:
        weighted = volume.resampled(grid, outside).values * structure.values
        return float(weighted.sum(dtype=float) / structure.values.sum(dtype=float))

    padded = 0.0
    if image.padding is not None:
        padded = mean(placement.to_patient(image.padding.astype(np.float32), 0), 0)
    unseen = placement.share_outside(structure) + padded
    # The edge of an oblique image is blended with air, in the same shares as these ones with 0.
    seen = mean(placement.to_patient(np.ones(placement.shape, np.float32), 0), 0) - padded
    if unseen > MOST_UNSEEN or seen <= 0:
        raise UserError(
            f"{min(unseen, 1):.0%} of {name} lies outside what the CT shows, so it has no mean HU. "
            "Give the CT that it was drawn on, or crop the structure to this one."
        )
    return AIR_HU + (mean(image.volume, AIR_HU) - AIR_HU) / seen


def check_on_image(
    image: Image, structures: StructureSet, own: Mapping[str, Sequence[str]]
) -> None:
    """Refuse structures that do not fit the anatomy, unless a frame of reference links them."""
    if image.identity.get(FRAME) and structures.identity.get(FRAME):
        return
    remedy = "Give the CT that they were drawn on, with its position unchanged."
    if fault := organs_off_image(image, structures, own):
        raise UserError(
            f"The structures in {structures.path} do not lie on this CT: {fault}. "
            f"They may be another patient's. {remedy}"
        )
    outside = []
    for structure in _readable(structures, structures.readers):
        outside.append(image.placement.share_outside(structure))
        if outside[-1] < 1 - MOST_UNSEEN:
            return
    if outside:
        raise UserError(
            f"All structures in {structures.path} lie outside this CT. "
            f"They may be another patient's. {remedy}"
        )


def organs_off_image(
    image: Image, structures: StructureSet, own: Mapping[str, Sequence[str]]
) -> str | None:
    """In words, the first organ that lies over the wrong tissue."""
    seen = _seen_hu(image)
    for organs, tissue, (low, high), most in WRONG_TISSUES:
        names = [n for organ in organs for n in matching_structures(organ, structures.readers, own)]
        hu = np.concatenate([[], *(_within(one, seen) for one in _readable(structures, names))])
        if len(hu) >= FEWEST_VOXELS and (share := np.mean((hu > low) & (hu < high))) > most:
            return f"{share:.0%} of {' and '.join(names)} is over {tissue}"
    return None


def _readable(structures: StructureSet, names: Iterable[str]) -> Iterator[Volume]:
    """Skip damaged structures. Their fault is reported when they are measured."""
    for name in names:
        try:
            yield structures.structure(name)
        except UserError:
            continue


def _seen_hu(image: Image) -> Volume:
    """Coarse, and NaN where the scanner saw nothing."""
    grid = image.volume.grid.coarsened(CHECKED_ON_MM)
    measured = np.ones(image.placement.shape, bool) if image.padding is None else ~image.padding
    is_seen = image.placement.to_patient(measured, 0).resampled(grid, 0).values > 0.99
    is_seen &= FieldOfView.of(image.volume).margin_mm(*grid.mesh_mm()[:2]) > 0
    return Volume(np.where(is_seen, image.volume.resampled(grid, AIR_HU).values, np.nan), grid)


def _within(structure: Volume, seen: Volume) -> Array:
    hu = seen.values[structure.rebinned(seen.grid).values > 0.9]
    return np.asarray(hu[np.isfinite(hu)])
