"""The breast case, from its CT, structures and plan to a verdict, through the command line.

No public cohort has such plans. So each stand-in patient gets automatic contours, and the breast
case's beams at the same depth under the skin of their own left chest.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
from scipy import ndimage

from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.structures.structure_sets import read_structures
from Testing.support import DATA

CT, FILES = DATA / "thorax-more/dicompyler-breast.nii.gz", DATA / "rt/breast"
METRICS = ["Heart:Mean[Gy]", "Heart:Max[Gy]", "Lung_L:Mean[Gy]", "Lung_L:V5Gy[%]"]
LIMITS = ["Heart:Mean[Gy]<1", "Heart:Max[Gy]<2", "Lung_L:V5Gy[%]<10"]


def command(*arguments):
    words = list(map(str, arguments))
    print(f"\n$ conformal-bounds {shlex.join(words)}", flush=True)
    subprocess.run([sys.executable, "-m", "ConformalBoundsLib", *words], check=True)


def lung_and_skin(structures, lung, body):
    """The left lung's centre, and a function from a direction to the skin's distance from it."""
    found = read_structures(structures)
    lung, body = found.structure(lung), found.structure(body)
    centre = centre_mm(lung.values, lung.grid)

    def skin_mm(direction):
        indices = (
            centre + np.outer(np.arange(300), direction) - body.grid.origin_mm
        ) / body.grid.spacing_mm
        return np.argmax(
            ndimage.map_coordinates(body.values.astype(float), indices.T, order=1) < 0.5
        )

    return centre, skin_mm


def write_cohort(cohort, count):
    plan = pydicom.dcmread(FILES / "rtplan.dcm", force=True)
    centre, skin_mm = lung_and_skin(FILES / "rtss.dcm", "Lt Lung", "BODY")
    outward = np.array(plan.BeamSequence[0].ControlPointSequence[0].IsocenterPosition) - centre
    direction = outward / np.linalg.norm(outward)
    depth_mm = skin_mm(direction) - np.linalg.norm(outward)
    paths = (DATA / "thorax").glob("*.nii.gz")  # the networks were trained on the others
    # The widest images, which are the least likely to cut the body
    others = sorted(paths, key=lambda path: (-read_image(path).volume.grid.shape[0], path))
    for path in others[:count]:
        folder = cohort / path.name.removesuffix(".nii.gz")
        folder.mkdir(parents=True)
        shutil.copy(path, folder / "ct.nii.gz")
        command("segment", folder / "ct.nii.gz", "--out", folder / "structures.seg.nrrd")
        centre, skin_mm = lung_and_skin(folder / "structures.seg.nrrd", "Lung_L", "Body")
        for beam in plan.BeamSequence:
            isocentre = centre + (skin_mm(direction) - depth_mm) * direction
            beam.ControlPointSequence[0].IsocenterPosition = [f"{mm:.1f}" for mm in isocentre]
        plan.save_as(folder / "RP.dcm")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--patients", type=int, default=10)
    parser.add_argument("--protocol", default="quick")
    chosen = parser.parse_args()
    cohort, study, calibration = (
        chosen.out / name for name in ("cohort", "study", "calibration.json")
    )
    if not cohort.exists():
        write_cohort(cohort, chosen.patients)
    protocol = chosen.out / "protocol.toml"
    protocol.write_text(f'preset = "{chosen.protocol}"\nmetrics = {METRICS}\nlimits = {LIMITS}\n')
    command("commission", cohort, "--out", study, "--protocol", protocol, "--replace")
    command("calibrate", study, "--out", calibration, "--replace")
    own = "--structures", FILES / "rtss.dcm", "--plan", FILES / "rtplan.dcm", "--replace"
    command("bound", calibration, CT, *own, "--out", chosen.out / "result")
    command(
        "bound",
        calibration,
        CT,
        *own,
        "--dose",
        FILES / "rtdose.dcm",
        "--out",
        chosen.out / "compared",
    )


if __name__ == "__main__":
    main()
