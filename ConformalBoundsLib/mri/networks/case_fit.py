"""A short self-supervised fit of the reconstructor to one measured case.

No training knows this scanner and this anatomy. The case's own samples do: each step hides some of
them, and asks the network to predict them from the rest.
"""

import copy
from dataclasses import replace

import numpy as np
import torch

from ConformalBoundsLib.mri.acquisition import Scan
from ConformalBoundsLib.mri.networks.adaptive import Adaptive
from ConformalBoundsLib.mri.scanner.encoding import power

RATE, HIDDEN_SHARE, MOST_SLICES = 1e-4, 0.3, 6
STEP_PIXELS = 12_000  # a larger step, as for a scan that has no strips, counts as several


@torch.enable_grad()
def fitted(network: Adaptive, scan: Scan, count: int, steps: int) -> Adaptive:
    """A copy, fitted to some of the `count` slices. The same scan always gives the same one."""
    used = min(count, MOST_SLICES)
    slices = [scan((2 * index + 1) * count // (2 * used)) for index in range(used)]
    steps = int(steps * min(STEP_PIXELS / slices[0].strip(0).zero_filled.numel(), 1))
    network, rng = copy.deepcopy(network), np.random.default_rng(0)
    weights = [*network.network.parameters(), network.log_weight]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    for step in range(steps):
        strip = slices[step % used].strip(step)
        drawn = torch.tensor(rng.random(strip.spare.shape), device=strip.spare.device)
        hidden = strip.spare & (drawn < HIDDEN_SHARE)
        left = strip.coils - network(strip.without(hidden)).coils
        loss = (power(replace(strip.encoding, mask=hidden).sampled(left)).mean() + 1e-8).log()
        gradients = torch.autograd.grad(loss, weights)
        # Adam, written out: `torch.optim` takes seconds to import PyTorch's compiler.
        rate = RATE * (1 - 0.999 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            size = square.lerp_(gradient.square(), 0.001).sqrt() + 1e-9
            weight.data.addcdiv_(mean.lerp_(gradient, 0.1), size, value=-rate)
    return network
