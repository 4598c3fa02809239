"""The GPU's real kernel source, run by Triton's interpreter. `make gpu-check` is for hardware."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ConformalBoundsLib.ct import self_check
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.backends.select import backend_for
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Noise, Scan, View
from ConformalBoundsLib.ct.projector import reference_forward
from ConformalBoundsLib.ct.reconstructors import naf, tv
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.ct.reconstructors.objective import Objective
from ConformalBoundsLib.ct.scanner.simulation import simulate
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.execution import devices
from Testing.ct.test_projector import random_setting
from Testing.support import ROOT

os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")
from ConformalBoundsLib.ct.backends.gpu import Gpu


@pytest.fixture
def gpu():
    return Gpu("cpu", block=1024)


@pytest.mark.parametrize("seed", range(6))
def test_the_pair_agrees_with_the_plain_reference_and_is_adjoint(gpu, seed):
    geometry, grid, volume, projections = random_setting(seed)
    pair, views, back = (
        gpu.projector(geometry, grid, 1),
        gpu.put(np.array([[0, 1, 2]])),
        gpu.zeros((1, *grid.shape)),
    )
    found = gpu.get(pair.forward(gpu.put(volume[None]), views))[0]
    np.testing.assert_allclose(found, reference_forward(volume, geometry, grid), atol=5e-3)
    pair.add_adjoint(gpu.put(projections[None]), views, back)
    assert np.vdot(gpu.get(back), volume) == pytest.approx(np.vdot(found, projections), rel=1e-4)


def test_the_self_check_passes_the_kernels_and_catches_a_wrong_one(gpu):
    class Wrong(Cpu):
        def network(self, levels, weights):
            return super().network(levels, weights) * np.float32(1.01)

    assert self_check.disagreements(gpu) == []
    assert "field" in self_check.disagreements(Wrong())


@pytest.mark.parametrize("method", [naf, tv])
def test_an_ensemble_made_on_the_gpu_has_the_cpus_metrics(gpu, monkeypatch, method):
    fine, grid = (Grid.covering(np.full(3, -40.0), np.full(3, 40.0), [mm] * 3) for mm in (2, 10))
    radius = np.sqrt(sum(axis**2 for axis in fine.mesh_mm()))
    views = tuple(View(angle, 1000, 1500) for angle in (0, 50, 100))
    ct = Volume(np.where(radius < 32, 0, -1000), fine)
    scan = simulate(
        ct, Geometry(views, Detector((9, 9), (15, 15))), Noise(), np.random.default_rng(0)
    )
    monkeypatch.setattr(naf, "NETWORK_STEPS", 10)
    monkeypatch.setattr(naf, "VOXEL_STEPS", 5)
    monkeypatch.setattr(tv, "COMMON_STEPS", 15)
    monkeypatch.setattr(tv, "OWN_STEPS", 5)

    def mean_hu(backend):
        monkeypatch.setattr(method, "backend_for", lambda _: backend)
        job = Job(scan, grid, np.random.default_rng(0))
        draws = [Draw(np.random.default_rng(n), n) for n in (1, 2, 3)]
        return np.array([volume.values.mean() for volume in method.reconstruct(job, draws)])

    monkeypatch.setattr(gpu, "samples_at_once", lambda _: 2)
    on_cpu = mean_hu(Cpu())
    assert np.abs(mean_hu(gpu) - on_cpu).max() < 0.2 * on_cpu.std()


def test_a_scan_with_each_rays_variance_has_the_cpus_gradient(gpu):
    geometry, grid, volume, projections = random_setting(0)
    scan = Scan(projections, geometry, variance=1e-4 * projections**2)

    def gradient(backend):
        objective, out = Objective(scan, grid, backend), backend.zeros((1, *grid.shape))
        views = objective.schedule(1, [np.random.default_rng(0)])[0]
        objective.add_gradient(backend.put(volume[None]), objective.as_measured, views, out)
        return backend.get(out)

    np.testing.assert_allclose(gradient(gpu), gradient(Cpu()), atol=2e-3, rtol=1e-3)


def test_both_backends_pull_only_the_voxels_below_the_limit(gpu):
    rng = np.random.default_rng(0)
    volumes, pull = rng.random((2, 4, 5, 6), np.float32), rng.random((4, 5), np.float32)
    for backend in (gpu, Cpu()):
        out = backend.put(np.ones_like(volumes))
        backend.add_where_below(backend.put(volumes), 0.6, backend.put(pull), out)
        np.testing.assert_allclose(
            backend.get(out), np.where(volumes < 0.6, 1 + pull[..., None], 1)
        )


def test_batches_shrink_with_free_memory(gpu, monkeypatch):
    for free, expected in ((10**10, 7), (10**9, 1)):
        monkeypatch.setattr(gpu, "free_bytes", lambda free=free: free)
        assert gpu.samples_at_once(999_000_000) == expected


def test_the_kernels_compile_for_ampere_and_hopper():
    outcome = subprocess.run(
        [sys.executable, "-m", "Testing.ct.backends.compile_kernels"],
        env=os.environ | {"TRITON_INTERPRET": "0"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.count("sm_80") == outcome.stdout.count("sm_90") == 6


def test_auto_falls_back_to_the_cpu_and_says_why_but_a_named_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "_torch_fault", lambda _: None)
    monkeypatch.setattr(self_check, "disagreements", lambda _: ["projector"])
    monkeypatch.setattr(f"{backend_for.__module__}.backend_for", lambda _: None)
    choose = devices.choose_device.__wrapped__
    assert str(choose("auto")) == "The CPU: the GPU disagrees with the CPU on the projector."
    with pytest.raises(UserError, match="--device cpu"):
        choose("cuda")
