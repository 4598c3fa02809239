"""What a reconstruction minimises, and the optimiser that does it.

    ½ mean over views of (Ax − p)ᵀ W R W (Ax − p)  +  λ · TV(x)

x is attenuation relative to water. W weights each ray by its noise. R is a ramp filter, which
lets fine detail converge as fast as coarse; it levels off where noise would outweigh detail.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy import ndimage
from threadpoolctl import threadpool_limits

from ConformalBoundsLib.ct import fit_kernels
from ConformalBoundsLib.ct.geometry import Noise, Scan
from ConformalBoundsLib.ct.projector import Projector
from ConformalBoundsLib.ct.ramp import ramp_matrix
from ConformalBoundsLib.volume import Array, Grid

VIEWS_PER_STEP = 5
SMOOTHING_AT_3_MM = 0.03  # λ, for 50 views
STEPS_SHARING_MAGNIFICATION = 4
VARIANCE_FLOOR = 0.03**2  # stands for the model's own error; rays through air have no other
UNIT_WEIGHT_VARIANCE = 0.125**2
RAMP_AT_ZERO = 0.005
VARIATION_ROUNDING = 0.01  # 10 HU


@contextmanager
def matrix_products_on_one_thread() -> Iterator[None]:
    """Their sums depend on the number of threads, and one seed must give one result."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)


class Objective:
    """Gives the gradient on a few views at a time, spread round the circle."""

    def __init__(self, scan: Scan, grid: Grid, ramp_top: float, rng: np.random.Generator) -> None:
        magnification = scan.geometry.magnification
        across_mm, along_mm = min(grid.spacing_mm[:2]), grid.spacing_mm[2]
        scan = scan.binned((across_mm * magnification, along_mm * magnification))
        geometry = scan.geometry
        self._projector = Projector(geometry, grid, STEPS_SHARING_MAGNIFICATION)
        self._measured = scan.projections / np.float32(scan.water_per_mm)
        expected = ndimage.uniform_filter(scan.projections, (1, 3, 3))
        variance = (scan.noise or Noise()).variance(expected) + VARIANCE_FLOOR
        self._weights = np.sqrt(UNIT_WEIGHT_VARIANCE / variance).astype(np.float32)
        # Scaled so that λ means the same for any pixel and voxel size.
        pixels_per_voxel = (
            np.array([across_mm, along_mm]) * magnification / geometry.detector.pitch_mm
        )
        ramp = ramp_matrix(
            geometry.detector.pixels[0],
            lambda f: np.minimum(f * pixels_per_voxel[0], ramp_top) + RAMP_AT_ZERO,
        )
        self._ramp = torch.from_numpy(ramp / np.float32(pixels_per_voxel.prod() * across_mm**2))
        # Larger voxels average more rays, and more views say more, so both need less of the prior.
        smoothing = SMOOTHING_AT_3_MM * (3 / float(np.mean(grid.spacing_mm))) ** 1.5
        self._smoothing = np.float32(smoothing * math.sqrt(50 / len(geometry.views)))
        self._scratch = np.empty(grid.shape, np.float32)
        self._batches = _batches(geometry.angles_deg, rng)

    def add_gradient(self, volume: Array, gradient: Array) -> None:
        views = next(self._batches)
        weights = self._weights[views]
        residual = weights * (self._projector.forward(volume, views) - self._measured[views])
        filtered = (self._ramp @ torch.from_numpy(residual)).numpy()
        self._projector.adjoint(weights * filtered / len(views), views, add_to=gradient)
        fit_kernels.add_variation_gradient(
            volume, self._smoothing, np.float32(VARIATION_ROUNDING), self._scratch, gradient
        )


def _batches(angles_deg: Array, rng: np.random.Generator) -> Iterator[Array]:
    # Opposite views see nearly the same rays, so batches are spread over half the circle.
    order = np.argsort(angles_deg % 180, kind="stable")
    count = math.ceil(len(order) / VIEWS_PER_STEP)
    while True:
        for first in rng.permutation(count):
            yield order[first::count]


class Adam:
    """Kingma and Ba's optimiser, in place on one contiguous array, with a lower limit."""

    def __init__(self, values: Array, decay: tuple[float, float], floor: float = -1e30) -> None:
        self._values = values.reshape(-1)
        self._mean, self._square = np.zeros_like(self._values), np.zeros_like(self._values)
        self._decay, self._floor, self._steps = decay, floor, 0

    def step(self, gradient: Array, rate: float) -> None:
        """Move against the gradient, and clear it."""
        self._steps += 1
        first, second = (1 - keep**self._steps for keep in self._decay)
        settings = np.array(
            [rate * math.sqrt(second) / first, *self._decay, self._floor], np.float32
        )
        fit_kernels.adam_step(
            self._values, gradient.reshape(-1), self._mean, self._square, settings
        )
