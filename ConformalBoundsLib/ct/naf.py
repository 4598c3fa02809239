"""A neural attenuation field (Zha et al., 2022), fitted on the voxel lattice from coarse to fine.

    μ = max(0, upsampled MLP(feature grids) + detail)

The network is fitted first, on a lattice of half the resolution. Then the finest level, one value
for each voxel, is fitted on top of it. Fitting the network further at that stage takes over twice
as long and gives the same image.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ConformalBoundsLib.ct.field import Field
from ConformalBoundsLib.ct.geometry import Scan, hounsfield
from ConformalBoundsLib.ct.objective import Adam, Objective
from ConformalBoundsLib.volume import Grid, Volume, triple

NETWORK_STEPS = 50
DETAIL_STEPS = 80
SMOOTHING_AT_3_MM = 0.03


def reconstruct(scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
    """Fit the field to a scan and return it in HU. `rng` sets the start and the order of views."""
    with _matrix_products_on_one_thread():
        coarse = _fit_network(scan, _halved(grid), rng)
        attenuation = _fit_detail(scan, coarse.resampled(grid, outside=0), rng)
    return Volume(hounsfield(attenuation.values), grid)


@contextmanager
def _matrix_products_on_one_thread() -> Iterator[None]:
    """Their sums depend on the number of threads, and one seed must give one result."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)


def _halved(grid: Grid) -> Grid:
    counts = np.ceil(np.divide(grid.shape, 2))
    return Grid.covering(grid.low_mm, grid.high_mm, triple((grid.high_mm - grid.low_mm) / counts))


def _smoothing(grid: Grid) -> float:
    """Larger voxels average more rays, and so need less of the prior."""
    return SMOOTHING_AT_3_MM * (3 / float(np.mean(grid.spacing_mm))) ** 1.5


def _fit_network(scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
    field = Field(grid.shape, rng)
    objective = Objective(scan, grid, _smoothing(grid), ramp_top=0.3, rng=rng)
    parameters = field.grids + field.weights
    rates = [0.08] * len(field.grids) + [0.005] * len(field.weights)
    optimisers = [Adam(p.detach().numpy(), decay=(0.8, 0.95)) for p in parameters]
    for step in range(NETWORK_STEPS):
        attenuation = field()
        gradient = np.zeros(grid.shape, np.float32)
        objective.add_gradient(attenuation.detach().numpy(), gradient)
        gradients = torch.autograd.grad(attenuation, parameters, torch.from_numpy(gradient))
        pace = min((step + 1) / 5, 1, 2.1 - 2 * step / NETWORK_STEPS)
        for optimiser, slope, rate in zip(optimisers, gradients, rates, strict=True):
            optimiser.step(slope.contiguous().numpy(), rate * pace)
    return Volume(field().detach().numpy(), grid)


def _fit_detail(scan: Scan, start: Volume, rng: np.random.Generator) -> Volume:
    objective = Objective(scan, start.grid, _smoothing(start.grid), ramp_top=0.15, rng=rng)
    attenuation = np.ascontiguousarray(start.values)
    gradient = np.zeros_like(attenuation)
    optimiser = Adam(attenuation, decay=(0.8, 0.9), floor=0)
    for step in range(1, DETAIL_STEPS + 1):
        objective.add_gradient(attenuation, gradient)
        optimiser.step(gradient, 0.004 + 0.04 * (1 + math.cos(math.pi * step / DETAIL_STEPS)))
    return Volume(attenuation, start.grid)
