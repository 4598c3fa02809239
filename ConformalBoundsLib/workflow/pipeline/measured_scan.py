"""The one way to open a user's scan: read it, correct it once, thin its views, and check it."""

import time
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from ConformalBoundsLib.ct.geometry import Geometry, Scan, joined
from ConformalBoundsLib.ct.reconstructors.check_fit import check_fit
from ConformalBoundsLib.ct.scanner.corrections import corrected
from ConformalBoundsLib.ct.scanner.raw_scan import ReadSettings
from ConformalBoundsLib.ct.scanner.thinning import nearest_views
from ConformalBoundsLib.errors import MismatchError
from ConformalBoundsLib.formats.scans.readers import reader_for
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.protocol.check_scan import check_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol, ScanSettings


class Check(IntEnum):
    """FIT: the projections fit their geometry. MATCH: they are thinned to the protocol's too."""

    NOTHING, FIT, MATCH = range(3)


@dataclass(frozen=True)
class OpenedScan:
    """`whole` has every view that was read."""

    scan: Scan
    whole: Scan
    notes: list[str]
    seconds: float  # of the work after reading
    caveat: str


def open_scan(
    path: Path, protocol: Protocol, check: Check = Check.MATCH, position: str | None = None
) -> OpenedScan:
    """`position` is how the patient lay, for a scan that does not say."""
    reader = reader_for(path)
    if reader.caveat and check == Check.MATCH:
        raise MismatchError(f"{reader.caveat} It can be reconstructed, but not bounded.")
    settings = ReadSettings(protocol.scan.water_per_mm, protocol.scan.pixel_mm, position)
    stations = reader.read(path, settings)
    start = time.perf_counter()
    scan = whole = joined([corrected(raw) for raw in stations])
    notes = [note for raw in stations for note in raw.notes]
    if check == Check.MATCH:
        scan = thinned(whole, protocol.scan)
        check_scan(scan, protocol)
    if check >= Check.FIT:
        check_fit(scan)
    return OpenedScan(scan, whole, notes, time.perf_counter() - start, reader.caveat)


def thinned(scan: Scan, wanted: ScanSettings) -> Scan:
    """One rule for a cohort's patients and for a case. It never looks at the images."""
    kept = []
    for views in scan.geometry.station_views:
        station = scan.geometry.of_views(views)
        chosen = _chosen_views(station, wanted) if len(views) > wanted.views else None
        kept.append(views if chosen is None else views[chosen])
    return scan.of_views(np.concatenate(kept))


def _chosen_views(station: Geometry, wanted: ScanSettings) -> Array | None:
    """None if no choice of views is spaced as the protocol's are."""
    gap_deg = wanted.arc_deg / wanted.views
    if wanted.angles == "random":
        in_arc = np.flatnonzero((station.angles_deg - wanted.start_deg) % 360 < wanted.arc_deg)
        rng = np.random.default_rng(np.abs(station.angles_deg * 1000).astype(int))
        chosen = np.sort(rng.permutation(in_arc)[: wanted.views])
        return chosen if len(chosen) == wanted.views else None
    chosen = nearest_views(station, wanted.start_deg + gap_deg * np.arange(wanted.views), gap_deg)
    is_even = len(chosen) == wanted.views and station.of_views(chosen).arc.is_even
    return chosen if is_even else None
