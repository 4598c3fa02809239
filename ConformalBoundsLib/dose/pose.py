"""Where a beam stands in the patient, from the machine's angles (IEC 61217)."""

from dataclasses import dataclass, replace

import numpy as np

from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.volume import Array, Triple, triple

# The patient's left and head on the couch, whose y points to the gantry and whose z points up
PATIENT_POSITIONS = {
    "HFS": ((1, 0, 0), (0, 1, 0)),
    "HFP": ((-1, 0, 0), (0, 1, 0)),
    "FFS": ((-1, 0, 0), (0, -1, 0)),
    "FFP": ((1, 0, 0), (0, -1, 0)),
    "HFDL": ((0, 0, -1), (0, 1, 0)),
    "HFDR": ((0, 0, 1), (0, 1, 0)),
    "FFDL": ((0, 0, -1), (0, -1, 0)),
    "FFDR": ((0, 0, 1), (0, -1, 0)),
}


@dataclass(frozen=True)
class Pose:
    """Head first and supine, the source is in front at gantry 0°, and on the left at 90°.

    u and v are the collimator's X and Y in the plane of the isocentre. With all angles at zero,
    u runs to that patient's left and v to their head. `turn` is the rotation that a registration
    adds, by rows.
    """

    gantry_deg: float
    isocentre_mm: Triple
    collimator_deg: float = 0.0
    couch_deg: float = 0.0
    patient_position: str = "HFS"
    source_axis_mm: float = 1000.0
    turn: tuple[Triple, ...] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))

    @cached_property
    def axes(self) -> Array:
        """Unit vectors along u, along v, and from the source to the isocentre, as rows in LPS."""
        cos, sin = np.cos(np.radians(self.gantry_deg)), np.sin(np.radians(self.gantry_deg))
        gantry = np.array([[cos, 0, -sin], [0, 1, 0], [-sin, 0, -cos]])
        on_couch = _about_z(self.collimator_deg) @ gantry @ _about_z(self.couch_deg).T
        left, head = PATIENT_POSITIONS[self.patient_position]
        patient = np.array(self.turn) @ np.array([left, np.cross(head, left), head])
        return np.asarray(on_couch @ patient.T)

    @property
    def source_mm(self) -> Array:
        return np.asarray(self.isocentre_mm - self.source_axis_mm * self.axes[2])

    def view(self, points_mm: Array) -> tuple[Array, Array, Array]:
        """u, v and the distance from the source along the axis, for points of shape (3, n)."""
        offsets = points_mm - np.array(self.isocentre_mm, np.float32)[:, None]
        u, v, beyond = self.axes.astype(np.float32) @ offsets
        distance = beyond + np.float32(self.source_axis_mm)
        scale = np.float32(self.source_axis_mm) / distance
        return u * scale, v * scale, distance

    def moved(self, rigid: Array) -> "Pose":
        """In another frame of reference. `rigid` is the 4 × 4 matrix that takes points there."""
        return replace(
            self,
            isocentre_mm=triple(rigid[:3] @ (*self.isocentre_mm, 1)),
            turn=tuple(map(triple, rigid[:3, :3] @ self.turn)),
        )


def _about_z(degrees: float) -> Array:
    """The axes, as rows, of a frame that is turned anticlockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
