"""The whole job on phantoms: commission a cohort, calibrate, and bound one more patient."""

import shutil
from pathlib import Path

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import private_folder, visible_entries, write_text
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.bound import Request, bound
from ConformalBoundsLib.workflow.calibrate import calibrate
from ConformalBoundsLib.workflow.calibration import save_calibration
from ConformalBoundsLib.workflow.commission import Options, commission
from ConformalBoundsLib.workflow.protocol import fingerprint, revised
from ConformalBoundsLib.workflow.protocol_files import preset
from ConformalBoundsLib.workflow.result import Result, load_result

PATIENTS = 10
SETTINGS = {"ensemble": {"samples": 5}}  # on top of the quick preset
NOTICE = (
    "The demo's patients are computer-made phantoms, not people. "
    "Its calibration is for phantoms alone."
)
IDENTITY = {"PatientName": "Demo phantom", "PatientID": "PHANTOM"}
MARKER = "PHANTOMS.txt"


def claim_folder(out: Path, recipe: str, kind: str, work: list[str]) -> None:
    """Take a new folder, or this kind of demo's, whose `work` goes if it cannot be resumed."""
    heading = f"{NOTICE}\n{kind}\n"
    earlier = (out / MARKER).read_text(encoding="utf-8") if (out / MARKER).is_file() else ""
    if out.is_dir() and visible_entries(out) and not earlier.startswith(NOTICE):
        raise UserError(f"{out} already holds other files. Name a new or empty folder.")
    for name in work if earlier != heading + recipe else ():
        shutil.rmtree(out / name, ignore_errors=True)
    private_folder(out)
    write_text(out / MARKER, heading + recipe)


def run_demo(out: Path, seed: int = 0, progress: Progress = silent, device: str = "auto") -> Result:
    """Run or resume the demo in a folder of its own."""
    protocol = revised(preset("quick"), SETTINGS)
    claim_folder(
        out,
        f"Seed {seed}, fingerprint {fingerprint(protocol.process())}",
        "CT",
        ["study", "result"],
    )
    case = out / "new-phantom.nrrd"
    paths = [*(out / "cohort" / f"phantom-{n:02d}.nrrd" for n in range(1, PATIENTS + 1)), case]
    for index, path in enumerate(paths):
        progress("Phantoms", index, len(paths))
        write_image(path, thorax(seed * len(paths) + index, voxel_mm=3).ct)
    progress("Phantoms", len(paths), len(paths))

    commission(
        out / "cohort",
        out / "study",
        Options(protocol=protocol, seed=seed, device=device),
        progress,
    )
    calibration = calibrate(out / "study")
    save_calibration(out / "calibration.json", calibration)
    bound(
        calibration,
        case,
        Request(
            out=out / "result", seed=seed, device=device, side=protocol.dose.side, identity=IDENTITY
        ),
        progress,
    )
    return load_result(out / "result")
