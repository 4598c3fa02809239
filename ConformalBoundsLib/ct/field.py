"""The neural part of the attenuation field: multiresolution feature grids and a small MLP.

It is only ever evaluated at a lattice's voxel centres. Interpolating a grid there is three small
matrix products, where sampling along rays would be millions of scattered reads.
"""

import math

import numpy as np
import torch
from torch.nn import functional

from ConformalBoundsLib.volume import resampling_weights

LEVELS = 3
FEATURES = 2
HIDDEN = 16


def _interpolation(old: int, new: int) -> torch.Tensor:
    nodes, points = np.linspace(0, 1, old), np.linspace(0, 1, new)
    return torch.from_numpy(resampling_weights(nodes, 1 / (old - 1), points, 1 / max(new - 1, 1)))


class Field:
    """Maps a lattice to attenuation relative to water. Each level is half as fine as the last."""

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        def parameter(size: tuple[int, ...], spread: float, mean: float = 0) -> torch.Tensor:
            return torch.tensor(
                rng.normal(mean, spread, size), dtype=torch.float32, requires_grad=True
            )

        self._shape = shape
        coarser = [[max(math.ceil(n / 2**level), 2) for n in shape] for level in range(1, LEVELS)]
        self._interpolations = [list(map(_interpolation, size, shape)) for size in coarser]
        self.grids = [parameter((FEATURES, *size), 0.01) for size in (shape, *coarser)]
        self.weights = [
            parameter((HIDDEN, LEVELS * FEATURES), 0.5),
            parameter((HIDDEN, 1), 0, mean=0.1),
            parameter((1, HIDDEN), 0.3),
            parameter((1, 1), 0),
        ]

    def __call__(self) -> torch.Tensor:
        levels = [self.grids[0].flatten(1)]
        for grid, (along_x, along_y, along_z) in zip(
            self.grids[1:], self._interpolations, strict=True
        ):
            levels.append((along_x @ (along_y @ (grid @ along_z.T)).flatten(2)).flatten(1))
        inner, inner_bias, outer, outer_bias = self.weights
        hidden = torch.addmm(inner_bias, inner, torch.cat(levels)).relu_()
        output = torch.addmm(outer_bias, outer, hidden)
        return functional.softplus(output, beta=8).reshape(self._shape)
