"""The whole job on phantoms: commission a cohort, calibrate, and bound one more patient."""

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.bound.request import Request
from ConformalBoundsLib.workflow.bound.run import bound
from ConformalBoundsLib.workflow.calibration.calibration import load_calibration, save_calibration
from ConformalBoundsLib.workflow.commission.calibrate import calibrate
from ConformalBoundsLib.workflow.commission.run import commission
from ConformalBoundsLib.workflow.commission.study_settings import Options
from ConformalBoundsLib.workflow.folders.demo import demo_folder
from ConformalBoundsLib.workflow.folders.result import Result, load_result
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.protocol.fingerprint import fingerprint
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import revised

PATIENTS = 10
PRESET = "varian-truebeam"
SETTINGS = {"ensemble": {"samples": 5}, "reconstruction": {"voxel_mm": 5}}  # on top of the preset
IDENTITY = {"PatientName": "Demo phantom", "PatientID": "PHANTOM"}


def run_demo(
    output: Output, seed: int = 0, progress: Progress = silent, device: str = "auto"
) -> Result:
    """Run or resume the demo in a folder of its own."""
    out, protocol = output.path, revised(preset(PRESET), SETTINGS)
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
        if input_kind(out / "result") != Input.RESULT:
            request = Request(
                out=Output(out / "result"),
                seed=seed,
                device=device,
                side=protocol.dose.side,
                identity=IDENTITY,
            )
            bound(load_calibration(calibration), case, request, progress)
    return load_result(out / "result")
