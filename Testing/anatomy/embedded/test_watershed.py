import numpy as np
import pytest
import SimpleITK as sitk

from ConformalBoundsLib.anatomy.embedded.watershed import watershed


@pytest.mark.parametrize("levels", [1, 4, 60])
def test_the_watershed_is_itks_even_on_flat_ground(levels):
    rng = np.random.default_rng(levels)
    relief = rng.integers(-levels, 0, (12, 17, 9), np.int16)
    seeds = rng.integers(1, 5, relief.shape, np.uint8) * (rng.random(relief.shape) < 0.02)
    expected = sitk.MorphologicalWatershedFromMarkers(
        sitk.GetImageFromArray(relief), sitk.GetImageFromArray(seeds), markWatershedLine=False
    )
    assert (watershed(relief, seeds) == sitk.GetArrayFromImage(expected)).all()
