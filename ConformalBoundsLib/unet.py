"""The design of the product's small networks: a U-Net of residual blocks.

Arrays are [batch, x, y, z, channel]. They may be numpy's or torch's, so that one definition serves
training, the CPU and a GPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ConformalBoundsLib.convolution import Layer, folded, refined, unfolded
from ConformalBoundsLib.volume import Array


class Layers(Protocol):
    def mix(self, name: str, x: Any, width: int) -> Any:
        """A layer on each voxel alone, with this many output channels."""

    def refine(self, names: list[str], x: Any) -> Any:
        """As `convolution.refined`."""


class Level(NamedTuple):
    """Its channels, and its blocks before and after the next level, whose voxels are doubled."""

    width: int
    before: int
    after: int = 0


@dataclass(frozen=True)
class UNet:
    levels: tuple[Level, ...]
    inputs: int
    outputs: int

    def __call__(self, x: Any, layers: Layers) -> Any:
        return layers.mix("out", self._from_level(0, x, layers), self.outputs)

    def _from_level(self, depth: int, x: Any, layers: Layers) -> Any:
        def blocks(name: str, count: int) -> list[str]:
            return [f"{name}{depth}.{n}.{part}" for n in range(count) for part in ("in", "out")]

        width, before, after = self.levels[depth]
        x = layers.refine(blocks("before", before), layers.mix(f"down{depth}", x, width))
        if depth + 1 == len(self.levels):
            return x
        wide = self._from_level(depth + 1, folded(x), layers)
        x = x + unfolded(layers.mix(f"up{depth}.out", wide, 8 * width))
        return layers.refine(blocks("after", after), x)


@dataclass(frozen=True, eq=False)
class Trained:
    """`Layers` with given weights. `put` and `blocks` are those of the device that runs them."""

    weights: dict[str, Array]
    put: Callable[[Array], Any] = np.asarray
    blocks: Callable[[Any, Sequence[Layer]], Any] = refined

    def mix(self, name: str, x: Any, width: int) -> Any:
        mixed = x.reshape(-1, x.shape[-1]) @ self.put(self.weights[name][0, 0, 0])
        mixed += self.put(self.weights[f"{name}.bias"])
        return mixed.reshape(*x.shape[:-1], width)

    def refine(self, names: list[str], x: Any) -> Any:
        return self.blocks(x, [(self.weights[n], self.weights[f"{n}.bias"]) for n in names])


@cache
def stored_weights(path: Path) -> dict[str, Array]:
    """Each layer's kernel under its name, and its bias under `name.bias`."""
    with np.load(path) as file:
        return {name: file[name].astype(np.float32) for name in file if name != "patients"}
