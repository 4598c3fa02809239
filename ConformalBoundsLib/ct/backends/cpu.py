"""The CPU as a `Backend`. No sum's order depends on the number of threads."""

from collections.abc import Sequence

import numba
import numpy as np

from ConformalBoundsLib.convolution import Layer, refined
from ConformalBoundsLib.ct.backends import field_kernels, fit_kernels
from ConformalBoundsLib.ct.geometry import Geometry
from ConformalBoundsLib.ct.projector import Projector
from ConformalBoundsLib.volume import Array, Grid


class _Pair:
    def __init__(self, projector: Projector) -> None:
        self._projector = projector

    def forward(self, volumes: Array, views: Array) -> Array:
        out = np.empty((*views.shape, *self._projector.geometry.detector.pixels), np.float32)
        for volume, own, projections in zip(volumes, views, out, strict=True):
            self._projector.forward(volume, own, out=projections)
        return out

    def add_adjoint(self, projections: Array, views: Array, volumes: Array) -> None:
        for values, own, volume in zip(projections, views, volumes, strict=True):
            self._projector.adjoint(values, own, add_to=volume)


class Cpu:
    name = "cpu"

    def __init__(self) -> None:
        self._scratch: Array = np.empty((0, 0, 0), np.float32)

    def put(self, values: Array) -> Array:
        return np.array(values, order="C")

    def get(self, values: Array) -> Array:
        return values

    def zeros(self, shape: Sequence[int]) -> Array:
        return np.zeros(shape, np.float32)

    def samples_at_once(self, bytes_each: int) -> int:
        return 1  # one sample keeps every thread busy, and stays in the cache

    def projector(self, geometry: Geometry, grid: Grid, group: int) -> _Pair:
        return _Pair(Projector(geometry, grid, group))

    def product(self, matrix: Array, stack: Array) -> Array:
        out = np.empty((len(stack), len(matrix), stack.shape[2]), np.float32)
        fit_kernels.product(matrix, stack, out)
        return out

    def filtered_residual(
        self, projected: Array, measured: Array, weights: Array, ramp: Array, views: Array
    ) -> Array:
        out = np.empty_like(projected)
        for n, own in enumerate(views):
            fit_kernels.filtered_residual(projected[n], measured[n], weights, ramp, own, out[n])
        return out

    def add_variation_gradient(
        self, volumes: Array, weight: float, rounding: float, gradient: Array
    ) -> None:
        if self._scratch.shape != volumes.shape[1:]:
            self._scratch = np.empty(volumes.shape[1:], np.float32)
        for volume, out in zip(volumes, gradient, strict=True):
            fit_kernels.add_variation_gradient(
                volume, np.float32(weight), np.float32(rounding), self._scratch, out
            )

    def add_where_below(self, volumes: Array, limit: float, pull: Array, gradient: Array) -> None:
        for volume, out in zip(volumes, gradient, strict=True):
            fit_kernels.add_where_below(volume, np.float32(limit), pull, out)

    def adam_step(self, state: Sequence[Array], settings: Sequence[float]) -> None:
        fit_kernels.adam_step(*state, np.array(settings, np.float32))

    def network(self, levels: Sequence[Array], weights: Array) -> Array:
        out = np.empty(levels[0].shape[1], np.float32)
        field_kernels.network(*levels, weights, out)
        return out

    def network_gradient(
        self, levels: Sequence[Array], weights: Array, output: Array, slope: Array
    ) -> tuple[Array, Array]:
        of_levels = np.empty((len(levels), *levels[0].shape), np.float32)
        by_block = np.empty((-(-len(output) // field_kernels.BLOCK), *weights.shape), np.float32)
        field_kernels.network_gradient(*levels, weights, output, slope, of_levels, by_block)
        return of_levels, by_block.sum(axis=0)

    def refined(self, image: Array, layers: Sequence[Layer]) -> Array:
        return refined(image, layers, numba.get_num_threads())
