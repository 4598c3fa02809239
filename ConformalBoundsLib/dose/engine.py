"""The dose of a photon fluence from one direction.

    dose = (primary + scatter) / distance²

Primary photons are attenuated along each ray. Their electrons are followed from layer to layer:
they build up over a water-equivalent path, and spread sideways in inverse proportion to the local
density. So a narrow field loses dose in lung, and builds up again behind it. Scatter is a pencil
kernel, widened by the mean density along the ray. Only fluence that strikes the patient makes it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from ConformalBoundsLib.dose.linac import Photons
from ConformalBoundsLib.dose.pose import Pose
from ConformalBoundsLib.dose.transport import kernels
from ConformalBoundsLib.dose.transport.fan import Fan, Medium, Window
from ConformalBoundsLib.dose.transport.pencil_kernel import PencilKernel, spectrum
from ConformalBoundsLib.filters import ramp
from ConformalBoundsLib.lazy import cached_property
from ConformalBoundsLib.volume import Array, Grid, Volume, bounding_box, resampling_weights

PIXEL_MM, PIXELS = 2.0, 200
FLUENCE_MM = (np.arange(PIXELS) - (PIXELS - 1) / 2) * PIXEL_MM  # pixel centres along u and along v
# Averaging onto rays this far apart, and interpolating between them, blurs as a focal spot does.
RAY_PITCH_MM, RAY_STEP_MM = 3.0, 4.0
PROMPT_SHARE = 0.15  # of the primary dose is there at the surface, by electrons from the head
# The share that builds up but stays on its ray, and the spread of the rest over the pencil
# kernel's. Both are fitted to Geant4 in a slab of lung, at 6 and 18 MV.
NARROW_SHARE, ELECTRON_SPREAD = 0.25, 1.4
ELECTRON_REACH = 7.0  # spreads in water, beyond the field's edge
# The share of the fluence that comes from the head and not the focus, with and without a
# flattening filter, and its blur
HEAD_SCATTER, UNFLATTENED_HEAD_SCATTER, HEAD_SCATTER_BLUR_MM = 0.06, 0.025, 25.0
# Scatter is smooth and reaches far, so its grid is coarser and wider, with room for the FFT's wrap.
SCATTER_BIN, SCATTER_PIXELS, SCATTER_STEP_MM = 4, 144, 6.0
SCATTER_PITCH_MM = PIXEL_MM * SCATTER_BIN
SCATTER_DECAYS_PER_MM = np.geomspace(0.001, 0.025, 10)
# The water on a ray from which it makes scatter, and makes it in full. A ray that only grazes the
# skin must make none, or a blurred image would give more dose outside the field.
STRIKING_MM = 20.0, 60.0
DEPTHS_MM = np.arange(800.0)


class Engine:
    """Dose in Gy for a fluence in MU, on FLUENCE_MM × FLUENCE_MM. Points are float32, (3, n)."""

    def __init__(self, photons: Photons, gy_per_unit: float = 1.0) -> None:
        self._kernel = kernel = PencilKernel(photons.quality)
        self._head_scatter = HEAD_SCATTER if photons.flattened else UNFLATTENED_HEAD_SCATTER
        self._spread_mm = ELECTRON_SPREAD / kernel.primary_decay_per_mm
        self._profile = _off_axis_ratios(photons)
        primary = gy_per_unit * kernel.primary_weight(DEPTHS_MM)
        # Electrons come from upstream, where the beam is stronger. The kernel has that already.
        lag = kernel.attenuation_per_mm / kernel.build_up_per_mm
        focal = (1 - self._head_scatter) / (1 + (1 - PROMPT_SHARE) * lag / (1 - lag))
        self._released = (focal * primary[0] * self._profile).astype(np.float32)
        photon = kernel.attenuation_per_mm, kernel.hardening_per_mm2
        electron = kernel.build_up_per_mm, RAY_PITCH_MM / self._spread_mm
        shares = NARROW_SHARE, 1 - PROMPT_SHARE - NARROW_SHARE
        self._transport = np.array([*photon, *electron, *shares], np.float32)
        decay = np.log(kernel.scatter_decay_per_mm(DEPTHS_MM) / SCATTER_DECAYS_PER_MM[0])
        scatter = gy_per_unit * kernel.scatter_weight(DEPTHS_MM)
        self._by_depth = np.column_stack([primary, scatter, decay]).astype(np.float32)

    def add_primary(
        self, total: Array, medium: Medium, pose: Pose, fluence: Array, points_mm: Array
    ) -> None:
        if not fluence.any():
            return
        margin_mm = ELECTRON_REACH * self._spread_mm
        u, v = (FLUENCE_MM[part] for part in bounding_box(fluence != 0))
        window: Window = (
            (u[0] - margin_mm, u[-1] + margin_mm),
            (v[0] - margin_mm, v[-1] + margin_mm),
        )
        fan = Fan.through(medium, pose, RAY_PITCH_MM, RAY_STEP_MM, window)
        released = _onto(fan.u_mm) @ (fluence * self._released) @ _onto(fan.v_mm).T / fan.slants**2
        lattice = kernels.electron_dose(
            fan.density,
            released.astype(np.float32),
            fan.steps_mm,
            fan.magnifications,
            self._transport,
        )
        fan.add_to(total, lattice, points_mm)

    def add_scatter(
        self, total: Array, fan: Fan, fluence: Array, leakage: float, points_mm: Array
    ) -> None:
        """Scatter from the patient and the head, on a `wide_fan`. `leakage` falls everywhere."""
        bins = PIXELS // SCATTER_BIN
        binned = (fluence * self._profile).reshape(bins, SCATTER_BIN, bins, SCATTER_BIN)
        wide = np.pad(binned.mean(axis=(1, 3), dtype=np.float32), (SCATTER_PIXELS - bins) // 2)
        on_fan = np.ix_(*map(_scatter_pixels, (fan.u_mm, fan.v_mm)))
        strikes = np.zeros_like(wide)
        strikes[on_fan] = ramp(fan.density.sum(axis=0) * fan.steps_mm, *STRIKING_MM)
        from_head = fft.irfft2(fft.rfft2(wide) * _head_spectrum())[on_fan]
        blurred = np.moveaxis(fft.irfft2(fft.rfft2(wide * strikes) * _scatter_spectra()), 0, 2)
        level_step = np.log(SCATTER_DECAYS_PER_MM[1] / SCATTER_DECAYS_PER_MM[0])
        lattice = kernels.scatter_dose(
            fan.density,
            self._head_scatter * from_head + np.float32(leakage),
            # A patient is far from an infinite phantom, so half of the leakage's tail is missing.
            np.ascontiguousarray(blurred[on_fan]) + np.float32(leakage / 2),
            fan.steps_mm,
            np.append(fan.magnifications, np.float32(level_step)),
            self._by_depth,
        )
        lattice /= (fan.magnifications[:, None, None] * fan.slants) ** 2
        fan.add_to(total, lattice, points_mm)


def wide_fan(medium: Medium, pose: Pose) -> Fan:
    return Fan.through(medium, pose, SCATTER_PITCH_MM, SCATTER_STEP_MM)


@cache
def calibrated_engine(photons: Photons) -> Engine:
    """The engine that gives this beam's output in a tank of water."""
    tank = Grid.covering(np.array([-160.0, 0, -160]), np.array([160.0, 80, 160]), [4] * 3)
    medium, pose = Medium(Volume(np.ones(tank.shape), tank)), Pose(0, (0, 0, 0))
    axis = np.array([(0, depth, 0) for depth in range(5, 50)], np.float32).T.copy()
    engine, dose, field = Engine(photons), np.zeros(45, np.float32), aperture((-50, 50), (-50, 50))
    engine.add_primary(dose, medium, pose, field, axis)
    engine.add_scatter(dose, wide_fan(medium, pose), field, 0, axis)
    return Engine(photons, photons.output / 100 / float(dose.max()))


@dataclass(frozen=True, eq=False)
class Rays:
    """Points as one beam sees them."""

    points_mm: Array
    u_mm: Array
    v_mm: Array
    fan: Fan

    @cached_property
    def depth_mm(self) -> Array:
        """Water-equivalent."""
        depth = np.zeros(len(self.u_mm), np.float32)
        self.fan.add_to(depth, self.fan.depth_mm, self.points_mm)
        return depth

    def sample(self, fluence: Array) -> Array:
        """A map on the fluence's pixels, at each point."""
        return sample(fluence, self.u_mm, self.v_mm)


class BeamModel:
    """One direction in one patient, for trying several fluences."""

    def __init__(self, density: Volume, pose: Pose, photons: Photons = Photons()) -> None:  # noqa: B008
        self.beam, self._medium, self._engine = pose, Medium(density), calibrated_engine(photons)
        self._wide = wide_fan(self._medium, pose)

    def rays(self, points_mm: Array) -> Rays:
        points_mm = np.ascontiguousarray(points_mm, np.float32)
        u, v, _ = self.beam.view(points_mm)
        window = (u.min(initial=0), u.max(initial=0)), (v.min(initial=0), v.max(initial=0))
        fan = Fan.through(self._medium, self.beam, RAY_PITCH_MM, RAY_STEP_MM, window)
        return Rays(points_mm, u, v, fan)

    def dose(self, fluence: Array, rays: Rays, leakage: float = 0) -> Array:
        """In Gy, for a fluence in MU. `leakage` is a fluence that is added everywhere."""
        dose = np.zeros(len(rays.u_mm), np.float32)
        self._engine.add_primary(dose, self._medium, self.beam, fluence, rays.points_mm)
        self._engine.add_scatter(dose, self._wide, fluence, leakage, rays.points_mm)
        return dose


def sample(fluence: Array, u_mm: Array, v_mm: Array) -> Array:
    first, pixel = np.float32(FLUENCE_MM[0]), np.float32(PIXEL_MM)
    u, v = (u_mm - first) / pixel, (v_mm - first) / pixel
    table = np.stack([fluence, fluence], axis=-1).astype(np.float32)
    return np.asarray(kernels.interpolate(table, u, v, u * 0))


def aperture(u_mm: tuple[float | Array, float | Array], v_mm: tuple[float, float]) -> Array:
    """An open field, with partial pixels. Its edges in u may differ from row to row."""

    def between(centres: Array, low: float | Array, high: float | Array) -> Array:
        reach = FLUENCE_MM[-1] - 8 * PIXEL_MM
        inside = np.minimum(centres - np.maximum(low, -reach), np.minimum(high, reach) - centres)
        return np.clip(inside / PIXEL_MM + 0.5, 0, 1)

    return np.asarray(between(FLUENCE_MM[:, None], *u_mm) * between(FLUENCE_MM[None, :], *v_mm))


def _off_axis_ratios(photons: Photons) -> Array:
    """A flattening filter leaves horns of 4%. Without one, the beam peaks more at higher energy."""
    radius_mm = np.hypot(FLUENCE_MM[:, None], FLUENCE_MM)
    if photons.flattened:
        return np.asarray(1.04 - 0.04 * np.exp(-((radius_mm / 50) ** 2)), np.float32)
    halved_at_mm = np.interp(photons.quality, (0.63, 0.705), (215, 140))
    return np.asarray(1 / (1 + (radius_mm / halved_at_mm) ** 1.6), np.float32)


def _onto(rays_mm: Array) -> Array:
    return resampling_weights(FLUENCE_MM, PIXEL_MM, rays_mm, RAY_PITCH_MM)


def _scatter_pixels(rays_mm: Array) -> Array:
    indices = np.rint(rays_mm / SCATTER_PITCH_MM + (SCATTER_PIXELS - 1) / 2)
    return np.asarray(indices.clip(0, SCATTER_PIXELS - 1), int)


def _radians_per_mm() -> Array:
    along_u, along_v = (f(SCATTER_PIXELS, SCATTER_PITCH_MM) for f in (fft.fftfreq, fft.rfftfreq))
    return np.asarray(2 * np.pi * np.hypot(along_u[:, None], along_v))


@cache
def _head_spectrum() -> Array:
    return np.asarray(np.exp(-0.5 * (_radians_per_mm() * HEAD_SCATTER_BLUR_MM) ** 2), np.float32)


@cache
def _scatter_spectra() -> Array:
    return spectrum(SCATTER_DECAYS_PER_MM[:, None, None], _radians_per_mm()).astype(np.float32)
