"""A Gaussian blur of the last two axes, which gradients pass through."""

from functools import lru_cache

import torch
from torch import Tensor

from ConformalBoundsLib.mri.quality import BLUR_PIXELS


@lru_cache(128)
def _weights(size: int, sigma: float, device: torch.device) -> Tensor:
    steps = torch.arange(size, device=device)
    squares = ((steps[:, None] - steps) / sigma) ** 2
    weights = torch.exp(-squares / 2) * (squares <= 16)
    return weights / weights.sum(dim=1, keepdim=True)


def blurred(images: Tensor, sigma: float = BLUR_PIXELS) -> Tensor:
    """As two matrix products, which are faster than a convolution of one channel."""
    if images.is_complex():
        return torch.complex(blurred(images.real, sigma), blurred(images.imag, sigma))
    down, along = (_weights(size, sigma, images.device) for size in images.shape[-2:])
    with torch.autocast(images.device.type, enabled=False):
        return down @ (images.contiguous() @ along.T)
