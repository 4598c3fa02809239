"""Steered against retrieved bounds, for each patient of a cohort left out in turn."""

import argparse
import time
from pathlib import Path

import numpy as np

from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.workflow.bound.request import Request
from ConformalBoundsLib.workflow.bound.run import bound
from ConformalBoundsLib.workflow.commission.calibrate import calibrate
from ConformalBoundsLib.workflow.commission.enrolment import find_patients
from ConformalBoundsLib.workflow.folders.result import load_result
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.steer.run import steer
from ConformalBoundsLib.workflow.steer.start import Start, Subject

LUNG = "Lung_R:Volume[cc]"
THRESHOLDS_HU = (-500, -300)  # either side of the segmenter's own midpoint


def seen_by_thresholds(result, steering):
    """The shares of each end's change that a plain count of dark voxels sees."""
    for end, own in steering.ends.items():
        moved, start = (
            read_image(p).volume for p in (steering.image(end), result.samples.image(own.sample))
        )
        change = own.value - result.case.values[LUNG][own.sample]
        for hu in THRESHOLDS_HU:
            yield (
                ((moved.values < hu).sum() - (start.values < hu).sum())
                * start.grid.voxel_cc
                / change
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/steering"))
    parser.add_argument("--metric", action="append")
    parser.add_argument("--every", type=int, default=1, help="take every n-th patient")
    arguments = parser.parse_args()
    rows, truths, seen = {}, [], []
    for name, path in list(find_patients(arguments.cohort, arguments.study).items())[
        :: arguments.every
    ]:
        calibration, out = calibrate(arguments.study, hold_out=name), arguments.out / name
        began = time.perf_counter()
        request = Request(out=Output(out, replace=True), side=calibration.protocol.dose.side)
        answer = bound(calibration, path, request)
        bounding, result = time.perf_counter() - began, load_result(out)
        start = Start(Subject(result.samples, calibration.protocol, 0, LUNG, (0, 0), None), 1)
        truths.append(start.misfit_ratio(read_image(path).volume))
        for metric in arguments.metric or answer.metrics:
            began = time.perf_counter()
            steering = steer(result, answer, metric)
            share = (time.perf_counter() - began) / bounding
            for end, own in steering.ends.items():
                plain = getattr(answer.metrics[metric].retrieval, f"{end}_error_percent")
                ratios = own.misfit_ratio, own.local_misfit_ratio, own.variation_ratio
                rows.setdefault(metric, []).append(
                    [abs(plain), abs(own.error_percent), *ratios, own.reached, share]
                )
                print(name, metric, end, np.round(rows[metric][-1], 3), own.why or "", flush=True)
            seen += seen_by_thresholds(result, steering) if metric == LUNG else []
    print(
        "\n| Metric | Retrieved | Steered | Reached | Misfit | Local | Most variation | Most time |"
    )
    for metric, own in rows.items():
        middle, most, reached = np.median(own, axis=0), np.max(own, axis=0), np.mean(own, axis=0)[5]
        print(
            f"| `{metric}` | {middle[0]:.0f}% | {middle[1]:.1f}% | {reached:.0%} | {middle[2]:.3f} "
            f"| {middle[3]:.2f} | {most[4]:.3f} | {most[6]:.1f} |"
        )
    print(f"The full CT's misfit ratio: {min(truths):.2f} to {max(truths):.2f}.")
    print(
        f"Thresholds see {min(seen, default=np.nan):.2f} to "
        f"{max(seen, default=np.nan):.2f} of the lung's change."
    )


if __name__ == "__main__":
    main()
