"""The image inputs of `bound`: a scan, a CT to simulate one from, or ready reconstructions.

Each is checked against the protocol before any work is done, and then lays out in a result's
folder what the sample tasks start from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ConformalBoundsLib.errors import AnatomyError, MismatchError
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported
from ConformalBoundsLib.formats.images import read_full_ct, read_image, write_image
from ConformalBoundsLib.formats.scans import is_scan, read_scan, write_scan
from ConformalBoundsLib.formats.volume_files import volume_files
from ConformalBoundsLib.workflow.acquisition import scan_digest, simulate_scan
from ConformalBoundsLib.workflow.assessment import assess_into
from ConformalBoundsLib.workflow.matching import check_scan
from ConformalBoundsLib.workflow.protocol import Protocol, differences
from ConformalBoundsLib.workflow.samples import TRUTH, SampleFolder

ENSEMBLE = "ensemble.json"
ENSEMBLE_FORMAT = JsonFormat("ensemble", 1)
RECONSTRUCTION_KEYS = (
    "scan.",
    "noise.",
    "reconstruction.",
    "ensemble.",
    "revision.simulation",
    "revision.reconstruction",
)


@dataclass(frozen=True)
class ImageCase:
    digest: str
    scan: str  # simulated, measured or unknown
    lay_out: Callable[[SampleFolder], None]
    ct: Path | None = None


def open_case(path: Path, protocol: Protocol, seed: int) -> ImageCase:
    if is_scan(path):
        return _scan(path, protocol)
    if (path / ENSEMBLE).is_file() or (path.is_dir() and len(volume_files(path)) > 1):
        return _reconstructions(path, protocol)
    return _rehearsal(path, protocol, seed)


def _scan(path: Path, protocol: Protocol) -> ImageCase:
    scan = read_scan(path)
    check_scan(scan, protocol)
    kind = "simulated" if scan.simulated else "measured"
    return ImageCase(scan_digest(scan), kind, lambda folder: write_scan(folder.scan, scan))


def _rehearsal(path: Path, protocol: Protocol, seed: int) -> ImageCase:
    ct = read_full_ct(path)

    def lay_out(folder: SampleFolder) -> None:
        if refusal := assess_into(folder, TRUTH, ct.volume, protocol).refusal:
            raise AnatomyError(refusal)
        write_scan(folder.scan, simulate_scan(ct, protocol, seed))

    return ImageCase(ct.volume.digest(), "simulated", lay_out, path)


def _reconstructions(path: Path, protocol: Protocol) -> ImageCase:
    files = volume_files(path)
    if len(files) != protocol.ensemble.samples:
        raise MismatchError(
            f"{path} holds {len(files)} samples, but each of the cohort's patients has "
            f"{protocol.ensemble.samples}. Give as many samples as the cohort had."
        )

    def lay_out(folder: SampleFolder) -> None:
        for number, file in enumerate(files, start=1):
            write_image(folder.image(number), read_image(file).volume, sample=number)

    if not (path / ENSEMBLE).is_file():
        return ImageCase(read_image(files[0]).volume.digest(), "unknown", lay_out)
    origin = ENSEMBLE_FORMAT.read(path / ENSEMBLE)
    with damage_reported(path / ENSEMBLE):
        expected = {
            k: v for k, v in protocol.process().items() if k.startswith(RECONSTRUCTION_KEYS)
        }
        if changed := "; ".join(differences(expected, origin["process"])) or origin["departure"]:
            raise MismatchError(
                f"These samples were not made as the cohort's were: {changed.rstrip('.')}. "
                "Bound the scan itself."
            )
        return ImageCase(
            origin["digest"], "simulated" if origin["simulated"] else "measured", lay_out
        )
