"""How time and memory grow with ten times the rows, patients or samples, and with a false
header.
"""

import tempfile
from pathlib import Path

import numpy as np

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image
from Testing.benchmarks.commands import cost, random_table
from Testing.kills import PROTOCOL

HUGE = (
    "NRRD0004\ntype: short\ndimension: 3\nsizes: 100000 100000 100000\nendian: "
    "little\nencoding: raw\n\n"
)


def seconds_and_memory(*arguments, status=0):
    own = cost(*arguments, status=status)
    return np.array([own.seconds, own.gigabytes])


def on_a_table(home, command, patients, samples):
    table = random_table(home / "table.csv", patients, samples)
    return seconds_and_memory(command, table, "--out", home / command, "--replace")


def on_a_cohort(home, patients, samples):
    home = Path(tempfile.mkdtemp(dir=home))
    (home / "p.toml").write_text(PROTOCOL.replace("samples = 2", f"samples = {samples}"))
    for number in range(patients):
        write_image(home / f"cohort/{number}.nrrd", thorax(number, voxel_mm=6).ct)
    return seconds_and_memory(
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
                *seconds_and_memory("measure", home / "huge.nrrd", status=2)
            )
        )


if __name__ == "__main__":
    main()
