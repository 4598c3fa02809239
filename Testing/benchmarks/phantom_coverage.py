"""Held-out coverage over random splits of 200 phantom patients, through the whole pipeline."""

import argparse
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.conformal.cohorts import jointly
from ConformalBoundsLib.conformal.intervals import METHODS, intervals
from ConformalBoundsLib.formats.images import write_image
from ConformalBoundsLib.progress import silent
from ConformalBoundsLib.workflow.commission.run import commission
from ConformalBoundsLib.workflow.commission.study_settings import Options
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from ConformalBoundsLib.workflow.validation.baseline import measure_baseline
from ConformalBoundsLib.workflow.validation.trials import UNCALIBRATED, Group, Trial, run_trial

ALPHA, CONFIDENCE, CALIBRATING, SPLITS = 0.1, 0.9, 39, 1000
SETTINGS = {
    "scan": {"detector_pixels": [64, 48], "pixel_mm": [12, 12]},
    "reconstruction": {"voxel_mm": 8},
    "ensemble": {"samples": 3},
}


def covered(cohorts, order, method, confidence=None):
    """Shape (metrics, held-out patients)."""
    rows = []
    for cohort in cohorts.values():
        past, cases = cohort.subset(order[:CALIBRATING]), cohort.subset(order[CALIBRATING:])
        rows.append(Trial(cases, *intervals(past, cases, ALPHA, method, confidence)).covered)
    return np.array(rows)


def line(name, shares):
    """`shares` is (splits, metrics)."""
    means, error = np.mean(shares, axis=0), np.std(shares, axis=0).max() / np.sqrt(len(shares))
    print(f"| {name} | {means.min():.3f} to {means.max():.3f} | {error:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/phantoms"))
    parser.add_argument("--patients", type=int, default=200)
    arguments = parser.parse_args()
    out, protocol = arguments.out, revised(Protocol(), SETTINGS)
    for seed in range(arguments.patients):
        write_image(out / "cohort" / f"{seed}.nrrd", thorax(1000 + seed, voxel_mm=5).ct)
    commission(out / "cohort", Output(out / "study", replace=True), Options(protocol=protocol))
    group = Group.load(out / "study")
    cohorts, rng = group.cohorts, np.random.default_rng(0)
    orders = [rng.permutation(len(group.labels)) for _ in range(SPLITS)]
    print(f"{len(group.labels)} patients, {CALIBRATING} of them to calibrate.\n")
    print("| Method | Over the metrics | Monte-Carlo error |\n|---|---|---|")
    for method in METHODS:
        line(method, [covered(cohorts, order, method).mean(axis=1) for order in orders])
    for name, own in (
        ("each on its own", cohorts),
        ("joint", jointly(cohorts, protocol.scales_of(cohorts))),
    ):
        line(
            f"All metrics at once, {name}",
            [[covered(own, order, "symmetric").all(axis=0).mean()] for order in orders],
        )
    for confidence in (None, CONFIDENCE):
        shares = np.array(
            [covered(cohorts, order, "symmetric", confidence).mean(axis=1) for order in orders]
        )
        line(f"Cohorts that cover {1 - ALPHA}, with confidence {confidence}", shares >= 1 - ALPHA)
    baseline = measure_baseline(group, ALPHA, out / "pixel-wise", silent)
    others = [
        {UNCALIBRATED: run_trial(cases, cases, [], ALPHA, UNCALIBRATED)}
        | baseline.trials(metric, cases, list(range(len(cases.truths))))
        for metric, cases in cohorts.items()
    ]
    for name in others[0]:
        line(name, [[trials[name].covered.mean() for trials in others]])


if __name__ == "__main__":
    main()
