"""Views from a slightly turned or tilted imager, redrawn as an upright panel would see them.

The source stays exactly where it was, so every ray keeps its path through the patient.
"""

from dataclasses import replace

import numpy as np
import scipy

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.volume import Array

LARGEST_TILT_DEG = 2.0


def tilt_matrix(out_of_plane_deg: float, in_plane_deg: float) -> Array:
    """From the gantry's axes to the imager's: back about x, then back about z, as in RTK."""
    angles = np.radians([out_of_plane_deg, in_plane_deg])
    (cos_x, cos_z), (sin_x, sin_z) = np.cos(angles), np.sin(angles)
    about_x = np.array([[1, 0, 0], [0, cos_x, sin_x], [0, -sin_x, cos_x]])
    about_z = np.array([[cos_z, sin_z, 0], [-sin_z, cos_z, 0], [0, 0, 1]])
    return np.asarray(about_z @ about_x)


def upright(scan: Scan, tilts_deg: Array) -> Scan:
    """`tilts_deg` has each view's angles out of the orbit's plane and in the panel's plane."""
    panel = scan.geometry.detector
    centre = np.array([*panel.centre_mm, 0])
    u, v = np.meshgrid(panel.positions_mm(0), panel.positions_mm(1), indexing="ij")
    pixels = np.stack([u, v, np.zeros_like(u)], axis=-1)
    views, values = [], np.empty_like(scan.projections)
    for view, tilt, old, new in zip(
        scan.geometry.views, tilts_deg, scan.projections, values, strict=True
    ):
        turn, near, far = (
            tilt_matrix(*tilt),
            view.source_to_isocentre_mm,
            view.source_to_detector_mm,
        )
        own_source = np.array([*view.source_offset_mm, near])
        own_origin = np.array([*view.detector_offset_mm, near - far])
        # The upright panel has its middle where the real one has it.
        source, origin = own_source @ turn, (own_origin + centre) @ turn - centre
        rays = (origin + pixels - source) @ turn.T
        hits = own_source - own_origin - far * rays / rays[..., 2:]
        indices = (hits - pixels[0, 0])[..., :2] / panel.pitch_mm
        scipy.ndimage.map_coordinates(
            old, np.moveaxis(indices, -1, 0), new, order=3, mode="nearest"
        )
        (source_u, source_v, height), (panel_u, panel_v, depth) = source.tolist(), origin.tolist()
        views.append(
            replace(
                view,
                source_to_isocentre_mm=height,
                source_to_detector_mm=height - depth,
                detector_offset_mm=(panel_u, panel_v),
                source_offset_mm=(source_u, source_v),
            )
        )
    return replace(scan, projections=values, geometry=replace(scan.geometry, views=tuple(views)))
