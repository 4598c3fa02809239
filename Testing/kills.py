"""Kill a small commissioning at random moments, and check that it resumes to the same table.

Run it as `python -m Testing.kills`. A study is killed until it finishes, and then another starts.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import write_image

PROTOCOL = """
[scan]
detector_pixels = [64, 48]
pixel_mm = [12, 12]
[reconstruction]
voxel_mm = 9
[ensemble]
samples = 2
"""


def finishes(home, study, seconds=None):
    options = ["--out", home / study, "--protocol", home / "protocol.toml"]
    command = [sys.executable, "-m", "ConformalBoundsLib", "commission", home / "cohort", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            errors = process.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            for victim in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
            return False
    assert process.returncode == 0, errors.decode()
    return True


def check(home, kills, seed=0):
    """Returns how many studies the kills were spread over."""
    (home / "protocol.toml").write_text(PROTOCOL)
    for number in range(3):
        write_image(home / "cohort" / f"{number}.nrrd", thorax(number, voxel_mm=6).ct)
    start = time.monotonic()
    finishes(home, "whole")
    rng, whole_seconds, studies = random.Random(seed), time.monotonic() - start, 0
    while kills:
        study, start = f"killed-{(studies := studies + 1)}", time.monotonic()
        while not finishes(home, study, whole_seconds * rng.uniform(0.15, 0.8) if kills else None):
            kills -= 1
        # The first run may have compiled the kernels, and later ones would end before their kill.
        whole_seconds = min(whole_seconds, time.monotonic() - start)
        assert (home / study / "metrics.csv").read_bytes() == (
            home / "whole/metrics.csv"
        ).read_bytes()
        assert not list((home / study).rglob(".partial-*"))
    return studies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    count = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as name:
        print(f"{count} kills over {check(Path(name), count)} studies, each with the same table.")
