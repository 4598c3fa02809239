"""Classical iterative reconstruction: one free value for each voxel, with total variation."""

import math

import numpy as np

from ConformalBoundsLib.ct.geometry import Scan, hounsfield
from ConformalBoundsLib.ct.objective import Adam, Objective, matrix_products_on_one_thread
from ConformalBoundsLib.volume import Grid, Volume

STEPS = 200


def reconstruct(scan: Scan, grid: Grid, rng: np.random.Generator) -> Volume:
    """In HU, starting from air. `rng` sets the order of views."""
    with matrix_products_on_one_thread():
        attenuation = fit_voxels(scan, Volume(np.zeros(grid.shape, np.float32), grid), STEPS, rng)
    return Volume(hounsfield(attenuation.values), grid)


def fit_voxels(scan: Scan, start: Volume, steps: int, rng: np.random.Generator) -> Volume:
    """Attenuation relative to water, never negative, improved from a start."""
    objective = Objective(scan, start.grid, ramp_top=0.15, rng=rng)
    attenuation = np.ascontiguousarray(start.values)
    gradient = np.zeros_like(attenuation)
    optimiser = Adam(attenuation, decay=(0.8, 0.9), floor=0)
    for step in range(1, steps + 1):
        objective.add_gradient(attenuation, gradient)
        optimiser.step(gradient, 0.004 + 0.04 * (1 + math.cos(math.pi * step / steps)))
    return Volume(attenuation, start.grid)
