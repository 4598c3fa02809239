"""Elekta XVI: `*.his`, the reconstruction's INI, and `_Frames.xml` or the older database."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import scipy

from ConformalBoundsLib.ct.geometry import MOST_VIEWS
from ConformalBoundsLib.ct.scanner.raw_scan import RawScan, ReadSettings, ScanLabel
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import visible_entries
from ConformalBoundsLib.formats.scans.vendors.frames import (
    Bytes,
    DamagedFrame,
    EmptyFrame,
    Frame,
    check_shape,
)
from ConformalBoundsLib.formats.scans.vendors.layout import (
    Export,
    Layout,
    file_named,
    folders_under,
    view_number,
)
from ConformalBoundsLib.formats.scans.vendors.losses import Losses
from ConformalBoundsLib.formats.scans.vendors.rotation import (
    ADD_A_FLAT,
    Air,
    Rotation,
    export_label,
    read_rotation,
)
from ConformalBoundsLib.formats.scans.vendors.side_cars import (
    Fields,
    dbase_records,
    ini_fields,
    read_xml,
    xml_fields,
)
from ConformalBoundsLib.volume import Array, Triple

LAYOUT = Layout(r".*\.his", ("_Frames.xml", "FRAME.DBF"), "00001.his")
DISTANCES_MM, PANEL_MM = (1000.0, 1536.0), 409.6
BORDER, FEWEST_WITH_BORDER = 4, 256  # pixels at each edge that hold no image
COLUMNS = {"GantryAngle": "PROJ_ANG", "UCentre": "U_CENTRE", "VCentre": "V_CENTRE"}
FLOODS = {"F0": "FloodImageOpen", "F1": "FloodImageFilter"}


def read_his(path: Path) -> Array:
    """The values as they are stored, which fall as the intensity rises."""
    file = Bytes(path)
    mark, length, more, left, top, right, bottom, frames = file.numbers("2H6x6H46x")
    if (mark, length) != (0x7000, 68):
        raise DamagedFrame("is not a HIS image")
    if frames != 1:
        raise DamagedFrame(f"holds {frames} frames, not one")
    width, height = right - left + 1, bottom - top + 1
    check_shape(width, height)
    file.take(more)
    return np.frombuffer(file.take(2 * width * height), "<u2").reshape(height, width)


def _frame(path: Path, listed: dict[Path, Fields], couch_mm: Triple | None) -> Frame:
    if (entry := listed.get(path)) is None:
        raise DamagedFrame("has no entry in the list of frames")
    if not _is_active(entry):
        raise EmptyFrame("is marked as not exposed or inactive")
    stored = read_his(path)
    if min(stored.shape) >= FEWEST_WITH_BORDER:
        stored = np.pad(stored[BORDER:-BORDER, BORDER:-BORDER], BORDER, mode="edge")
    counts = 65536 - stored.astype(np.int32)
    # The two extreme values are no measurement: a dead pixel or, over an area, a saturated panel.
    void = (stored == 0) | (stored == 65535)
    if void.mean() > 0.99:
        raise DamagedFrame("is blank, wholly or in part")
    counts[void] = 0
    is_air = scipy.ndimage.grey_opening(void, 3) if void.sum() >= 9 else None
    angle, u, v = (entry.number(*_spellings(tag), column) for tag, column in COLUMNS.items())
    pitch = (PANEL_MM / stored.shape[1], PANEL_MM / stored.shape[0])
    return Frame(counts, pitch, angle, (-u, -v), couch_mm=couch_mm, is_air=is_air)


def _is_active(entry: Fields) -> bool:
    return entry.text("Exposed").lower() != "false" and entry.text("Inactive").lower() != "true"


def _spellings(tag: str) -> list[str]:
    """Anonymisers cut a letter out of tags, and an older version has a shorter one."""
    return [tag, *(tag[:at] + tag[at + 1 :] for at in range(len(tag))), tag.removeprefix("Gantry")]


def _frames(export: Export) -> tuple[list[Fields], Fields]:
    """Each frame's entry, and what else the list says."""
    if export.side_car.suffix.lower() == ".dbf":
        return _frames_in_database(export), Fields({}, str(export.side_car))
    root = read_xml(export.side_car)
    frames = [
        xml_fields(own, f"frame {number} of {export.side_car}")
        for number, own in enumerate(list(root.iter("frame"))[: MOST_VIEWS + 1], 1)
    ]
    return frames, xml_fields(root, export.side_car)


def _frames_in_database(export: Export) -> list[Fields]:
    """The scan's UID is in the name of its folder and of its files."""
    table = file_named(export.top, "IMAGE.DBF")
    if table is None:
        raise UserError(f"{export.side_car} has no IMAGE.DBF beside it. Copy that too.")
    names = f"{export.folder.resolve().name} {export.views[0].stem.partition('.')[2]}"
    uids = set(re.findall(r"\d[\d.]*\d", names))
    images = list(dbase_records(table, ("DBID", "DICOM_UID")))
    own = images if len(images) == 1 else [i for i in images if i.text("DICOM_UID") in uids]
    if len(own) != 1:
        raise UserError(
            f"{table} does not say which scan {export.folder} is. "
            "Give that folder its original name, img_ and the scan's UID."
        )
    records = dbase_records(export.side_car, ("IMA_DBID", *COLUMNS.values()))
    return [record for record in records if record.text("IMA_DBID") == own[0].text("DBID")]


def _listed(export: Export, frames: list[Fields], losses: Losses) -> dict[Path, Fields]:
    """Each file's entry: by order if none is missing or extra, and otherwise by number."""
    if not 0 < len(frames) <= MOST_VIEWS:
        amount = f"more than {MOST_VIEWS}" if frames else "no"
        raise UserError(f"{export.side_car} lists {amount} frames. Export the scan again.")
    numbers = [view_number(path) for path in export.views]
    sequence = [frame.number("Seq", default=place) for place, frame in enumerate(frames, 1)]
    if len(set(numbers)) == len(numbers) == len(frames) and set(numbers) != set(sequence):
        return dict(zip(export.views, frames, strict=True))
    lost_an_entry = len(set(numbers)) > len(frames) and not frames[0].text("Seq")
    if None in numbers or lost_an_entry or len(set(sequence)) < len(frames):
        raise UserError(
            f"{export.folder} has {len(numbers)} views and {export.side_car.name} lists "
            f"{len(frames)}, and their numbers do not pair them. Export the scan again."
        )
    shift = min(sequence) if 0 in numbers else 0
    entries = {int(n - shift): frame for n, frame in zip(sequence, frames, strict=True)}
    losses.add_missing(n for n, own in entries.items() if n not in numbers and _is_active(own))
    return {path: entries[n] for path, n in zip(export.views, numbers, strict=True) if n in entries}


def _settings(export: Export) -> Fields:
    """All that the INI files say. There is one set for each reconstruction of the scan."""
    folders = [*folders_under(export.folder, 2), export.top, export.top / "Reconstruction"]
    files = [
        path
        for folder in dict.fromkeys(filter(Path.is_dir, folders))
        for path in visible_entries(folder)
        if path.name.lower().endswith((".ini", ".ini.xvi")) and path.is_file()
    ]
    values = {key: text for file in files for key, text in ini_fields(file).values.items() if text}
    return Fields(values, " or ".join(map(str, files[:2])))


def _air(export: Export, ini: Fields, scan: Fields, _: list[Frame]) -> Air:
    """XVI divides out the beam's shape itself, so air is one number."""
    known = [flood for flood in FLOODS.values() if ini.text(f"{flood}Norm")]
    if not known:
        raise UserError(
            f"{export.folder} has no air value: no INI file with FloodImageFilterNorm. "
            f"Copy the scan's Reconstruction folder into it, or {ADD_A_FLAT}."
        )
    written = ini.text("KVFilter").upper()
    flood = known[0] if not written and len(known) == 1 else FLOODS.get(written)
    if flood is None:
        raise UserError(f"KVFilter in {ini.source} is neither F0 nor F1. Export the scan again.")
    both = Fields(scan.values | ini.values, ini.source)
    keys = [[f"{flood}Norm"], ["TubeMA", "Image/mA"], ["TubeKVLength", "Image/ms"]]
    keys += [[f"{flood}MA"], [f"{flood}MS"]]
    norm, ma, ms, flood_ma, flood_ms = numbers = [both.number(*names) for names in keys]
    for names, number in zip(keys, numbers, strict=True):
        if not 1e-3 < number < 1e7:
            raise UserError(f"{names[0]} in {ini.source} is {number:g}. Export the scan again.")
    return Air(level=norm * ma * ms / (flood_ma * flood_ms))


def _couch(scan: Fields) -> Triple | None:
    lat, lng, vrt = (f"AbsoluteTable{axis}PosIEC1217_MM" for axis in ("Lat", "Long", "Vert"))
    if not scan.text(lng):
        return None
    return scan.number(lat, default=0), scan.number(lng), scan.number(vrt, default=0)


def label(path: Path) -> ScanLabel:
    export = LAYOUT.find(path)
    is_database = export.side_car.suffix.lower() == ".dbf"
    scan, ini = Fields({}, "") if is_database else _frames(export)[1], _settings(export)
    return export_label(export, ini.identity() | scan.identity(), scan.position() or ini.position())


def read(path: Path, settings: ReadSettings) -> list[RawScan]:
    export = LAYOUT.find(path)
    (frames, scan), ini, losses = _frames(export), _settings(export), Losses(export.folder)
    rotation = Rotation(
        export,
        partial(_frame, listed=_listed(export, frames, losses), couch_mm=_couch(scan)),
        partial(_air, export, ini, scan),
        DISTANCES_MM,
        ini.identity() | scan.identity(),
        scan.position() or ini.position(),
        False,
        losses,
    )
    return read_rotation(rotation, settings)
