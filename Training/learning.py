"""Fit a `UNet` to examples that are drawn at random, on a GPU if there is one."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.unet import UNet
from ConformalBoundsLib.volume import Array

RATE, DECAY, WARMING_STEPS = 2.5e-3, 0.05, 50
Made = TypeVar("Made")
Draw = Callable[[np.random.Generator], Sequence[Array]]
"""One example: a stack of inputs, then what the loss takes after their outputs."""


class Network(nn.Module):
    """Each layer is made when it is first used, as a matrix for Muon."""

    def __init__(self, design: UNet) -> None:
        super().__init__()
        self.design, self.matrices, self.biases = design, nn.ParameterList(), nn.ParameterList()
        self.sides: dict[str, int] = {}
        self(torch.zeros(1, *[2 ** len(design.levels)] * 3, design.inputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.design(x, self)

    def mix(self, name: str, x: Tensor, width: int) -> Tensor:
        return functional.linear(x, *self._weights(name, 1, x.shape[-1], width))

    def refine(self, names: list[str], x: Tensor) -> Tensor:
        for first, second in zip(names[::2], names[1::2], strict=True):
            x = x + self._convolved(second, self._convolved(first, x, padding=1).relu(), padding=0)
        return x

    def _convolved(self, name: str, x: Tensor, padding: int) -> Tensor:
        matrix, bias = self._weights(name, 2, x.shape[-1], x.shape[-1])
        kernel = matrix.view(len(bias), 2, 2, 2, -1).movedim(-1, 1)
        return functional.conv3d(x.movedim(-1, 1), kernel, bias, padding=padding).movedim(1, -1)

    def _weights(self, name: str, side: int, inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
        if name not in self.sides:
            self.sides[name], taps = side, side**3 * inputs
            gain = 0.1 if name.endswith("out") else 1
            self.matrices.append(torch.randn(outputs, taps) * gain / taps**0.5)
            self.biases.append(torch.zeros(outputs))
        index = list(self.sides).index(name)
        return self.matrices[index], self.biases[index]

    def arrays(self) -> dict[str, Array]:
        """The weights as `unet.Trained` takes them."""
        arrays = {}
        for (name, side), matrix, bias in zip(
            self.sides.items(), self.matrices, self.biases, strict=True
        ):
            arrays[name], arrays[f"{name}.bias"] = (
                own.detach().half().cpu().numpy()
                for own in (matrix.T.reshape(side, side, side, -1, len(bias)), bias)
            )
        return arrays

    def save(self, path: Path, seen: Iterable[Image]) -> None:
        digests = np.array([ct.volume.digest() for ct in seen], "S")
        np.savez(path, allow_pickle=False, patients=digests, **self.arrays())


class Learner:
    def __init__(self, design: UNet, loss: Callable[..., Tensor], device: str) -> None:
        torch.manual_seed(0)
        self.network, self._loss, self._device = Network(design).to(device), loss, device
        self._optimisers = [
            torch.optim.Muon(self.network.matrices, RATE, DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(self.network.biases, RATE),
        ]

    def learn(self, batch: Sequence[Tensor], step: int, steps: int) -> Tensor:
        inputs, *wanted = (own.to(self._device, non_blocking=True).float() for own in batch)
        with torch.autocast(self._device, torch.bfloat16):
            outputs = self.network(inputs.flatten(0, 1))
        loss = self._loss(outputs.float(), *wanted)
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        share = min((step + 1) / WARMING_STEPS, 1.02 - step / steps)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = RATE * share
            optimiser.step()
        return loss.detach()


@dataclass(frozen=True)
class Examples(Dataset[Sequence[Array]]):
    """Each is seeded by its number, so the number of workers changes nothing."""

    draw: Draw
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sequence[Array]:
        return self.draw(np.random.default_rng(index))


def fit(
    design: UNet, loss: Callable[..., Tensor], draw: Draw, steps: int, batch: int, workers: int = 0
) -> Network:
    learner = Learner(design, loss, "cuda" if torch.cuda.is_available() else "cpu")
    batches = DataLoader(Examples(draw, steps * batch), batch, num_workers=workers)
    for step, own in enumerate(bar := tqdm(batches, mininterval=20)):
        bar.set_postfix(loss=learner.learn(own, step, steps).item(), refresh=False)
    return learner.network.cpu()


def on_all_cores(make: Callable[..., Made], *arguments: Sequence[Any]) -> list[Made]:
    """`map`, in a process for each core. Set NUMBA_NUM_THREADS to 1 for them."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(make, *arguments))
