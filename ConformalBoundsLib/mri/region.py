"""Which pixels count. Empty background is easy, and would flatter the risk."""

import numpy as np
from scipy import ndimage

from ConformalBoundsLib.filters import IN_SLICE
from ConformalBoundsLib.volume import Array

TISSUE_ABOVE = 0.15  # of bright tissue


def region_of(reconstruction: Array, region: str = "anatomy") -> Array:
    """From the reconstruction alone, shape (x, y, z), so that a new case has it too."""
    if region == "all":
        return np.ones(reconstruction.shape, bool)
    smooth = ndimage.gaussian_filter(reconstruction, (1, 1, 0))
    bright = np.quantile(smooth[smooth >= smooth.mean(dtype=float) * 0.999], 0.9)
    closed = ndimage.binary_dilation(smooth >= TISSUE_ABOVE * bright, IN_SLICE, 2)
    filled = ndimage.binary_fill_holes(closed, IN_SLICE)
    return np.asarray(ndimage.binary_erosion(filled, IN_SLICE, 2, border_value=1))
