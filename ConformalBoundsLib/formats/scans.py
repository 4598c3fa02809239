"""A scan's folder: `projections.mha`, RTK's `geometry.xml` and an optional `scan.json`."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.ct.geometry import ROOM_AXES, WATER_PER_MM, Detector, Geometry, Noise, Scan
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.rtk_geometry import read_views, write_views
from ConformalBoundsLib.formats.typed import from_mapping
from ConformalBoundsLib.formats.volume_files import VolumeFile, write_volume_file
from ConformalBoundsLib.volume import Array, triple

PROJECTIONS, GEOMETRY, DETAILS = "projections.mha", "geometry.xml", "scan.json"
FORMAT = JsonFormat("scan", 1)
LARGEST_LINE_INTEGRAL = 30  # 1.5 m of water


def is_scan(path: Path) -> bool:
    return (path / PROJECTIONS).is_file() or (path / GEOMETRY).is_file()


def scan_identity(folder: Path) -> dict[str, str]:
    """Whose a scan is, without reading it. A damaged file is left for `read_scan` to report."""
    with suppress(UserError, TypeError, ValueError):
        return dict(FORMAT.read(folder / DETAILS).get("identity", {}))
    return {}


def read_scan(folder: Path, water_per_mm: float = WATER_PER_MM) -> Scan:
    """`water_per_mm` stands unless the scan gives its own."""
    for name in (PROJECTIONS, GEOMETRY):
        if not (folder / name).is_file():
            raise UserError(
                f"{folder} has no {name}. A scan is a folder with {PROJECTIONS} and {GEOMETRY}."
            )
    views = read_views(folder / GEOMETRY)
    projections, detector = _read_projections(folder / PROJECTIONS)
    if len(projections) != len(views):
        raise UserError(
            f"{folder} has {len(projections)} projections but {len(views)} angles. "
            "Use the geometry that was saved with these projections."
        )
    scan = Scan(projections, Geometry(views, detector), water_per_mm=water_per_mm)
    return _with_details(scan, folder / DETAILS) if (folder / DETAILS).exists() else scan


def _read_projections(path: Path) -> tuple[Array, Detector]:
    file = VolumeFile(path)
    steps = file.placement.steps_mm
    if np.abs(steps - np.diag(steps.diagonal())).max() > 1e-6:
        raise UserError(
            f"The axes of {path} are turned. They must be u, v and the view, in that order."
        )
    values = file.values().astype(np.float32)
    if not np.isfinite(values).all() or values.max() > LARGEST_LINE_INTEGRAL:
        raise UserError(
            f"{path} must hold finite line integrals, −log(counts / counts in air), "
            "which stay under "
            f"{LARGEST_LINE_INTEGRAL}. Its largest value is {values.max():g}."
        )
    (columns, rows), pitch = values.shape[:2], steps.diagonal()[:2]
    centre = file.placement.origin_mm[:2] + pitch * [columns - 1, rows - 1] / 2
    values = np.flip(values, tuple(np.flatnonzero(pitch < 0).tolist()))
    detector = Detector((columns, rows), tuple(np.abs(pitch).tolist()), tuple(centre.tolist()))
    return np.ascontiguousarray(values.transpose(2, 0, 1)), detector


def _with_details(scan: Scan, path: Path) -> Scan:
    details = FORMAT.read(path)
    with damage_reported(path):
        position = details.pop("patient_position", "HFS").upper()
        if position not in ROOM_AXES:
            raise UserError(f"patient_position in {path} must be one of: {', '.join(ROOM_AXES)}.")
        isocentre = triple(details.pop("isocentre_mm", (0, 0, 0)))
        noise, length = details.pop("noise", None), details.pop("length_mm", None)
        field = details.pop("source_field", None)
        scan = replace(
            scan,
            geometry=replace(scan.geometry, isocentre_mm=isocentre, patient_position=position),
            noise=from_mapping(Noise(), noise, str(path)) if noise else None,
            water_per_mm=float(details.pop("water_per_mm", scan.water_per_mm)),
            simulated=details.pop("simulated", False) is True,
            length_mm=(float(length[0]), float(length[1])) if length else None,
            source_digest=details.pop("source_digest", None),
            source_field=from_mapping(FieldOfView(), field, str(path)) if field else None,
            identity=dict(details.pop("identity", {})),
        )
    if details:
        raise UserError(f"{path} has unknown keys: {', '.join(details)}. Correct or remove them.")
    if not 0.01 <= scan.water_per_mm <= 0.05:
        raise UserError(
            f"water_per_mm in {path} must be between 0.01 and 0.05; it is usually near 0.02."
        )
    return scan


def write_scan(folder: Path, scan: Scan) -> None:
    geometry, detector = scan.geometry, scan.geometry.detector
    # Written first: without it, a half-written simulated scan would pass for a measured one.
    FORMAT.write(
        folder / DETAILS,
        {
            "simulated": scan.simulated,
            "isocentre_mm": geometry.isocentre_mm,
            "patient_position": geometry.patient_position,
            "water_per_mm": scan.water_per_mm,
            "noise": asdict(scan.noise) if scan.noise else None,
            "length_mm": scan.length_mm,
            "source_field": asdict(scan.source_field) if scan.source_field else None,
            "source_digest": scan.source_digest,
            "identity": scan.identity,
        },
    )
    values = scan.projections.transpose(1, 2, 0)
    origin = np.array([detector.positions_mm(0)[0], detector.positions_mm(1)[0], 0])
    placement = Placement(values.shape, np.diag([*detector.pitch_mm, 1.0]), origin)
    write_volume_file(folder / PROJECTIONS, values, placement)
    write_views(folder / GEOMETRY, geometry.views)
