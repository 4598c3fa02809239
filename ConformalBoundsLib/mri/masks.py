"""Which points of k-space are sampled. A mask is (rows, columns), or (1, columns) for lines."""

import numpy as np
from numba import njit

from ConformalBoundsLib.mri.settings import Sampling
from ConformalBoundsLib.volume import Array

CENTRE_TIMES_ACCELERATION = 0.32  # fastMRI's: 8% of the lines at 4×, and 4% at 8×
FEWEST_CENTRE_LINES, WIDEST_CENTRE = 6, 24


def middle(size: int, count: int) -> slice:
    return slice(size // 2 - count // 2, size // 2 - count // 2 + count)


def draw_mask(shape: tuple[int, ...], sampling: Sampling, rng: np.random.Generator) -> Array:
    if sampling.mask == "poisson":
        return _poisson_disc(shape, sampling.acceleration, rng)
    columns = shape[1]
    mask = np.zeros(columns, bool)
    centre = round(columns * CENTRE_TIMES_ACCELERATION / sampling.acceleration)
    mask[middle(columns, max(centre, FEWEST_CENTRE_LINES))] = True
    free = np.flatnonzero(~mask)
    count = max(round(columns / sampling.acceleration) - mask.sum(), 1)
    if sampling.mask == "random":
        mask[rng.choice(free, count, replace=False)] = True
    else:
        mask[free[((np.arange(count) + rng.random()) * len(free) / count).astype(int)]] = True
    return mask[None]


@njit(cache=True)
def _darts(order: Array, radii: Array, mask: Array) -> Array:
    """Take each point in turn, unless one that is taken lies within its radius."""
    rows, columns = mask.shape
    for index in order:
        row, column = index // columns, index % columns
        radius, free = radii[row, column], True
        for i in range(max(row - int(radius), 0), min(row + int(radius) + 1, rows)):
            for j in range(max(column - int(radius), 0), min(column + int(radius) + 1, columns)):
                free &= not (mask[i, j] and (i - row) ** 2 + (j - column) ** 2 < radius**2)
        mask[row, column] |= free
    return mask


def _poisson_disc(shape: tuple[int, ...], acceleration: float, rng: np.random.Generator) -> Array:
    """The discs grow with the distance from the centre."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    centre, order = np.zeros(shape, bool), rng.permutation(x.size)
    side = min(WIDEST_CENTRE, round(np.sqrt(0.2 * x.size / acceleration)))
    centre[middle(shape[0], side), middle(shape[1], side)] = True
    growth, low, high = (0.5 + np.hypot(x, y)) * rng.uniform(0.9, 1.1, shape), 0.1, 8.0
    for _ in range(12):
        scale = (low + high) / 2
        mask = _darts(order, scale * growth, centre.copy())
        low, high = (scale, high) if mask.mean() * acceleration > 1 else (low, scale)
    return np.asarray(mask)


def sampled_points(kspace: Array) -> Array:
    """The mask of one slice's k-space, shape (coils, rows, columns)."""
    mask = (kspace != 0).any(axis=0)
    lines = mask.any(axis=0, keepdims=True)
    return np.asarray(lines if mask[mask.any(axis=1)][:, lines[0]].mean() > 0.98 else mask)


def sampling_of(mask: Array) -> Sampling | None:
    """None if nothing is skipped. Unsampled edges and corners are no acceleration."""
    gaps = np.diff(np.flatnonzero(mask[len(mask) // 2]))
    if len(mask) > 1:
        core = mask[middle(len(mask), len(mask) // 2), middle(mask.shape[1], mask.shape[1] // 2)]
        return None if core.mean() > 0.98 else Sampling("poisson", float(1 / mask.mean()))
    if not (gaps > 1).any():
        return None
    # The two gaps beside the centre may be shorter.
    longest = np.flatnonzero(
        np.convolve(gaps == 1, np.ones(FEWEST_CENTRE_LINES - 1), "same") == FEWEST_CENTRE_LINES - 1
    )
    outer = (
        np.delete(gaps, range(max(longest.min() - 3, 0), min(longest.max() + 4, len(gaps))))
        if longest.size
        else gaps
    )
    return Sampling(
        "equispaced" if outer.size and np.ptp(outer) <= 1 else "random", float(1 / mask.mean())
    )


def centre_width(mask: Array) -> int:
    """The side of the largest square about the centre that is fully sampled."""
    width = 0
    while width < min(WIDEST_CENTRE, mask.shape[1]):
        rows = middle(len(mask), width + 1) if len(mask) > 1 else slice(None)
        if not mask[rows, middle(mask.shape[1], width + 1)].all():
            break
        width += 1
    return width
