"""Read a DICOM spatial registration (REG), and move a volume by it."""

from itertools import product
from pathlib import Path

import numpy as np
import scipy

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.files import dicom_object, nested_items
from ConformalBoundsLib.volume import Array, Grid, Volume, triple


def read_registration(path: Path, from_frame: str, to_frame: str) -> Array:
    """The 4 × 4 matrix that takes points from one frame of reference to the other."""
    with dicom_object(path) as dataset:
        if dataset.Modality != "REG":
            raise UserError(f"{path} is a DICOM {dataset.Modality}. A registration must be a REG.")
        if "DeformableRegistrationSequence" in dataset:
            raise UserError(f"{path} is a deformable registration. Export a rigid one.")
        into_own = {str(dataset.FrameOfReferenceUID): np.eye(4)}
        for item in dataset.RegistrationSequence:
            matrix = np.eye(4)
            for step in nested_items(item, "MatrixRegistrationSequence", "MatrixSequence"):
                values = np.array(step.FrameOfReferenceTransformationMatrix, float)
                matrix = values.reshape(4, 4) @ matrix
            into_own[str(item.get("FrameOfReferenceUID"))] = matrix
    if not {from_frame, to_frame} <= set(into_own):
        raise UserError(
            f"{path} does not link the plan's frame of reference to the image's. "
            "Export the registration of this image to the planning CT."
        )
    if not all(_is_rigid(into_own[frame]) for frame in (from_frame, to_frame)):
        raise UserError(f"{path} scales, shears or mirrors. Export a rigid registration.")
    return np.asarray(np.linalg.inv(into_own[to_frame]) @ into_own[from_frame])


def _is_rigid(matrix: Array) -> bool:
    turn = matrix[:3, :3]
    is_shaped = np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1))
    return bool(
        is_shaped and np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) and np.linalg.det(turn) > 0
    )


def moved(volume: Volume, rigid: Array) -> Volume:
    """Zero beyond its grid. A shift alone moves the grid, and so blurs nothing."""
    grid, turn, shift = volume.grid, rigid[:3, :3], rigid[:3, 3]
    if np.allclose(turn, np.eye(3), atol=1e-6):
        origin = triple(grid.origin_mm + shift)
        return Volume(volume.values, Grid(grid.shape, grid.spacing_mm, origin))
    corners = np.array(list(product(*zip(grid.low_mm, grid.high_mm, strict=True)))) @ turn.T + shift
    new = Grid.covering(corners.min(axis=0), corners.max(axis=0), grid.spacing_mm)
    back = turn.T / np.array(grid.spacing_mm)[:, None]
    offset = back @ (new.origin_mm - shift) - np.divide(grid.origin_mm, grid.spacing_mm)
    values = scipy.ndimage.affine_transform(
        volume.values.astype(np.float32),
        back * new.spacing_mm,
        offset,
        new.shape,
        order=1,
        mode="grid-constant",
    )
    return Volume(values, new)
