import h5py
import numpy as np
import pytest

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.mri.acquisition import acquire, own_sampling
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.settings import Sampling
from Testing.mri.scans import centred_fft

IMAGE = head(0).values.T  # (3, 56, 48)
HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding><reconSpace>
<matrixSize><x>56</x><y>{columns}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>112</x><y>120</y><z>5</z></fieldOfView_mm></reconSpace></encoding></ismrmrdHeader>"""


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
    scan = acquire(subject, Sampling(), np.random.default_rng(0), "cpu", None)
    slices = [one.reference[0].numpy() * one.scale for one in map(scan, range(3))]
    reference = subject.volume(np.array(slices))
    np.testing.assert_allclose(reference.values.T, IMAGE[:, :, 4:44], atol=0.01)
    assert reference.grid.spacing_mm == (3, 2, 5)


def test_a_fastmri_test_file_keeps_its_own_mask_and_a_narrow_image_its_width(tmp_path):
    mask = (np.arange(48) % 4 == 0) | (np.abs(np.arange(48) - 24) < 4)
    subject = write_fastmri(tmp_path / "file.h5", [1], columns=56, mask=mask)
    found = own_sampling(subject)
    assert (found.mask, found.acceleration) == ("equispaced", 48 / mask.sum())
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


def width_mm(subject):
    """Of what is bright in the first slice, along the columns and the rows."""
    shifted = np.fft.ifftshift(subject.data[:, 0], (1, 2))
    shown = subject.volume(np.abs(np.fft.fftshift(np.fft.ifft2(shifted), (1, 2))))
    bright = shown.values[..., 0] > shown.values.max() / 2
    return [bright.any(axis=1 - a).sum() * shown.grid.spacing_mm[a] for a in (0, 1)]


@pytest.mark.parametrize(("rows", "recon"), [(48, (96, 96)), (96, (96, 96)), (96, (24, 48))])
def test_pixels_have_the_measured_size_whatever_matrix_the_scanner_shows(tmp_path, rows, recon):
    def space(name, matrix, mm):
        return (
            f"<{name}><matrixSize><x>{matrix[0]}</x><y>{matrix[1]}</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{mm[0]}</x><y>{mm[1]}</y><z>4</z></fieldOfView_mm></{name}>"
        )

    image = np.zeros((1, rows, 48))  # of 3 mm pixels
    image[0, rows // 2 - 15 : rows // 2 + 15, 14:34] = 1
    spaces = space("encodedSpace", (rows, 48), (3 * rows, 144))
    spaces += space("reconSpace", recon, (144, 144))
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file["kspace"] = centred_fft(image).astype(np.complex64)
        file["ismrmrd_header"] = f"<h><encoding>{spaces}</encoding></h>".encode()
    assert width_mm(read_subject(tmp_path / "file.h5")) == pytest.approx([60, 90])


def test_the_square_of_the_interpolated_scan_has_its_size(data):
    subject = read_subject(data / "faults/mri-pixel-size/case.h5")
    assert width_mm(subject) == pytest.approx([62.5, 62.5])


def fastmri_mask(kind, acceleration, columns, zeros, rng):
    """As its paper describes them: a full centre, and lines by chance or at a stride beside it."""
    centre = round(0.32 * columns / acceleration)
    density = (columns / acceleration - centre) / (columns - centre)
    if kind == "random":
        mask = rng.random(columns) < density
    else:
        stride = acceleration if kind == "every nth" else 1 / density
        mask = np.isin(range(columns), np.arange(rng.integers(stride), columns, stride).round())
    mask[(columns - centre) // 2 :][:centre] = True
    mask[:zeros] = mask[columns - zeros :] = False
    return mask[None]


@pytest.mark.parametrize("kind", ["random", "equispaced", "every nth"])
@pytest.mark.parametrize(("columns", "zeros"), [(320, 0), (368, 18), (396, 40)])
def test_fastmris_masks_match_their_own_acceleration_and_not_the_other(kind, columns, zeros):
    rng, name = np.random.default_rng(0), "random" if kind == "random" else "equispaced"
    for own, other in ((4, 8), (8, 4)):
        found = [
            masks.sampling_of(fastmri_mask(kind, own, columns, zeros, rng)) for _ in range(150)
        ]
        assert np.mean([Sampling(name, own).matches(one) for one in found]) > 0.97
        assert np.mean([Sampling(name, other).matches(one) for one in found]) < 0.01


@pytest.mark.parametrize("kind", ["random", "equispaced"])
@pytest.mark.parametrize(("columns", "acceleration"), [(64, 8), (96, 8), (320, 6), (320, 2)])
def test_our_masks_of_another_acceleration_are_still_refused(kind, columns, acceleration):
    for rng in map(np.random.default_rng, range(20)):
        mask = masks.draw_mask((64, columns), Sampling(kind, acceleration), rng)
        assert not Sampling(kind, 4).matches(masks.sampling_of(mask))


def test_the_measured_slice_is_recognised_as_poisson_disc(data):
    found = own_sampling(read_subject(data / "mri/kspace/brain-8coil.npy"))
    assert Sampling("poisson", 1 / 0.124).matches(found)
