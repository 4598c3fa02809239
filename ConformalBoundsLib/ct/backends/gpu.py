"""An NVIDIA GPU as a `Backend`. Between `put` and `get`, nothing returns to the host."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ConformalBoundsLib.convolution import Layer
from ConformalBoundsLib.ct.backends import gpu_kernels
from ConformalBoundsLib.ct.backends.base import ROUNDING
from ConformalBoundsLib.ct.geometry import Geometry
from ConformalBoundsLib.volume import Array, Grid

BLOCK = 256
SHARE_OF_FREE_MEMORY = 0.7


def _paths(frames: Array, rays: Array) -> Array:
    """The table that `gpu_kernels` describes, from each column's ray in the x-y plane."""
    along_y = np.abs(rays[..., 0]) < np.abs(rays[..., 1])
    source = np.broadcast_to(frames[:, None, 0, :2], rays.shape)
    (start, side), (along, across) = (
        np.where(along_y[..., None], pair[..., ::-1], pair).transpose(2, 0, 1)
        for pair in (source, rays)
    )
    return np.stack(
        [along_y, side - start * across / along, across / along, -start / along, 1 / along], axis=-1
    )


class _Pair:
    def __init__(self, gpu: "Gpu", geometry: Geometry, grid: Grid, group: int) -> None:
        self._gpu, self._group = gpu, group
        self._pixels, self._shape = geometry.detector.pixels, grid.shape
        frames = geometry.frames_in(grid)
        u, v = (np.arange(count) for count in self._pixels)
        first = frames[:, 1] - frames[:, 0]
        rays = first[:, None, :2] + u[:, None] * frames[:, None, 2, :2]
        paths = _paths(frames, rays)
        flat_mm = np.linalg.norm(rays * grid.spacing_mm[:2], axis=-1)
        rise_mm = (first[:, 2:] + v * frames[:, 3, 2:]) * grid.spacing_mm[2]
        self._frames, self._paths, flat, rise = (
            gpu.put(table.astype(np.float32)) for table in (frames, paths, flat_mm, rise_mm)
        )
        self._lengths = torch.hypot(flat[..., None], rise[:, None]) * self._paths[..., 4:].abs()

    def forward(self, volumes: torch.Tensor, views: torch.Tensor) -> torch.Tensor:
        out = volumes.new_empty((*views.shape, *self._pixels))
        tables = self._frames, self._paths, self._lengths
        gpu_kernels.forward[self._gpu.launch(out)](
            volumes, *tables, views, out, *out.shape[1:], *self._shape, self._group, self._gpu.block
        )
        return out

    def add_adjoint(
        self, projections: torch.Tensor, views: torch.Tensor, volumes: torch.Tensor
    ) -> None:
        weighted = (projections * self._lengths[views]).contiguous()
        sizes = *weighted.shape[1:], *self._shape, self._group, self._gpu.block
        gpu_kernels.adjoint[self._gpu.launch(volumes)](
            weighted, self._frames, self._paths, views, volumes, *sizes
        )


class Gpu:
    """Under Triton's interpreter the device is torch's `cpu`, and a large block runs fastest."""

    def __init__(self, name: str, block: int = BLOCK) -> None:
        self.name, self.block = name, block
        if name.startswith("cuda:"):
            torch.cuda.set_device(name)  # Triton launches on the current device

    def launch(self, stack: torch.Tensor) -> tuple[int, int]:
        return math.ceil(stack[0].numel() / self.block), len(stack)

    def put(self, values: Array) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(values), device=self.name)

    def get(self, values: torch.Tensor) -> Array:
        return values.cpu().numpy()

    def zeros(self, shape: Sequence[int]) -> torch.Tensor:
        return torch.zeros(tuple(shape), device=self.name)

    def free_bytes(self) -> int:
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    def samples_at_once(self, bytes_each: int) -> int:
        return max(int(SHARE_OF_FREE_MEMORY * self.free_bytes() / bytes_each), 1)

    def projector(self, geometry: Geometry, grid: Grid, group: int) -> _Pair:
        return _Pair(self, geometry, grid, group)

    def product(self, matrix: torch.Tensor, stack: torch.Tensor) -> torch.Tensor:
        return (matrix @ stack).contiguous()

    def filtered_residual(
        self,
        projected: torch.Tensor,
        measured: torch.Tensor,
        weights: torch.Tensor,
        ramp: torch.Tensor,
        views: torch.Tensor,
    ) -> torch.Tensor:
        samples, own = torch.arange(len(views), device=self.name)[:, None], weights[views]
        return own * (ramp @ (own * (projected - measured[samples, views])))

    def add_variation_gradient(
        self, volumes: torch.Tensor, weight: float, rounding: float, gradient: torch.Tensor
    ) -> None:
        gpu_kernels.add_variation_gradient[self.launch(volumes)](
            volumes, gradient, weight, rounding, *volumes.shape[1:], self.block
        )

    def add_where_below(
        self, volumes: torch.Tensor, limit: float, pull: torch.Tensor, gradient: torch.Tensor
    ) -> None:
        gradient += (volumes < limit) * pull[..., None]

    def adam_step(self, state: Sequence[torch.Tensor], settings: Sequence[float]) -> None:
        gpu_kernels.adam_step[self.launch(state[0][None])](
            *state, *map(float, settings), len(state[0]), self.block
        )

    def network(self, levels: Sequence[torch.Tensor], weights: torch.Tensor) -> torch.Tensor:
        out = weights.new_empty(levels[0].shape[1])
        gpu_kernels.network[self.launch(out[None])](
            torch.cat(list(levels)), weights, out, ROUNDING, len(out), len(weights), self.block
        )
        return out

    def network_gradient(
        self,
        levels: Sequence[torch.Tensor],
        weights: torch.Tensor,
        output: torch.Tensor,
        slope: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        features, launch = torch.stack(list(levels)), self.launch(output[None])
        found = torch.empty_like(features), weights.new_empty((launch[0], *weights.shape))
        gpu_kernels.network_gradient[launch](
            features,
            weights,
            output,
            slope,
            *found,
            ROUNDING,
            len(output),
            len(weights),
            self.block,
        )
        return found[0], found[1].sum(dim=0)

    def refined(self, image: torch.Tensor, layers: Sequence[Layer]) -> torch.Tensor:
        weights = [(self.put(k.transpose(4, 3, 0, 1, 2)), self.put(bias)) for k, bias in layers]
        x = image.movedim(-1, 1)
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            for first, second in zip(weights[::2], weights[1::2], strict=True):
                x = x + torch.conv3d(torch.conv3d(x, *first, padding=1).relu(), *second)
        return x.movedim(1, -1)
