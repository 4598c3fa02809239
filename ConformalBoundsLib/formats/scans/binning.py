"""Joining a fine panel's pixels while a scan is read. Intensities are averaged, not their logs."""

from dataclasses import dataclass

import numpy as np
import scipy

from ConformalBoundsLib.ct.geometry import Detector
from ConformalBoundsLib.volume import Array

PITCH_WITHIN = 0.02


def binned_panel(panel: Detector, pixel_mm: tuple[float, float] | None) -> Detector:
    """The coarsest panel that is no coarser than `pixel_mm`, by factors that divide this one."""
    if pixel_mm is None:
        return panel
    u, v = (
        max(f for f in range(1, n + 1) if f == 1 or (n % f == 0 and f * own <= most))
        for n, own, most in zip(
            panel.pixels, panel.pitch_mm, np.multiply(pixel_mm, 1 + PITCH_WITHIN), strict=True
        )
    )
    pixels, pitch = panel.pixels, panel.pitch_mm
    return Detector((pixels[0] // u, pixels[1] // v), (pitch[0] * u, pitch[1] * v), panel.centre_mm)


@dataclass(frozen=True, eq=False)
class Binning:
    """Turns an image as files store it, [v, u], into the coarse panel's [u, v].

    Views and air images must share one, so that both leave out the same dead pixels.
    """

    coarse: Detector
    live: Array

    @classmethod
    def of(cls, fine: Detector, coarse: Detector, air: Array | None) -> "Binning":
        """A pixel is dead if, in air, it differs from its neighbours by a factor of two."""
        if air is None or fine.pixels == coarse.pixels:
            return cls(coarse, np.ones(fine.pixels[::-1], bool))
        usual = scipy.ndimage.median_filter(air, 3)
        return cls(coarse, np.ascontiguousarray((air >= usual / 2) & (air / 2 <= usual)))

    def __call__(self, image: Array) -> Array:
        from ConformalBoundsLib.formats.scans.kernels import mean_of_live

        if image.shape != self.live.shape:
            raise ValueError("The image is not of the panel's size.")
        kind = np.int32 if image.dtype == np.int32 else np.float32  # so only two are compiled
        rows, columns = (n // m for n, m in zip(image.shape, self.coarse.pixels[::-1], strict=True))
        image = np.require(image, kind, ["C", "W", "A"])
        return np.asarray(mean_of_live(image, self.live, rows, columns).T)
