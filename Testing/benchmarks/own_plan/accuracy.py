"""The dose engine against three planning systems' doses, and against Geant4 in slabs of lung."""

import tarfile
import tempfile
from pathlib import Path

import numpy as np

from ConformalBoundsLib.dose.agreement import agreement
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.formats.plans.treatments import find_treatment
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.pipeline.own_plan.findings import UnderOwnPlan
from ConformalBoundsLib.workflow.pipeline.own_plan.placing import open_treatment
from ConformalBoundsLib.workflow.pipeline.patient_data import read_patient_data
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from Testing.lung_slabs import PLACES, SIDES_MM, SLABS, lung_over_water
from Testing.support import DATA

# Each case's CT and target. The lungs and heart are contoured here where the clinic did not.
CASES = {
    "LUNG1-001": ("thorax/LUNG1-001.nii.gz", "PTV-1"),
    "LUNG1-002": ("rt/LUNG1-002/CT.tar.xz", "PTV-1"),
    "breast": ("thorax-more/dicompyler-breast.nii.gz", "Tumor Bed Block"),
}


def ct_of(case, scratch):
    path = DATA / CASES[case][0]
    if path.suffix != ".xz":
        return path
    with tarfile.open(path) as archive:
        archive.extractall(scratch, filter="data")
    return scratch


def compared(case, scratch, organs=("Lung_L", "Lung_R", "Heart")):
    """The gamma tests in the body and everywhere, and each structure's mean by both systems."""
    given = read_patient_data(Export(ct_of(case, scratch)))
    treatment = open_treatment(find_treatment(DATA / "rt" / case), given.identity, given.image_file)
    ours, theirs = UnderOwnPlan(given, treatment, Protocol().with_own_plan()), treatment.dose_gy
    in_body = agreement(ours.dose_gy, theirs, ours.body)
    scaled = Volume(ours.dose_gy.values * in_body.output, ours.dose_gy.grid)
    everywhere = agreement(scaled, theirs, Volume(np.ones(theirs.grid.shape), theirs.grid))
    means = {
        name: [ours.with_dose(dose).histogram(name).mean_gy for dose in (scaled, theirs)]
        for name in (CASES[case][1], *organs)
    }
    return in_body, everywhere, means


def main():
    print("| Plan | Output | Gamma | In air too | Target | Left lung | Right lung | Heart |")
    print("|---" * 8 + "|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            fit, everywhere, means = compared(case, Path(scratch))
        doses = " | ".join(f"{ours:.2f} ({theirs:.2f})" for ours, theirs in means.values())
        gammas = f"{fit.passing_at_output:.1%} | {everywhere.passing:.1%}"
        print(f"| {case} | {fit.output:.3f} | {gammas} | {doses} |")
    print(f"\n| Beam | Where | {' | '.join(f'{side // 10} cm' for side in SIDES_MM)} |")
    print("|---" * 7 + "|")
    for slab in SLABS:
        for place, ours, theirs in zip(PLACES, lung_over_water(slab), slab.geant4, strict=True):
            cells = " | ".join(f"{a:.2f} ({b:.2f})" for a, b in zip(ours, theirs, strict=True))
            print(f"| {slab.mv} MV | {place} | {cells} |")


if __name__ == "__main__":
    main()
