"""A cohort with no CTs: each patient's truth and few views come from one full scan."""

from dataclasses import replace
from pathlib import Path

from ConformalBoundsLib.ct.geometry import Scan
from ConformalBoundsLib.ct.scanner.thinning import fewest_full_views
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import visible_entries
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.roles import Role
from ConformalBoundsLib.formats.scans.readers import STATIONS, reader_for
from ConformalBoundsLib.formats.scans.stations import holds_image
from ConformalBoundsLib.workflow.execution.devices import choose_device
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol, TruthSettings

ONE_KIND = "One cohort has one kind of truth: full CTs, or full scans."


def has_only_a_scan(patient: Path) -> bool:
    if not patient.is_dir() or input_kind(patient) != Input.SCAN:
        return False
    others = (path for path in visible_entries(patient) if input_kind(path) != Input.SCAN)
    return reader_for(patient) is not STATIONS or not any(map(holds_image, others))


def with_cohorts_truth(protocol: Protocol, patients: dict[str, Path]) -> Protocol:
    """The truth is a full scan if most patients have no CT."""
    with_ct = [name for name, path in patients.items() if not has_only_a_scan(path)]
    if 2 * len(with_ct) >= len(patients):
        return replace(protocol, truth=TruthSettings("full-ct"))
    if with_ct:
        raise UserError(
            f"Most patients have only a scan, but {', '.join(with_ct)} have a CT or no scan. "
            f"{ONE_KIND} Take those CTs or patients out of the cohort."
        )
    return replace(protocol, truth=TruthSettings("full-scan"))


def why_not_full(scan: Scan, protocol: Protocol) -> str | None:
    views = min(map(len, scan.geometry.station_views))
    if views >= (needed := fewest_full_views(protocol.scan.views)):
        return None
    return (
        f"Their scan has {views} views a station, and a full scan needs {needed}. "
        "Give a full scan, or put a CT beside the folder of every patient's scan."
    )


def truth_image(
    folder: SampleFolder, whole: Scan, protocol: Protocol, seed: int, device: str
) -> PatientData:
    """The reconstruction from all the views. It is kept, so that new metrics need no new one."""
    from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples

    file = folder.image(Role.TRUTH)
    if not file.exists():
        device = choose_device(device).name
        (image,) = reconstruct_samples(whole, protocol, seed, [Role.AS_MEASURED], device=device)
        write_image(file, image)
    image = read_image(file).volume
    return PatientData(image, seen=whole.field_of_view, identity=whole.identity, is_from_scan=True)
