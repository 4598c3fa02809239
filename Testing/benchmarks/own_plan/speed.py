"""CPU seconds to contour, plan and measure one sample of the breast case, by kind of plan.

Reconstruction is the same for all, and is left out. A patient's first sample also reads the plan
and the structures, and allows for the engine's error.
"""

import argparse
import tempfile
import time
from pathlib import Path

from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.pipeline.measure import Measurer
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import revised
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol
from Testing.plan_files import arc, write_plan
from Testing.support import DATA

METRICS = ["Lung_L:V20Gy[%]", "Lung_L:D35%[Gy]", "Heart:Max[Gy]", "Heart:Mean[Gy]"]
CHEST_MM = (0, -250, -10)
OWN = {"dose": {"source": "rtplan"}, "anatomy": {"segmenter": "external"}}


def seconds(protocol, given, folder, number):
    start = time.process_time()
    record = Measurer(protocol).measure_into(folder, number, given)
    assert len(record.values) == len(METRICS), record
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocol", default="quick")
    changes = {"metrics": METRICS, "dose": {"side": "left"}}
    protocol = revised(load_protocol(parser.parse_args().protocol), changes)
    scan = simulate_scan(read_image(DATA / "thorax-more/dicompyler-breast.nii.gz"), protocol, 0)
    (image,) = reconstruct_samples(scan, protocol, 0, [1])
    given = PatientData(image, seen=scan.field_of_view, is_from_scan=True)
    with tempfile.TemporaryDirectory() as name:
        home, files = Path(name), DATA / "rt/breast"

        def arcs(count, half_mm):
            beams = [arc(CHEST_MM, half_mm, 30 + 100 * n, n % 2 == 0, seed=n) for n in range(count)]
            return write_plan(home / f"{count}-{half_mm}.dcm", beams, 250, 25, frame="")

        plans = {
            "Reference": None,
            "The case's own: four sliding windows": files / "rtplan.dcm",
            "Two arcs, 8 cm wide": arcs(2, 40),
            "Four arcs, 20 cm wide": arcs(4, 100),
        }
        print("| Plan | First sample | Each other | Ratio for ten |\n|---|---|---|---|")
        reference = None
        for title, plan in plans.items():
            own = revised(protocol, OWN) if plan else protocol
            firsts, others = [], []
            for repeat in range(3):  # the least leaves out compiling, and other programs
                folder = SampleFolder(home / f"{title}-{repeat}")
                folder.path.mkdir()
                if plan:
                    TreatmentFiles(plan, files / "rtss.dcm").copy_into(folder.treatment)
                firsts.append(seconds(own, given, folder, 1))
                others.append(seconds(own, given, folder, 2))
            mean = (min(firsts) + 9 * min(others)) / 10
            reference = reference or mean
            print(
                f"| {title} | {min(firsts):.2f} s | {min(others):.2f} s | {mean / reference:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
