"""The whole MRI job on phantoms: train, calibrate, and bound one more."""

from pathlib import Path

from ConformalBoundsLib import __version__
from ConformalBoundsLib.formats.volume_files import placement_of, write_volume_file
from ConformalBoundsLib.mri.phantom import head
from ConformalBoundsLib.mri.settings import ModelSettings
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.demo import claim_folder
from ConformalBoundsLib.workflow.mri.bound import bound
from ConformalBoundsLib.workflow.mri.calibrate import calibrate
from ConformalBoundsLib.workflow.mri.calibration import Terms, save_mri_calibration
from ConformalBoundsLib.workflow.mri.models import Trained, load_model
from ConformalBoundsLib.workflow.mri.result import MriResult
from ConformalBoundsLib.workflow.mri.train import train

SETTINGS = ModelSettings("modl", 4, 16, 3, 4, 16, 150, 450, 400)
GROUPS = {"training": 20, "subjects": 80, "new": 1}


def run_demo(
    out: Path, seed: int = 0, progress: Progress = silent, device: str = "cpu"
) -> tuple[Trained, MriResult]:
    claim_folder(out, f"Seed {seed}, version {__version__}", "MRI", ["model", "result"])
    number = seed * sum(GROUPS.values())
    for group, count in GROUPS.items():
        for index in range(1, count + 1):
            image = head(number := number + 1)
            write_volume_file(
                out / group / f"phantom-{index:02d}.nrrd", image.values, placement_of(image.grid)
            )
    train(out / "training", out / "model", SETTINGS, seed, device, progress)
    trained = load_model(out / "model", device)
    calibration = calibrate(trained, out / "subjects", Terms(), seed, progress)
    save_mri_calibration(out / "calibration.json", calibration)
    return trained, bound(
        trained, calibration, out / "new" / "phantom-01.nrrd", out / "result", seed=seed
    )
