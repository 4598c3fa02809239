"""The detail network: what a fit has lost in each voxel, and how far the voxel may still be wrong.

Total variation flattens small vessels, thins bone and blurs edges in ways that repeat from patient
to patient. A small network has learned them. It looks at about 40 voxels along each axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import numpy as np

from ConformalBoundsLib.convolution import folded, unfolded
from ConformalBoundsLib.ct.backends.base import Backend, Tensor
from ConformalBoundsLib.ct.reconstructors.objective import Objective
from ConformalBoundsLib.machine import one_blas_thread
from ConformalBoundsLib.unet import Level, Trained, UNet, stored_weights
from ConformalBoundsLib.volume import Array

WEIGHTS = Path(__file__).with_name("detail.npz")
# Unfolded, its outputs are the correction and the logarithm of the remaining error's deviation.
DESIGN = UNet((Level(32, 1, 2), Level(48, 3)), inputs=28, outputs=16)
MULTIPLE = 4  # each side of the input is a multiple of it
METAL = 3.0  # 2,000 HU. The network sees nothing denser.
REACH, VOXELS_AT_ONCE = 24, 8_000_000  # no output depends on an input beyond this reach
TRAINED_RATIOS = ((0.55, 0.5, 0.7), (2.4, 6, 2))  # the least and greatest of each setting
UNIT = 0.05  # of the outputs: 50 HU


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the network is shown. `Objective` defines the arrays."""

    fit: Array
    unexplained: Array
    coverage: Array
    settings: tuple[float, ...]  # logarithms of the voxel's size, the views and the prior's weight

    def each(self, change: Callable[[Array], Array]) -> "Evidence":
        """With the same change to all three arrays."""
        fit, unexplained, coverage = map(change, (self.fit, self.unexplained, self.coverage))
        return Evidence(fit, unexplained, coverage, self.settings)


def evidence_of(objective: Objective, fit: Tensor) -> Evidence:
    arrays = (fit, objective.unexplained(fit), objective.coverage())
    voxel_mm = float(np.mean(objective.grid.spacing_mm))
    ratios = (voxel_mm / 3.5, objective.views / 50, objective.tuning.smoothing / 0.05)
    fit, unexplained, coverage = (objective.backend.get(stack)[0] for stack in arrays)
    return Evidence(fit, unexplained, coverage, tuple(np.log(np.clip(ratios, *TRAINED_RATIOS))))


def channels(evidence: Evidence) -> Array:
    """The input, on voxels twice as wide."""
    fit = evidence.fit
    fine = [
        2 * fit.clip(0, METAL) - 1,
        (8 * (fit - 1)).clip(-1.5, 1.5),
        evidence.unexplained.clip(-6, 6),
    ]
    coverage = np.log(evidence.coverage[::2, ::2, ::2, None] / 200 + 0.01)
    settings = np.broadcast_to(np.array(evidence.settings, "f"), (*coverage.shape[:3], 3))
    return np.concatenate([folded(np.stack(fine, -1)[None])[0], coverage, settings], -1)[None]


def restored(evidence: Evidence, backend: Backend) -> tuple[Array, Array]:
    """The best attenuation, and the deviation of its error. A large image goes in slabs."""
    shape = evidence.fit.shape
    whole = evidence.each(lambda own: np.pad(own, [(0, -n % MULTIPLE) for n in shape], "edge"))
    planes = max(VOXELS_AT_ONCE // whole.fit[0].size // MULTIPLE * MULTIPLE, REACH)
    outputs = np.empty((*whole.fit.shape, 2), np.float32)
    for first in range(0, shape[0], planes):
        start = max(first - REACH, 0)
        slab = whole.each(itemgetter(slice(start, first + planes + REACH)))
        outputs[first : first + planes] = _outputs(slab, backend)[first - start :][:planes]
    correction, log_deviation = np.moveaxis(outputs[: shape[0], : shape[1], : shape[2]], -1, 0)
    return (evidence.fit + UNIT * correction).clip(0), UNIT * np.exp(log_deviation)


@one_blas_thread()
def _outputs(evidence: Evidence, backend: Backend) -> Array:
    layers = Trained(stored_weights(WEIGHTS), backend.put, backend.refined)
    return backend.get(unfolded(DESIGN(backend.put(channels(evidence)), layers))[0])
