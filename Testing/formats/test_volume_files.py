import importlib.util
import locale
import os
import sys

import nibabel
import numpy as np
import pytest

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats import volume_files
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.volume import Grid, Volume

SHEARED = np.array([[-2, 0, 0, 20], [0, -1.9, 0, 30], [0, 0.7, 3, -40], [0, 0, 0, 1]])
READERS = {
    "CT": lambda path: Volume((v := read_image(path).volume).values + 1000, v.grid),
    "dose": lambda path: read_dose(path).gy,
    "MRI": lambda path: (s := read_subject(path)).volume(s.data),
}


def centre_ras(volume):
    return [
        (volume.values * mm).sum() / volume.values.sum() for mm in volume.grid.mesh_mm()
    ] * np.array([-1, -1, 1])


def spot(offset=0):
    values = np.zeros((30, 30, 12), np.float32)
    values[4:7, 21:24, 5:8] = 100
    return values + np.float32(offset)


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(("sform", "qform"), [(1, 0), (2, 0), (1, 1), (2, 1)])
def test_a_sheared_nifti_lies_where_its_sform_says(tmp_path, kind, sform, qform):
    image = nibabel.Nifti1Image(spot(-1000 * (kind == "CT")), None)
    image.set_qform(SHEARED, qform)
    image.set_sform(SHEARED, sform)
    nibabel.save(image, tmp_path / "a.nii.gz")
    found = centre_ras(READERS[kind](tmp_path / "a.nii.gz"))
    assert found == pytest.approx((SHEARED @ (5, 22, 6, 1))[:3], abs=0.1)
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ


def test_an_sform_into_an_atlas_leaves_the_image_where_the_scanner_had_it(tmp_path):
    image = nibabel.Nifti1Image(spot(), None)
    image.set_qform(np.diag([2, 2, 3, 1]), "scanner")
    image.set_sform(SHEARED, "mni")
    nibabel.save(image, tmp_path / "a.nii")
    assert centre_ras(READERS["dose"](tmp_path / "a.nii")) == pytest.approx((10, 44, 18), abs=0.01)


def test_a_nifti_pair_that_is_cut_short_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Pair(spot(-1000), np.eye(4)), tmp_path / "ct.hdr")
    read_image(tmp_path / "ct.hdr")
    (tmp_path / "ct.img").write_bytes((tmp_path / "ct.img").read_bytes()[:-3000])
    with pytest.raises(UserError, match="cut short"):
        read_image(tmp_path / "ct.hdr")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_short_write_is_an_error_and_leaves_no_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    values = np.pad(np.random.default_rng(0).random((20, 20, 20), np.float32), 5)
    path = tmp_path / f"dose{suffix}"
    placement = volume_files.placement_of(Grid(values.shape, (1, 1, 1), (0, 0, 0)))
    volume_files.write_volume_file(path, values, placement)
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    for room in (100, size // 2, size - 20, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="could not be written"):
                volume_files.write_volume_file(path, values, placement)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("platform", "calls"), [("win32", [(locale.LC_CTYPE, ".UTF-8")]), ("linux", [])]
)
def test_on_windows_importing_makes_the_c_library_read_paths_as_utf_8(monkeypatch, platform, calls):
    made, spec = [], importlib.util.spec_from_file_location("fresh", volume_files.__file__)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(locale, "setlocale", lambda *arguments: made.append(arguments))
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    assert made == calls
