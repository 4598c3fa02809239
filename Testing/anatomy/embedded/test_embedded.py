import re
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from ConformalBoundsLib.anatomy.embedded.segmenter import segment
from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.volume import Volume
from Testing.support import dice, refusal, run, voxels

LEAST_DICE = {"Lung_R": 0.93, "Lung_L": 0.93, "Heart": 0.80}


def masks(hu, grid):
    return {name: share > 0.5 for name, share in segment(Volume(hu, grid)).fractions.items()}


def volumes_cc(image):
    found = segment(image)
    return {name: found.fractions[name].sum() * found.grid.voxel_cc for name in LEAST_DICE}


@cache
def real_masks(path):
    ct = read_image(path).volume
    return masks(ct.values, ct.grid)


@pytest.mark.parametrize("seed", range(3))
def test_contours_match_a_phantoms_labels_and_leave_out_other_air(seed):
    phantom = thorax(seed, voxel_mm=3)
    found = masks(phantom.ct.values, phantom.ct.grid)
    for name, least in {**LEAST_DICE, "Lungs": 0.97, "Body": 0.98}.items():
        assert dice(found[name], phantom.labels[name]) > least
    trachea_and_stomach = phantom.labels["Body"] & (phantom.ct.values < -950)
    assert found["Lungs"][trachea_and_stomach].mean() < 0.02
    assert not found["Body"][~ndimage.binary_dilation(phantom.labels["Body"], iterations=6)].any()


def test_lungs_that_touch_are_split(phantom):
    x, y, z = phantom.ct.grid.mesh_mm()
    bridge = (np.abs(x) < 40) & (np.abs(y + 50) < 12) & (np.abs(z - 50) < 25)
    found = masks(np.where(bridge, -850, phantom.ct.values), phantom.ct.grid)
    assert dice(found["Lung_R"], phantom.labels["Lung_R"]) > 0.96
    assert dice(found["Lung_L"], phantom.labels["Lung_L"]) > 0.96


def test_a_gap_above_a_lung_that_opens_to_the_room_is_not_lung(phantom):
    x, y, z = phantom.ct.grid.mesh_mm()
    top = z.ravel()[phantom.labels["Lung_L"].any(axis=(0, 1))].max()
    shaft = (np.hypot(x - 60, y) < 18) & (z > top + 12)
    slot = (np.abs(x - 60) < 18) & (y < 0) & (z > top + 32)
    found = masks(np.where(shaft | slot, -1000, phantom.ct.values), phantom.ct.grid)
    assert shaft.any() and not found["Lung_L"][shaft | slot].any()


def test_a_leak_to_a_blurred_skin_does_not_make_the_skin_lung(phantom):
    x, y, z = phantom.ct.grid.mesh_mm()
    body = phantom.labels["Body"]
    skin = body & ~ndimage.binary_erosion(body, border_value=1)
    leak = body & ~phantom.labels["Lungs"] & (x > 100) & (np.abs(y) < 4) & (np.abs(z) < 4)
    found = segment(Volume(np.where(skin | leak, -380, phantom.ct.values), phantom.ct.grid))
    assert found.fractions["Lungs"][skin].sum() < 10


def test_a_pale_chest_wall_is_not_lung(phantom):
    x, y, z = phantom.ct.grid.mesh_mm()
    lungs = phantom.labels["Lungs"]
    wall = phantom.labels["Body"] & ~lungs & (x > 40) & (y > 0) & (np.abs(z) < 60)
    far = wall & ~ndimage.binary_dilation(lungs, iterations=6)
    found = segment(Volume(np.where(wall, -250, phantom.ct.values), phantom.ct.grid))
    assert far.sum() > 100 and found.fractions["Lungs"][far].sum() < 1


def test_a_dense_lobe_is_still_lung(phantom):
    _, y, z = phantom.ct.grid.mesh_mm()
    lobe = phantom.labels["Lung_R"] & (y > 10) & (z < 0)
    assert (
        masks(np.where(lobe, -350, phantom.ct.values), phantom.ct.grid)["Lung_R"][lobe].mean() > 0.9
    )


def test_a_lung_that_the_side_of_the_image_opens_is_still_found(phantom):
    box = np.s_[np.flatnonzero(phantom.labels["Lung_R"].any(axis=(1, 2)))[2] :, :, :]
    clipped = phantom.ct.crop(box)
    assert dice(masks(clipped.values, clipped.grid)["Lung_R"], phantom.labels["Lung_R"][box]) > 0.93


def test_lungs_behind_a_thin_chest_wall_are_whole(phantom):
    x = phantom.ct.grid.mesh_mm()[0]
    near_lung = ndimage.binary_dilation(phantom.labels["Lungs"], iterations=2)
    found = masks(np.where(near_lung | (np.abs(x) < 70), phantom.ct.values, -1000), phantom.ct.grid)
    assert dice(found["Lungs"], phantom.labels["Lungs"]) > 0.97


@pytest.mark.parametrize(("gone", "kept"), [("Lung_R", "Lung_L"), ("Lung_L", "Lung_R")])
def test_a_removed_lung_is_named_and_the_other_keeps_what_crosses_the_midline(phantom, gone, kept):
    x, y, z = phantom.ct.grid.mesh_mm()
    across = (np.abs(x) < 55) & (np.abs(y + 55) < 15) & (np.abs(z - 50) < 25)
    hu = np.where(across, -850, np.where(phantom.labels[gone], 20, phantom.ct.values))
    found = segment(Volume(hu, phantom.ct.grid))
    assert list(found.collapsed) == [gone] and not found.fractions[gone].any()
    assert dice(found.fractions[kept] > 0.5, phantom.labels[kept] | across) > 0.95


def test_gas_under_a_diaphragm_with_holes_is_not_lung(phantom):
    x, y, z = phantom.ct.grid.mesh_mm()
    lung = phantom.labels["Lung_L"]
    stomach = (((x - 62) / 45) ** 2 + ((y - 20) / 45) ** 2 < 1) & (z < -40)
    stomach &= ~phantom.labels["Heart"] & ~lung
    wall = stomach & ndimage.binary_dilation(lung)
    hu = np.where(wall, -650, np.where(stomach, -1000, phantom.ct.values))
    found = segment(Volume(hu, phantom.ct.grid))
    assert found.fractions["Lung_L"][stomach & ~wall].mean() < 0.02 and not found.cuts
    assert found.fractions["Lung_L"][lung].mean() > 0.93


def test_a_bulla_at_the_base_is_lung(phantom):
    _, y, z = phantom.ct.grid.mesh_mm()
    bulla = phantom.labels["Lung_L"] & (y > 10) & (z < -20)
    found = masks(np.where(bulla, -1000, phantom.ct.values), phantom.ct.grid)
    assert found["Lung_L"][bulla].mean() > 0.97


@pytest.mark.parametrize("hu", [-1000, 0])
def test_an_image_with_no_thorax_is_refused(phantom, hu):
    with pytest.raises(AnatomyError, match="was found"):
        masks(np.where(phantom.labels["Body"], hu, -1000.0), phantom.ct.grid)


def test_a_cut_is_seen_behind_empty_slices(phantom):
    hu = np.where(phantom.ct.grid.mesh_mm()[2] > 30, -1000, phantom.ct.values)
    (cut,) = segment(Volume(hu, phantom.ct.grid)).large_cuts
    assert "Lung_R and Lung_L: its highest" in str(cut)


@pytest.mark.parametrize(
    ("patient", "name", "label"),
    [
        *(
            (p, n, label)
            for p in ("LIDC-IDRI-0001", "LUNG1-001", "LUNG1-002")
            for n, label in (("Lung_L", 1), ("Lung_R", 2))
        ),
    ],
)
def test_contours_match_the_public_labels(data, patient, name, label):
    expected = label == voxels(data / f"thorax-labels/{patient}.nii.gz").T
    assert dice(real_masks(data / f"thorax/{patient}.nii.gz")[name], expected) >= LEAST_DICE[name]


@pytest.mark.parametrize("patient", ["LIDC-IDRI-0005", "LUNG1-002"])
def test_volumes_change_smoothly_with_blur(data, patient):
    ct = read_image(data / f"thorax/{patient}.nii.gz").volume
    sigmas = [np.divide(mm, ct.grid.spacing_mm) for mm in (0, 1, 1.5, 2, 2.5, 3)]
    series = [volumes_cc(Volume(ndimage.gaussian_filter(ct.values, s), ct.grid)) for s in sigmas]
    for name in LEAST_DICE:
        values = np.array([volumes[name] for volumes in series])
        assert np.abs(np.diff(values)).max() < 0.025 * values[0]


@pytest.mark.parametrize("patient", ["LCTSC-Test-S1-102", "QIN-LSC-0014"])
def test_lung_behind_a_bronchus_is_lung_on_any_lattice(data, patient):
    ct = read_image(data / f"thorax-more/{patient}.nii.gz").volume
    coarser = ct.resampled(ct.grid.coarsened(3.2), outside=-1000)
    assert volumes_cc(coarser)["Lung_R"] == pytest.approx(volumes_cc(ct)["Lung_R"], abs=15)


def test_a_slab_is_refused_and_a_small_cut_is_reported(data):
    assert "Lung_R and Lung_L" in refusal(
        "measure", data / "thorax-partial/RIDER-Pilot-0117.nii.gz"
    )
    notes = run(
        "measure", data / "thorax/CMB-CRC-MSB-01068.nii.gz", "--metric", "Lungs:Volume[cc]"
    )["notes"]
    assert re.search("lowest slice holds 1[345]%", notes[0])
