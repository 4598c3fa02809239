import numpy as np
import pytest
import SimpleITK as sitk

from ConformalBoundsLib.formats.nrrd import write_nrrd
from ConformalBoundsLib.formats.placement import Placement

TEXT = 'Lunge "ä" \\n := x\nencoding: raw\n\n'


@pytest.mark.parametrize("kind", ["u1", "<i2", ">i2", "u2", "f4", "f8"])
@pytest.mark.parametrize("components", [(), (1,), (3,)])
def test_itk_reads_what_was_written(tmp_path, kind, components):
    values = np.random.default_rng(0).uniform(0, 250, (*components, 5, 4, 2)).astype(kind)
    turn = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, -1]])
    placement = Placement((5, 4, 2), turn * [1 / 3, 2, 3e-5], np.array([-1e-7, 1 / 7, 900]))
    write_nrrd(tmp_path / "a.nrrd", values, placement, {"Name": TEXT})
    image = sitk.ReadImage(tmp_path / "a.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(image).T, values.squeeze())
    assert image.GetOrigin() == (-1e-7, 1 / 7, 900)
    assert image.GetSpacing() == pytest.approx([1 / 3, 2, 3e-5], rel=1e-14)
    assert image.GetDirection() == pytest.approx(turn.ravel(), abs=1e-14)
    assert image.GetMetaData("Name") == TEXT
