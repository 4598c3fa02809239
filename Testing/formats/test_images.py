import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.images import read_image, write_image
from ConformalBoundsLib.volume import Grid, Volume
from Testing.support import voxels, write_dicom

SMALL = Volume(
    np.random.default_rng(0).integers(-1000, 1000, (6, 7, 5)).astype(float),
    Grid((6, 7, 5), (1.0, 2.0, 3.0), (-4.0, 10.0, 30.0)),
)


def as_sitk(volume):
    image = sitk.GetImageFromArray(volume.values.T)
    image.SetSpacing(volume.grid.spacing_mm)
    image.SetOrigin(volume.grid.origin_mm)
    return image


def assert_same(found, expected):
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_allclose(found.grid.low_mm, expected.grid.low_mm, atol=1e-4)
    np.testing.assert_allclose(found.grid.spacing_mm, expected.grid.spacing_mm, atol=1e-4)


@given(
    st.tuples(*map(st.sampled_from, ("LR", "PA", "SI"))).flatmap(st.permutations),
    st.sampled_from([".nrrd", ".nii.gz", ".mha"]),
)
def test_any_axis_order_is_read_into_lps_and_written_back(tmp_path_factory, axes, suffix):
    path = tmp_path_factory.mktemp("axes") / f"ct{suffix}"
    sitk.WriteImage(sitk.DICOMOrient(as_sitk(SMALL), "".join(axes)), str(path))
    image = read_image(path)
    assert_same(image.volume, SMALL)
    write_image(path.with_name("like.nrrd"), image.volume, image.placement)
    np.testing.assert_array_equal(voxels(path.with_name("like.nrrd")), voxels(path))


def centre_of_bone(volume):
    weights = np.maximum(volume.values + 1000, 0)
    return [float((weights * axis).sum() / weights.sum()) for axis in volume.grid.mesh_mm()]


def test_an_oblique_image_keeps_things_in_place(tmp_path):
    values = np.full((20, 20, 20), -1000.0)
    values[4:7, 11:14, 8:11] = 1000
    image = as_sitk(Volume(values, Grid(values.shape, (1, 1.5, 2), (5, 6, 7))))
    image.SetDirection(
        Rotation.from_euler("xz", [20, 35], degrees=True).as_matrix().ravel().tolist()
    )
    sitk.WriteImage(image, str(tmp_path / "ct.nrrd"))
    expected = image.TransformIndexToPhysicalPoint((5, 12, 9))
    assert centre_of_bone(read_image(tmp_path / "ct.nrrd").volume) == pytest.approx(
        expected, abs=0.2
    )


@pytest.mark.parametrize("feet_first", [False, True])
@pytest.mark.parametrize("prone", [False, True])
def test_dicom_is_the_same_however_the_patient_lay(tmp_path, feet_first, prone):
    write_dicom(tmp_path / "nested/series", SMALL, feet_first, prone)
    (tmp_path / "README.txt").write_text("not DICOM")
    image = read_image(tmp_path)
    assert_same(image.volume, SMALL)
    assert image.identity["PatientID"] == "PH-1"


def test_sheared_slices_are_put_where_their_headers_say(tmp_path):
    values = np.full((9, 9, 9), -1000.0)
    values[3:6, 3:6, 5:8] = 1000
    write_dicom(tmp_path, Volume(values, Grid(values.shape, (2, 2, 2), (0, 0, 0))), tilt=0.3)
    assert centre_of_bone(read_image(tmp_path).volume) == pytest.approx(
        [8, 8 + 0.3 * 12, 12], abs=0.2
    )


@pytest.mark.parametrize("name", ["feet-first", "jpeg-lossless"])
def test_real_series_are_read_as_simpleitk_reads_them(data, name):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / "dicom" / name))
    expected = sitk.DICOMOrient(sitk.ReadImage(files), "LPS")
    found = read_image(data / "dicom" / name).volume
    np.testing.assert_array_equal(
        found.values.T, np.maximum(sitk.GetArrayFromImage(expected), -1024)
    )
    assert found.grid.origin_mm == pytest.approx(expected.GetOrigin(), abs=0.01)


def test_a_scout_is_passed_over_and_a_missing_slice_is_refused(data):
    assert read_image(data / "dicom/tilt-with-scout").volume.values.max() > 0
    with pytest.raises(UserError, match="a slice is missing"):
        read_image(data / "dicom/missing-slice")


@pytest.mark.parametrize(
    ("values", "cause"),
    [(SMALL.values + 1024, "not a CT in HU"), (SMALL.values * np.nan, "not numbers")],
)
def test_values_that_are_not_hu_are_refused(tmp_path, values, cause):
    sitk.WriteImage(as_sitk(Volume(values, SMALL.grid)), str(tmp_path / "ct.nrrd"))
    with pytest.raises(UserError, match=cause):
        read_image(tmp_path / "ct.nrrd")


@pytest.mark.parametrize(
    ("sizes", "cause"), [("100000 100000 100000", "limit"), ("9 9 9", "damaged")]
)
def test_a_header_without_its_voxels_is_refused(tmp_path, sizes, cause):
    header = (
        f"NRRD0004\ntype: short\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: raw\n\n"
    )
    (tmp_path / "ct.nrrd").write_text(header)
    with pytest.raises(UserError, match=cause):
        read_image(tmp_path / "ct.nrrd")
