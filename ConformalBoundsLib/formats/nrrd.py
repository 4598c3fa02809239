"""Writing NRRD, which is most of what a result holds.

ITK reads these files and is the reference. Its own writer takes five times as long as ISA-L's gzip.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from ConformalBoundsLib.formats.placement import Placement, in_own_order
from ConformalBoundsLib.volume import Array

GZIP = 31
TYPE_NAMES = {"float32": "float", "float64": "double"}  # NRRD knows numpy's names for integers


def write_nrrd(path: Path, values: Array, placement: Placement, fields: Mapping[str, str]) -> None:
    """Write voxels given as [i, j, k] or [component, i, j, k]."""
    from isal.isal_zlib import compress  # Slicer's own process only reads, and lacks it

    values = values[0] if values.ndim == 4 and len(values) == 1 else values
    components = values.ndim - 3
    lines = [
        "NRRD0004",
        f"type: {TYPE_NAMES.get(values.dtype.name, values.dtype.name)}",
        f"dimension: {values.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, values.shape))}",
        f"space directions: {'none ' * components}{' '.join(map(_vector, placement.steps_mm.T))}",
        f"kinds: {'vector ' * components}domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {_vector(placement.origin_mm)}",
        *(f"{key}:={_on_one_line(text)}" for key, text in sorted(fields.items())),
    ]
    voxels = in_own_order(values.T).astype(values.dtype.newbyteorder("<"), copy=False)
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        file.write(compress(voxels.data.cast("B"), 1, GZIP))


def _vector(mm: Array) -> str:
    return f"({','.join(repr(float(value)) for value in mm)})"


def _on_one_line(text: str) -> str:
    return re.sub(r"[\r\v\f\0]", " ", text.replace("\\", "\\\\").replace("\n", "\\n"))
