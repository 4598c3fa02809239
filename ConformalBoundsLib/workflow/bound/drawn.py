"""The file in which a clinician corrected a result's contours: what it changes, and whose it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.corrections import (
    Correction,
    changed_voxels,
    find_correction,
    on_voxels_of,
    shared_out,
)
from ConformalBoundsLib.anatomy.names import STANDARD_NAMES, find_structure
from ConformalBoundsLib.anatomy.structures import BODY, LUNG_L, LUNG_R, LUNGS, TARGET
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.identity import Identity
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.structures.label_maps import is_plain_label_map, read_label_maps
from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.formats.structures.structure_sets import StructureSet, read_structures
from ConformalBoundsLib.volume import Array, Volume
from ConformalBoundsLib.workflow.folders.result import Result
from ConformalBoundsLib.workflow.pipeline.checks.overlay import (
    FRAME,
    check_on_image,
    common_identity,
)
from ConformalBoundsLib.workflow.protocol.settings import Protocol

PARTS = (LUNG_R, LUNG_L)
# Shares of the smaller of a drawn and an automatic contour that lie in the other
LEAST_OVERLAP, NESTED = 0.25, 0.98
LEAST_LUNG_DICE, LEAST_BODY_DICE = 0.88, 0.95
MOST_OUTSIDE = 0.05  # of an organ, beyond an image that does not cut it
MOSTLY = 0.5  # a contour that keeps this much of an automatic border began as that contour
LEAST_DICE = 0.5  # by which a label with no name is recognised
REMEDY = "Give contours that were drawn on this patient's as-measured image."


@dataclass(frozen=True, eq=False)
class Changes:
    corrections: dict[str, Correction]
    drawn_on: ImageKey
    notes: list[str]


def open_drawn(path: Path, identity: Identity, protocol: Protocol) -> StructureSet:
    """Refuses all that can be refused without the image."""
    if protocol.brings_structures:
        raise UserError(
            "This calibration's patients bring their own contours, so none is automatic. "
            "Correct the contours in each reconstruction's folder, and bound those."
        )
    if is_plain_label_map(path):
        masks = read_label_maps(path)
        return StructureSet(path, {name: [mask.trimmed] for name, mask in masks.items()})
    file = read_structures(path)
    common_identity({Path("the scan"): identity, path: file.identity})
    if not _names_in(file, protocol):
        raise _nothing_to_edit(file)
    return file


def find_changes(result: Result, path: Path, protocol: Protocol) -> Changes:
    file, files = open_drawn(path, result.case.identity, protocol), result.samples
    keys = result.contoured
    automatic = read_shares(files.shares(keys[0]))
    image = replace(read_image(files.image(keys[0])), identity=result.case.identity)
    names, notes = _names_in(file, protocol), []
    if is_plain_label_map(path):
        notes += _name_by_overlap(file, names, automatic)
    else:
        file = read_structures(path, image)
    drawn = _read(file, names, automatic)
    for name, own in drawn.items():
        outside = image.placement.share_outside(own)
        if outside > (0.9 if name == BODY or result.case.cuts else MOST_OUTSIDE):
            raise UserError(f"{outside:.0%} of {name} in {path} lies outside the image. {REMEDY}")
    found = {name: find_correction(automatic[name], own) for name, own in drawn.items()}
    if (key := _drawn_on(result, drawn, found)) != keys[0]:
        automatic = read_shares(files.shares(key))
        found = {name: find_correction(automatic[name], own) for name, own in drawn.items()}
    if found.get(BODY):
        found[BODY] = find_correction(automatic[BODY], _with_organs(drawn))
    if key != Role.AS_MEASURED:
        notes.append(f"The contours in {path.name} were compared with those of sample {key}.")

    corrections = {name: own for name, own in found.items() if own}
    is_linked = bool(file.identity.get(FRAME) and image.identity.get(FRAME))
    # A body keeps much of its border when it is moved along the couch.
    is_ours = any(not own or (own.kept > MOSTLY and n != BODY) for n, own in found.items())
    _check_overlap(path, corrections, is_known=is_linked or is_ours)
    if not is_ours:
        named = replace(file, readers={name: file.readers[own] for name, own in names.items()})
        check_on_image(image, named, {})

    if both := corrections.pop(LUNGS, None):
        if corrections.keys().isdisjoint(PARTS):
            corrections |= shared_out(both, {n: automatic[n] for n in PARTS if n in automatic})
        else:
            notes.append(f"{LUNGS} is made of the two lungs. The file's own was not used.")
    if TARGET in file.readers:
        notes.append(f"{TARGET} follows the contours. An edit of {TARGET} itself is not used.")
    if not corrections:
        notes.append(f"{path.name} has the automatic {', '.join(drawn)}, so nothing is edited.")
    return Changes(corrections, key, notes)


def _names_in(file: StructureSet, protocol: Protocol) -> dict[str, str]:
    """The file's own name for each structure that can be edited."""
    own = protocol.anatomy.names
    return {n: found for n in STANDARD_NAMES if (found := find_structure(n, file.readers, own))}


def _nothing_to_edit(file: StructureSet) -> UserError:
    return UserError(
        f"{file.path} has none of {', '.join(STANDARD_NAMES)}. It has: {', '.join(file.readers)}. "
        "Rename the corrected structure, or give the contours of this patient."
    )


def _name_by_overlap(
    file: StructureSet, names: dict[str, str], automatic: Mapping[str, Volume]
) -> list[str]:
    """Add to `names` each label that lies on an automatic contour, and say so."""
    notes, editable = [], [name for name in STANDARD_NAMES if name in automatic]
    for label in [label for label in file.readers if label not in names.values()]:
        mask = file.structure(label).rebinned(automatic[editable[0]].grid).values
        dice = {name: _dice(mask, automatic[name].values) for name in editable}
        if dice[name := max(dice, key=dice.__getitem__)] >= LEAST_DICE and name not in names:
            names[name] = label
            notes.append(f"'{label}' was taken for {name}, on which it lies.")
        else:
            notes.append(f"'{label}' was not used: it matches no automatic contour.")
    return notes


def _read(
    file: StructureSet, names: Mapping[str, str], automatic: Mapping[str, Volume]
) -> dict[str, Volume]:
    """An organ that the patient lacks may be empty."""
    drawn = {}
    for name in (name for name in names if name in automatic):
        try:
            drawn[name] = file.structure(names[name])
        except UserError:
            if (automatic[name].values > 0.5).any():
                raise
    if not drawn:
        raise _nothing_to_edit(file)
    return drawn


def _with_organs(drawn: Mapping[str, Volume]) -> Volume:
    """The body. Where labels may not overlap, painting an organ cuts a hole in it."""
    grid = drawn[BODY].grid
    shares = np.max([own.rebinned(grid).values for own in drawn.values()], axis=0)
    return Volume(shares.round(3), grid)


def _drawn_on(
    result: Result, drawn: Mapping[str, Volume], found: Mapping[str, Correction | None]
) -> ImageKey:
    """The first image, unless the file began as a sample's own contours."""
    first, *others = result.contoured
    near = [
        name
        for name, own in found.items()
        if own and (own.kept > MOSTLY or on_voxels_of(drawn[name], own.automatic.grid))
    ]
    same = [name for name, own in found.items() if own is None]
    for key in others if near else ():
        shares = read_shares(result.samples.shares(key))
        if not all(changed_voxels(shares[n], drawn[n]).any() for n in near) and not any(
            changed_voxels(shares[n], drawn[n]).any() for n in same
        ):
            return key
    return first


def _check_overlap(path: Path, corrections: Mapping[str, Correction], is_known: bool) -> None:
    """Unless the file is known to be this patient's, its body and a lung must fit."""
    fits = {}
    for name, correction in corrections.items():
        drawn, automatic = correction.drawn.values, correction.automatic.values
        if smaller := min(drawn.sum(), automatic.sum()):
            shared = np.minimum(drawn, automatic).sum() / smaller
            if shared < LEAST_OVERLAP:
                raise _elsewhere(name, path)
            if name in (*PARTS, LUNGS):
                fits[name] = shared > NESTED or _dice(drawn, automatic) > LEAST_LUNG_DICE
            if name == BODY and not is_known:
                both = drawn.any(axis=(0, 1)) & automatic.any(axis=(0, 1))
                if _dice(drawn[..., both], automatic[..., both]) < LEAST_BODY_DICE:
                    raise _elsewhere(name, path)
    if fits and not is_known and not any(fits.values()):
        raise _elsewhere(" and ".join(fits), path)


def _dice(a: Array, b: Array) -> float:
    return float(2 * np.minimum(a, b).sum() / max(a.sum() + b.sum(), 1))


def _elsewhere(names: str, path: Path) -> UserError:
    return UserError(
        f"The contours of {names} in {path} do not lie on this patient's. They may be another "
        f"patient's, moved, or of the other side. {REMEDY}"
    )
