"""Verify the GPU's kernels against the CPU's, and time them beside naf-reference and TIGRE.

It needs no data: the patient is a phantom. With TRITON_INTERPRET=1, `--interpreted` runs the
verification alone, on the CPU.
"""

import argparse
import sys
import time
from dataclasses import replace
from unittest import mock

import numpy as np

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.ct import self_check
from ConformalBoundsLib.ct.backends.gpu import Gpu
from ConformalBoundsLib.ct.geometry import hounsfield
from ConformalBoundsLib.ct.reconstructors import naf, naf_reference
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.scanner import tigre
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from Testing.benchmarks.scaling import ONE, fine_scan, regridded
from Testing.support import psnr_db


def agrees(gpu, voxel_mm, samples):
    """Whether each metric of the first `samples` is within the whole ensemble's range of the CPU's.

    They are not equal: a unit of the network can switch on a rounding error, which moves HU by 1.
    """
    protocol = revised(Protocol(), {"reconstruction": {"voxel_mm": voxel_mm}})
    scan = simulate_scan(Image(thorax(0).ct, None, {}, False), protocol, 0)

    def metrics(count):
        made = reconstruct_samples(scan, protocol, 0, range(1, count + 1))
        records = [
            assess(ContoursAndDose(PatientData(one), protocol), protocol.metrics) for one in made
        ]
        return np.array([list(record.values.values()) for record in records])

    on_cpu = metrics(protocol.ensemble.samples)
    with mock.patch.object(naf, "backend_for", lambda _: gpu):
        shares = np.abs(metrics(samples) - on_cpu[:samples]).max(axis=0) / np.ptp(on_cpu, axis=0)
    for name, share in zip(protocol.metrics, shares, strict=True):
        print(f"{name}: the devices differ by {share:.2f} of the ensemble's range.")
    return (shares < 1).all()


def timings(device, reference_steps):
    ct = Image(thorax(0, voxel_mm=1).ct, None, {}, False)
    scan, rng = fine_scan(ct, [768, 480]), np.random.default_rng(0)
    settings = replace(naf_reference.Settings(), steps=reference_steps)

    def ours(grid):
        return next(reconstruct_samples(scan, ONE, 0, [1], grid, device)).values

    def published(grid):
        return naf_reference.fit(Job(scan, grid, rng, device), Draw(rng), settings).values

    def tigres(grid):
        module, geo, angles = tigre.described(scan.geometry, grid)
        projections = np.ascontiguousarray(scan.projections.transpose(0, 2, 1))
        found = module.algorithms.ossart(projections, geo, angles, 20, blocksize=5, verbose=False)
        return hounsfield(found[:, :, ::-1].transpose(1, 2, 0) / scan.water_per_mm)

    methods = {
        "naf, compiling": ours,
        "naf": ours,
        "TIGRE OS-SART": tigres,
        f"naf-reference, {reference_steps} steps": published,
    }
    for shape in ((256, 256, 256), (512, 512, 150)):
        truth = ct.volume.resampled(regridded(ct.volume.grid, shape), outside=-1000)
        for name, method in methods.items():
            start = time.perf_counter()
            try:
                values = method(truth.grid)
            except UserError as error:
                print(f"{name} was not run. {error}")
            else:
                taken = time.perf_counter() - start
                print(f"{shape}, {name}: {taken:.1f} s, {psnr_db(values, truth.values):.1f} dB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interpreted", action="store_true")
    parser.add_argument("--reference-steps", type=int, default=naf_reference.Settings.steps)
    arguments = parser.parse_args()
    gpu = Gpu("cpu", block=2**16) if arguments.interpreted else Gpu("cuda:0")
    if arguments.interpreted:
        gpu.free_bytes = lambda: 10**9
    if wrong := self_check.disagreements(gpu):
        sys.exit(f"These kernels disagree with the CPU's: {', '.join(wrong)}")
    if not agrees(gpu, *((12, 3) if arguments.interpreted else (3, 10))):
        sys.exit("A metric differs between the devices by more than the ensemble's spread.")
    if not arguments.interpreted:
        timings(gpu.name, arguments.reference_steps)


if __name__ == "__main__":
    main()
