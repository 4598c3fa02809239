"""The dose engine's inner loops. Lattices are indexed [layer, u, v], with layers along the beam.

Why they are fast: coordinates are computed as they are used, and the electrons' sweeps run across
a whole row at once. `scipy.ndimage.map_coordinates` and `scipy.linalg.solve_banded` are the
references.
"""

import numpy as np
from numba import njit

from ConformalBoundsLib.dose.transport.pencil_kernel import DEEPEST_MM
from ConformalBoundsLib.volume import Array

_kernel = njit(fastmath=True, cache=True, nogil=True, error_model="numpy")
# A kernel that calls another rounds differently when it comes from the cache. Inlined, it does not.
_inline = njit(inline="always", fastmath=True, error_model="numpy")
F = np.float32
DEEPEST = F(DEEPEST_MM)
SKIN_MM = F(12)
THINNEST = F(0.05)  # electrons spread no faster in air than at this density


@_inline
def _inside(table: Array, x: float, y: float, z: float) -> float:
    i, j, k, one = np.uint32(x), np.uint32(y), np.uint32(z), np.uint32(1)
    a, b, c = F(x) - F(i), F(y) - F(j), F(z) - F(k)
    i1, j1, k1 = np.uint32(i + one), np.uint32(j + one), np.uint32(k + one)
    p = table[i, j, k] + c * (table[i, j, k1] - table[i, j, k])
    q = table[i, j1, k] + c * (table[i, j1, k1] - table[i, j1, k])
    r = table[i1, j, k] + c * (table[i1, j, k1] - table[i1, j, k])
    s = table[i1, j1, k] + c * (table[i1, j1, k1] - table[i1, j1, k])
    p, r = p + b * (q - p), r + b * (s - r)
    return p + a * (r - p)


@_inline
def _clamped(index: float, count: int) -> float:
    return min(max(F(index), F(0)), F(count - 1.001))  # type: ignore[return-value]


@_kernel
def interpolate(table: Array, x: Array, y: Array, z: Array) -> Array:
    """A table's values at points given as fractional indices. Beyond an edge, the edge's value."""
    out = np.empty(len(x), np.float32)
    nx, ny, nz = table.shape
    for n in range(len(x)):
        out[n] = _inside(table, _clamped(x[n], nx), _clamped(y[n], ny), _clamped(z[n], nz))
    return out


@_kernel
def add_lattice(lattice: Array, matrix: Array, points: Array, total: Array) -> None:
    """Add a lattice's values at the points that it holds.

    `matrix` takes a point to its layer, and to u, v and their divisor.
    """
    m, block = matrix, 256
    last_n, last_u, last_v = (
        F(lattice.shape[0] - 1),
        F(lattice.shape[1] - 1),
        F(lattice.shape[2] - 1),
    )
    n, u, v = np.empty(block, F), np.empty(block, F), np.empty(block, F)
    for start in range(0, points.shape[1], block):
        end = start + block
        x, y, z, part = (
            points[0, start:end],
            points[1, start:end],
            points[2, start:end],
            total[start:end],
        )
        for p in range(len(x)):
            scale = F(1) / (m[3, 0] * x[p] + m[3, 1] * y[p] + m[3, 2] * z[p] + m[3, 3])
            n[p] = m[0, 0] * x[p] + m[0, 1] * y[p] + m[0, 2] * z[p] + m[0, 3]
            u[p] = (m[1, 0] * x[p] + m[1, 1] * y[p] + m[1, 2] * z[p] + m[1, 3]) * scale
            v[p] = (m[2, 0] * x[p] + m[2, 1] * y[p] + m[2, 2] * z[p] + m[2, 3]) * scale
        for p in range(len(x)):
            if 0 <= u[p] < last_u and 0 <= v[p] < last_v and 0 <= n[p] < last_n:
                part[p] += _inside(lattice, n[p], u[p], v[p])


@_kernel
def trace(density: Array, source: Array, rays: Array, shares: Array) -> Array:
    """The density at source + share · ray, for each share and ray. `rays` has shape (3, u, v).

    Positions are fractional indices, and the density has a border of zeros.
    """
    out = np.zeros((len(shares), rays.shape[1], rays.shape[2]), np.float32)
    nx, ny, nz = F(density.shape[0] - 1), F(density.shape[1] - 1), F(density.shape[2] - 1)
    for n, share in enumerate(shares):
        for i in range(rays.shape[1]):
            for j in range(rays.shape[2]):
                x = source[0] + share * rays[0, i, j]
                y = source[1] + share * rays[1, i, j]
                z = source[2] + share * rays[2, i, j]
                if 0 < x < nx and 0 < y < ny and 0 < z < nz:
                    out[n, i, j] = _inside(density, x, y, z)
    return out


@_inline
def diffuse(values: Array, resistance: Array, work: Array) -> None:
    """One implicit step of diffusion along the first axis, in place. Nothing leaves at the ends.

    Between two cells, the flow is their difference over the mean of their resistances. `work` has
    two more rows than the others.
    """
    rows, columns = values.shape
    carried, held = work[rows], work[rows + 1]
    carried[:], held[:] = 0, 0
    for i in range(rows):
        flows = F(2) if i < rows - 1 else F(0)
        here, ratio, own, next_ = (
            values[i],
            work[i],
            resistance[i],
            resistance[min(i + 1, rows - 1)],
        )
        for j in range(columns):
            between, diagonal = own[j] + next_[j], F(1) + held[j]
            share = F(1) / (diagonal * between + flows)
            total = here[j] + carried[j]
            here[j], ratio[j] = total * between * share, flows * share
            carried[j], held[j] = total * flows * share, diagonal * flows * share
    for i in range(rows - 2, -1, -1):
        here, below, ratio = values[i], values[i + 1], work[i]
        for j in range(columns):
            here[j] += ratio[j] * below[j]


@_inline
def _turn(values: Array, turned: Array) -> None:
    for j in range(turned.shape[0]):
        row = turned[j]
        for i in range(turned.shape[1]):
            row[i] = values[i, j]


@_inline
def _attenuate(
    density: Array, steps_mm: Array, state: Array, fall: float, hardening: float
) -> None:
    """Take each ray's depth and released dose to the middle of this layer."""
    depth, last_path, released = state[0], state[1], state[2]
    for p in range(len(density)):
        path = density[p] * steps_mm[p]
        step = F(0.5) * (path + last_path[p])
        x = step * (fall - hardening * min(depth[p] + F(0.5) * step, DEEPEST))
        released[p] *= F(1) - x * (F(1) - x * (F(0.5) - x * F(1 / 6)))
        depth[p] += step
        last_path[p] = path


@_inline
def _build_up(density: Array, state: Array, loss: float, width: float, step_mm: float) -> None:
    """Take the electrons to the middle of the layer, and find how freely they spread in it."""
    path, released, electrons, kept, resistance = state[1], state[2], state[3], state[5], state[6]
    least_lost = F(1) - _decayed(loss * THINNEST * step_mm)
    for p in range(len(density)):
        kept[p] = _decayed(F(0.5) * loss * path[p])
        electrons[p] = released[p] + kept[p] * (electrons[p] - released[p])
    for p in range(len(density)):
        thick = max(density[p], THINNEST) * width
        resistance[p] = F(2) * thick * thick / max(F(1) - kept[p] * kept[p], least_lost)


@_inline
def _deposit(dose: Array, state: Array, narrow: float, spread: float, scale: float) -> None:
    """Write the layer's dose, and take the electrons to its far side."""
    released, electrons, unspread, kept = state[2], state[3], state[4], state[5]
    for p in range(len(dose)):
        excess, own = electrons[p] - released[p], kept[p] * (unspread[p] - released[p])
        dose[p] = scale * (released[p] + narrow * own + spread * excess)
        electrons[p], unspread[p] = released[p] + kept[p] * excess, released[p] + kept[p] * own


@_kernel
def electron_dose(
    density: Array, released: Array, steps_mm: Array, magnifications: Array, beam: Array
) -> Array:
    """Primary dose, by following the electrons from layer to layer.

    `released` is each ray's dose in equilibrium, at no depth and the isocentre's distance. `beam`
    holds the photons' attenuation per mm and its drop for each mm of depth; the electrons' loss per
    mm; the rays' pitch over the electrons' spread in water; and the shares of the dose that build
    up without and with spreading.
    """
    layers, nu, nv = density.shape
    out, state = np.empty((layers, nu * nv), F), np.zeros((7, nu * nv), F)
    for p, dose in enumerate(released.ravel()):  # assigning a whole row takes seconds to compile
        state[2, p] = dose
    electrons, resistance = state[3].reshape(nu, nv), state[6].reshape(nu, nv)
    turned, turned_resistance = np.empty((nv, nu), F), np.empty((nv, nu), F)
    work, turned_work = np.empty((nu + 2, nv), F), np.empty((nv + 2, nu), F)
    for n, magnification in enumerate(magnifications):
        layer, scale = density[n].ravel(), F(1) / (magnification * magnification)
        _attenuate(layer, steps_mm.ravel(), state, beam[0], beam[1])
        _build_up(layer, state, beam[2], beam[3] * magnification, steps_mm[0, 0])
        diffuse(electrons, resistance, work)
        _turn(electrons, turned)
        _turn(resistance, turned_resistance)
        diffuse(turned, turned_resistance, turned_work)
        _turn(turned, electrons)
        _deposit(out[n], state, beam[4], beam[5], scale)
    return out.reshape(density.shape)


@_inline
def _decayed(x: float) -> float:
    """e^(−x), to 0.2% of 1, in a form that runs across a row at once."""
    return F(1) / (F(1) + x * (F(1) + x * (F(0.5) + x * (F(1 / 6) + x * F(0.06)))))  # type: ignore[return-value]


@_kernel
def scatter_dose(
    density: Array,
    unscattered: Array,
    blurred: Array,
    steps_mm: Array,
    scales: Array,
    by_depth: Array,
) -> Array:
    """The dose that varies slowly across the beam.

    `blurred` [u, v, level] is the fluence under kernels whose decays rise by equal factors.
    `by_depth` has a row for each millimetre: the primary weight, the scatter weight, and the
    logarithm of the decay over the first kernel's. `scales` is each layer's magnification, and
    last the logarithm of the factor between kernels.
    """
    layers, nu, nv = density.shape
    out = np.empty(density.shape, np.float32)
    for i in range(nu):
        for j in range(nv):
            depth, length, dose = F(0), F(0), F(-1)
            for n in range(layers):
                here = density[n, i, j]
                if here > 0 or dose < 0:
                    # Lung counts in full for the length. Blurred skin, near the surface, must not.
                    fuller = F(1) + F(4) * min(depth / SKIN_MM, F(1)) ** 2
                    path, span = here * steps_mm[i, j], min(fuller * here, F(1)) * steps_mm[i, j]
                    at = depth + F(0.5) * path
                    mean = (at + F(1)) / (length + F(0.5) * span + F(1))
                    depth, length = depth + path, length + span
                    at = _clamped(at, len(by_depth))
                    k = int(at)
                    low, high, share = by_depth[k], by_depth[k + 1], at - F(k)
                    decay = low[2] + share * (high[2] - low[2]) + np.log(mean * scales[n])
                    level = _clamped(decay / scales[-1], blurred.shape[2])
                    m = int(level)
                    scatter = blurred[i, j, m] + (level - F(m)) * (
                        blurred[i, j, m + 1] - blurred[i, j, m]
                    )
                    dose = unscattered[i, j] * (low[0] + share * (high[0] - low[0]))
                    dose += scatter * (low[1] + share * (high[1] - low[1]))
                out[n, i, j] = dose
    return out
