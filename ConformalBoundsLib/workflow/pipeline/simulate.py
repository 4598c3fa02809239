"""The scan that a protocol would make of a CT."""

import math
from dataclasses import replace

from ConformalBoundsLib.anatomy.embedded.body import find_body
from ConformalBoundsLib.ct.geometry import (
    MOST_VIEWS,
    Detector,
    Geometry,
    Scan,
    View,
    relative_attenuation,
)
from ConformalBoundsLib.ct.scanner import tigre
from ConformalBoundsLib.ct.scanner.physics.exposure import expose
from ConformalBoundsLib.ct.scanner.simulation import project_ct, simulate, view_angles_deg
from ConformalBoundsLib.ct.scanner.thinning import FULL_OVER_SPARSE, fewest_full_views
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.roles import ImageKey
from ConformalBoundsLib.machine import require_memory
from ConformalBoundsLib.volume import AIR_HU, Triple, Volume
from ConformalBoundsLib.workflow.pipeline.seeds import Purpose, generator
from ConformalBoundsLib.workflow.pipeline.stations import (
    Span,
    body_and_lungs,
    isocentres_mm,
    within,
)
from ConformalBoundsLib.workflow.protocol.settings import Protocol, ScanSettings

SIMULATORS = {"embedded": project_ct, "tigre": tigre.project}


def simulate_scan(
    ct: Image,
    protocol: Protocol,
    seed: int,
    number: ImageKey = 1,
    full: bool = False,
    span_mm: Span | None = None,
) -> Scan:
    """In a repeat-scan ensemble, each sample's number gives a different scan.

    A `full` scan has more views, each with the same exposure. `span_mm` is what the scan should
    show, from feet to head. Without it, that is the lungs.
    """
    settings, imager, digest = protocol.scan, protocol.imager, ct.volume.digest()
    count = _full_views(settings.views) if full else settings.views
    pixels = count * math.prod(settings.detector_pixels)
    require_memory(
        (8 * imager.most_stations if imager.name else 24) * pixels, "Simulating the scan"
    )
    rng = generator(seed, digest, Purpose.SCANNING, number)
    angles = settings.start_deg + view_angles_deg(
        count, settings.arc_deg, settings.angles == "even", rng
    )
    distances = settings.source_to_isocentre_mm, settings.source_to_detector_mm
    views = tuple(
        View(float(angle % 360), *distances, settings.detector_offset_mm) for angle in angles
    )
    detector = Detector(settings.detector_pixels, settings.pixel_mm)
    simulator, water_per_mm = SIMULATORS[settings.simulator], settings.water_per_mm
    if imager.name:
        body, lungs = body_and_lungs(ct.volume, any_air=span_mm is None)
        region = lungs if span_mm is None else within(body, span_mm)
        stations = [Geometry(views, detector, mm) for mm in isocentres_mm(body, region, protocol)]
        scan = expose(ct.volume, stations, imager, rng, lungs, simulator)
    else:
        geometry = Geometry(views, detector, _isocentre_mm(ct.volume, settings, span_mm))
        scan = simulate(ct.volume, geometry, protocol.noise, rng, water_per_mm, simulator)
    return replace(scan, water_per_mm=water_per_mm, source_digest=digest, identity=ct.identity)


def _full_views(views: int) -> int:
    """The smallest multiple of the protocol's views that makes a full scan."""
    count = views * math.ceil(fewest_full_views(views) / views)
    if count > MOST_VIEWS:
        raise UserError(
            f"A full scan for this protocol needs {count} views, and the limit is {MOST_VIEWS}. "
            f"Set scan.views to {MOST_VIEWS // FULL_OVER_SPARSE} or fewer."
        )
    return count


def _isocentre_mm(ct: Volume, settings: ScanSettings, span_mm: Span | None) -> Triple:
    """The middle of the patient, or of the span or lungs if the CT is longer than the beam."""
    coarse = ct.resampled(ct.grid.coarsened(5), outside=AIR_HU)
    x, y, _ = centre_mm(relative_attenuation(coarse.values) + 1e-9, coarse.grid)
    low, high = ct.grid.low_mm[2], ct.grid.high_mm[2]
    panel_mm = settings.detector_pixels[1] * settings.pixel_mm[1]
    beam_mm = 0.9 * panel_mm * settings.source_to_isocentre_mm / settings.source_to_detector_mm
    z = (low + high) / 2
    if high - low > beam_mm and span_mm:
        z = sum(span_mm) / 2
    elif high - low > beam_mm:
        air = find_body(coarse).mask & (coarse.values < -500)
        z = centre_mm(air * air.sum(axis=(0, 1)) + 1e-9, coarse.grid)[2]
    return round(float(x), 2), round(float(y), 2), round(float(z), 2)
