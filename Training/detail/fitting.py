"""Fit the detail network to patches of the examples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from ConformalBoundsLib.ct.reconstructors import detail
from ConformalBoundsLib.volume import Array
from Training.detail.examples import Example

PATCH, PATCHES_IN_A_STEP = (40, 40, 32), 3
RATE, DECAY = 2.5e-3, 0.05
LEAST_DEVIATION = 0.05  # in the network's unit; air would otherwise take all its attention


class Network(nn.Module):
    """`detail.forward`. Each layer is made when it is first used, as a matrix for Muon."""

    def __init__(self) -> None:
        super().__init__()
        self.matrices, self.biases = nn.ParameterList(), nn.ParameterList()
        self.sides: dict[str, int] = {}
        self(torch.zeros(1, 2, 2, 2, detail.INPUTS))

    def forward(self, x: Tensor) -> Tensor:
        return detail.forward(x, self._layer, self._refined)

    def _refined(self, names: list[str], x: Tensor) -> Tensor:
        for first, second in zip(names[::2], names[1::2], strict=True):
            inner = self._layer(first, x, detail.WIDTH, side=2, padding=1).relu()
            x = x + self._layer(second, inner, detail.WIDTH, side=2)
        return x

    def _layer(self, name: str, x: Tensor, width: int, side: int = 1, padding: int = 0) -> Tensor:
        if name not in self.sides:
            self.sides[name], taps = side, side**3 * x.shape[-1]
            gain = 0.1 if name.endswith("out") else 1
            self.matrices.append(torch.randn(width, taps) * gain / taps**0.5)
            self.biases.append(torch.zeros(width))
        index = list(self.sides).index(name)
        matrix, bias = self.matrices[index], self.biases[index]
        if side == 1:
            return functional.linear(x, matrix, bias)
        kernel = matrix.view(width, side, side, side, -1).movedim(-1, 1)
        return functional.conv3d(x.movedim(-1, 1), kernel, bias, padding=padding).movedim(1, -1)

    def arrays(self) -> dict[str, Array]:
        """The weights as `detail.restored` reads them."""
        arrays = {}
        for (name, side), matrix, bias in zip(
            self.sides.items(), self.matrices, self.biases, strict=True
        ):
            arrays[name] = matrix.detach().T.reshape(side, side, side, -1, len(bias)).half().numpy()
            arrays[f"{name}.bias"] = bias.detach().half().numpy()
        return arrays


def fit(examples: Sequence[Example], steps: int) -> Network:
    torch.manual_seed(0)
    model, rng = Network(), np.random.default_rng(0)
    optimisers = [
        torch.optim.Muon(model.matrices, RATE, DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(model.biases, RATE),
    ]
    usable = [own for own in examples if np.greater_equal(own.truth.shape, PATCH).all()]
    sizes = [float(np.std(_lost(own.truth, own.evidence.fit))) for own in usable]
    for step in (bar := trange(steps, mininterval=20)):
        chosen = rng.integers(len(usable), size=PATCHES_IN_A_STEP)
        patches = [_patch(usable[index], rng) for index in chosen]
        inputs, lost = (torch.from_numpy(np.concatenate(p)) for p in zip(*patches, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            outputs = model(inputs)
        loss = _loss(outputs.float(), lost, torch.tensor([sizes[index] for index in chosen]))
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 50, 1.02 - step / steps)
            optimiser.step()
        bar.set_postfix(loss=loss.item(), refresh=False)
    return model


def _patch(example: Example, rng: np.random.Generator) -> tuple[Array, Array]:
    """The input, and what the fit has lost. Total variation lets x and y swap, but not flip."""
    evidence, shape = example.evidence, np.array(example.truth.shape)
    while True:
        first = (rng.integers(shape) - np.array(PATCH) // 2).clip(0, shape - PATCH)
        box = tuple(slice(start, start + size) for start, size in zip(first, PATCH, strict=True))
        if rng.random() < 0.1 + 3 * example.truth[box].mean():  # mostly air is mostly skipped
            break
    order = (0, 1, 2) if rng.random() < 0.5 else (1, 0, 2)
    own = evidence.each(lambda values: values[box].transpose(order))
    return detail.channels(own), _lost(example.truth[box].transpose(order), own.fit)[None]


def _lost(truth: Array, fit: Array) -> Array:
    """In the network's unit. Nothing is lost inside metal, which is left as it was fitted."""
    return (truth.clip(0, detail.METAL) - fit.clip(0, detail.METAL)) / np.float32(detail.UNIT)


def _loss(outputs: Tensor, lost: Tensor, sizes: Tensor) -> Tensor:
    """Squares are for edges and bone, and absolute values for soft tissue.

    Errors are divided by their example's own size, so that a clean scan counts like a noisy one.
    """
    errors, log_deviation = outputs[..., 0] - lost, outputs[..., 1]
    relative = errors / sizes[:, None, None, None]
    squares = errors.detach() ** 2 + LEAST_DEVIATION**2
    surprise = log_deviation + squares * torch.exp(-2 * log_deviation) / 2
    return relative.square().mean() + relative.abs().mean() + 0.1 * surprise.mean()
