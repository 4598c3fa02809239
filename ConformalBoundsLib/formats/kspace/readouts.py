"""A scanner's readouts, sorted into k-space and placed in the patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.dicom.identity import valid_part
from ConformalBoundsLib.formats.kspace.arrays import check_size
from ConformalBoundsLib.mri.scanner.fourier import to_image, with_rows
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.volume import Array, Grid, triple

SAME_PLACE_MM, SAME_DIRECTION = 0.1, 1e-3


@dataclass(frozen=True, eq=False)
class Readout:
    """`samples` is (coils, samples). `first` is the first one's place from the centre of k-space.

    That place is along the readout, the lines and the partitions. The columns of `axes` are the LPS
    directions in which the image runs along these three, or zeros. `image` tells apart the echoes,
    repetitions and the like.
    """

    samples: Array
    first: tuple[int, int, int]
    slice: int
    image: tuple[int, ...]
    centre_mm: Array
    axes: Array


@dataclass(frozen=True)
class Space:
    """Along the readout, the lines and the partitions. What is shown has no oversampling."""

    matrix: Sequence[int]
    encoded_mm: Sequence[float]
    shown_mm: Sequence[float]


def not_cartesian(path: Path) -> UserError:
    return UserError(
        f"{path} is a radial, spiral or echo-planar scan. Only plain Cartesian scans can be read."
    )


def assembled(
    readouts: Sequence[Readout], space: Space, identity: Mapping[str, str], path: Path
) -> Subject:
    """A 3D scan is cut into slices along its readout, which leaves both sampled axes in plane."""
    if not readouts:
        raise UserError(f"{path} has no imaging readouts. Export the scan itself, not its set-up.")
    if len({one.image for one in readouts}) > 1:
        raise UserError(
            f"{path} has several echoes, frames or repetitions. Export one image of each slice."
        )
    if not all(size > 0 for size in (*space.encoded_mm, *space.shown_mm)):
        raise UserError(f"{path} gives no field of view. Export it again, with its header.")
    firsts = _slices_in_order(readouts, path)
    kspace = _sorted(readouts, [one.slice for one in firsts], space, path)
    counts = np.array([kspace.shape[axis] for axis in (3, 4, 1)])
    pixel_mm = np.divide(space.encoded_mm, counts)
    shown = np.clip(np.rint(np.divide(space.shown_mm, pixel_mm)), 1, counts).astype(int)
    kspace = with_rows(kspace.reshape(-1, *kspace.shape[2:]), shown[0])
    before = counts // 2 - (counts - shown) // 2  # the pixels before the centre of the field
    if counts[2] == 1:
        order = [1, 0, 2]
        shown[2], pixel_mm[2] = len(firsts), _slice_step_mm(firsts, path) or pixel_mm[2]
    elif len(firsts) == 1:
        order, kspace = [1, 2, 0], to_image(kspace, (2,)).transpose(2, 1, 0, 3)
    else:
        raise UserError(f"{path} has several 3D slabs. Export one of them.")
    data, known = np.ascontiguousarray(kspace, np.complex64), valid_part(identity)
    shape, axes = tuple(shown[order].tolist()), firsts[0].axes
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        return Subject(data, Grid(shape, triple(pixel_mm[order]), (0, 0, 0)), identity=known)
    corner_mm = firsts[0].centre_mm - axes @ (before * pixel_mm)
    return Subject.placed(data, shape, (axes * pixel_mm)[:, order], corner_mm, known)


def _slices_in_order(readouts: Sequence[Readout], path: Path) -> list[Readout]:
    """A readout of each slice, in order of position. A scanner numbers them as it measures them."""
    firsts = list({one.slice: one for one in readouts}.values())
    axes = firsts[0].axes
    if any(np.abs(one.axes - axes).max() > SAME_DIRECTION for one in firsts):
        raise UserError(f"{path} has slices that are not parallel. Export one stack of slices.")
    return sorted(firsts, key=lambda one: (float(one.centre_mm @ axes[:, 2]), one.slice))


def _slice_step_mm(firsts: Sequence[Readout], path: Path) -> float | None:
    normal = firsts[0].axes[:, 2]
    if len(firsts) == 1 or not normal.any():
        return None
    steps = np.diff([one.centre_mm for one in firsts], axis=0)
    step_mm = float(steps.mean(axis=0) @ normal)
    if step_mm < SAME_PLACE_MM or np.abs(steps - step_mm * normal).max() > SAME_PLACE_MM:
        raise UserError(f"{path} has slices that are not evenly stacked. Export one whole stack.")
    return step_mm


def _sorted(readouts: Sequence[Readout], slices: list[int], space: Space, path: Path) -> Array:
    """(slices, partitions, coils, samples, lines). A line that was measured again is averaged."""
    starts = np.array([one.first for one in readouts])
    ends = starts + [(one.samples.shape[1], 1, 1) for one in readouts]
    needed = np.maximum(-2 * starts.min(axis=0), 2 * ends.max(axis=0) - 1)
    rows, lines, partitions = np.maximum(needed, space.matrix).tolist()
    shape = len(slices), partitions, len(readouts[0].samples), rows, lines
    check_size(shape, path)
    kspace = np.zeros(shape, np.complex64)
    times = np.zeros((*shape[:2], 1, rows, lines), np.float32)
    for one, (row, line, partition) in zip(
        readouts, starts + np.array([rows, lines, partitions]) // 2, strict=True
    ):
        at = np.s_[slices.index(one.slice), partition, :, row : row + one.samples.shape[1], line]
        kspace[at] += one.samples
        times[at] += 1
    kspace /= np.maximum(times, 1)
    return kspace
