"""How time and memory grow with ten times the rows, patients or samples, and with a false
header.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from Testing.kills import PROTOCOL

HUGE = (
    "NRRD0004\ntype: short\ndimension: 3\nsizes: 100000 100000 100000\nendian: "
    "little\nencoding: raw\n\n"
)


def cost(*arguments, status=0):
    """Seconds, and the peak memory in GB of the largest process."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-m", "ConformalBoundsLib", *arguments], stdout=quiet, stderr=quiet
    )
    _, code, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(code) == status
    return np.array([time.perf_counter() - start, usage.ru_maxrss / 1e6])


def on_a_table(home, command, patients, samples):
    rng, table = np.random.default_rng(0), home / "table.csv"
    labels = ["truth", *range(1, samples + 1)]
    rows = [
        f"P{p},{s},{','.join(map(str, rng.random(7)))}" for p in range(patients) for s in labels
    ]
    table.write_text("\n".join(["patient,sample,a,b,c,d,e,f,g", *rows]))
    return cost(command, table, "--out", home / command, "--replace")


def on_a_cohort(home, patients, samples):
    home = Path(tempfile.mkdtemp(dir=home))
    (home / "p.toml").write_text(PROTOCOL.replace("samples = 2", f"samples = {samples}"))
    for number in range(patients):
        write_image(home / f"cohort/{number}.nrrd", thorax(number, voxel_mm=6).ct)
    return cost(
        "commission", home / "cohort", "--out", home / "study", "--protocol", home / "p.toml"
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        jobs = {
            "calibrate": (lambda *size: on_a_table(home, "calibrate", *size), 20, 10),
            "validate": (lambda *size: on_a_table(home, "validate", *size), 20, 10),
            "commission": (lambda *size: on_a_cohort(home, *size), 2, 2),
        }
        print("| Ten times the | Time | Memory |\n|---|---|---|")
        for command, (job, patients, samples) in jobs.items():
            usual = job(patients, samples)
            for what, size in (
                ("patients", (10 * patients, samples)),
                ("samples", (patients, 10 * samples)),
            ):
                print(
                    "| {}, for `{}` | {:.1f}× | {:.1f}× |".format(
                        what, command, *job(*size) / usual
                    )
                )
        (home / "huge.nrrd").write_text(HUGE)
        print(
            "100,000³ voxels are refused in {:.1f} s and {:.2f} GB.".format(
                *cost("measure", home / "huge.nrrd", status=2)
            )
        )


if __name__ == "__main__":
    main()
