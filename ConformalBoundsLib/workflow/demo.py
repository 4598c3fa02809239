"""The whole job on phantoms: commission a cohort, calibrate, and bound one more patient."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.files import write_text
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.bound import Request, bound
from ConformalBoundsLib.workflow.calibrate import calibrate
from ConformalBoundsLib.workflow.calibration import load_calibration, save_calibration
from ConformalBoundsLib.workflow.commission import commission
from ConformalBoundsLib.workflow.output_kinds import Kind
from ConformalBoundsLib.workflow.outputs import Output, claimed, install
from ConformalBoundsLib.workflow.protocol import fingerprint, revised
from ConformalBoundsLib.workflow.protocol_files import preset
from ConformalBoundsLib.workflow.result import Result, is_result, load_result
from ConformalBoundsLib.workflow.study_settings import Options

PATIENTS = 10
SETTINGS = {"ensemble": {"samples": 5}}  # on top of the quick preset
NOTICE = (
    "The demo's patients are computer-made phantoms, not people. "
    "Its calibration is for phantoms alone."
)
IDENTITY = {"PatientName": "Demo phantom", "PatientID": "PHANTOM"}
MARKER = "PHANTOMS.txt"


def _is_demo(path: Path) -> bool:
    return (path / MARKER).is_file() and (path / MARKER).read_bytes().startswith(NOTICE.encode())


DEMO = Kind(
    "demo",
    _is_demo,
    (
        *(MARKER, "calibration.json", "result", "bounds.png", "scene.mrb"),
        *("cohort", "study", "new-phantom.nrrd"),
        *("training", "subjects", "new", "model", "validation"),
    ),
)


@contextmanager
def demo_folder(out: Output, recipe: str) -> Iterator[None]:
    """A demo of the same recipe resumes, and keeps each part that is finished."""
    text = f"{NOTICE}\n{recipe}"
    with claimed(out.path, DEMO) as new:
        is_new = not DEMO.is_at(out.path)
        if is_new or (out.path / MARKER).read_bytes() != text.encode():
            if not is_new:
                out.check_may_replace(f"{out.path} holds a demo of another kind, seed or version.")
            write_text(new / MARKER, text)
            install(new, out.path, DEMO)
        yield


def run_demo(
    output: Output, seed: int = 0, progress: Progress = silent, device: str = "auto"
) -> Result:
    """Run or resume the demo in a folder of its own."""
    out, protocol = output.path, revised(preset("quick"), SETTINGS)
    with demo_folder(output, f"CT\nSeed {seed}, fingerprint {fingerprint(protocol.process())}"):
        case, calibration = out / "new-phantom.nrrd", out / "calibration.json"
        paths = [*(out / "cohort" / f"phantom-{n:02d}.nrrd" for n in range(1, PATIENTS + 1)), case]
        for index, path in enumerate(paths):
            progress("Phantoms", index, len(paths))
            if not path.exists():
                write_image(path, thorax(seed * len(paths) + index, voxel_mm=3).ct)
        progress("Phantoms", len(paths), len(paths))
        if not calibration.exists():
            options = Options(protocol=protocol, seed=seed, device=device)
            commission(out / "cohort", Output(out / "study"), options, progress)
            save_calibration(calibration, calibrate(out / "study"))
        if not is_result(out / "result"):
            request = Request(
                out=Output(out / "result"),
                seed=seed,
                device=device,
                side=protocol.dose.side,
                identity=IDENTITY,
            )
            bound(load_calibration(calibration), case, request, progress)
    return load_result(out / "result")
