"""The three stages of training. Each step's draw depends on the seed and its number alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ConformalBoundsLib.mri import simulation
from ConformalBoundsLib.mri.acquisition import Acquisition, Measured
from ConformalBoundsLib.mri.error_network import blurred, error_loss
from ConformalBoundsLib.mri.model import Model
from ConformalBoundsLib.mri.reconstructors import Modl
from ConformalBoundsLib.mri.region import TISSUE_ABOVE
from ConformalBoundsLib.mri.settings import MASK_KINDS, Sampling
from ConformalBoundsLib.mri.subject import Subject

ACCELERATIONS = {"random": (2.5, 6.5), "equispaced": (2.5, 6.5), "poisson": (3, 10)}
NOISIER_AT_MOST = 8


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    steps: int
    optimiser: torch.optim.Adam
    loss: Callable[[Measured, Tensor], Tensor]
    rate: float = 2e-3

    def step(self, number: int, measured: Measured) -> None:
        if measured.reference is None:
            raise ValueError("Training needs a reference.")
        pace = min((number + 1) / 30, 0.51 + 0.5 * math.cos(math.pi * number / self.steps))
        (group,) = self.optimiser.param_groups
        group["lr"] = self.rate * pace
        self.optimiser.zero_grad()
        self.loss(measured, measured.reference).backward()
        torch.nn.utils.clip_grad_norm_(group["params"], 1, error_if_nonfinite=True)
        self.optimiser.step()


def stages(model: Model) -> Iterator[Stage]:
    """Each sets the model up for itself as it is reached."""
    settings, modl = model.settings, model.reconstructor

    def image_loss(measured: Measured, reference: Tensor) -> Tensor:
        # The logarithm gives an easy mask as much weight as a hard one.
        return ((modl(measured)[0] - reference).abs().mean() + 2e-3).log()

    def prediction_loss(measured: Measured, reference: Tensor) -> Tensor:
        image, prediction = model(measured)
        return error_loss(prediction, image - reference, 0.2 + (blurred(image) > TISSUE_ABOVE))

    if isinstance(modl, Modl):
        for name, iterations, steps in (
            ("MoDL, one iteration", 1, settings.single_iteration_steps),
            ("MoDL, unrolled", settings.iterations, settings.unrolled_steps),
        ):
            modl.iterations = iterations
            yield Stage(name, steps, torch.optim.Adam(modl.parameters()), image_loss)
    yield Stage(
        "Error network",
        settings.error_steps,
        torch.optim.Adam(model.error.parameters()),
        prediction_loss,
    )


def example(subject: Subject, rng: np.random.Generator, device: str) -> Measured:
    """A random slice, with a random kind of mask and acceleration, and at times more noise."""
    kind = MASK_KINDS[rng.integers(len(MASK_KINDS))]
    sampling = Sampling(kind, float(np.exp(rng.uniform(*np.log(ACCELERATIONS[kind])))))
    noise = simulation.NOISE * NOISIER_AT_MOST ** max(rng.uniform(-2, 1), 0)
    if subject.is_simulated:
        subject = replace(
            subject, data=subject.data[:, :: rng.choice([1, -1]), :: rng.choice([1, -1])]
        )
    index = int(rng.integers(len(subject.data)))
    return Acquisition(subject, sampling, rng, noise).slices(range(index, index + 1), device)
