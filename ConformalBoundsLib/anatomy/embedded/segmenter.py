"""The segmenter that needs no download: body and lungs from HU, and a network for the heart."""

from ConformalBoundsLib.anatomy.cuts import find_cuts
from ConformalBoundsLib.anatomy.embedded.body import find_body
from ConformalBoundsLib.anatomy.embedded.heart import find_heart
from ConformalBoundsLib.anatomy.embedded.lungs import find_lungs
from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R, LUNGS, Segmentation
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.machine import one_blas_thread
from ConformalBoundsLib.volume import AIR_HU, Volume

FINEST_MM = 2.5


@one_blas_thread()
def segment(image: Volume, *_: object) -> Segmentation:
    """Contour a thorax at its own resolution or 2.5 mm, whichever is coarser."""
    image = image.resampled(image.grid.coarsened(FINEST_MM), outside=AIR_HU)
    body = find_body(image)
    lungs = find_lungs(image, body.mask)
    both, cuts = lungs[LUNG_R] + lungs[LUNG_L], find_cuts(lungs, body.mask)
    try:
        heart = find_heart(image, both, body.mask)
    except AnatomyError as error:
        if cut := next((cut for cut in cuts if cut.is_large), None):
            raise AnatomyError(
                f"{cut} It holds too little of the heart. Image further {cut.towards}."
            ) from error
        raise
    fractions = {**lungs, HEART: heart, BODY: body.fraction, LUNGS: both}
    return Segmentation(image.grid, fractions, cuts)
