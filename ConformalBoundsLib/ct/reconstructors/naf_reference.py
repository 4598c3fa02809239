"""NAF as Zha et al. published it: a hash grid and an MLP, sampled along rays, in plain torch.

The defaults are those of their chest experiment. They scale each volume to [0, 1] by its own
largest value, which loses HU; here 1 always stands for `HIGHEST` times water.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ConformalBoundsLib.ct.geometry import hounsfield
from ConformalBoundsLib.ct.reconstructors.ensemble import Draw, Job
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Volume

HIGHEST = 4.0
HASH_PRIMES = (1, 2654435761, 805459861)  # of Müller et al.'s instant neural graphics primitives
POINTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Settings:
    levels: int = 16
    features: int = 2
    table: int = 2**19
    base_resolution: int = 16
    hidden: int = 32
    rays: int = 1024
    points_per_ray: int = 192
    steps: int = 150_000
    rate: float = 1e-3  # and a tenth of it for the second half


class HashField(nn.Module):
    """Maps points of the unit cube, shape (n, 3), to [0, 1]."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._resolutions = [settings.base_resolution * 2**n for n in range(settings.levels)]
        self.tables = nn.ParameterList(
            torch.empty(min((side + 1) ** 3, settings.table), settings.features).uniform_(
                -1e-4, 1e-4
            )
            for side in self._resolutions
        )
        encoded, hidden = settings.levels * settings.features, settings.hidden
        sizes = (encoded, hidden), (hidden, hidden), (hidden + encoded, hidden), (hidden, 1)
        self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.corners: torch.Tensor
        self.register_buffer("corners", torch.tensor(list(itertools.product((0, 1), repeat=3))))

    def _level(self, points: torch.Tensor, side: int, table: torch.Tensor) -> torch.Tensor:
        scaled = points[:, None] * side
        nodes = scaled.long().clamp(max=side - 1) + self.corners
        x, y, z = nodes.unbind(-1)
        if (side + 1) ** 3 <= len(table):
            index = (x * (side + 1) + y) * (side + 1) + z
        else:
            index = (x * HASH_PRIMES[0] ^ y * HASH_PRIMES[1] ^ z * HASH_PRIMES[2]) % len(table)
        weights = (1 - (scaled - nodes).abs()).prod(dim=-1, keepdim=True)
        return (weights * functional.embedding(index, table)).sum(dim=1)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        levels = zip(self._resolutions, self.tables, strict=True)
        encoded = torch.cat([self._level(points, *level) for level in levels], dim=1)
        first, second, third, last = self.layers
        hidden = functional.leaky_relu(second(functional.leaky_relu(first(encoded))))
        hidden = functional.leaky_relu(third(torch.cat([encoded, hidden], dim=1)))
        return torch.sigmoid(last(hidden))[:, 0]


def reconstruct(job: Job, draws: Iterable[Draw]) -> Iterator[Volume]:
    if job.device == "cpu":
        raise UserError(
            "naf-reference needs an NVIDIA GPU: on a CPU each sample would take over a day. "
            "Use the naf reconstructor."
        )
    return (fit(job, draw, Settings()) for draw in draws)


def fit(job: Job, draw: Draw, settings: Settings) -> Volume:
    """One sample in HU.

    Each step takes random rays of one view, from those that cross something.
    """
    torch.manual_seed(int(draw.rng.integers(2**62)))
    grid, field = job.grid, HashField(settings).to(job.device)
    low, size, frames, measured = (
        torch.tensor(values, dtype=torch.float32, device=job.device)
        for values in (
            grid.low_mm,
            grid.high_mm - grid.low_mm,
            job.scan.geometry.frames_mm(),
            # In metres, as published.
            draw.projections(job.scan) / (HIGHEST * job.scan.water_per_mm * 1000),
        )
    )
    crossing = [torch.nonzero(view > 0) for view in measured]
    optimiser = torch.optim.Adam(field.parameters(), settings.rate)
    pace = torch.optim.lr_scheduler.StepLR(optimiser, math.ceil(settings.steps / 2), 0.1)
    strata = torch.arange(settings.points_per_ray, device=job.device)
    for step in range(settings.steps):
        view = step % len(frames)
        pixels = crossing[view][
            torch.randperm(len(crossing[view]), device=job.device)[: settings.rays]
        ]
        source, first = frames[view, :2]
        ray_mm = first + pixels.float() @ frames[view, 2:] - source
        start, ray = (source - low) / size, ray_mm / size + 1e-12
        near = torch.minimum(-start / ray, (1 - start) / ray).amax(dim=1, keepdim=True)
        far = torch.maximum(-start / ray, (1 - start) / ray).amin(dim=1, keepdim=True)
        stride = (far - near).clamp(min=0) / len(strata)
        shares = near + stride * (strata + torch.rand(len(ray), len(strata), device=job.device))
        values = field((start + shares[..., None] * ray[:, None]).reshape(-1, 3).clamp(0, 1))
        integrals = (values.reshape(shares.shape) * stride).sum(dim=1) * ray_mm.norm(dim=1) / 1000
        optimiser.zero_grad()
        functional.mse_loss(integrals, measured[view, pixels[:, 0], pixels[:, 1]]).backward()
        optimiser.step()
        pace.step()
    centres = torch.cartesian_prod(*((torch.arange(n) + 0.5) / n for n in grid.shape))
    with torch.no_grad():
        parts = [field(part.to(job.device)).cpu() for part in centres.split(POINTS_AT_ONCE)]
    return Volume(
        hounsfield(np.float32(HIGHEST) * torch.cat(parts).numpy().reshape(grid.shape)), grid
    )
