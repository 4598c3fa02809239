"""Coil maps by ESPIRiT (Uecker et al., Magn Reson Med 71:990, 2014), from k-space's centre.

Patches of k-space lie in a subspace. Its projector becomes a matrix at each pixel, whose first
eigenvector is the coils' sensitivities there. Two things make this fast enough to run for every
training slice: the projector is a ridge solution, which needs no singular values, and the
eigenvectors are found on a coarse grid, since they are smooth.
"""

import torch
from torch import Tensor

from ConformalBoundsLib.mri.scanner.encoding import resized, unit
from ConformalBoundsLib.mri.scanner.masks import middle

KERNEL, GRID, POWERS = 4, 40, 8
THRESHOLD = 0.004  # weaker directions than this share of all the patches count as empty
READOUT_POINTS = 32


def coil_maps(kspace: Tensor, centre: int, is_lines: bool, noise: float) -> Tensor:
    """Maps of norm 1, (coils, rows, columns). They hold the image's coarse phase too.

    `centre` is the side of the square, or the number of lines, that is fully sampled.
    """
    coils, *shape = kspace.shape
    rows = min(READOUT_POINTS, shape[0]) if is_lines else centre
    block = kspace[:, middle(shape[0], rows), middle(shape[1], centre)]
    positions = [(torch.arange(n, device=kspace.device) - n // 2) / n for n in shape]
    coarse = _coarse_images(block, positions)
    if coils == 1:
        return unit(coarse + 1e-12)  # a map of 1 where the centre was not sampled
    grid = [torch.linspace(float(p[0]), float(p[-1]), GRID, device=p.device) for p in positions]
    operator, start = _pixel_operator(block, grid, noise), _coarse_images(block, grid)
    found = unit(start)
    for _ in range(POWERS):
        found = (operator * found).sum(dim=1)
    return _with_phase_of(coarse, resized(_with_phase_of(start, found), shape))


def _with_phase_of(images: Tensor, maps: Tensor) -> Tensor:
    maps = unit(maps)
    return maps * unit((maps.conj() * images).sum(dim=0, keepdim=True))


def _waves(positions: Tensor, frequencies: Tensor) -> Tensor:
    return torch.exp(2j * torch.pi * positions.view(-1, *[1] * frequencies.ndim) * frequencies)


def _coarse_images(block: Tensor, positions: list[Tensor]) -> Tensor:
    def transform(count: int, at: Tensor) -> Tensor:
        frequencies = torch.arange(count, device=at.device) - count // 2
        return _waves(at, frequencies) * torch.cos(torch.pi * frequencies / (count + 2)) ** 2

    down, along = map(transform, block.shape[1:], positions)
    return down @ block @ along.T


def _pixel_operator(block: Tensor, grid: list[Tensor], noise: float) -> Tensor:
    """Shape (coils, coils, rows, columns), with eigenvalues from 0 to 1."""
    high, wide = (min(KERNEL, (n + 1) // 2) for n in block.shape[1:])
    patches = block.unfold(1, high, 1).unfold(2, wide, 1).permute(0, 3, 4, 1, 2)
    patches = patches.flatten(0, 2).flatten(1)
    gram = patches @ patches.mH
    ridge = THRESHOLD**2 * float(gram.trace().real) + noise**2 * patches.shape[1] + 1e-12
    identity = torch.eye(len(gram), device=gram.device)
    projector = identity - torch.cholesky_inverse(torch.linalg.cholesky(gram / ridge + identity))
    steps = [torch.arange(n, device=gram.device) for n in (high, wide)]
    down, along = (_waves(at, step[:, None] - step) for at, step in zip(grid, steps, strict=True))
    half = torch.einsum("cabdef,xbf->cdaex", projector.reshape([len(block), high, wide] * 2), along)
    return torch.einsum("cdaex,yae->cdyx", half, down).contiguous() / (high * wide)
