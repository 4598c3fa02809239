"""3D Slicer's `.seg.nrrd`: label maps in layers, so that structures may overlap."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.structures import COLOURS
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import damage_reported
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.volume_files import (
    SEGMENTATION_SUFFIX,
    VolumeFile,
    placement_of,
    write_volume_file,
)
from ConformalBoundsLib.volume import Array, Box, Grid, Volume, bounding_box

SHARES_FIELD = "ConformalBounds_Structures"
AUTHOR_FIELD = "ConformalBounds_Segmentation"


def write_segmentation(
    path: Path, structures: Mapping[str, Volume], placement: Placement, edited: Sequence[str] = ()
) -> None:
    """Write the voxels that are more than half inside each structure."""
    layers: list[Array] = []
    fields = {
        AUTHOR_FIELD: f"edited: {', '.join(edited)}" if edited else "automatic",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, (name, share) in enumerate(structures.items()):
        box, mask = _filled_part(placement.from_patient(share, outside=0) > np.float32(0.5))
        layer = next(
            (i for i, own in enumerate(layers) if not (mask & (own[box] > 0)).any()), len(layers)
        )
        if layer == len(layers):
            layers.append(np.zeros(placement.shape, np.uint8))
        layers[layer][box] += mask * np.uint8(index + 1)
        described = {
            "ID": name,
            "Name": name,
            "Layer": layer,
            "LabelValue": index + 1,
            "Color": " ".join(map(str, COLOURS.get(name, (0.6, 0.6, 0.6)))),
            "Extent": " ".join(f"0 {count - 1}" for count in placement.shape),
        }
        fields |= {f"Segment{index}_{key}": str(value) for key, value in described.items()}
    labels = _in_file_order([_filled_part(own) for own in layers], placement.shape)
    write_volume_file(path, labels if len(layers) > 1 else labels[0], placement, fields)


def _filled_part(values: Array) -> tuple[Box, Array]:
    filled = values.astype(bool, copy=False)
    box = bounding_box(filled) if filled.any() else np.s_[:0, :0, :0]
    return box, values[box]


def _in_file_order(parts: Sequence[tuple[Box, Array]], shape: tuple[int, ...]) -> Array:
    """Bytes as [component, i, j, k]. Turning them is slow, so only the filled parts are turned."""
    layers = np.zeros((len(parts), *shape), np.uint8, order="F")
    for layer, (box, values) in zip(layers, parts, strict=True):
        layer[box] = values
    return layers


def write_shares(path: Path, structures: Mapping[str, Volume], grid: Grid) -> None:
    """Write each structure's share of every voxel, in steps of 1/250. A label map loses these."""
    filled = (
        _filled_part(share.resampled(grid, outside=0).values) for share in structures.values()
    )
    parts = [(box, np.rint(shares * 250).astype(np.uint8)) for box, shares in filled]
    fields = {SHARES_FIELD: json.dumps(list(structures))}
    write_volume_file(path, _in_file_order(parts, grid.shape), placement_of(grid), fields)


def read_shares(path: Path) -> dict[str, Volume]:
    file = VolumeFile(path)
    with damage_reported(path):
        layers = zip(json.loads(file.fields[SHARES_FIELD]), file.layers(), strict=True)
        return {
            name: file.placement.to_patient(layer / np.float32(250), outside=0)
            for name, layer in layers
        }


def read_segmentation(path: Path) -> list[tuple[str, Callable[[], Volume]]]:
    """Each segment's name, and a function that makes its mask."""
    file = VolumeFile(path)
    prefixes = [key[:-4] for key in file.fields if re.fullmatch(r"Segment\d+_Name", key)]
    prefixes.sort(key=lambda prefix: (len(prefix), prefix))
    if not prefixes:
        raise UserError(
            f"{path} names no segments. Save it from Slicer as a segmentation "
            f"({SEGMENTATION_SUFFIX})."
        )
    layers = file.layers()

    def mask(prefix: str) -> Volume:
        layer, label = (file.fields.get(prefix + key) for key in ("Layer", "LabelValue"))
        # Before Slicer 4.11, each segment had its own layer, and these two fields did not exist.
        has_own_layer = len(layers) == len(prefixes)
        if not has_own_layer and (label is None or (layer is None and len(layers) > 1)):
            raise UserError(
                f"{path} does not say which layer and label value each segment has. "
                "Save it again from Slicer."
            )
        with damage_reported(path):
            labels = layers[int(layer or (prefixes.index(prefix) if has_own_layer else 0))]
            is_alone = has_own_layer and layer is None
            inside = labels != 0 if label is None and is_alone else labels == int(label or 1)
        return file.placement.shares_in_patient(inside.astype(np.float32))

    return [(file.fields[f"{prefix}Name"], partial(mask, prefix)) for prefix in prefixes]
