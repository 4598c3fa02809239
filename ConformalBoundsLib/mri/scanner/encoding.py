"""The multi-coil Cartesian operator A x = M F (S x), for a stack of slices.

Images are complex, (slices, rows, columns). Maps S have a coil axis after the first.
Samples are held as zero-filled coil images, Fᴴ y. Where whole lines are sampled, each row of these
is a problem of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fft
from torch.nn import functional

PLANE = (-2, -1)
TINY = 1e-12  # added only to divisors, so that a slice stops changing once it is solved


@dataclass(frozen=True, eq=False)
class Encoding:
    maps: Tensor
    mask: Tensor

    def sampled(self, coils: Tensor) -> Tensor:
        """Fᴴ M F of coil images: a convolution, so it needs no shifts, and for lines one axis."""
        axes = PLANE if len(self.mask) > 1 else (-1,)
        return fft.ifftn(fft.fftn(coils, dim=axes).mul_(self._unshifted), dim=axes)

    def combined(self, coils: Tensor) -> Tensor:
        """Sᴴ of coil images."""
        return (self._conjugate * coils).sum(dim=1)

    def normal(self, image: Tensor) -> Tensor:
        """AᴴA x."""
        return _Normal.apply(image, self)

    def _convolved(self, image: Tensor) -> Tensor:
        return self.sampled(self.maps * image[:, None]).mul_(self._conjugate).sum(dim=1)

    @cached_property
    def _conjugate(self) -> Tensor:
        return self.maps.conj().resolve_conj()

    @cached_property
    def _unshifted(self) -> Tensor:
        return fft.ifftshift(self.mask, PLANE).to(self.maps.dtype)

    def solve(
        self,
        zero_filled: Tensor,
        prior: Tensor,
        weight: Tensor | float,
        steps: int,
        freedom: Tensor | float = 1.0,
    ) -> Tensor:
        """Minimise ‖Ax − y‖² + weight · ‖(x − prior) / freedom‖² by conjugate gradients.

        `freedom` may have a value for the real and for the imaginary part of each pixel.
        """

        def operator(parts: Tensor) -> Tensor:
            change = torch.view_as_complex(freedom * parts)
            return freedom * torch.view_as_real(self.normal(change)) + weight * parts

        residual = freedom * torch.view_as_real(zero_filled - self.normal(prior))
        return prior + torch.view_as_complex(
            freedom * conjugate_gradients(operator, residual, steps)
        )


def power(values: Tensor) -> Tensor:
    """|z|², which is several times faster than `abs`."""
    return values.real.square() + values.imag.square()


def resized(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """Smooth complex maps, (coils, rows, columns), on another grid with the same corners."""
    parts = torch.view_as_real(maps).permute(0, 3, 1, 2).contiguous()
    fine = functional.interpolate(parts, shape, mode="bicubic", align_corners=True)
    return torch.complex(fine[:, 0], fine[:, 1])


def unit(coils: Tensor) -> Tensor:
    """Scaled to a norm of 1 along the coil axis, which is the third from last."""
    return coils * (power(coils).sum(dim=-3, keepdim=True) + 1e-30).rsqrt()


def conjugate_gradients(
    operator: Callable[[Tensor], Tensor], residual: Tensor, steps: int
) -> Tensor:
    """Solve operator(x) = residual for each slice separately, starting from zero."""
    found, direction, energy = torch.zeros_like(residual), residual, _dot(residual, residual)
    for left in reversed(range(steps)):
        product = operator(direction)
        length = energy / (_dot(direction, product) + TINY)
        found = torch.addcmul(found, length, direction)
        if left:
            residual = torch.addcmul(residual, -length, product)
            energy, before = _dot(residual, residual), energy
            direction = torch.addcmul(residual, energy / (before + TINY), direction)
    return found


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=(1, 2, 3), keepdim=True)


class _Normal(torch.autograd.Function):
    """AᴴA for autograd. It is its own adjoint, so training does not store the coil images."""

    @staticmethod
    def forward(context: Any, image: Tensor, encoding: Encoding) -> Tensor:
        context.encoding = encoding
        return encoding._convolved(image)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.encoding._convolved(gradients[0]), None
