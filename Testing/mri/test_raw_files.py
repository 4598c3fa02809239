"""Scanners' raw files. A bright spot at a known place in the patient must come out there."""

import ismrmrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import twixtools
from scipy.spatial.transform import Rotation

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.mri.acquisition import own_sampling
from ConformalBoundsLib.mri.scanner.fourier import root_sum_of_squares
from Testing.support import run

CENTRE_MM, SPOT_MM = (
    np.array([10.0, -20, 30]),
    np.array([12.0, -21, 4]),
)  # the second along the axes
HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<subjectInformation><patientID>MRN-7</patientID><patientBirthdate>1960-02-03</patientBirthdate>
</subjectInformation><acquisitionSystemInformation><systemVendor>{vendor}</systemVendor>
</acquisitionSystemInformation><encoding><trajectory>{trajectory}</trajectory>
<encodedSpace><matrixSize><x>64</x><y>40</y><z>{partitions}</z></matrixSize>
<fieldOfView_mm><x>128</x><y>120</y><z>{slab}</z></fieldOfView_mm></encodedSpace>
<reconSpace><matrixSize><x>32</x><y>32</y><z>{partitions}</z></matrixSize>
<fieldOfView_mm><x>64</x><y>96</y><z>{slab}</z></fieldOfView_mm></reconSpace>
<encodingLimits><kspace_encoding_step_1><center>20</center></kspace_encoding_step_1>
</encodingLimits></encoding></ismrmrdHeader>"""
OBLIQUE = Rotation.from_euler("xyz", [80, 10, 25], degrees=True).as_matrix()


def write_mrd(path, axes, vendor="Other", partitions=1, lines=range(40), echoes=1, **header):
    """Three interleaved slices or a slab, with both axes oversampled, and a noise scan first."""
    sign, found = (-1 if vendor == "SIEMENS" else 1), []
    noise = ismrmrd.Acquisition.from_array(np.full((2, 64), 1e3, np.complex64))
    noise.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    for number, offset_mm in enumerate((-4, 4, 0) if partitions == 1 else (0,)):
        for echo, partition, line in np.ndindex(echoes, partitions, len(lines)):
            per_mm = (
                (np.arange(64) - 32) / 128,
                (lines[line] - 20) / 120,
                (partition - partitions // 2) / 48,
            )
            signal = np.exp(
                -2j * np.pi * sign * sum(k * mm for k, mm in zip(per_mm, SPOT_MM, strict=True))
            )
            signal *= np.exp(-sum(k**2 for k in per_mm) * 150)
            signal *= 1 if partitions > 1 or offset_mm == SPOT_MM[2] else 0.2
            one = ismrmrd.Acquisition.from_array(np.outer([1, 1j], signal).astype(np.complex64))
            one.idx.kspace_encode_step_1, one.idx.kspace_encode_step_2 = lines[line], partition
            one.idx.slice, one.idx.contrast, one.center_sample = number, echo, 32
            one.position[:] = CENTRE_MM + offset_mm * axes[:, 2]
            one.read_dir[:], one.phase_dir[:], one.slice_dir[:] = axes.T
            found.append(one)
    with ismrmrd.File(str(path), "w") as file:
        file["dataset"].acquisitions = [noise, *found]
    sizes = {"partitions": partitions, "slab": 3 if partitions == 1 else 48}
    with ismrmrd.Dataset(str(path)) as dataset:
        dataset.write_xml_header(
            HEADER.format(vendor=vendor, **sizes, **{"trajectory": "cartesian"} | header)
        )
    return path


def shown(subject):
    return subject.volume(np.array([root_sum_of_squares(one) for one in subject.data]))


@pytest.mark.parametrize(
    ("axes", "vendor", "partitions"),
    [(np.eye(3), "Other", 1), (OBLIQUE * [1, -1, 1], "SIEMENS", 1), (OBLIQUE, "Other", 24)],
)
def test_ismrmrd_is_placed_in_the_patient_without_its_oversampling(
    tmp_path, axes, vendor, partitions
):
    subject = read_subject(write_mrd(tmp_path / "scan.h5", axes, vendor, partitions))
    values, grid = shown(subject).values, subject.grid
    brightest = np.unravel_index(values.argmax(), grid.shape)
    place_mm = subject.axes @ (grid.origin_mm + np.multiply(brightest, grid.spacing_mm))
    np.testing.assert_allclose(place_mm, CENTRE_MM + axes @ SPOT_MM, atol=0.01)
    assert sorted(np.multiply(grid.shape, grid.spacing_mm))[1:] == pytest.approx([64, 96])
    assert np.linalg.det(subject.axes) == pytest.approx(1) and own_sampling(subject) is None
    assert subject.identity == {"PatientID": "MRN-7", "PatientBirthDate": "19600203"}


def test_ismrmrd_keeps_its_own_mask_and_without_directions_has_no_orientation(tmp_path):
    lines = sorted({*range(0, 40, 4), *range(16, 24)})
    subject = read_subject(write_mrd(tmp_path / "scan.mrd", np.zeros((3, 3)), lines=lines))
    assert own_sampling(subject).mask == "equispaced" and not subject.is_oriented


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"echoes": 2}, "several echoes"), ({"trajectory": "radial"}, "Cartesian")],
)
def test_ismrmrd_that_is_not_one_cartesian_image_is_refused(tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        read_subject(write_mrd(tmp_path / "scan.h5", np.eye(3), lines=range(18, 22), **change))


def test_an_oblique_case_keeps_its_place_in_the_result_and_in_dicom(mri_clinic, tmp_path):
    case, result = write_mrd(tmp_path / "scan.h5", OBLIQUE), tmp_path / "result"
    found = run("mri", "bound", mri_clinic.model, mri_clinic.calibration, case, "--out", result)
    run("export", result, "--out", tmp_path / "dicom", "--format", "dicom")
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "dicom/reconstruction"))
    for image in (sitk.ReadImage(found["reconstruction"]), sitk.ReadImage(files)):
        values = sitk.GetArrayFromImage(image).T
        brightest = [int(index) for index in np.unravel_index(values.argmax(), values.shape)]
        place_mm = image.TransformIndexToPhysicalPoint(brightest)
        np.testing.assert_allclose(place_mm, CENTRE_MM + OBLIQUE @ SPOT_MM, atol=0.01)
    assert pydicom.dcmread(files[0]).PatientID == "MRN-7"


def test_a_siemens_file_gives_its_arrays_image_where_twixtools_puts_it(data):
    path = data / "mri/measured/phantom-2coil.dat"
    subject, lines_first = read_subject(path), np.load(path.with_suffix(".npy"))
    image = root_sum_of_squares(lines_first)[:, 80:240]  # [line, sample]
    theirs = twixtools.read_twix(str(path), verbose=False, parse_pmu=False)[-1]["geometry"][0]
    values, grid = shown(subject).values, subject.grid
    assert grid.spacing_mm == pytest.approx((1.25, 1.25, 4)) and grid.shape == (160, 160, 1)
    for line, sample in np.random.default_rng(0).integers(160, size=(20, 2)):
        place_mm = theirs.offset + theirs.prs_to_pcs() @ [line - 80, sample - 80, 0] * 1.25
        index = (subject.axes.T @ place_mm - grid.origin_mm) / grid.spacing_mm
        assert values[tuple(index.round().astype(int))] == pytest.approx(image[line, sample], 1e-3)
    assert "PatientID" not in subject.identity and subject.identity["PatientPosition"] == "HFS"


@pytest.mark.parametrize("size", [0, 100, 20_000, 1_500_000])
def test_a_siemens_file_that_is_cut_short_is_refused(data, tmp_path, size):
    (tmp_path / "meas.dat").write_bytes(
        (data / "mri/measured/phantom-2coil.dat").read_bytes()[:size]
    )
    with pytest.raises(UserError, match="cut short"):
        read_subject(tmp_path / "meas.dat")
