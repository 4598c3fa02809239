"""Classical iterative reconstruction: one free value for each voxel, with total variation.

Its samples share the early steps, and each is finished on projections with new noise.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from ConformalBoundsLib.ct.backends.select import backend_for
from ConformalBoundsLib.ct.geometry import hounsfield
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job, falling
from ConformalBoundsLib.ct.reconstructors.objective import Objective
from ConformalBoundsLib.volume import Volume

COMMON_STEPS, OWN_STEPS = 120, 25


def reconstruct(job: Job, draws: Iterable[Draw]) -> Iterator[Volume]:
    backend = backend_for(job.device)
    objective = Objective(job.scan, job.grid, backend)
    tuning, common = objective.tuning, backend.zeros((1, *job.grid.shape))
    rates = falling(tuning.first_rate, 0.03 * tuning.rate, round(COMMON_STEPS * tuning.length))
    objective.descend(common, objective.as_measured, rates, [job.rng])
    waiting, at_once = iter(draws), backend.samples_at_once(objective.bytes_per_sample)
    while batch := list(islice(waiting, at_once)):
        volumes = backend.zeros((len(batch), *job.grid.shape))
        volumes[:] = common
        objective.descend(
            volumes,
            objective.measured([draw.projections(job.scan) for draw in batch]),
            falling(0.035 * tuning.rate, tuning.last_rate, OWN_STEPS),
            [draw.rng for draw in batch],
        )
        for volume in volumes:
            yield Volume(hounsfield(backend.get(volume)), job.grid)
