"""Noticing a reconstruction whose HU or organ sizes no patient could have.

The ranges of HU are those of 15 full CTs, widened by 75 HU.
"""

from contextlib import suppress

import numpy as np

from ConformalBoundsLib.anatomy.embedded.body import find_body
from ConformalBoundsLib.anatomy.structures import SMALLEST_LUNG_CC
from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.filters import grown_in_box
from ConformalBoundsLib.volume import AIR_HU, Array, Grid, Volume, triple

CHECKED_ON_MM, EDGE_MM = 5.0, 10.0
USUAL_HU = {  # blood may hold contrast agent
    "air": (-1100, -875),
    "fat": (-185, 90),
    "soft tissue": (-35, 165),
    "blood": (-40, 600),
}
ORGANS_CC = {"heart": (250, 1600), "right lung": (400, 5500), "left lung": (400, 5500)}
TOO_LOW = (
    "The likely cause is scatter or beam hardening that was not corrected. Use your machine's "
    "imager preset, and fit it to a water scan with protocol --water."
)
TOO_HIGH = (
    "The likely cause is a protocol for another imager, voltage or grid, or a wrong water value. "
    "Fit the protocol to a water scan with protocol --water."
)
WRONG_AIR = (
    "The likely cause is an air scan that was made with another bowtie, voltage or current. "
    "Use the air scan of this mode."
)
WRONG_SIZE = "The likely cause is a wrong contour, or a wrong pixel size or distance. Check both."


def hu_doubts(image: Volume, body: Volume | None = None) -> list[str]:
    """For an image of any part of the body. One with no body has none."""
    coarse = image.resampled(image.grid.coarsened(CHECKED_ON_MM), outside=AIR_HU)
    with suppress(AnatomyError):
        mask = _without_bone(body, coarse) if body else find_body(coarse).mask
        return _hu_doubts(coarse.values, coarse.grid, mask, FieldOfView())
    return []


def _without_bone(body: Volume, image: Volume) -> Array:
    """A head has so much bone that it would pass for soft tissue."""
    inside = body.resampled(image.grid, 0).values > 0.5
    solid = image.values[inside & (image.values > -450)]
    return np.asarray(inside & (image.values < np.median(solid) + 250) if len(solid) else inside)


def thorax_doubts(thorax: Thorax, is_whole: bool) -> list[str]:
    """Sizes are checked only if the scan holds the whole lungs."""
    grid = thorax.grid
    steps = [max(round(CHECKED_ON_MM / mm), 1) for mm in grid.spacing_mm]
    some = tuple(slice(None, None, step) for step in steps)  # these are enough for a quantile
    hu, body, heart = thorax.hu[some], thorax.body[some] > 0.5, thorax.heart[some] > 0.5
    sparse = Grid(hu.shape, triple(np.multiply(grid.spacing_mm, steps)), grid.origin_mm)
    doubts = _hu_doubts(hu, sparse, body, thorax.seen, heart)
    shares = (thorax.heart, thorax.right_lung, thorax.left_lung)
    sizes = [
        f"the {name} has {cc:.0f} cc ({low} to {high} is usual)"
        for (name, (low, high)), own in zip(ORGANS_CC.items(), shares, strict=True)
        if is_whole
        and not low <= (cc := own.sum() * grid.voxel_cc) <= high
        and (own is thorax.heart or cc >= SMALLEST_LUNG_CC)  # a lost lung has its own note
    ]
    if sizes:
        doubts.append(f"An organ's size is unlikely: {'; '.join(sizes)}. {WRONG_SIZE}")
    return doubts


def tissue_hu(
    hu: Array, grid: Grid, body: Array, seen: FieldOfView, heart: Array | None = None
) -> dict[str, float]:
    """The typical HU of each tissue that the image shows, away from edges."""

    def deep_in(mask: Array) -> Array:
        reach = [max(round(EDGE_MM / 2 / mm), 1) for mm in grid.spacing_mm]
        return np.asarray(~grown_in_box(~np.pad(mask & inside, 1), reach)[1:-1, 1:-1, 1:-1])

    inside = np.broadcast_to(seen.margin_mm(*grid.mesh_mm()[:2]) > 0, grid.shape)
    solid = hu[deep_in(body & (hu > -450))]
    parts = {"air": (hu[deep_in(~body)], 0.5), "fat": (solid, 0.1), "soft tissue": (solid, 0.7)}
    parts |= {} if heart is None else {"blood": (hu[deep_in(heart)], 0.5)}
    return {name: float(np.quantile(v, q)) for name, (v, q) in parts.items() if len(v) >= 50}


def _hu_doubts(
    hu: Array, grid: Grid, body: Array, seen: FieldOfView, heart: Array | None = None
) -> list[str]:
    found, usual = tissue_hu(hu, grid, body, seen, heart), USUAL_HU
    wrong = {name: v for name, v in found.items() if not usual[name][0] <= v <= usual[name][1]}
    if not wrong:
        return []
    is_low = any(value < usual[name][0] for name, value in wrong.items())
    words = (
        f"{n} is {v:.0f} HU ({usual[n][0]} to {usual[n][1]} is usual)" for n, v in wrong.items()
    )
    cause = WRONG_AIR if "air" in wrong else TOO_LOW if is_low else TOO_HIGH
    return [f"The image's HU are wrong: {'; '.join(words)}. {cause}"]
