"""One image's plan, as a table of beams and a few sentences."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.anatomy.names import find_structure, target_names
from ConformalBoundsLib.anatomy.structures import BODY
from ConformalBoundsLib.dose.plan import Beam, Plan
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.plans.stored import load_plan
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.metrics.histogram import histogram
from ConformalBoundsLib.report.plan.openings import opening, size_mm, turn_deg
from ConformalBoundsLib.volume import Array, Volume
from ConformalBoundsLib.workflow.folders.result import Result

HOTTEST_CC, COVERED = 2.0, 0.95
NO_BEAMS = "This result does not hold its beams. To see them, bound the scan again."


@dataclass(frozen=True, eq=False)
class ShownPlan:
    """`is_own` says that it is the clinic's plan. Its prescription may then be unknown."""

    key: ImageKey
    plan: Plan
    is_own: bool
    prescription_gy: float | None
    dose_gy: Volume
    structures: dict[str, Volume]

    @property
    def title(self) -> str:
        whose = f"Your plan {self.plan.label}".strip() if self.is_own else "The reference plan"
        image = "the as-measured image" if self.key == Role.AS_MEASURED else f"sample {self.key}"
        return f"{whose}, on {image}"

    @property
    def isocentres_mm(self) -> list[tuple[float, ...]]:
        poses = (beam.control_points[0].pose for beam in self.plan.beams)
        return list(dict.fromkeys(tuple(round(mm, 1) for mm in p.isocentre_mm) for p in poses))

    @cached_property
    def _body(self) -> Volume:
        """A metric may add the clinic's own name for it, such as External."""
        name = BODY if BODY in self.structures else find_structure(BODY, self.structures, {})
        return self.structures[name or BODY]

    @cached_property
    def in_body_gy(self) -> Volume:
        """The stored dose reaches a little beyond the skin."""
        inside = self._body.resampled(self.dose_gy.grid, outside=0).values > 0.5
        return Volume(self.dose_gy.values * inside, self.dose_gy.grid)

    @cached_property
    def hottest_gy(self) -> float:
        """`Body:D2cc[Gy]`."""
        body_cc = self._body.values.sum() * self._body.grid.voxel_cc
        return histogram(BODY, self._body, self.dose_gy).dose_to_hottest(HOTTEST_CC / body_cc)

    @cached_property
    def hottest_mm(self) -> Array:
        """The hottest point of the largest piece of those 2 cc."""
        dose = self.in_body_gy
        pieces, _ = ndimage.label(dose.values >= min(self.hottest_gy, dose.values.max()))
        largest = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
        index = np.unravel_index((dose.values * largest).argmax(), dose.grid.shape)
        return np.asarray(dose.grid.origin_mm + np.multiply(index, dose.grid.spacing_mm))

    @property
    def middle_mm(self) -> Array:
        """Of the target, or else the isocentre."""
        for name in target_names(self.structures):
            if (target := self.structures[name]).values.any():
                return centre_mm(target.values, target.grid)
        return np.array(self.isocentres_mm[0])

    def lines(self) -> list[str]:
        fractions = " + ".join(map(str, self.plan.fractions_by_group))
        dose = f"{self.prescription_gy:g} Gy" if self.prescription_gy else "no stated prescription"
        coverage = list(map(self._coverage, target_names(self.structures)))
        return [
            f"{self.title}: {dose}, {fractions} fractions.",
            *([] if self.is_own else ["Each sample has its own plan. None is for treatment."]),
            f"Isocentre: {' and '.join(map(_point, self.isocentres_mm))}.",
            *(coverage or ["No structure is a target, so coverage is not shown."]),
            f"Hottest 2 cc of the body: {self._gy(self.hottest_gy)}, at {_point(self.hottest_mm)}.",
            "These are one image's values, on its own voxels. For an interval, name a metric.",
        ]

    def _gy(self, gy: float) -> str:
        share = f" ({gy / self.prescription_gy:.0%})" if self.prescription_gy else ""
        return f"{gy:.1f} Gy{share}"

    def _coverage(self, name: str) -> str:
        shares = self.structures[name].values
        # A clinic's target may go on beyond the image. The reference plan's ends where it does.
        is_cut = self.is_own and any(shares.take([0, -1], axis).any() for axis in range(3))
        try:
            dose = histogram(name, self.structures[name], self.dose_gy) if shares.any() else None
        except UserError:  # it reaches beyond the dose
            dose = None
        if dose is None or is_cut:
            return f"The image does not hold all of {name}, so its coverage is not shown."
        text = f"{name}: mean {self._gy(dose.mean_gy)}, D95% {self._gy(dose.dose_to_hottest(0.95))}"
        if self.prescription_gy:
            text += f", V95% {dose.share_receiving(COVERED * self.prescription_gy):.1%}"
        return f"Coverage of {text}."


def plan_of(result: Result, key: ImageKey) -> Plan | None:
    """None with no dose, with a dose from elsewhere, and in a result from before version 3."""
    path = result.shown.plan(key)
    return load_plan(path) if path.is_file() else None


def shown_plan(result: Result) -> ShownPlan | None:
    key, files, protocol = result.contoured[0], result.shown, result.calibration.protocol
    if protocol is None or (plan := plan_of(result, key)) is None:
        return None
    is_own, settings = result.case.own_plan is not None, protocol.dose
    own_gy = settings.given_prescription_gy or plan.prescription_gy
    dose, structures = read_dose(files.dose(key)).gy, read_shares(files.shares(key))
    prescription_gy = own_gy if is_own else settings.prescription_gy
    return ShownPlan(key, plan, is_own, prescription_gy, dose, structures)


def beam_columns(plan: Plan) -> dict[str, list[str]]:
    rows = [_row(number, beam) for number, beam in enumerate(plan.beams, start=1)]
    return {heading: [row[heading] for row in rows] for heading in rows[0]}


def _row(number: int, beam: Beam) -> dict[str, str]:
    pose, (x, y) = beam.control_points[0].pose, size_mm(opening(beam))
    return {
        "Beam": f"{number}: {beam.name}",
        "Gantry": _gantry(beam),
        "Collimator": _degrees(pose.collimator_deg),
        "Couch": _degrees(pose.couch_deg),
        "Field X × Y": f"{x / 10:.1f} × {y / 10:.1f} cm",
        "Energy": f"{beam.energy_mv:g} MV{'' if beam.flattened else ' FFF'}",
        "MU": f"{beam.fractions} × {beam.meterset_mu:.1f}",
        "Delivery": _delivery(beam),
    }


def _degrees(angle: float) -> str:
    return f"{round(angle, 1) % 360:g}°"


def _gantry(beam: Beam) -> str:
    angles = [point.pose.gantry_deg for point in beam.control_points]
    if not beam.is_arc:
        return _degrees(angles[0])
    way = "clockwise" if sum(turn_deg(*pair) for pair in pairwise(angles)) > 0 else "anticlockwise"
    return f"{_degrees(angles[0])} {way} to {_degrees(angles[-1])}"


def _delivery(beam: Beam) -> str:
    shapes = [
        np.concatenate([p.jaws_x_mm, p.jaws_y_mm, *map(np.ravel, p.leaves_mm)]).tobytes()
        for p in beam.control_points
    ]
    steps = zip(pairwise(beam.control_points), pairwise(shapes), strict=True)
    lit = [pair for (a, b), pair in steps if b.meterset_mu > a.meterset_mu]
    count = len(set(lit))
    kind = f"{count} segments" if count > 1 else "static"
    kind = "arc" if beam.is_arc else "sliding window" if any(a != b for a, b in lit) else kind
    wedge = [f"{beam.wedge.angle_deg:g}° {beam.wedge.kind} wedge"] if beam.wedge else []
    return ", ".join([kind, *wedge, *(["blocks"] if beam.blocks else [])])


def _point(mm: tuple[float, ...] | Array) -> str:
    return f"({', '.join(str(round(value)) for value in mm)}) mm in LPS"
