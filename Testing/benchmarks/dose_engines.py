"""The dose engine beside pyRadPlan and pydosert, on the same open fields and one thread each.

Each engine is calibrated in water, as a machine is. The thorax has the planner's three beams with
rectangular openings and equal output. Each engine has its own default machine.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from ConformalBoundsLib.dose.engine import BeamModel, aperture
from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.recalculation import body_density
from ConformalBoundsLib.dose.reference.chest import survey
from ConformalBoundsLib.dose.reference.fields import place_fields
from ConformalBoundsLib.dose.reference.target import find_target
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.metrics.histogram import histogram
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from Testing.support import DATA

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
QUIET = {"TQDM_DISABLE": "1", "PYTHONWARNINGS": "ignore"}


def ours(density, isocentre, fields):
    start, inside = time.perf_counter(), density.values > 0
    points = np.stack([np.broadcast_to(a, inside.shape)[inside] for a in density.grid.mesh_mm()])
    dose = np.zeros(inside.shape)
    for gantry, *edges in fields:
        model = BeamModel(density, Pose(gantry, isocentre))
        dose[inside] += model.dose(
            aperture(edges[:2], edges[2:]), model.rays(points), DoseSettings().leakage
        )
    return dose, time.perf_counter() - start


def peer(python, engine):
    def compute(density, isocentre, fields):
        with tempfile.TemporaryDirectory() as name:
            job, out, grid = Path(name) / "job.npz", Path(name) / "out.npy", density.grid
            values = density.values.astype(np.float32)
            np.savez(
                job,
                density=values,
                voxel_mm=grid.spacing_mm[0],
                origin=grid.origin_mm,
                isocentre=isocentre,
                fields=np.array(fields, float),
            )
            command = [python, Path(__file__).parent / "peers/dose_peers.py", engine, job, out]
            printed = subprocess.check_output(command, env=os.environ | ONE_THREAD | QUIET)
            return np.load(out), json.loads(printed.splitlines()[-1])["seconds"]

    return compute


def in_water(engine, voxel_mm):
    """The dose at 10 cm in a 10 cm field at 100 cm SSD, and its share of the maximum."""
    half = voxel_mm * (round(140 / voxel_mm) + 0.5)
    grid = Grid.covering(
        np.array([-half, -3 * voxel_mm, -half]), np.array([half, 210, half]), [voxel_mm] * 3
    )
    water = Volume(np.broadcast_to(grid.mesh_mm()[1] > 0, grid.shape).astype(np.float32), grid)
    axis = engine(water, (0, 0, 0), [(0, -50, 50, -50, 50)])[0][
        grid.shape[0] // 2, :, grid.shape[2] // 2
    ]
    at_depth = np.interp(100, grid.centres_mm(1), axis)
    return at_depth, at_depth / axis.max()


def rectangle(field):
    u = sorted(field.sign * np.array([np.median(field.inner_mm[field.rows]), field.outer_mm]))
    return field.pose.gantry_deg, *(5 * np.rint(np.array([*u, *field.length_mm]) / 5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="an interpreter that has both peers")
    parser.add_argument("--patient", default="LIDC-IDRI-0009")
    parser.add_argument("--voxel-mm", type=float, default=5)
    arguments = parser.parse_args()
    thorax = ContoursAndDose(
        PatientData(read_image(DATA / f"thorax/{arguments.patient}.nii.gz").volume), Protocol()
    ).thorax
    chest = survey(thorax)
    target = find_target(chest, DoseSettings())
    fields = place_fields(chest, target, supraclavicular=True)
    density = body_density(Volume(thorax.hu, thorax.grid), thorax.body, DoseSettings())
    margin = 2 * arguments.voxel_mm
    grid = Grid.covering(
        thorax.grid.low_mm - margin, thorax.grid.high_mm + margin, [arguments.voxel_mm] * 3
    )
    density = density.resampled(grid, outside=0)

    engines = {
        "ConformalBounds": ours,
        **{n: peer(arguments.peer_python, n) for n in ("pyRadPlan", "pydosert")},
    }
    print(
        "| Engine | Depth dose at 10 cm | Mean target | Mean lung | Heart maximum | Heart "
        "D0.03cc | Time |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, engine in engines.items():
        output, depth_dose = in_water(engine, arguments.voxel_mm)
        values, seconds = engine(density, fields[0].pose.isocentre_mm, list(map(rectangle, fields)))
        dose = Volume(values * 20 / output, grid)  # 20 Gy at 10 cm in the calibration field
        wall, lung, heart = (
            histogram("", Volume(share, own.grid), dose)
            for share, own in (
                (target.share, chest),
                (thorax.right_lung, thorax),
                (thorax.heart, thorax),
            )
        )
        hottest = heart.dose_to_hottest(0.03 / (thorax.heart.sum() * thorax.grid.voxel_cc))
        doses = " | ".join(
            f"{gy:.2f} Gy" for gy in (wall.mean_gy, lung.mean_gy, heart.max_gy, hottest)
        )
        print(f"| {name} | {depth_dose:.1%} | {doses} | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
