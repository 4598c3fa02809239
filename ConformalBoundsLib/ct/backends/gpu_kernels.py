"""The projector pair, the field, the regulariser and the optimiser as Triton kernels.

One lane serves one ray or one voxel, with z or the detector's rows contiguous, so loads coalesce.
The second axis of each launch is the sample. The transpose gathers instead of scattering: it needs
no atomic sums, and so one seed gives one result.

`paths` has a row for each view and column: the major axis, then the minor index and the share of
the way to the detector at step s, each as a + b·s. `frames` are as in `projector_kernels`.
"""

import triton
import triton.language as tl

# Triton would compile again for each patient whose sizes are 1, or multiples of 16, in a new way.
_kernel = triton.jit(do_not_specialize=["count", "columns", "rows", "nx", "ny", "nz", "voxels"])


@triton.jit
def _stretch(frame: tl.tensor, path: tl.tensor, step: tl.tensor, GROUP: tl.constexpr) -> tuple:
    """The z index a + b·row at which a column's rays meet a step."""
    share = tl.load(path + 3) + tl.load(path + 4) * (step // GROUP * GROUP + (GROUP - 1) / 2)
    source = tl.load(frame + 2)
    return source + share * (tl.load(frame + 5) - source), share * tl.load(frame + 11)


@_kernel
def forward(
    volumes: tl.tensor,
    frames: tl.tensor,
    paths: tl.tensor,
    lengths: tl.tensor,
    views: tl.tensor,
    out: tl.tensor,
    count: int,
    columns: int,
    rows: int,
    nx: int,
    ny: int,
    nz: int,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    sample, rays = tl.program_id(1).to(tl.int64), count * columns * rows
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ray = tl.minimum(lane, rays - 1)
    row, column = ray % rows, ray // rows % columns
    view = tl.load(views + sample * count + ray // (rows * columns))
    frame, path = frames + view * 12, paths + (view * columns + column) * 5
    along_x = tl.load(path) == 0
    minor, minor_step = tl.load(path + 1), tl.load(path + 2)
    steps, width = tl.where(along_x, nx, ny), tl.where(along_x, ny, nx)
    major_stride, minor_stride = tl.where(along_x, ny * nz, nz), tl.where(along_x, nz, ny * nz)
    volume = volumes + sample * nx * ny * nz
    total = tl.zeros([BLOCK], tl.float32)
    step, stop = 0, tl.max(steps)
    while step < stop:
        start, slope = _stretch(frame, path, step, GROUP)
        position, height = minor + minor_step * step, start + slope * row
        near, below = tl.floor(position), tl.floor(height)
        for side in tl.static_range(2):
            i = near.to(tl.int32) + side
            inside = (step < steps) & (i >= 0) & (i < width)
            for level in tl.static_range(2):
                k = below.to(tl.int32) + level
                at = volume + (step * major_stride + i * minor_stride + k)
                value = tl.load(at, mask=inside & (k >= 0) & (k < nz), other=0.0)
                total += (1 - tl.abs(position - i)) * (1 - tl.abs(height - k)) * value
        step += 1
    total *= tl.load(lengths + (view * columns + column) * rows + row)
    tl.store(out + sample * rays + ray, total, mask=lane < rays)


@triton.jit
def _column_of(frame: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """Where on the detector a point of the x-y plane falls."""
    dx, dy = x - tl.load(frame), y - tl.load(frame + 1)
    first_x, first_y = tl.load(frame + 3) - tl.load(frame), tl.load(frame + 4) - tl.load(frame + 1)
    return (dy * first_x - dx * first_y) / (dx * tl.load(frame + 7) - dy * tl.load(frame + 6))


@_kernel
def adjoint(
    weighted: tl.tensor,
    frames: tl.tensor,
    paths: tl.tensor,
    views: tl.tensor,
    volumes: tl.tensor,
    count: int,
    columns: int,
    rows: int,
    nx: int,
    ny: int,
    nz: int,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add the transpose of `forward`. `weighted` is the projections times the step lengths."""
    sample, voxels = tl.program_id(1).to(tl.int64), nx * ny * nz
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    voxel = tl.minimum(lane, voxels - 1)
    x, y, z = voxel // (ny * nz), voxel // nz % ny, voxel % nz
    total = tl.zeros([BLOCK], tl.float32)
    index = 0
    while index < count:
        view = tl.load(views + sample * count + index)
        frame, projection = frames + view * 12, weighted + (sample * count + index) * columns * rows
        # A ray touches this voxel only if it passes between two of its four neighbours.
        a, b = _column_of(frame, x - 1, y), _column_of(frame, x + 1, y)
        c, d = _column_of(frame, x, y - 1), _column_of(frame, x, y + 1)
        column = tl.ceil(tl.maximum(tl.minimum(tl.minimum(a, b), tl.minimum(c, d)), 0)).to(tl.int32)
        last = tl.minimum(tl.maximum(tl.maximum(a, b), tl.maximum(c, d)), columns - 1)
        columns_left = tl.max(tl.floor(last).to(tl.int32) - column) + 1
        while columns_left > 0:
            path = paths + (view * columns + tl.minimum(column, columns - 1)) * 5
            along_x = tl.load(path) == 0
            step, minor = tl.where(along_x, x, y), tl.where(along_x, y, x)
            position = tl.load(path + 1) + tl.load(path + 2) * step
            weight = tl.where(column < columns, 1 - tl.abs(position - minor), 0.0)
            start, slope = _stretch(frame, path, step, GROUP)
            centre, reach = (z - start) / slope, 1 / tl.abs(slope)
            row = tl.ceil(tl.maximum(centre - reach, 0)).to(tl.int32)
            top = tl.floor(tl.minimum(centre + reach, rows - 1)).to(tl.int32)
            rows_left = tl.max(tl.where(weight > 0, top - row + 1, 0))
            while rows_left > 0:
                touches = (weight > 0) & (row <= top)
                value = tl.load(projection + (column * rows + row), mask=touches, other=0.0)
                total += weight * (1 - tl.abs(start + slope * row - z)) * value
                row += 1
                rows_left -= 1
            column += 1
            columns_left -= 1
        index += 1
    at = volumes + sample * voxels + voxel
    tl.store(at, tl.load(at) + total, mask=lane < voxels)


@triton.jit
def _slopes(at: tl.tensor, dx: tl.tensor, dy: tl.tensor, dz: tl.tensor, rounding: float) -> tuple:
    """The forward differences at a voxel, over their rounded norm. An offset of 0 is an edge."""
    here = tl.load(at)
    a, b, c = tl.load(at + dx) - here, tl.load(at + dy) - here, tl.load(at + dz) - here
    inverse = 1 / tl.sqrt(a * a + b * b + c * c + rounding * rounding)
    return a * inverse, b * inverse, c * inverse


@_kernel
def add_variation_gradient(
    volumes: tl.tensor,
    gradient: tl.tensor,
    weight: float,
    rounding: float,
    nx: int,
    ny: int,
    nz: int,
    BLOCK: tl.constexpr,
) -> None:
    voxels = nx * ny * nz
    lane = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    voxel = tl.minimum(lane, voxels - 1)
    x, y, z = voxel // (ny * nz), voxel // nz % ny, voxel % nz
    offset = tl.program_id(1).to(tl.int64) * voxels + voxel
    at = volumes + offset
    dx, dy = tl.where(x < nx - 1, ny * nz, 0), tl.where(y < ny - 1, nz, 0)
    dz = tl.where(z < nz - 1, 1, 0)
    back_x = tl.where(x > 0, ny * nz, 0)
    back_y = tl.where(y > 0, nz, 0)
    back_z = tl.where(z > 0, 1, 0)
    a, b, c = _slopes(at, dx, dy, dz, rounding)
    total = -(a + b + c)
    a, b, c = _slopes(at - back_x, back_x, dy, dz, rounding)
    total += a
    a, b, c = _slopes(at - back_y, dx, back_y, dz, rounding)
    total += b
    a, b, c = _slopes(at - back_z, dx, dy, back_z, rounding)
    total += c
    tl.store(gradient + offset, tl.load(gradient + offset) + weight * total, mask=lane < voxels)


@_kernel
def adam_step(
    values: tl.tensor,
    gradient: tl.tensor,
    mean: tl.tensor,
    square: tl.tensor,
    rate: float,
    keep_mean: float,
    keep_square: float,
    floor: float,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = i < count
    g = tl.load(gradient + i, mask=inside, other=0.0)
    first = g + keep_mean * (tl.load(mean + i, mask=inside, other=0.0) - g)
    second = g * g + keep_square * (tl.load(square + i, mask=inside, other=0.0) - g * g) + 1e-24
    moved = tl.load(values + i, mask=inside, other=0.0) - rate * first / tl.sqrt(second)
    tl.store(values + i, tl.maximum(moved, floor), mask=inside)
    tl.store(mean + i, first, mask=inside)
    tl.store(square + i, second, mask=inside)
    tl.store(gradient + i, 0.0, mask=inside)


@triton.jit
def _inputs(features: tl.tensor, voxel: tl.tensor, voxels: int) -> tl.tensor:
    """Shape (8, block): the six features, a one for the bias and a zero for the outer weight."""
    k = tl.arange(0, 8)[:, None]
    known = (k < 6) & (voxel[None, :] < voxels)
    return tl.load(features + k * voxels + voxel[None, :], mask=known, other=0.0) + (k == 6)


@_kernel
def network(
    features: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    rounding: float,
    voxels: int,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    voxel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inputs, total = _inputs(features, voxel, voxels), tl.zeros([BLOCK], tl.float32)
    for unit in tl.static_range(HIDDEN):
        inner = tl.sum(tl.load(weights + unit * 8 + tl.arange(0, 8))[:, None] * inputs, axis=0)
        total += tl.load(weights + unit * 8 + 7) * tl.maximum(inner, 0)
    tl.store(out + voxel, (total + tl.sqrt(total * total + rounding)) / 2, mask=voxel < voxels)


@_kernel
def network_gradient(
    features: tl.tensor,
    weights: tl.tensor,
    output: tl.tensor,
    slope: tl.tensor,
    of_features: tl.tensor,
    by_block: tl.tensor,
    rounding: float,
    voxels: int,
    HIDDEN: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    voxel, k = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, 8)
    inputs, total = _inputs(features, voxel, voxels), tl.zeros([8, BLOCK], tl.float32)
    value = tl.load(output + voxel, mask=voxel < voxels, other=0.0)
    outward = tl.load(slope + voxel, mask=voxel < voxels, other=0.0)
    outward *= value * value / (value * value + rounding / 4)
    for unit in tl.static_range(HIDDEN):
        own, outer = tl.load(weights + unit * 8 + k)[:, None], tl.load(weights + unit * 8 + 7)
        inner = tl.sum(own * inputs, axis=0)
        active = tl.where(inner > 0, outward, 0.0)
        total += outer * own * active[None, :]
        sums = outer * tl.sum(inputs * active[None, :], axis=1)
        sums = tl.where(k == 7, tl.sum(active * inner), sums)
        tl.store(by_block + (tl.program_id(0) * HIDDEN + unit) * 8 + k, sums)
    known = (k[:, None] < 6) & (voxel[None, :] < voxels)
    tl.store(of_features + k[:, None] * voxels + voxel[None, :], total, mask=known)
