"""New patients from a few: other shapes, other contrast, disease, and short scans."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

from ConformalBoundsLib.anatomy.embedded.network import SHAPE, VOXEL_MM
from ConformalBoundsLib.filters import ramp
from ConformalBoundsLib.volume import AIR_HU, Array
from Training.heart.patients import REACH_MM, Patient

Random = np.random.Generator
AXES_MM = [(np.arange(n, dtype=np.float32) - (n - 1) / 2) * VOXEL_MM for n in SHAPE]
MESH_MM = np.meshgrid(*AXES_MM, indexing="ij", sparse=True)
HEART_IN_WINDOW_MM, SCATTER_MM = np.array([0, 0, -10]), np.array([16, 12, 14])


@dataclass(frozen=True, eq=False)
class Example:
    """One window, as a CT and as a reconstruction. Heights are from the window's centre."""

    images: Array
    sac: Array
    top_mm: float
    imaged: Array


def varied(patient: Patient, rng: Random) -> Example:
    centre = HEART_IN_WINDOW_MM + SCATTER_MM * rng.normal(size=3).clip(-2.2, 2.2)
    collapsed = int(rng.choice([-1, 0, 1], p=[0.05, 0.9, 0.05]))  # the sign of x on that side
    centre[0] = {-1: centre[0] / 2 - 35, 0: centre[0], 1: centre[0] / 2 + 25}[collapsed]
    source_mm = _warp_mm(centre, collapsed, rng)
    ct, other = patient.images[0], patient.images[rng.integers(1, len(patient.images))]
    layers = torch.from_numpy(np.stack([ct, other, patient.sac, patient.body]))
    layers[:2] -= AIR_HU
    where = torch.from_numpy(source_mm[..., ::-1] / np.float32(REACH_MM))
    warped = functional.grid_sample(layers[None], where[None], align_corners=False)[0].numpy()
    images, sac, body = warped[:2] + np.float32(AIR_HU), warped[2], warped[3]
    rim = sac * np.exp(-(((source_mm[..., 2] - patient.top_mm) / 6) ** 2)) + 1e-12
    top_mm = np.average(MESH_MM[2] + patient.top_mm - source_mm[..., 2], weights=rim)

    images = _with_contrast(images, sac, rng)
    if collapsed or rng.random() < 0.35:
        images = _without_air(images, body * _lesion(centre, collapsed, rng), rng)
    if rng.random() < 0.25:
        images = _with_full_stomach(images, sac, body, centre, rng)
    imaged = np.ones(SHAPE[2], np.float32)
    if rng.random() < 0.15:
        imaged *= AXES_MM[2] < top_mm + rng.uniform(-30, 40)
    if rng.random() < 0.15:
        imaged *= AXES_MM[2] > centre[2] - rng.uniform(25, 90)
    images = (_with_other_hu(images, rng) - AIR_HU) * imaged + AIR_HU
    return Example(images, sac, float(top_mm), imaged)


def _smooth(rng: Random, knots: int, count: int = 1) -> Array:
    """Random fields over the window, of about unit size."""
    field = rng.normal(size=(count, knots, knots, knots)).astype(np.float32)
    for size in SHAPE:
        distances = np.linspace(0, knots - 1, size)[:, None] - np.arange(knots)
        weights = np.exp(-(distances**2) / 0.8)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.tensordot(field, weights.astype(np.float32), axes=(1, 1))
    return field


def _radius(centre: Array, radii: ArrayLike) -> Array:
    parts = zip(MESH_MM, centre, np.broadcast_to(radii, 3), strict=True)
    return np.sqrt(sum(((axis - float(c)) / float(r)) ** 2 for axis, c, r in parts))


def _warp_mm(centre: Array, collapsed: int, rng: Random) -> Array:
    """Where each voxel of the window comes from, measured from the heart's centre."""
    offsets = np.stack(np.broadcast_arrays(*MESH_MM), axis=-1) - centre.astype(np.float32)
    near = np.exp(-0.5 * _radius(centre, (70, 70, 130)) ** 2)[..., None]
    # The heart grows, and it turns and moves against the chest wall.
    moved = offsets * (1 - np.float32(rng.normal(0.03, 0.11)) * near)
    moved += (
        np.float32(rng.normal(0, 0.17))
        * near
        * offsets[..., [1, 0, 2]]
        * np.array([1, -1, 0], np.float32)
    )
    moved += (1 - near) * (rng.normal(size=3) * (14, 7, 0)).astype(np.float32)
    if collapsed:  # the chest wall closes in on that side, and the spine is left behind
        moved[..., 0] += collapsed * rng.uniform(10, 55) * ramp(collapsed * offsets[..., 0], 45, 85)
        moved[..., 0] += collapsed * rng.uniform(0, 40) * ramp(offsets[..., 1], 20, 90)
    # Breathing out lifts the domes beside the heart.
    beside = ramp(_radius(centre, (1, 1, np.inf)), 30, 100) * ramp(offsets[..., 2], 70, -20)
    moved[..., 2] -= beside * np.float32(rng.uniform(-8, 35))
    moved += np.moveaxis(4.5 * _smooth(rng, 4, 3) + 1.8 * _smooth(rng, 8, 3), 0, -1)
    turn = Rotation.from_rotvec(rng.normal(size=3) * (6, 6, 8), degrees=True).as_matrix()
    scale = np.exp(rng.normal(0, 0.06) + rng.normal((0, 0, 0.03), (0.06, 0.07, 0.09)))
    return np.asarray(moved @ (turn * scale).astype(np.float32))


def _with_contrast(images: Array, sac: Array, rng: Random) -> Array:
    draw = rng.random()
    if draw < 0.35:  # less contrast agent, so that the heart looks like the liver
        near = ramp(ndimage.uniform_filter(sac, 7), 0, 0.1)
        return images - near * (images - 45).clip(0) * np.float32(rng.uniform(0.5, 1))
    if draw < 0.55:
        pools = ramp(_smooth(rng, 14)[0], -1, -0.4) * ramp(ndimage.uniform_filter(sac, 4), 0.7, 1)
        strength = rng.uniform(30, 250) * np.exp(0.4 * _smooth(rng, 5)[0])
        return images + pools * ramp(images, -20, 30) * strength
    if draw < 0.65:  # little fat, so that few borders can be seen
        fat = ramp(images, -300, -130) * (30 - images).clip(0, 140)
        return images + fat * np.float32(rng.uniform(0.3, 0.9))
    return images


def _lesion(centre: Array, collapsed: int, rng: Random) -> Array:
    """Where a lung has no air."""
    side, kind = collapsed or rng.choice([-1, 1]), rng.integers(3)
    if collapsed:
        offset, radii = np.array([side * 100, 50, -20]), rng.uniform(110, 180, 3)
    elif kind == 0:  # a tumour or a collapsed lobe
        offset, radii = rng.normal((side * 55, 30, 20), (15, 35, 35)), rng.uniform(20, 65, 3)
    elif kind == 1:  # fluid behind
        offset, radii = np.array([side * 50, 160, -30]), np.array([130, rng.uniform(80, 150), 200])
    else:  # a high diaphragm
        offset, radii = np.array([side * 65, 35, -100]), np.array([85, 110, rng.uniform(70, 125)])
    return ramp(_radius(centre + offset, radii) + 0.08 * _smooth(rng, 9)[0], 1.04, 0.96)


def _without_air(images: Array, region: Array, rng: Random) -> Array:
    air = ramp(ndimage.uniform_filter(ramp(images[0], -200, -600), 3), 0, rng.uniform(0.1, 0.5))
    tissue = np.float32(rng.uniform(-10, 55)) + 12 * _smooth(rng, 20)[0]
    return np.asarray(images + region * air * (tissue - images).clip(0))


def _with_full_stomach(images: Array, sac: Array, body: Array, centre: Array, rng: Random) -> Array:
    """Gas, or a contrast drink."""
    where = centre + rng.normal((40, 15, -65), (22, 22, 10))
    pocket = ramp(_radius(where, rng.uniform(15, 40, 3)) + 0.1 * _smooth(rng, 9)[0], 1.1, 0.9)
    pocket *= body * ramp(ndimage.uniform_filter(sac, 4), 0.15, 0)
    return np.asarray(images + pocket * (np.float32(rng.choice([-950, -950, 350])) - images))


def _with_other_hu(images: Array, rng: Random) -> Array:
    """Another scanner's scale, shading, sharpness and noise."""
    changed = []
    for image, shading_hu in zip(images, (6, rng.choice([8, 35])), strict=True):
        shift = np.float32(rng.normal(0, 12)) + np.float32(shading_hu) * _smooth(rng, 5)[0]
        image = image + shift * ramp(image, -1000, -100)
        if rng.random() < 0.5:
            image = ndimage.gaussian_filter(image, rng.uniform(0.2, (0.6, 0.6, 0.8)), truncate=2.5)
        changed.append(
            image + np.float32(rng.uniform(0, 14)) * rng.standard_normal(SHAPE, np.float32)
        )
    return np.stack(changed)
