"""A neural attenuation field (Zha et al., 2022), fitted on the voxel lattice from coarse to fine.

    μ = max(0, upsampled MLP(feature grids) + detail)

The network is fitted first, on a lattice of half the resolution. Then the finest level, one value
for each voxel, is fitted on top of it. Fitting the network further at that stage takes over twice
as long and gives the same image. Last, the detail network restores what the fit has lost.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np

from ConformalBoundsLib.ct.backends.base import Backend, Tensor
from ConformalBoundsLib.ct.backends.select import backend_for
from ConformalBoundsLib.ct.geometry import hounsfield
from ConformalBoundsLib.ct.reconstructors.detail import evidence_of, restored
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job, falling
from ConformalBoundsLib.ct.reconstructors.naf_field import Field, Interpolation
from ConformalBoundsLib.ct.reconstructors.objective import Adam, Objective
from ConformalBoundsLib.ct.reconstructors.samples import Samples
from ConformalBoundsLib.volume import Grid, Volume, triple

NETWORK_STEPS = 50
VOXEL_STEPS, SETTLING_STEPS = 55, 15


def reconstruct(job: Job, draws: Iterable[Draw]) -> Iterator[Volume]:
    objective, fit = fitted(job)
    best, deviation = restored(evidence_of(objective, fit), objective.backend)
    samples = cache(partial(Samples, objective, best, deviation, int(job.rng.integers(1 << 63))))
    for draw in draws:
        yield Volume(hounsfield(best if draw.number is None else samples()(draw.number)), job.grid)


def fitted(job: Job) -> tuple[Objective, Tensor]:
    """The field's attenuation, as a stack of one volume, and the objective that it minimises."""
    backend, coarse = backend_for(job.device), _halved(job.grid)
    upsample = Interpolation(backend, coarse.weights_onto(job.grid))
    volume = upsample(_fit_network(job, coarse, backend))
    objective = Objective(job.scan, job.grid, backend)
    steps = round(VOXEL_STEPS * objective.tuning.length) + SETTLING_STEPS
    rates = falling(objective.tuning.first_rate, objective.tuning.last_rate, steps)
    objective.descend(volume, objective.as_measured, rates, [job.rng])
    return objective, volume


def _halved(grid: Grid) -> Grid:
    counts = np.ceil(np.divide(grid.shape, 2))
    return Grid.covering(grid.low_mm, grid.high_mm, triple((grid.high_mm - grid.low_mm) / counts))


def _fit_network(job: Job, grid: Grid, backend: Backend) -> Tensor:
    field = Field(grid.shape, backend, job.rng)
    objective = Objective(job.scan, grid, backend, ramp_range=(0.005, 0.3))
    rates = [0.08] * len(field.grids) + [0.005]
    optimisers = [Adam(backend, p, decay=(0.8, 0.95)) for p in (*field.grids, field.weights)]
    for step, views in enumerate(objective.schedule(NETWORK_STEPS, [job.rng])):
        slope = backend.zeros((1, *grid.shape))
        objective.add_gradient(field(), objective.as_measured, views, slope)
        pace = min((step + 1) / 5, 1, 2.1 - 2 * step / NETWORK_STEPS)
        for optimiser, gradient, rate in zip(
            optimisers, field.gradients(slope), rates, strict=True
        ):
            optimiser.step(gradient, rate * pace)
    return field()
