"""Plausible images about the best one. Each fits the scan, and differs where it may be wrong.

    sample = best + fitted(bias) ± fitted(grain + edges + sharpness, noise) ± scatter

- bias: what undoes the lattice's blur on average, so that contours fall as on a full CT;
- grain: random detail, with the deviation that the network gives each voxel;
- edges: dense parts are a little wider or narrower, in patches;
- sharpness: more or less of the lattice's blur is undone;
- noise: the scan's own residual, with a random sign for each view. It holds motion too;
- scatter: on an imager, the image that an error in the scatter estimate would add.

`Updater.fitted` takes out of a change what the scan would see, so what is left lies in the missing
views. Samples come in opposite pairs, which halves the work and keeps their mean in place.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ConformalBoundsLib.ct.backends.base import Tensor
from ConformalBoundsLib.ct.geometry import hounsfield
from ConformalBoundsLib.ct.misfit import residuals
from ConformalBoundsLib.ct.reconstructors.naf_field import Interpolation
from ConformalBoundsLib.ct.reconstructors.objective import Objective
from ConformalBoundsLib.ct.reconstructors.updater import Updater
from ConformalBoundsLib.filters import blurred, range_nearby
from ConformalBoundsLib.machine import one_blas_thread
from ConformalBoundsLib.volume import Array, Volume

GRAIN_VOXELS, STREAK_VOXELS, STREAK_WEIGHT = 0.6, 5.0, 0.1  # they match real errors' spectrum
PATCH_MM, WIDER_IN_PATCHES = 25.0, 2.0
# A mean and a deviation for voxels of 5 mm. Smaller voxels blur less, and at 1.5 mm get none.
SHARPER, WIDER = (1.1, 0.5), (0.25, 0.25)
MOST_MISFIT = 1.17  # of the best image's
STARTS, STRIDES = np.array([0.95, 0.52, 0.38]), np.array([0.618, 0.755, 0.570])


class Samples:
    """`best` and `deviation` are attenuation relative to water."""

    @one_blas_thread()
    def __init__(self, objective: Objective, best: Array, deviation: Array, seed: int) -> None:
        self._objective, self._backend, self._seed = objective, objective.backend, seed
        grid, voxel_mm = objective.grid, min(objective.grid.spacing_mm)
        deviation = np.minimum(deviation, best / 2 + 1e-4)  # so that air stays clear
        self._best, self._deviation = self._put(best), self._put(deviation)
        self._residual = objective.as_measured - objective.projected(self._best)
        self._updater = Updater(objective, self._residual, self._deviation**2)
        checked = objective.scan.of_views(self._updater.checked_views)
        misfits = residuals(checked, Volume(hounsfield(best), grid)) ** 2
        self._allowed = (MOST_MISFIT - 1) * float(misfits.mean(dtype=float))

        self._coarseness = float(np.interp(voxel_mm, (1.5, 5), (0, 1)))
        without_halo = (2 * best - blurred(best, grid, voxel_mm)).clip(*range_nearby(best))
        self._sharper = self._put(without_halo - best)
        self._wider = self._put(deviation - blurred(deviation, grid, 1.5 * voxel_mm))
        bias = self._lattice(SHARPER[0], WIDER[0])
        self._bias = self._updater.fitted(bias, np.random.default_rng(seed))

        sides = list(zip(grid.shape, grid.spacing_mm, strict=True))
        self._grain = [_smoothing(n, GRAIN_VOXELS, axis == 2) for axis, (n, _) in enumerate(sides)]
        self._patches = [_smoothing(n, PATCH_MM / mm) for n, mm in sides]
        self._latest: dict[int, list[Tensor]] = {}

    def __call__(self, number: int) -> Array:
        """It depends on no other sample."""
        pair, second = divmod(number - 1, 2)
        if pair not in self._latest:
            self._latest = {pair: self._opposite_changes(pair)}
        return self._backend.get((self._best + self._latest[pair][second]).clip(min=0))[0]

    def _opposite_changes(self, pair: int) -> list[Tensor]:
        rng, updater = np.random.default_rng([self._seed, pair]), self._updater
        sharper, wider, scatter = _amounts(pair)
        change = self._deviation * self._random(self._grain, rng)
        change += WIDER_IN_PATCHES * self._random(self._patches, rng) * self._wider
        change += self._lattice(SHARPER[1] * sharper, WIDER[1] * wider)
        change = updater.fitted(change, rng, updater.noise(rng))
        found = []
        for sign in (1, -1):
            own = (self._best + self._bias + sign * change).clip(min=0) - self._best
            share = updater.share_within(own, self._allowed)
            found.append(share * own + sign * scatter * self._scatter)
        return found

    def _lattice(self, sharper: float, wider: float) -> Tensor:
        return self._coarseness * sharper * self._sharper + self._coarseness * wider * self._wider

    @cached_property
    def _scatter(self) -> Tensor:
        """With it, a sample fits the scan as the other estimate would have corrected it."""
        objective = self._objective
        if objective.scan.scatter_doubt is None:
            return 0.0
        by_density = Updater(objective, self._residual, self._best.clip(0, 1.2) ** 2)
        wanted = objective.measured([objective.scan.scatter_doubt])
        return by_density.fitted(0 * self._best, np.random.default_rng(self._seed), wanted)

    def _random(self, smoothings: list[Array], rng: np.random.Generator) -> Tensor:
        nodes = rng.standard_normal([matrix.shape[1] for matrix in smoothings], np.float32)
        return Interpolation(self._backend, smoothings)(self._put(nodes))

    def _put(self, values: Array) -> Tensor:
        return self._backend.put(values[None])


def _amounts(pair: int) -> list[float]:
    """Normal deviates, spread evenly, so that five pairs span their range for every patient."""
    levels = (STARTS + pair * STRIDES) % 1
    return [float(amount) for amount in ndtri(levels.clip(0.01, 0.99))]


def _smoothing(count: int, width: float, with_streaks: bool = False) -> Array:
    """From independent values at nodes to a smooth field of variance 1, along one axis."""
    apart = np.arange(count)[:, None] - np.arange(-2 * width, count + 2 * width, 2 * width)
    weights = np.exp(-0.5 * (apart / width) ** 2)
    weights += with_streaks * STREAK_WEIGHT * np.exp(-0.5 * (apart / STREAK_VOXELS) ** 2)
    weights[weights < 0.01] = 0
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), np.float32)
