"""The whole MRI job on phantoms: train, calibrate, and bound one more."""

from ConformalBoundsLib import __version__
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.formats.volume_files import placement_of, write_volume_file
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.settings import ModelSettings
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.folders.demo import demo_folder
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.mri import calibration as calibrations
from ConformalBoundsLib.workflow.mri.bound import bound
from ConformalBoundsLib.workflow.mri.calibrate import calibrate
from ConformalBoundsLib.workflow.mri.models import Trained, load_model
from ConformalBoundsLib.workflow.mri.result import MriResult, load_mri_result
from ConformalBoundsLib.workflow.mri.train import train

SETTINGS = ModelSettings(
    filters=24, iterations=4, error_filters=24, short_steps=300, unrolled_steps=400, error_steps=300
)
GROUPS = {"training": 20, "subjects": 80, "new": 1}


def run_demo(
    output: Output, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> tuple[Trained, MriResult]:
    out, number = output.path, seed * sum(GROUPS.values())
    calibration, case = out / "calibration.json", out / "new" / "phantom-01.nrrd"
    with demo_folder(output, f"MRI\nSeed {seed}, version {__version__}"):
        for group, count in GROUPS.items():
            for index in range(1, count + 1):
                image, path = head(number := number + 1), out / group / f"phantom-{index:02d}.nrrd"
                write_volume_file(path, image.values, placement_of(image.grid))
        train(out / "training", Output(out / "model"), SETTINGS, seed, device, progress)
        trained = load_model(out / "model", device)
        if not calibration.exists():
            made = calibrate(trained, out / "subjects", calibrations.RiskSettings(), seed, progress)
            calibrations.save_mri_calibration(calibration, made)
        if input_kind(out / "result") != Input.MRI_RESULT:
            opened = calibrations.load_mri_calibration(calibration)
            bound(lambda: trained, opened, case, Output(out / "result"), seed=seed)
    return trained, load_mri_result(out / "result")
