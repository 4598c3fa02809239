"""A photon treatment plan, as an RTPLAN states it.

Lengths are in the collimator's frame, projected to the plane of the isocentre.
"""

from dataclasses import dataclass, replace
from typing import Literal

from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.volume import Array, Triple, triple

WIDE_OPEN_MM = (-200.0, 200.0)


@dataclass(frozen=True, eq=False)
class Mlc:
    """One layer of leaves that travel along X or Y. n pairs have n + 1 rising boundaries."""

    travel: Literal["X", "Y"]
    boundaries_mm: Array


@dataclass(frozen=True, eq=False)
class Block:
    """A polygon of shape (n, 2). An aperture shields what is outside it, not what is inside."""

    outline_mm: Array
    is_aperture: bool
    transmission: float | None = None


@dataclass(frozen=True)
class Wedge:
    """At orientation 0° the thin edge points to +Y, and at 90° to −X.

    `factor` is the plan's own ratio of wedged to open dose on the axis, if it states one.
    A virtual wedge is Siemens's dynamic one, which keeps the dose on the axis.
    """

    kind: Literal["physical", "motorised", "dynamic", "virtual"]
    angle_deg: float
    orientation_deg: float
    factor: float | None = None
    name: str = ""


@dataclass(frozen=True)
class StatedDose:
    point_mm: Triple
    gy: float


@dataclass(frozen=True, eq=False)
class ControlPoint:
    """The machine after `meterset_mu` of one fraction. It moves evenly to the next control point.

    `leaves_mm` has an array of shape (2, pairs) for each of the beam's MLCs: the lower bank's
    tips, then the upper's. A static segment is two control points that differ only in meterset.
    """

    pose: Pose
    meterset_mu: float
    jaws_x_mm: tuple[float, float] = WIDE_OPEN_MM
    jaws_y_mm: tuple[float, float] = WIDE_OPEN_MM
    leaves_mm: tuple[Array, ...] = ()
    wedge_in: bool = True


@dataclass(frozen=True, eq=False)
class Beam:
    """Between control points, each angle turns the shorter way.

    `stated_dose` is the plan's own dose of one fraction at a point. `is_split_stated` is false if
    the plan does not say how the meterset is split between a motorised wedge and the open field.
    """

    name: str
    energy_mv: float
    fractions: int
    control_points: tuple[ControlPoint, ...]
    mlcs: tuple[Mlc, ...] = ()
    blocks: tuple[Block, ...] = ()
    wedge: Wedge | None = None
    flattened: bool = True
    tray_factor: float = 1.0
    stated_dose: StatedDose | None = None
    is_split_stated: bool = True
    fraction_group: int = 1

    @property
    def meterset_mu(self) -> float:
        """For one fraction."""
        return self.control_points[-1].meterset_mu

    @property
    def is_arc(self) -> bool:
        return len({point.pose.gantry_deg for point in self.control_points}) > 1


@dataclass(frozen=True, eq=False)
class Plan:
    """The beams that give dose. Setup beams are not among them."""

    label: str
    beams: tuple[Beam, ...]
    prescription_gy: float | None = None

    @property
    def fractions_by_group(self) -> list[int]:
        """Nothing says whether several groups are given in the same sessions."""
        return list({beam.fraction_group: beam.fractions for beam in self.beams}.values())

    def moved(self, rigid: Array) -> "Plan":
        """In another frame of reference. `rigid` is the 4 × 4 matrix that takes points there."""

        def moved(beam: Beam) -> Beam:
            points = (replace(point, pose=point.pose.moved(rigid)) for point in beam.control_points)
            stated = beam.stated_dose
            stated = stated and replace(stated, point_mm=triple(rigid[:3] @ (*stated.point_mm, 1)))
            return replace(beam, control_points=tuple(points), stated_dose=stated)

        return replace(self, beams=tuple(map(moved, self.beams)))
