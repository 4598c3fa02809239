import h5py
import numpy as np
import pytest

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace import read_subject
from ConformalBoundsLib.mri.acquisition import Acquisition, own_sampling
from ConformalBoundsLib.mri.phantom import head
from ConformalBoundsLib.mri.settings import Sampling

IMAGE = head(0).values.T  # (3, 56, 48)
HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding><reconSpace>
<matrixSize><x>56</x><y>{columns}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>112</x><y>120</y><z>5</z></fieldOfView_mm></reconSpace></encoding></ismrmrdHeader>"""


def centred_fft(images):
    plane = (-2, -1)
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, plane), norm="ortho"), plane)


KSPACE = centred_fft(IMAGE[:, None] * np.array([0.6, 0.8j])[:, None, None]).astype(np.complex64)


def write_fastmri(path, coils, columns=40, **more):
    oversampled = centred_fft(np.pad(IMAGE, ((0, 0), (28, 28), (0, 0)))).astype(np.complex64)
    with h5py.File(path, "w") as file:
        file["kspace"] = (
            oversampled[:, None] * np.array(coils, np.complex64)[:, None, None]
            if coils
            else oversampled
        )
        file["ismrmrd_header"] = HEADER.format(columns=columns).encode()
        file.update(more)
    return read_subject(path)


@pytest.mark.parametrize("coils", [[], [0.6, 0.8j]])
def test_fastmri_loses_its_oversampling_and_is_cropped_as_its_header_says(tmp_path, coils):
    subject = write_fastmri(tmp_path / "file.h5", coils)
    measured = Acquisition(subject, Sampling(), np.random.default_rng(0)).slices(range(3), "cpu")
    reference = subject.volume(measured.reference.numpy() * measured.scale)
    np.testing.assert_allclose(reference.values.T, IMAGE[:, :, 4:44], atol=0.01)
    assert reference.grid.spacing_mm == (3, 2, 5)


def test_a_fastmri_test_file_keeps_its_own_mask_and_a_narrow_image_its_width(tmp_path):
    mask = (np.arange(48) % 4 == 0) | (np.abs(np.arange(48) - 24) < 4)
    subject = write_fastmri(tmp_path / "file.h5", [1], columns=56, mask=mask)
    assert own_sampling(subject) == Sampling("equispaced", 48 / mask.sum())
    assert subject.grid.shape == (48, 56, 3)


@pytest.mark.parametrize("dims", ["56 48 1 2", "1 56 48 2"])
def test_barts_files_are_read_first_axis_fastest(tmp_path, dims):
    (tmp_path / "k.hdr").write_text(f"# Dimensions\n{dims} 1 1 1 1 1 1 1 1 1 3 1 1\n# Command\nfft")
    KSPACE.transpose(0, 1, 3, 2).tofile(tmp_path / "k.cfl")
    np.testing.assert_array_equal(read_subject(tmp_path / "k.cfl").data, KSPACE)


def test_numpy_may_have_its_coils_first_or_last(tmp_path):
    for array in (KSPACE[0], np.moveaxis(KSPACE[0], 0, -1)):
        np.save(tmp_path / "k.npy", array)
        np.testing.assert_array_equal(read_subject(tmp_path / "k.npy").data, KSPACE[:1])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.fft.fftshift(KSPACE), "fftshift"),
        (IMAGE, "not complex"),
        (np.array([{}]), "plain NumPy"),
        (KSPACE * np.nan, "not numbers"),
    ],
)
def test_what_is_not_centred_kspace_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "k.npy", array)
    with pytest.raises(UserError, match=cause):
        read_subject(tmp_path / "k.npy")


def test_the_measured_slice_is_recognised_as_poisson_disc(data):
    found = own_sampling(read_subject(data / "mri/kspace/brain-8coil.npy"))
    assert Sampling("poisson", 1 / 0.124).matches(found)
