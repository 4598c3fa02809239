"""What a reconstruction minimises, and the optimiser that does it.

    ½ mean over views of (Ax − p)ᵀ W R W (Ax − p)  +  λ · TV(x)  +  c · Σ min(x, 0.6)

x is attenuation relative to water. W weights each ray by its noise. R is a ramp filter, which
lets fine detail converge as fast as coarse; it levels off where noise would outweigh detail.
It does not start from zero, or TV would pull whole organs' HU towards their surroundings'.
The last term clears the haze that few views leave in air, and that is missing from the patient.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ConformalBoundsLib.ct.backends.base import Backend, Tensor
from ConformalBoundsLib.ct.geometry import Noise, Scan
from ConformalBoundsLib.ct.reconstructors.ramp import ramp_matrix
from ConformalBoundsLib.ct.reconstructors.tuning import tuning_for
from ConformalBoundsLib.volume import Array, Grid, resampling_weights

STEPS_SHARING_MAGNIFICATION = 4
VIEWS_BINNED_AT_ONCE = 200
VARIANCE_FLOOR = 0.03**2  # stands for the model's own error; rays through air have no other
UNIT_WEIGHT_VARIANCE = 0.125**2
FINE_RAMP = (0.08, 0.23)  # R at zero frequency, and where it levels off
HAZE_BELOW, HAZE_OUTSIDE = 0.6, 3.5  # −400 HU; how much harder the pull is outside the field


class Objective:
    """Gives the gradient on a few views at a time, for a stack of samples of one scan."""

    def __init__(
        self, scan: Scan, grid: Grid, backend: Backend, ramp_range: tuple[float, float] = FINE_RAMP
    ) -> None:
        self.scan, self.grid, self.backend, self.tuning = scan, grid, backend, tuning_for(scan)
        old = scan.geometry.detector
        voxel_mm = np.array([min(grid.spacing_mm[:2]), grid.spacing_mm[2]])
        footprint_mm = voxel_mm * scan.geometry.magnification
        detector = old.binned(footprint_mm)
        self._geometry = replace(scan.geometry, detector=detector)
        self.projector = backend.projector(self._geometry, grid, STEPS_SHARING_MAGNIFICATION)
        binning = [
            resampling_weights(
                old.positions_mm(a), old.pitch_mm[a], detector.positions_mm(a), detector.pitch_mm[a]
            )
            for a in range(2)
        ]
        self._binning = _on_each_view(backend, binning, 1 / scan.water_per_mm)
        self.as_measured = self.measured([scan.projections])
        self._weights = self._variance(scan)
        self._weights += VARIANCE_FLOOR
        self._weights = UNIT_WEIGHT_VARIANCE / self._weights
        self._weights **= 0.5  # in steps, since a full scan's are large
        # Scaled so that λ means the same for any pixel and voxel size.
        pixels_per_voxel = footprint_mm / detector.pitch_mm
        ramp = ramp_matrix(
            detector.pixels[0],
            lambda f: np.minimum(ramp_range[0] + f * pixels_per_voxel[0], ramp_range[1]),
        )
        self._stations = scan.geometry.station_views
        views = min(map(len, self._stations))
        self.views = views  # of a station
        self.views_per_step = min(round(self.tuning.views_per_step), views)
        self.steps_a_pass = views / self.views_per_step
        self.ray_mm_a_voxel = float(pixels_per_voxel.prod() * voxel_mm[0])
        scale = self.ray_mm_a_voxel * voxel_mm[0] * self.views_per_step
        self._ramp = backend.put(ramp / np.float32(scale))
        # Larger voxels average more rays, and more views say more, so both need less of the prior.
        smoothing = self.tuning.smoothing * (3 / float(np.mean(grid.spacing_mm))) ** 1.5
        self._smoothing = smoothing * math.sqrt(50 / views)
        pull = self._smoothing * self.tuning.clearing * _haze_weights(scan, grid)
        self._pull = backend.put(pull.astype(np.float32))

    def _variance(self, scan: Scan) -> Tensor:
        """Of the panel's own pixels, at each of the fit's."""
        backend = self.backend
        if scan.variance is not None:
            binned = self.measured([scan.variance])[0]
            binned *= scan.water_per_mm
            return binned
        blur = _on_each_view(backend, list(map(_mean_of_three, self._pixels)), scan.water_per_mm)
        return backend.put((scan.noise or Noise()).variance(backend.get(blur(self.as_measured))[0]))

    def noise_variance(self) -> Tensor:
        """Of each ray's line integral."""
        return (UNIT_WEIGHT_VARIANCE / self._weights**2 - VARIANCE_FLOOR).clip(min=1e-5)

    @property
    def bytes_per_sample(self) -> int:
        """A volume, its gradient and two moments; its projections, and copies made in binning."""
        return 4 * (4 * math.prod(self.grid.shape) + 6 * math.prod(self.as_measured.shape))

    def measured(self, projections: Sequence[Array]) -> Tensor:
        """Each sample's line integrals, on pixels as large as the voxels, in mm of water."""
        stack = self.backend.zeros((len(projections), len(projections[0]), *self._pixels))
        for index, own in enumerate(projections):
            for first in range(0, len(own), VIEWS_BINNED_AT_ONCE):
                views = slice(first, first + VIEWS_BINNED_AT_ONCE)
                stack[index, views] = self._binning(self.backend.put(own[views])[None])[0]
        return stack

    @property
    def _pixels(self) -> tuple[int, int]:
        return self._geometry.detector.pixels

    def schedule(self, steps: int, rngs: Sequence[np.random.Generator]) -> Tensor:
        """The views of each step and sample. It goes to the device once, before the loop."""
        each = [self._station_schedule(views, steps, rngs) for views in self._stations]
        return self.backend.put(np.concatenate(each, axis=2))

    def _station_schedule(
        self, views: Array, steps: int, rngs: Sequence[np.random.Generator]
    ) -> Array:
        # Opposite views see nearly the same rays, so a step's are spread over half the circle.
        order = views[np.argsort(self._geometry.angles_deg[views] % 180, kind="stable")]
        offsets = np.arange(self.views_per_step) * len(order) // self.views_per_step
        count = math.ceil(len(order) / self.views_per_step)
        passes = range(math.ceil(steps / count))
        firsts = np.array([np.ravel([rng.permutation(count) for _ in passes]) for rng in rngs]).T
        return np.asarray(order[(firsts[:steps, :, None] + offsets) % len(order)])

    @cached_property
    def _every_view(self) -> Tensor:
        return self.backend.put(np.arange(len(self._geometry.views))[None])

    def projected(self, volume: Tensor) -> Tensor:
        return self.projector.forward(volume, self._every_view)

    def unexplained(self, volume: Tensor) -> Tensor:
        """Where the scan asks for more than a fit has, in units of what the prior can hold back."""
        gradient = self.backend.zeros(volume.shape)
        self.add_misfit_gradient(volume, self.as_measured, self._every_view, gradient)
        return gradient / -(self.steps_a_pass * self._smoothing)

    def coverage(self) -> Tensor:
        """How many views cross each voxel. A noisy ray counts for less than a clean one."""
        total = self.backend.zeros((1, *self.grid.shape))
        self.projector.add_adjoint(self._weights[None] ** 2, self._every_view, total)
        return total / self.ray_mm_a_voxel

    def add_misfit_gradient(
        self, volumes: Tensor, measured: Tensor, views: Tensor, gradient: Tensor
    ) -> None:
        projected = self.projector.forward(volumes, views)
        residual = self.backend.filtered_residual(
            projected, measured, self._weights, self._ramp, views
        )
        self.projector.add_adjoint(residual, views, gradient)

    def add_gradient(
        self, volumes: Tensor, measured: Tensor, views: Tensor, gradient: Tensor
    ) -> None:
        self.add_misfit_gradient(volumes, measured, views, gradient)
        self.backend.add_variation_gradient(
            volumes, self._smoothing, self.tuning.rounding, gradient
        )
        if self.tuning.clearing:
            self.backend.add_where_below(volumes, HAZE_BELOW, self._pull, gradient)

    def descend(
        self, volumes: Tensor, measured: Tensor, rates: Array, rngs: Sequence[np.random.Generator]
    ) -> None:
        """Improve free voxels in place, never below zero, with one step for each rate."""
        gradient = self.backend.zeros(volumes.shape)
        optimiser = Adam(self.backend, volumes, decay=(0.8, 0.9), floor=0)
        for rate, views in zip(rates.tolist(), self.schedule(len(rates), rngs), strict=True):
            self.add_gradient(volumes, measured, views, gradient)
            optimiser.step(gradient, rate)


def _haze_weights(scan: Scan, grid: Grid) -> Array:
    """Over x and y. They rise outside the field of view, where few views hold a voxel."""
    (x, y, _), middle = grid.mesh_mm(), scan.geometry.isocentre_mm
    swept_mm = replace(scan, source_field=None).field_of_view.radius_mm
    beyond_mm = np.hypot(x - middle[0], y - middle[1])[..., 0] - swept_mm
    return np.interp(beyond_mm, [0, 50], [1, HAZE_OUTSIDE])


def _mean_of_three(count: int) -> Array:
    near = np.abs(np.subtract.outer(np.arange(count), np.arange(count))) <= 1
    return np.asarray(near / near.sum(axis=1, keepdims=True), np.float32)


def _on_each_view(
    backend: Backend, matrices: list[Array], factor: float
) -> Callable[[Tensor], Tensor]:
    """Applies a matrix along u and one along v to a stack of one scan, and scales it."""
    along_u = backend.put(matrices[0] * np.float32(factor))
    along_v = backend.put(matrices[1].T)[None]

    def apply(stack: Tensor) -> Tensor:
        values = backend.product(along_u, stack[0])
        views, columns, rows = values.shape
        return backend.product(values.reshape(-1, rows), along_v).reshape(1, views, columns, -1)

    return apply


class Adam:
    """Kingma and Ba's optimiser, in place on one contiguous array, with a lower limit."""

    def __init__(
        self, backend: Backend, values: Tensor, decay: tuple[float, float], floor: float = -1e30
    ) -> None:
        self._backend, self._values = backend, values.reshape(-1)
        self._moments = [backend.zeros(self._values.shape) for _ in decay]
        self._decay, self._floor, self._steps = decay, floor, 0

    def step(self, gradient: Tensor, rate: float) -> None:
        """Move against the gradient, and clear it."""
        self._steps += 1
        first, second = (1 - keep**self._steps for keep in self._decay)
        self._backend.adam_step(
            [self._values, gradient.reshape(-1), *self._moments],
            [rate * math.sqrt(second) / first, *self._decay, self._floor],
        )
