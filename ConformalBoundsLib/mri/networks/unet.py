"""The small U-Net that the adaptive reconstructor and the error network are both made of."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ConformalBoundsLib.mri.acquisition import Measured

SCAN_FACTS = 5


def scan_facts(measured: Measured) -> Tensor:
    """What a network cannot see in a small patch. Each is about 1 in size."""
    mask = measured.encoding.mask
    facts = [
        math.log(4 * float(mask.float().mean())),
        float(len(mask) > 1),
        math.log(min(max(measured.noise, 0.002), 0.2) / 0.02) / 2,
        1 - 2 / measured.coils.shape[1],
        float(measured.is_noisy),
    ]
    return torch.tensor(facts, device=mask.device)


class _Block(nn.Module):
    def __init__(self, filters: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(filters, filters, 3, padding=1) for _ in range(2))

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.second(self.first(hidden).relu_())


class UNet(nn.Module):
    """It folds each 2 × 2 pixels into channels, which a CPU multiplies far faster.

    Images are (slices, rows, columns, channels). A new network's output is zero.
    """

    def __init__(self, inputs: int, filters: int, outputs: int) -> None:
        super().__init__()
        wide = filters * 4 // 3
        self.entry = nn.Conv2d(4 * inputs, filters, 3 if inputs < 8 else 1, padding="same")
        self.facts = nn.Linear(SCAN_FACTS, filters, bias=False)
        self.memory = nn.Parameter(torch.full((filters, 1, 1), 0.3))
        self.before, self.after = _Block(filters), _Block(filters)
        self.coarse = nn.Sequential(
            nn.Conv2d(filters, wide, 2, stride=2),
            _Block(wide),
            _Block(wide),
            nn.Conv2d(wide, filters, 1),
        )
        self.exit = nn.Conv2d(filters, 4 * outputs, 3, padding=1)
        for parameter in self.exit.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, images: Tensor, facts: Tensor, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The output, and the last activations, which a next call may take as its `state`."""
        _, rows, columns, _ = images.shape
        if rows % 4 or columns % 4:
            images = functional.pad(images, (0, 0, 0, -columns % 4, 0, -rows % 4))
        hidden = self.entry(_folded(images)) + self.facts(facts)[:, None, None]
        if state is not None:
            hidden = torch.addcmul(hidden, self.memory.to(state.dtype), state)
        hidden = self.before(hidden)
        hidden = self.after(hidden + functional.interpolate(self.coarse(hidden), scale_factor=2))
        return unfolded(self.exit(hidden), rows, columns), hidden


def _folded(images: Tensor) -> Tensor:
    count, rows, columns, _ = images.shape
    blocks = images.reshape(count, rows // 2, 2, columns // 2, -1).transpose(2, 3)
    return blocks.flatten(3).permute(0, 3, 1, 2)


def unfolded(hidden: Tensor, rows: int, columns: int) -> Tensor:
    count, _, high, wide = hidden.shape
    blocks = hidden.permute(0, 2, 3, 1).reshape(count, high, wide, 2, -1).transpose(2, 3)
    return blocks.reshape(count, 2 * high, 2 * wide, -1)[:, :rows, :columns].float()
