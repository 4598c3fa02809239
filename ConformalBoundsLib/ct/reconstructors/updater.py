"""Making a change to an image agree with the scan, by Kalman's update on a few views at a time.

    change += V Aᵀ (wanted − A change) / (A V Aᵀ + noise)

V is each voxel's variance, so the update goes where the image is unsure. It is linear, and has no
prior that would smooth the change away.
"""

import math

import numpy as np

from ConformalBoundsLib.ct.backends.base import Tensor
from ConformalBoundsLib.ct.misfit import FLOOR
from ConformalBoundsLib.ct.reconstructors.objective import Objective

OVERLAP = 0.6  # how far the views of one step correct the same error
LEAST_STEPS = 10  # one pass over very few views leaves much that they can see
CHECKED_VIEWS = 16  # at least; they are enough to judge a misfit
ALIKE_VOXELS = 3  # along a ray, whose errors add up as one


class Updater:
    """`residual` is what the image leaves unexplained in the scan."""

    def __init__(self, objective: Objective, residual: Tensor, variance: Tensor) -> None:
        self._objective, self._variance = objective, variance
        self._residual = residual
        noise, alike_mm = objective.noise_variance(), ALIKE_VOXELS * min(objective.grid.spacing_mm)
        own = objective.projected(variance)[0] * objective.ray_mm_a_voxel * objective.views_per_step
        self._gain = 1 / (OVERLAP * own + noise / (alike_mm * objective.scan.water_per_mm**2))
        self._weights = objective.scan.water_per_mm**2 / (noise + FLOOR**2)
        count = len(objective.scan.projections)
        self.checked_views = np.arange(0, count, max(count // CHECKED_VIEWS, 1))

    def noise(self, rng: np.random.Generator) -> Tensor:
        """The residual, with a random sign for each view."""
        signs = rng.choice(np.array([-1, 1], np.float32), (1, self._residual.shape[1], 1, 1))
        return self._residual * self._objective.backend.put(signs)

    def fitted(self, change: Tensor, rng: np.random.Generator, wanted: Tensor = None) -> Tensor:
        """In place. Without `wanted`, the change is to leave the projections as they are."""
        objective = self._objective
        update = objective.backend.zeros(change.shape)
        steps = max(math.ceil(objective.steps_a_pass), LEAST_STEPS)
        for views in objective.schedule(steps, [rng]):
            excess = objective.projector.forward(change, views)
            if wanted is not None:
                excess -= wanted[0][views]
            objective.projector.add_adjoint(excess * self._gain[views], views, update)
            update *= self._variance
            change -= update
            update[:] = 0
        return change

    def share_within(self, change: Tensor, allowed: float) -> float:
        """How much of a change, at most all, adds no more than this to a ray's mean misfit."""
        views = self._objective.backend.put(self.checked_views[None])
        projected = self._objective.projector.forward(change, views)
        weighted, residual = projected * self._weights[views], self._residual[0][views]
        own, shared = (float((weighted * other).mean()) for other in (projected, residual))
        room = shared + math.sqrt(shared**2 + allowed * own)
        return room / own if room < own else 1.0
