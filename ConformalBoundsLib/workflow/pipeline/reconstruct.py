"""The samples of one scan."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ConformalBoundsLib.ct import support
from ConformalBoundsLib.ct.backends.select import backend_for
from ConformalBoundsLib.ct.correction.true_hu import corrected_for
from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.ct.noise import with_variance
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job, Reconstructor
from ConformalBoundsLib.formats.images import HIGHEST_HU, LOWEST_HU
from ConformalBoundsLib.formats.roles import ImageKey, Role
from ConformalBoundsLib.machine import require_memory
from ConformalBoundsLib.volume import AIR_HU, Grid, Volume
from ConformalBoundsLib.workflow.pipeline.seeds import Purpose, generator, scan_digest
from ConformalBoundsLib.workflow.protocol.settings import Protocol


def scan_to_fit(scan: Scan, protocol: Protocol, device: str = "cpu") -> Scan:
    """With its noise known, and the physics of the protocol's imager taken out.

    It keeps the scan's digest, so seeds do not depend on how a device rounds.
    """
    scan, imager = replace(scan, source_digest=scan_digest(scan)), protocol.imager
    if imager.name:
        return corrected_for(imager, with_variance(scan), backend_for(device))
    return scan if scan.noise else with_variance(scan)


def _draw(scan: Scan, protocol: Protocol, seed: int, key: ImageKey) -> Draw:
    """A lone sample is the best image, and so is each sample that has a scan of its own."""
    rng, ensemble = generator(seed, scan_digest(scan), Purpose.FITTING, key), protocol.ensemble
    if isinstance(key, Role) or ensemble.kind == "repeat-scan" or ensemble.samples == 1:
        return Draw(rng)
    return Draw(rng, key)


def reconstruct_samples(
    scan: Scan,
    protocol: Protocol,
    seed: int,
    numbers: Sequence[ImageKey],
    like: Grid | None = None,
    device: str = "cpu",
) -> Iterator[Volume]:
    """Samples of one scan. They are rounded to whole HU, as they will be stored."""
    stage, settings = protocol.stage("reconstruction"), protocol.reconstruction.own_settings()
    device = device if stage.uses_gpu else "cpu"
    require_memory(3 * scan.projections.nbytes, "Reconstructing")
    scan = scan_to_fit(scan, protocol, device)
    if like is None:
        grid = support.natural_grid(scan, protocol.reconstruction.voxel_mm)
    else:
        grid = support.extended_grid(scan, like)
    require_memory(
        protocol.bytes_to_fit(math.prod(grid.shape), scan.projections.size), "Reconstructing"
    )
    wanted = like or support.seen_part(scan, grid)
    own = numbers[0] if protocol.ensemble.kind == "repeat-scan" else Role.AS_MEASURED
    rng = generator(seed, scan_digest(scan), Purpose.COMMON_FIT, own)
    reconstruct: Reconstructor = stage.load()
    job = Job(scan, grid, rng, device, settings)
    draws = (_draw(scan, protocol, seed, number) for number in numbers)
    for sample in reconstruct(job, draws):
        values = sample.resampled(wanted, outside=AIR_HU).values
        yield Volume(np.rint(values).clip(LOWEST_HU, HIGHEST_HU), wanted)
