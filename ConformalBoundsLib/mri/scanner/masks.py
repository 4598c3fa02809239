"""Which points of k-space are sampled. A mask is (rows, columns), or (1, columns) for lines."""

import numpy as np
from numba import njit

from ConformalBoundsLib.mri.settings import ACCELERATION_TOLERANCE, SampledLines, Sampling
from ConformalBoundsLib.volume import Array

CENTRE_TIMES_ACCELERATION = 0.32  # fastMRI's: 8% of the lines at 4×, and 4% at 8×
FEWEST_CENTRE_LINES, WIDEST_CENTRE = 6, 24
NARROWEST_SPAN = 0.8  # a scan is assumed to span at least this share of the columns
EMPTY_AFTER_GAPS = 4
MOST_DEVIATIONS, MOST_RATIO = 3.0, 1.4  # how far a random mask's line count may be from its mean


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
    """Add each point in turn to the mask, unless the mask has a point within its radius."""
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
    """A Poisson-disc mask, whose points are further apart away from the centre."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    centre, order = np.zeros(shape, bool), rng.permutation(x.size)
    side = int(
        np.clip(round(np.sqrt(0.2 * x.size / acceleration)), FEWEST_CENTRE_LINES, WIDEST_CENTRE)
    )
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
    """A mask's sampling, or None if it is full. A full mask may have empty edges and corners."""
    if len(mask) > 1:
        core = mask[middle(len(mask), len(mask) // 2), middle(mask.shape[1], mask.shape[1] // 2)]
        return None if core.mean() > 0.98 else Sampling("poisson", float(1 / mask.mean()))
    lines, columns = np.flatnonzero(mask[0]), mask.shape[1]
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    if len(runs) == 1:
        return None
    centre = min(runs, key=lambda run: (np.abs(run - columns // 2).min(), -len(run)))
    # The two gaps beside the centre may be shorter than the rest, so they are left out.
    gaps = np.concatenate([np.diff(lines[lines < centre[0]]), np.diff(lines[lines > centre[-1]])])
    acceleration = columns / len(lines)
    if gaps.size and np.ptp(gaps) <= 1:
        return SampledLines("equispaced", acceleration, _equispaced_at(gaps, len(centre), columns))
    return SampledLines("random", acceleration, _random_at(lines, len(centre), columns))


def _equispaced_at(gaps: Array, centre: int, columns: int) -> tuple[float, float]:
    """The range of accelerations that could give these equally spaced lines.

    4× may mean a quarter of all lines or, on a scanner, every fourth line outside the centre.
    """
    overall = columns / (centre + (columns - centre) / float(gaps.mean()))
    low, high = overall / (1 + ACCELERATION_TOLERANCE), overall / (1 - ACCELERATION_TOLERANCE)
    regular_gap = float(gaps[0] * (np.ptp(gaps) == 0))
    return round(low, 2), round(max(high, regular_gap), 2)


def _random_at(lines: Array, centre: int, columns: int) -> tuple[float, float]:
    """The range of accelerations that could give this many random lines.

    fastMRI draws each line outside the centre by chance, so their number is binomial. Its files
    have columns of zeros at each side, which hide any line that is drawn there.
    """
    span = np.clip(np.ptp(lines) + 1, NARROWEST_SPAN * columns, columns)
    accelerations = np.arange(100, 1601) / 100
    chance = np.clip((columns / accelerations - centre) / (columns - centre), 0, 1)
    mean = centre + chance * (span - centre)
    deviation = np.sqrt(chance * (1 - chance) * (span - centre))
    is_near = np.abs(len(lines) - mean) <= MOST_DEVIATIONS * deviation
    likely = accelerations[is_near & (np.abs(np.log(len(lines) / mean)) <= np.log(MOST_RATIO))]
    return (float(likely[0]), float(likely[-1])) if likely.size else (columns / len(lines),) * 2


def centre_of(mask: Array, width: int) -> tuple[slice, slice]:
    return middle(len(mask), width) if len(mask) > 1 else slice(None), middle(mask.shape[1], width)


def centre_width(mask: Array) -> int:
    """The side of the largest square about the centre that is fully sampled."""
    width = 0
    while width < min(WIDEST_CENTRE, mask.shape[1]) and mask[centre_of(mask, width + 1)].all():
        width += 1
    return width


def with_empty_edges(mask: Array) -> Array:
    """The mask, with the edges that the scanner never measures: the full scan has zeros there.

    They come from zero-padding or partial Fourier, and show as a gap too wide to be chance.
    """
    if len(mask) > 1:
        return mask
    lines, found = np.flatnonzero(mask[0]), mask.copy()
    gaps = np.diff(lines)
    usual = int(np.ceil(gaps[gaps > 1].mean())) if (gaps > 1).any() else 1
    for side, empty in ((found[0], lines[0]), (found[0, ::-1], mask.size - 1 - lines[-1])):
        side[: empty - usual] |= empty > EMPTY_AFTER_GAPS * usual
    return found
