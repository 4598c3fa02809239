"""What a user waits for: each command from process start to exit, beside RTK in the same run.

It prints a Markdown table. Each job's output is the input of later ones, so their order matters.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.volume import AIR_HU, Grid, Volume
from ConformalBoundsLib.workflow.commission.estimate import cpu_seconds
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol
from Testing.support import DATA, ROOT

CHEST50, RAW = DATA / "scans/chest50", DATA / "scans/truebeam-thorax"
CTS = sorted(path for path in DATA.glob("thorax/*") if "IDRI-0001" not in path.name)
COHORT, CASE = CTS[::4], CTS[1:2]
RIGHT = "--side", "right"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak of the largest process
    printed: str


def cost(*arguments, status=0, module="ConformalBoundsLib", **environment):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdout=out,
            stderr=errors,
            env=os.environ | environment,
        )
        _, code, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        errors.seek(0)
        if os.waitstatus_to_exitcode(code) != status:
            sys.exit(f"{arguments} failed: {errors.read()}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, out.read())


def random_table(path, patients, samples=10):
    rng, labels = np.random.default_rng(0), ["truth", *range(1, samples + 1)]
    rows = (
        f"P{p},{s},{','.join(map(str, rng.random(7)))}" for p in range(patients) for s in labels
    )
    path.write_text("\n".join(["patient,sample,a,b,c,d,e,f,g", *rows]))
    return path


def write_large_ct(path):
    """With noise, as a real one has: it is slow to compress."""
    ct = read_image(CTS[0]).volume
    low, high = ct.grid.low_mm, ct.grid.high_mm
    fine = ct.resampled(Grid.covering(low, high, (high - low) / (512, 512, 300)), AIR_HU)
    noise = np.random.default_rng(0).standard_normal(fine.grid.shape, np.float32)
    write_image(path, Volume(fine.values + 15 * noise, fine.grid))


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


class Table:
    def __init__(self, home, rtk_python):
        self.home, self._rtk_python = home, rtk_python
        self._scan = shutil.copytree(CHEST50, home / "chest50", copy_function=shutil.copyfile)
        self._scan.chmod(0o700)
        self.sart_seconds = self.rtk_seconds("sart-5", times=2)
        print(
            "| Job | Seconds | Share of SART | CPU seconds | GB | Notes |",
            "|---" * 6 + "|",
            sep="\n",
        )
        self.line("RTK's SART of `chest50`, five passes, in memory", self.sart_seconds)

    def rtk_seconds(self, method, times):
        """The best of several runs, without the imports and the files."""
        script = Path(__file__).parent / "peers/rtk_peer.py"
        lines = subprocess.check_output([self._rtk_python, script, method, *[self._scan] * times])
        return min(json.loads(line)[0] for line in lines.splitlines())

    def line(self, name, seconds, cpu="", memory="", note=""):
        share = seconds / self.sart_seconds
        print(f"| {name} | {seconds:.2f} | {share:.2f} | {cpu} | {memory} | {note} |", flush=True)

    def job(self, name, *arguments, times=1, patients=1, note=lambda _: "", **options):
        """The middle one of several runs. The costs are for each patient."""
        runs = sorted((cost(*arguments, **options) for _ in range(times)), key=lambda c: c.seconds)
        own = runs[times // 2]
        cpu, memory = f"{own.cpu_seconds / patients:.1f}", f"{own.gigabytes:.1f}"
        self.line(name, own.seconds / patients, cpu, memory, note(own))
        return own.seconds / patients

    def out(self, name):
        return "--out", self.home / name, "--replace"

    def cohort(self, name, cts):
        (self.home / name).mkdir()
        for ct in cts:
            (self.home / name / ct.name).symlink_to(ct)
        return self.home / name

    def calibration(self, name, protocol):
        """Of one patient, which is as much work for `bound` as any. It compiles the kernels too."""
        cost("commission", self.cohort(f"{name}-ct", CASE), *self.out(name), "--protocol", protocol)
        cost("calibrate", self.home / name, *self.out(f"{name}.json"))
        return self.home / f"{name}.json"


def bound_scans(table):
    """Returns the seconds of the first job."""
    home = table.home
    cost("protocol", CHEST50, *table.out("chest50.toml"))
    bound = "bound", table.calibration("one", home / "chest50.toml"), CHEST50, *RIGHT
    kept = *bound, *table.out("result")
    seconds = table.job(
        "**`bound` of `chest50`**: ten samples at 3 mm, seven metrics",
        *kept,
        times=3,
        note=lambda _: f"It stores {megabytes(home / 'result'):.0f} MB",
    )
    table.job("The same without `--out`", *bound)
    table.job("The first run, which compiles", *kept, NUMBA_CACHE_DIR=str(home / "kernels"))
    raw = "bound", table.calibration("raw", "varian-truebeam"), RAW, *RIGHT, *table.out("result")
    table.job("**`bound` from raw counts**: `truebeam-thorax`, two stations", *raw)
    return seconds


def whole_study(table, bound_seconds):
    home, cohort = table.home, table.cohort("cohort", COHORT)
    for preset in ("standard", "quick"):

        def note(own, preset=preset):
            share, size = np.divide(
                [own.seconds / bound_seconds, megabytes(home / preset)], len(COHORT)
            )
            foreseen = f"`preview` expects {cpu_seconds(load_protocol(preset)):.0f} CPU seconds"
            return f"{share:.2f} times `bound`. It stores {size:.0f} MB. {foreseen}"

        name = f"`commission`, `{preset}`, for each of {len(COHORT)} patients"
        arguments = "commission", cohort, *table.out(preset), "--protocol", preset
        table.job(name, *arguments, patients=len(COHORT), note=note)
    study, result, alpha = home / "standard", home / "result", ("--alpha", 0.25)
    preview = "preview", cohort, *table.out("preview")
    table.job("`preview`, for each patient", *preview, patients=len(COHORT))
    table.job("`calibrate` of that study", "calibrate", study, *table.out("study.json"), *alpha)
    table.job("`validate` of that study", "validate", study, *table.out("validation"), *alpha)
    bound = "bound", home / "study.json"
    table.job("`bound` of a CT, with its truth", *bound, *CASE, *RIGHT, *table.out("result"))
    table.job("`bound` of that result, at another α", *bound, result, "--alpha", 0.5)
    table.job("`export` as DICOM", "export", result, *table.out("export"), "--format", "dicom")
    table.job("`steer`", "steer", result, "--metric", "Lung_R:V20Gy[%]")
    for line in cost(result, module="Testing.benchmarks.panel").printed.splitlines():
        change, _, times = line.partition(", clock: ")
        if times:
            table.line(f"The panel draws another {change}", float(times.split()[0]) / 1000)


def single_steps(table):
    home, like = table.home, ("--like", CHEST50 / "reference.nii.gz")
    table.job("`--help`", "--help", times=5)
    table.job("`protocol` of `chest50`", "protocol", CHEST50, *table.out("chest50.toml"))
    (home / "fdk.toml").write_text('[reconstruction]\nmethod = "fdk"\n')
    one = "reconstruct", CHEST50, *like, *table.out("samples"), "--samples", 1, "--json"

    def in_memory(own):
        return f"{json.loads(own.printed)['seconds']:.2f} s in memory"

    table.job("`reconstruct` of `chest50`, one image", *one, note=in_memory)
    table.job("The same by FDK", *one, "--protocol", home / "fdk.toml", times=3, note=in_memory)
    table.line("RTK's FDK of `chest50`, in memory", table.rtk_seconds("fdk", times=3))
    with ProcessPoolExecutor(1) as other:  # this process's peak memory would pass for each job's
        other.submit(write_large_ct, home / "large.nrrd").result()
    for ct, size in ((*CASE, "at 2.5 mm"), (home / "large.nrrd", "of 512 × 512 × 300")):
        table.job(f"`simulate`, a CT {size}", "simulate", ct, *table.out("scan"))
        table.job(f"`segment`, a CT {size}", "segment", ct, *table.out("contours.seg.nrrd"))
        table.job(f"`measure`, a CT {size}", "measure", ct)
    files = DATA / "rt/LUNG1-001"
    own = "--plan", files / "RTPLAN.dcm", "--structures", files / "RTSTRUCT.dcm"
    ct, metric = DATA / "thorax/LUNG1-001.nii.gz", ("--metric", "Lung_R:Mean[Gy]")
    table.job("`measure`, with a clinic's own plan", "measure", ct, *own, *metric)
    small, large = (
        ("validate", random_table(home / f"{count}.csv", count), *table.out("validation"))
        for count in (500, 5000)
    )
    seconds = table.job("`validate`, a table of 500 patients", *small)
    table.job("The same of 5,000", *large, note=lambda c: f"{c.seconds / seconds:.1f} times 500")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rtk-python", required=True, help="an interpreter that has itk-rtk")
    rtk_python = parser.parse_args().rtk_python
    compileall.compile_dir(ROOT / "ConformalBoundsLib", quiet=1)  # as pip does for an install
    with tempfile.TemporaryDirectory() as home:
        table = Table(Path(home), rtk_python)
        whole_study(table, bound_scans(table))
        single_steps(table)


if __name__ == "__main__":
    main()
