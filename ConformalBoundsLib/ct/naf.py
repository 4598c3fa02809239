"""A neural attenuation field (Zha et al., 2022), fitted on the voxel lattice from coarse to fine.

    μ = max(0, upsampled MLP(feature grids) + detail)

The network is fitted first, on a lattice of half the resolution. Then the finest level, one value
for each voxel, is fitted on top of it. Fitting the network further at that stage takes over twice
as long and gives the same image.
"""

import numpy as np
import torch

from ConformalBoundsLib.ct.field import Field
from ConformalBoundsLib.ct.geometry import Scan, hounsfield
from ConformalBoundsLib.ct.objective import Adam, Objective, matrix_products_on_one_thread
from ConformalBoundsLib.ct.tv import fit_voxels
from ConformalBoundsLib.volume import Grid, Volume, triple

NETWORK_STEPS = 50
DETAIL_STEPS = 80


def reconstruct(scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
    """Fit the field to a scan and return it in HU. `rng` sets the start and the order of views."""
    with matrix_products_on_one_thread():
        coarse = _fit_network(scan, _halved(grid), rng)
        attenuation = fit_voxels(scan, coarse.resampled(grid, outside=0), DETAIL_STEPS, rng)
    return Volume(hounsfield(attenuation.values), grid)


def _halved(grid: Grid) -> Grid:
    counts = np.ceil(np.divide(grid.shape, 2))
    return Grid.covering(grid.low_mm, grid.high_mm, triple((grid.high_mm - grid.low_mm) / counts))


def _fit_network(scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
    field = Field(grid.shape, rng)
    objective = Objective(scan, grid, ramp_top=0.3, rng=rng)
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
