"""Whether another backend's kernels give what the CPU's do, on a small random problem."""

import numpy as np

from ConformalBoundsLib.ct.backends.base import Backend
from ConformalBoundsLib.ct.backends.cpu import Cpu
from ConformalBoundsLib.ct.geometry import Detector, Geometry, Scan, View
from ConformalBoundsLib.ct.reconstructors.naf_field import Field
from ConformalBoundsLib.ct.reconstructors.objective import Adam, Objective
from ConformalBoundsLib.volume import Array, Grid

TOLERANCE = 1e-3  # of each output's largest value


def _outputs(backend: Backend) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    views = tuple(View(angle, 500, 800, (7, -5)) for angle in (0, 45, 100, 170, 250, 300))
    geometry = Geometry(views, Detector((20, 14), (7.0, 8.0)), (3.0, -4.0, 5.0))
    grid = Grid((13, 11, 10), (6.0, 7.0, 5.0), (-35.0, -40.0, -20.0))
    scans = rng.random((2, len(views), *geometry.detector.pixels), np.float32)
    objective = Objective(Scan(scans[0], geometry), grid, backend)
    volumes = backend.put(rng.random((2, *grid.shape), np.float32))
    fit, variation = backend.zeros(volumes.shape), backend.zeros(volumes.shape)
    chosen = objective.schedule(1, [rng, rng])[0]
    objective.add_gradient(volumes, objective.measured(list(scans)), chosen, fit)
    backend.add_variation_gradient(volumes, 1.0, 0.1, variation)
    field = Field(grid.shape, backend, rng)
    found = {"projector": fit, "regulariser": variation, "field": field()}
    found |= {f"field's gradient {n}": g for n, g in enumerate(field.gradients(volumes[0]))}
    optimiser = Adam(backend, volumes, (0.8, 0.9), floor=0)
    for gradient in rng.normal(size=(2, *volumes.shape)).astype(np.float32):
        optimiser.step(backend.put(gradient), 0.1)
    layer = rng.standard_normal((2, 2, 2, 8, 8), np.float32), rng.random(8, np.float32)
    image = backend.put(rng.random((1, 5, 6, 7, 8), np.float32))
    found |= {"optimiser": volumes, "convolution": backend.refined(image, [layer, layer])}
    return {name: backend.get(values) for name, values in found.items()}


def disagreements(backend: Backend) -> list[str]:
    """The kernels that differ from the CPU's."""
    expected, found = _outputs(Cpu()), _outputs(backend)
    return [
        name
        for name, values in expected.items()
        if not np.abs(found[name] - values).max() <= TOLERANCE * np.abs(values).max()
    ]
