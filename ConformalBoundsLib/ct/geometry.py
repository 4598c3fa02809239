"""Circular cone-beam geometry, and a scan made with it.

The room has IEC 61217 axes, as in RTK. At gantry angle 0 the source is on +z, and the detector's
u and v run along +x and +y. The gantry turns about y, from +z towards +x.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Triple, triple

# Where the room's x, y and z point in the patient (LPS), for each DICOM patient position.
ROOM_AXES = {
    "HFS": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "HFP": ((-1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "FFS": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "FFP": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "HFDL": ((0, -1, 0), (0, 0, 1), (-1, 0, 0)),
    "HFDR": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "FFDL": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
    "FFDR": ((0, -1, 0), (0, 0, -1), (1, 0, 0)),
}
WATER_PER_MM = 0.02
MOST_VIEWS = 2000
EVEN_WITHIN = 0.25  # of the usual gap between views


@dataclass(frozen=True)
class Detector:
    """A flat panel. Each pair is (u, v); the centre is the middle of the panel."""

    pixels: tuple[int, int]
    pitch_mm: tuple[float, float]
    centre_mm: tuple[float, float] = (0.0, 0.0)

    def positions_mm(self, axis: int) -> Array:
        count = self.pixels[axis]
        return self.centre_mm[axis] + (np.arange(count) - (count - 1) / 2) * self.pitch_mm[axis]

    def size_mm(self, axis: int) -> float:
        return self.pixels[axis] * self.pitch_mm[axis]

    def with_pixels(self, columns: int, rows: int) -> "Detector":
        """The same panel, divided differently."""
        pitch = (self.size_mm(0) / columns, self.size_mm(1) / rows)
        return Detector((columns, rows), pitch, self.centre_mm)

    def binned(self, pitch_mm: Array) -> "Detector":
        """With larger pixels, along each axis whose own are less than 80% of that."""
        columns, rows = (
            max(round(self.size_mm(axis) / pitch), 1)
            if self.pitch_mm[axis] < 0.8 * pitch
            else self.pixels[axis]
            for axis, pitch in enumerate(pitch_mm.tolist())
        )
        return self.with_pixels(columns, rows)


@dataclass(frozen=True)
class View:
    """One projection's place on the circle. Offsets are along (u, v).

    `couch_mm` is how far its station's isocentre is from the geometry's, in LPS.
    """

    angle_deg: float
    source_to_isocentre_mm: float
    source_to_detector_mm: float
    detector_offset_mm: tuple[float, float] = (0.0, 0.0)
    source_offset_mm: tuple[float, float] = (0.0, 0.0)
    couch_mm: Triple = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Arc:
    """The part of the circle that the views cover. It leaves out their widest gap."""

    start_deg: float
    span_deg: float  # from the first view to the last
    usual_gap_deg: float
    is_even: bool

    @property
    def length_deg(self) -> float:
        return self.span_deg + self.usual_gap_deg


@dataclass(frozen=True)
class Geometry:
    views: tuple[View, ...]
    detector: Detector
    isocentre_mm: Triple = (0.0, 0.0, 0.0)
    patient_position: str = "HFS"

    @property
    def angles_deg(self) -> Array:
        return np.array([view.angle_deg for view in self.views])

    @property
    def source_to_isocentre_mm(self) -> float:
        return float(np.mean([view.source_to_isocentre_mm for view in self.views]))

    @property
    def source_to_detector_mm(self) -> float:
        return float(np.mean([view.source_to_detector_mm for view in self.views]))

    @property
    def magnification(self) -> float:
        return self.source_to_detector_mm / self.source_to_isocentre_mm

    @property
    def station_views(self) -> list[Array]:
        """The indices of each station's views, from the feet to the head."""
        couches = sorted({view.couch_mm for view in self.views}, key=lambda mm: mm[::-1])
        return [np.flatnonzero([view.couch_mm == own for view in self.views]) for own in couches]

    def of_views(self, indices: Array) -> "Geometry":
        return replace(self, views=tuple(self.views[index] for index in indices))

    def centred_on(self, isocentre_mm: Triple) -> "Geometry":
        """The same rays, described from another isocentre."""
        shift = np.subtract(self.isocentre_mm, isocentre_mm)
        views = (replace(v, couch_mm=triple((shift + v.couch_mm).round(6) + 0)) for v in self.views)
        return replace(self, views=tuple(views), isocentre_mm=isocentre_mm)

    @property
    def _first_angles_deg(self) -> Array:
        return np.sort(self.angles_deg[self.station_views[0]] % 360)

    @property
    def gaps_deg(self) -> Array:
        """The angles between neighbouring views of the first station, once round the circle."""
        angles = self._first_angles_deg
        return np.diff(angles, append=angles[0] + 360)

    @property
    def arc(self) -> Arc:
        """Of the first station. `Scan.stations` gives each station's own."""
        gaps = self.gaps_deg
        start = self._first_angles_deg[(gaps.argmax() + 1) % len(gaps)]
        inner = np.sort(gaps)[:-1]
        usual = float(inner.sum() / max(len(inner), 1))
        is_even = bool(np.all(np.abs(inner - usual) <= EVEN_WITHIN * usual))
        return Arc(float(start), float(inner.sum()), usual, is_even)

    @property
    def offset_mm(self) -> Array:
        """How far the panel's middle is from the isocentre's shadow, on average, along (u, v)."""
        panel = np.mean([view.detector_offset_mm for view in self.views], axis=0)
        source = np.mean([view.source_offset_mm for view in self.views], axis=0)
        return np.asarray(panel + self.detector.centre_mm + source * (self.magnification - 1))

    def frames_mm(self) -> Array:
        """In LPS, shape (views, 4, 3): the source, pixel [0, 0], a step in u and a step in v."""
        x, v, z = np.array(ROOM_AXES[self.patient_position], dtype=float)
        first = np.array([self.detector.positions_mm(axis)[0] for axis in range(2)])
        frames = []
        for view in self.views:
            angle = np.radians(view.angle_deg)
            u, up = np.cos(angle) * x - np.sin(angle) * z, np.sin(angle) * x + np.cos(angle) * z
            plane = np.array([u, v])
            focus = np.add(self.isocentre_mm, view.couch_mm) + view.source_to_isocentre_mm * up
            source = focus + view.source_offset_mm @ plane
            pixel = (
                focus - view.source_to_detector_mm * up + (first + view.detector_offset_mm) @ plane
            )
            frames.append([source, pixel, *(plane * np.array(self.detector.pitch_mm)[:, None])])
        return np.array(frames)

    def frames_in(self, grid: Grid) -> Array:
        """The same, in a grid's voxel indices."""
        frames = self.frames_mm()
        frames[:, :2] -= grid.origin_mm
        return frames / np.array(grid.spacing_mm)


def on_detector(frame_mm: Array, x_mm: Array, y_mm: Array) -> tuple[Array, Array]:
    """The column that points of the x-y plane fall on in one view, and their magnification."""
    source, pixel, step = frame_mm[:3, :2]
    normal = np.array([-step[1], step[0]])
    dx, dy = x_mm - source[0], y_mm - source[1]
    scale = (pixel - source) @ normal / (dx * normal[0] + dy * normal[1])
    along = scale * (dx * step[0] + dy * step[1]) + (source - pixel) @ step
    return along / (step @ step), scale


@dataclass(frozen=True)
class Noise:
    """`gaussian` has a deviation relative to each line integral; `poisson` counts photons."""

    model: Literal["gaussian", "poisson"] = "gaussian"
    relative: float = 0.03
    photons: float = 10000.0

    def drawn_onto(self, projections: Array, rng: np.random.Generator) -> Array:
        if self.model == "poisson":
            counts = rng.poisson(self.photons * np.exp(-projections.astype(float)))
            return np.log(self.photons / np.maximum(counts, 0.5)).astype(np.float32)
        relative = self.relative * rng.standard_normal(projections.shape, dtype=np.float32)
        return projections * (1 + relative)

    def variance(self, projections: Array) -> Array:
        if self.model == "poisson":
            return np.exp(np.minimum(projections, math.log(self.photons))) / self.photons
        return (self.relative * projections) ** 2


@dataclass(frozen=True, eq=False)
class Scan:
    """Line integrals, shape (views, u, v), with their geometry.

    A simulated patient ends where their CT ends, which `length_mm` (a range of z) and
    `source_field` record. `source_digest` identifies that CT; `identity` has its DICOM attributes.
    `air` is the open beam's intensity on the panel, shape (u, v), in any unit, where it is known.
    `variance` is each ray's own. It is worked out for a fit, and then counts in place of `noise`.
    `scatter_doubt` is what each ray would gain if the scatter were one deviation larger.
    """

    projections: Array
    geometry: Geometry
    noise: Noise | None = None
    water_per_mm: float = WATER_PER_MM
    simulated: bool = False
    length_mm: tuple[float, float] | None = None
    source_digest: str | None = None
    identity: dict[str, str] = field(default_factory=dict)
    source_field: FieldOfView | None = None
    is_corrected: bool = False
    air: Array | None = None
    variance: Array | None = None
    scatter_doubt: Array | None = None

    def of_views(self, indices: Array) -> "Scan":
        rays = {name: getattr(self, name) for name in ("projections", "variance", "scatter_doubt")}
        kept = {name: values[indices] for name, values in rays.items() if values is not None}
        return replace(self, geometry=self.geometry.of_views(indices), **kept)

    def with_more_noise(self, rng: np.random.Generator) -> Array:
        """The projections, with their own noise drawn onto them once more."""
        if self.variance is None:
            return (self.noise or Noise()).drawn_onto(self.projections, rng)
        normal = rng.standard_normal(self.projections.shape, dtype=np.float32)
        return np.asarray(self.projections + np.sqrt(self.variance) * normal)

    def stations(self) -> list["Scan"]:
        """Each as a scan about its own isocentre."""
        found = []
        for station in map(self.of_views, self.geometry.station_views):
            own = triple(np.add(station.geometry.isocentre_mm, station.geometry.views[0].couch_mm))
            found.append(replace(station, geometry=station.geometry.centred_on(own)))
        return found

    @property
    def field_of_view(self) -> FieldOfView:
        """The circle that every station sweeps or, if that is smaller, what the CT showed."""
        geometry = self.geometry
        reach_mm = geometry.detector.size_mm(0) / 2 + abs(geometry.offset_mm[0])
        fan = np.arctan(reach_mm / geometry.source_to_detector_mm)
        aside_mm = max(math.hypot(*view.couch_mm[:2]) for view in geometry.views)
        swept = FieldOfView(
            geometry.isocentre_mm[:2],
            radius_mm=float(geometry.source_to_isocentre_mm * np.sin(fan)) - aside_mm,
        )
        source = self.source_field
        return source if source and min(source.half_width_mm) < swept.radius_mm else swept


def joined(stations: Sequence[Scan]) -> Scan:
    """One scan, about the middle of the stations. They must have the same panel and position."""
    if len(stations) == 1:
        return stations[0]
    middle = triple(np.mean([own.geometry.isocentre_mm for own in stations], axis=0))
    geometries = [own.geometry.centred_on(middle) for own in stations]
    geometry = replace(geometries[0], views=tuple(v for own in geometries for v in own.views))
    projections = np.concatenate([own.projections for own in stations])
    return replace(stations[0], projections=projections, geometry=geometry)


def relative_attenuation(hu: Array) -> Array:
    """Attenuation as a multiple of water's."""
    relative = np.divide(hu, -AIR_HU, dtype=np.float32)
    relative += 1
    return np.maximum(relative, 0, out=relative)


def hounsfield(relative: Array) -> Array:
    return (1 - relative) * np.float32(AIR_HU)
