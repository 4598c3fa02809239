"""`simulate` and `reconstruct`: the first steps of the pipeline, each into a folder of its own."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ConformalBoundsLib.ct.backends.select import backend_for
from ConformalBoundsLib.errors import MismatchError
from ConformalBoundsLib.formats.checksums import checksums
from ConformalBoundsLib.formats.images import read_image, read_placement, write_image
from ConformalBoundsLib.formats.scans import folder as scans
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.folders import output_kinds
from ConformalBoundsLib.workflow.folders.ensemble import ENSEMBLE, ENSEMBLE_FORMAT
from ConformalBoundsLib.workflow.folders.samples import SAMPLE_FILES, SampleFolder
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.pipeline.checks.image import hu_doubts
from ConformalBoundsLib.workflow.pipeline.measured_scan import Check, open_scan
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.seeds import scan_digest
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.check_scan import check_can_make_ensemble, check_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol


@dataclass(frozen=True)
class Reconstructed:
    files: list[Path]
    seconds: float
    notes: list[str]
    doubts: list[str]


def simulate_into(
    ct_path: Path, out: Output, protocol: Protocol, seed: int = 0, full: bool = False
) -> list[int]:
    """Returns the number of views in each station."""
    with staged(out, output_kinds.SCAN) as scratch:
        scan = simulate_scan(read_image(ct_path), protocol, seed, full=full)
        scans.write_scan(scratch, scan)
    return [len(views) for views in scan.geometry.station_views]


def reconstruct_into(
    scan_path: Path,
    out: Output,
    protocol: Protocol,
    seed: int = 0,
    like: Path | None = None,
    progress: Progress = silent,
    device: str = "cpu",
) -> Reconstructed:
    """`seconds` runs from projections in memory to samples in memory, and leaves out imports."""
    count, placement = protocol.ensemble.samples, read_placement(like) if like else None
    protocol.stage("reconstruction").load()
    backend_for(device)
    opened = open_scan(scan_path, protocol, Check.FIT)
    scan, seconds = opened.scan, opened.seconds
    if count > 1:
        check_can_make_ensemble(scan, protocol)
    with staged(out, output_kinds.ENSEMBLE) as scratch:
        numbers, grid = range(1, count + 1), placement.grid if placement else None
        samples = reconstruct_samples(scan, protocol, seed, numbers, grid, device)
        for number in numbers:
            progress("Samples", number - 1, count)
            start = time.perf_counter()
            sample = next(samples)
            seconds += time.perf_counter() - start
            write_image(SampleFolder(scratch).image(number), sample, placement, sample=number)
        progress("Samples", count, count)
        doubts = hu_doubts(sample)
        departure = "The samples are on the grid of --like, not the protocol's." if like else None
        try:
            check_scan(scan, protocol)
        except MismatchError as error:
            departure = str(error)
        origin = {
            "digest": scan_digest(scan),
            "simulated": scan.simulated,
            "process": protocol.process(),
            "field_of_view": asdict(scan.field_of_view),
            "identity": scan.identity,
            "departure": departure,
            "files": checksums(scratch, SAMPLE_FILES),
        }
        ENSEMBLE_FORMAT.write(scratch / ENSEMBLE, origin)
    files = [SampleFolder(out.path).image(number) for number in numbers]
    return Reconstructed(files, seconds, [*opened.notes, *filter(None, [opened.caveat])], doubts)
