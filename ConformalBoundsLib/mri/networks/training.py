"""The stages of training. A step's example depends only on the seed and the step's number."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from ConformalBoundsLib.mri.acquisition import Measured, measure
from ConformalBoundsLib.mri.networks.adaptive import Adaptive
from ConformalBoundsLib.mri.networks.error_network import error_loss
from ConformalBoundsLib.mri.networks.evidence import Evidence, gather
from ConformalBoundsLib.mri.networks.model import Model
from ConformalBoundsLib.mri.networks.optimiser import Muon
from ConformalBoundsLib.mri.networks.reconstructors import Modl
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import MASK_KINDS, Sampling
from ConformalBoundsLib.mri.simulation.examples import simulated_example
from ConformalBoundsLib.mri.simulation.fields import log_uniform

ACCELERATIONS = {"random": (2.5, 7), "equispaced": (2.5, 7), "poisson": (3, 10)}
MASK_SHARES = (0.7, 0.2, 0.1)
IMAGE_RATE, ADAMS_SHARE = 0.01, 0.1
ERROR_RATE, AT_STEPS = 0.003, 4800  # its targets are noisy, so more steps must be smaller
SHORT_ITERATIONS, DOUBT_WEIGHT = 3, 0.2
WIDEST = {"random": 256, "equispaced": 256, "poisson": 80}  # a Poisson-disc scan has no strips
# A slice costs about as much as a step, so each is used in several steps, some way apart.
USES, USED_IN_TURN = 3, 16


class Stage:
    """`loss` takes a step's number. Muon trains the wide layers, and Adam trains the rest."""

    def __init__(
        self, name: str, steps: int, network: nn.Module, loss: Callable[[int], Tensor], rate: float
    ) -> None:
        self.name, self.steps, self._network, self._loss = name, steps, network, loss
        wide = [p for p in network.parameters() if _is_wide(p)]
        others = [p for p in network.parameters() if not _is_wide(p)]
        self.optimisers = [Muon(wide), torch.optim.Adam(others)]
        self._rates = [rate, rate * ADAMS_SHARE]

    def step(self, number: int) -> None:
        self._network.zero_grad()
        self._loss(number).backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1, error_if_nonfinite=True)
        pace = min((number + 1) / 30, 1.01 - number / self.steps)
        for optimiser, rate in zip(self.optimisers, self._rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * pace
            optimiser.step()


def _is_wide(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) > 4


def _fast_numbers(device: str) -> torch.autocast:
    """Train the convolutions in 16 bits where the CPU multiplies those itself."""
    is_fast = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.autocast("cpu", enabled=device == "cpu" and is_fast())


def _slice_of(step: int) -> int:
    return step // (USES * USED_IN_TURN) * USED_IN_TURN + step % USED_IN_TURN


def stages(model: Model, draw: Callable[[int], Measured]) -> Iterator[Stage]:
    """The stages in order. Each prepares the model when it is reached. `draw(n)` is slice n."""
    settings, network, drawn = model.settings, model.reconstructor, 0
    kept = lru_cache(USED_IN_TURN)(draw)

    def image_loss(step: int) -> Tensor:
        assert isinstance(network, Adaptive | Modl)
        most = SHORT_ITERATIONS if step < settings.short_steps else settings.iterations
        network.iterations = min(most, settings.iterations)
        measured = kept(_slice_of(step)).strip(step)
        with _fast_numbers(model.device):
            found = network(measured)
        size = _residual(found.image, measured).abs()
        # The logarithms give an easy scan as much weight as a hard one.
        loss = (size.mean() + 3e-3).log() / 2 + (size.square().mean() + 2e-5).log() / 4
        if found.doubt is None:
            return loss
        return loss + DOUBT_WEIGHT * error_loss(found.doubt, size.detach(), found.image.detach())

    @lru_cache(USED_IN_TURN)
    def prepared(number: int) -> tuple[Evidence, Tensor]:
        measured = draw(drawn + number).strip(number)
        with _fast_numbers(model.device):
            evidence = gather(network, measured)
        return evidence, _residual(evidence.image, measured)

    def prediction_loss(step: int) -> Tensor:
        evidence, residual = prepared(_slice_of(step))
        with _fast_numbers(model.device):
            sizes = model.error(evidence)
        return error_loss(sizes, residual, evidence.image)

    if isinstance(network, Adaptive | Modl):
        drawn = settings.short_steps + settings.unrolled_steps
        yield Stage("Reconstructor", drawn, network, image_loss, IMAGE_RATE)
        network.iterations = settings.iterations
    rate = min(ERROR_RATE * (AT_STEPS / settings.error_steps) ** 0.5, IMAGE_RATE)
    yield Stage("Error network", settings.error_steps, model.error, prediction_loss, rate)


def _residual(image: Tensor, measured: Measured) -> Tensor:
    if measured.reference is None:
        raise ValueError("Training needs a reference.")
    return image - measured.reference


def example(subject: Subject, rng: np.random.Generator, device: str) -> Measured:
    """A training slice with a random mask. A magnitude image gets a scan of its own."""
    kind = MASK_KINDS[rng.choice(len(MASK_KINDS), p=MASK_SHARES)]
    sampling = Sampling(kind, log_uniform(rng, *ACCELERATIONS[kind]))
    kspace, image = subject.data[rng.integers(len(subject.data))], None
    if subject.is_simulated:
        kspace, image = simulated_example(kspace, WIDEST[kind], rng)
    elif kind == "poisson":
        rows, columns = (masks.middle(n, min(n, WIDEST[kind])) for n in kspace.shape[1:])
        kspace = kspace[:, rows, columns]
    mask = masks.draw_mask(kspace.shape[1:], sampling, rng) & masks.sampled_points(kspace)
    return measure(kspace, mask, device, image)
