"""The operations that a fit needs from the CPU or a GPU. The fit is written once, using these.

Volumes have the shape (samples, x, y, z), and `views` the shape (samples, views in a step).
"""

from collections.abc import Sequence
from typing import Any, Protocol

from ConformalBoundsLib.convolution import Layer
from ConformalBoundsLib.ct.geometry import Geometry
from ConformalBoundsLib.volume import Array, Grid

Tensor = Any  # a NumPy array on the CPU, a torch tensor on a GPU
ROUNDING = 0.01  # r in the network's output, (t + √(t² + r)) / 2


class ProjectorPair(Protocol):
    def forward(self, volumes: Tensor, views: Tensor) -> Tensor:
        """Line integrals, shape (samples, views, u, v)."""

    def add_adjoint(self, projections: Tensor, views: Tensor, volumes: Tensor) -> None: ...


class Backend(Protocol):
    name: str  # as torch would call the device

    def put(self, values: Array) -> Tensor:
        """A contiguous copy on the device."""

    def get(self, values: Tensor) -> Array: ...

    def zeros(self, shape: Sequence[int]) -> Tensor: ...

    def samples_at_once(self, bytes_each: int) -> int: ...

    def projector(self, geometry: Geometry, grid: Grid, group: int) -> ProjectorPair: ...

    def product(self, matrix: Tensor, stack: Tensor) -> Tensor:
        """(m, k) times each of (count, k, n)."""

    def filtered_residual(
        self, projected: Tensor, measured: Tensor, weights: Tensor, ramp: Tensor, views: Tensor
    ) -> Tensor:
        """W R W (Ax − p). `measured` and `weights` hold all the views."""

    def add_variation_gradient(
        self, volumes: Tensor, weight: float, rounding: float, gradient: Tensor
    ) -> None:
        """Of weight · Σ √(|∇x|² + rounding²), with forward differences."""

    def add_where_below(
        self, volumes: Tensor, limit: float, pull: Tensor, gradient: Tensor
    ) -> None:
        """Add `pull`, shape (x, y), to the gradient of every voxel below the limit."""

    def adam_step(self, state: Sequence[Tensor], settings: Sequence[float]) -> None:
        """`state` is the values, their gradient, which is cleared, and its two moments, all flat.

        `settings` is the bias-corrected rate, the two decay factors and the values' lower limit.
        """

    def network(self, levels: Sequence[Tensor], weights: Tensor) -> Tensor:
        """The MLP of `naf_field`, on three levels of shape (2, voxels)."""

    def network_gradient(
        self, levels: Sequence[Tensor], weights: Tensor, output: Tensor, slope: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From the output's gradient, that of the levels, (3, 2, voxels), and of the weights."""

    def refined(self, image: Tensor, layers: Sequence[Layer]) -> Tensor:
        """As `convolution.refined`."""
