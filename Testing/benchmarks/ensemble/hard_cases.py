"""Interval lengths with metal, a very large body or breathing, beside the same patients without.

A case's interval is its samples' band plus the calibration's margin, so one study serves them all.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.anatomy.embedded.segmenter import segment
from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.conformal.intervals import intervals
from ConformalBoundsLib.ct.scanner.physics.breathing import diaphragm_mm, mobility, raised
from ConformalBoundsLib.ct.scanner.simulation import simulate
from ConformalBoundsLib.filters import centre_mm, ramp
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.commission.calibrate import calibrate
from ConformalBoundsLib.workflow.execution.local import local_executor
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.validation.trials import Group, Trial

ALPHA, FAT_MM, BREATH_MM, METAL_HU = 0.1, 50, 20, 8000
CASES = ("plain", "metal", "large", "breathing")


def share_of(ct, name):
    found = segment(ct)
    return Volume(found.fractions[name], found.grid).resampled(ct.grid, outside=0)


def with_metal(ct):
    """Two rods along the spine, and a pacemaker in front of each lung's top."""
    (x, y, z), hu = ct.grid.mesh_mm(), ct.values.copy()
    body, lungs = (share_of(ct, name).values for name in ("Body", "Lungs"))
    middle = centre_mm(lungs, ct.grid)
    for side in (-1, 1):
        rod = np.hypot(x - middle[0] - 20 * side, y - middle[1] - 75) < 4
        hu[rod & (np.abs(z - middle[2]) < 90)] = METAL_HU
        can = (np.hypot(x - middle[0] - 70 * side, z - middle[2] - 50) < 25) & (body > 0.5)
        front = ct.grid.points_mm(can)[1].min()
        hu[can & (np.abs(y - front - 15) < 4)] = METAL_HU
    return Volume(hu, ct.grid)


def with_fat(ct):
    """At the sides and the back. The front stays, so that the plan does too."""
    border = np.array([FAT_MM, FAT_MM, 0]) // ct.grid.spacing_mm * ct.grid.spacing_mm
    grid = Grid.covering(ct.grid.low_mm - border, ct.grid.high_mm + border, ct.grid.spacing_mm)
    body = share_of(ct, "Body").resampled(grid, outside=0).values > 0.9
    beyond_mm = ndimage.distance_transform_edt(~body, grid.spacing_mm)
    hu = ct.resampled(grid, outside=-1000).values
    thickness_mm = FAT_MM * ramp(grid.mesh_mm()[1] - centre_mm(body, grid)[1], -70, 0)
    fat = -1000 + 900 * ((thickness_mm - beyond_mm) / 3).clip(0, 1)
    return Volume(np.where(body, hu, np.maximum(hu, fat)).astype(np.float32), grid)


def with_breathing(scan, ct, protocol):
    """Each view is of the patient as they are at that moment."""
    rng, free = (
        np.random.default_rng(0),
        mobility(Volume(share_of(ct, "Lungs").values > 0.5, ct.grid)),
    )
    imager = replace(protocol.imager, breathing_mm=BREATH_MM)
    heights, projections = (
        diaphragm_mm(scan.geometry.angles_deg, imager, rng),
        scan.projections.copy(),
    )
    for height in np.unique(heights):
        views, moved = np.flatnonzero(heights == height), raised(ct, height * free.values)
        own = simulate(moved, scan.geometry.of_views(views), protocol.noise, rng)
        projections[views] = own.projections
    return replace(scan, projections=projections)


def measured(protocol, path, case):
    """The truth's metrics, then each sample's."""
    ct = read_image(path)
    if change := {"metal": with_metal, "large": with_fat}.get(case):
        ct = replace(ct, volume=change(ct.volume), padding=None)
    scan = simulate_scan(ct, protocol, 0)
    if case == "breathing":
        scan = with_breathing(scan, ct.volume, protocol)
    samples = reconstruct_samples(scan, protocol, 0, range(1, protocol.ensemble.samples + 1))
    given = [PatientData(ct.volume), *(PatientData(s, seen=scan.field_of_view) for s in samples)]
    return [assess(ContoursAndDose(own, protocol), protocol.metrics).values for own in given]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("study", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every n-th patient")
    arguments = parser.parse_args()
    protocol, paths = calibrate(arguments.study).protocol, sorted(arguments.cohort.iterdir())
    paths = paths[:: arguments.every]
    with local_executor(protocol, len(paths)) as executor:
        found = {c: list(executor.map(partial(measured, protocol, case=c), paths)) for c in CASES}
    print(f"| Length (covered, of {len(paths)}) | {' | '.join(CASES)} |\n{'|---' * 5}|")
    for metric, cohort in Group.load(arguments.study).cohorts.items():
        cells = []
        for patients in found.values():
            values = np.array([[image[metric] for image in own] for own in patients])
            cases = Cohort(samples=list(values[:, 1:]), truths=values[:, 0])
            trial = Trial(cases, *intervals(cohort, cases, ALPHA, "symmetric"))
            cells.append(f"{trial.lengths.mean():.3g} ({trial.covered.sum()})")
        print(f"| `{metric}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
