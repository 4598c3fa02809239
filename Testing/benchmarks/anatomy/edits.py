"""Bounds LUNG1-002 with its clinical contours as the edit, and says whether the edited intervals
hold the values that those contours give on the full CT, under a plan made from them.

The cohort must not hold that patient.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.workflow.calibration.calibration import load_calibration
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import read_patient_data
from Testing.support import DATA, members, run

CASE = DATA / "rt/LUNG1-002"
STRUCTURES = CASE / "RTSTRUCT.dcm"
IN_THORAX = {"body": BODY, "right_lung": LUNG_R, "left_lung": LUNG_L, "heart": HEART}


def clinical_values(ct, protocol, metrics):
    """The contours are taken as they were drawn. No correction is carried."""
    given = read_patient_data(Export(ct, STRUCTURES, ()))
    found = ContoursAndDose(given, protocol)
    grid = found.thorax.grid
    drawn = {key: found.structure(name).rebinned(grid).values for key, name in IN_THORAX.items()}
    found.thorax = replace(found.thorax, **drawn)
    return assess(found, [m for m in metrics if not parse_metric(m).needs_ensemble]).values


def calibration_from(source, alpha, work):
    """A cohort's LUNG1-002 is a resampled copy, which only its name gives away."""
    if source.is_file():
        return source
    if any(member["name"].startswith(CASE.name) for member in members(source)):
        raise SystemExit(f"{source} holds {CASE.name}. Commission a cohort without that patient.")
    run("calibrate", source, "--out", work / "calibration.json", "--alpha", alpha)
    return work / "calibration.json"


def miss(interval, value):
    """How far the value lies beyond the interval: negative below it, and 0 inside."""
    lower, upper = (value if interval[end] is None else interval[end] for end in ("lower", "upper"))
    return min(value - lower, 0) + max(value - upper, 0)


def cells(interval, value):
    ends = " to ".join(
        "∞" if interval[e] is None else f"{interval[e]:.2f}" for e in ("lower", "upper")
    )
    beyond = miss(interval, value)
    return f"{ends} | {f'{beyond:+.2f} ({beyond / value:+.1%})' if beyond else 'held'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a study or a calibration")
    parser.add_argument("--alpha", type=float, default=0.1, help="for a study")
    parser.add_argument("--keep", type=Path, help="a new folder for the result")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        shutil.unpack_archive(CASE / "CT.tar.xz", work)
        calibration = calibration_from(arguments.source, arguments.alpha, work)
        protocol, result = load_calibration(calibration).protocol, arguments.keep or work / "result"
        start = time.perf_counter()
        run("bound", calibration, work / "CT", "--side", protocol.dose.side, "--out", result)
        middle = time.perf_counter()
        answer = run("bound", calibration, result, "--structures", STRUCTURES, "--out", result)
        ratio = (time.perf_counter() - middle) / (middle - start)
        values = clinical_values(work / "CT", protocol, answer["metrics"])
    print(f"{answer['patients']} patients, α = {answer['alpha']:g}, {answer['method']} method")
    print("| Metric | Clinical contours on the full CT | Automatic | Miss | Edited | Miss |")
    print("|---|---|---|---|---|---|")
    for metric, value in values.items():
        own = answer["metrics"][metric]
        print(f"| `{metric}` | {value:.2f} | {cells(own, value)} | {cells(own['edited'], value)} |")
    print(f"The edit took {ratio:.2f} times as long as bounding the CT.")


if __name__ == "__main__":
    main()
