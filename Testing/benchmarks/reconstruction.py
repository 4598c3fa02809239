"""PSNR and time on the `chest50` scan, beside RTK's in the same run. Imports are left out."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from Testing.support import DATA, psnr_db, voxels

SCAN = DATA / "scans" / "chest50"
REFERENCE = SCAN / "reference.nii.gz"


def timed(command, image, repeats):
    """The median of the seconds that a command reports, and the PSNR of the image it writes."""
    runs = [subprocess.run(command, check=True, capture_output=True) for _ in range(repeats)]
    seconds = statistics.median(json.loads(run.stdout)["seconds"] for run in runs)
    return seconds, psnr_db(voxels(image), voxels(REFERENCE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rtk-python", required=True, help="an interpreter that has itk-rtk")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    peer = [arguments.rtk_python, Path(__file__).with_name("rtk_peer.py")]
    ours = [
        sys.executable,
        "-m",
        "ConformalBoundsLib",
        "reconstruct",
        SCAN,
        "--like",
        REFERENCE,
        "--samples",
        "1",
        "--json",
    ]
    with tempfile.TemporaryDirectory() as name:
        out, image = Path(name) / "ours", Path(name) / "rtk.nrrd"
        rows = {
            "RTK SART, 5 passes": timed(
                [*peer, "sart", SCAN, REFERENCE, image], image, arguments.repeats
            ),
            "RTK FDK": timed([*peer, "fdk", SCAN, REFERENCE, image], image, 1),
            "NAF": timed([*ours, "--out", out], out / "sample-01.nrrd", arguments.repeats),
        }
    yardstick = rows["RTK SART, 5 passes"][0]
    print("| Method | PSNR | Time | Share of SART's time |\n|---|---|---|---|")
    for method, (seconds, psnr) in rows.items():
        print(f"| {method} | {psnr:.1f} dB | {seconds:.1f} s | {seconds / yardstick:.2f} |")


if __name__ == "__main__":
    main()
