from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ConformalBoundsLib.dose.reference.chest import survey
from ConformalBoundsLib.dose.reference.fields import place_fields
from ConformalBoundsLib.dose.reference.planner import plan as make_plan
from ConformalBoundsLib.dose.reference.target import find_target
from ConformalBoundsLib.dose.settings import DoseSettings
from ConformalBoundsLib.errors import AnatomyError, UserError
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.metrics.histogram import histogram
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised

METRICS = ["Lung_R:V20Gy[%]", "Lung_L:V20Gy[%]", "Heart:Mean[Gy]", "Heart:Max[Gy]"]


def planned(ct, **dose):
    examination = ContoursAndDose(PatientData(ct), revised(Protocol(), {"dose": dose}))
    values = list(assess(examination, METRICS).values.values())
    return examination.planned, values


def hottest_2cc_gy(plan, ct):
    doses = plan.dose_gy.resampled(ct.grid, outside=0).values[ct.values > -900]
    return np.sort(doses)[-round(2 / ct.grid.voxel_cc)]


def with_arm(phantom, gap_mm, bone_hu):
    """An arm 9 cm thick, beside the right chest."""
    grid = Grid.covering(phantom.ct.grid.low_mm - [120, 0, 0], phantom.ct.grid.high_mm, [4] * 3)
    hu, (x, y, z) = phantom.ct.resampled(grid, outside=-1000).values, grid.mesh_mm()
    skin = phantom.ct.grid.centres_mm(0)[phantom.labels["Body"].any(axis=(1, 2))][0]
    radius = np.hypot(x - (skin - gap_mm - 45), y - 10) + 0 * z
    hu[radius < 45] = 40
    hu[radius < 11] = bone_hu
    return Volume(hu, grid)


def assert_plausible(ct, side):
    plan, (right, left, heart_mean, _) = planned(ct, side=side)
    assert hottest_2cc_gy(plan, ct) < 57.5
    target = histogram("target", plan.target, plan.dose_gy)
    treated, other = (right, left) if side == "right" else (left, right)
    assert target.share_receiving(45) >= 0.9 and target.dose_to_hottest(0.02) < 57.5
    assert 8 < treated < 40 and other < 0.5
    assert heart_mean < (3 if side == "right" else 10)


@pytest.fixture(scope="module")
def usual(phantom):
    return planned(phantom.ct)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_phantoms_plan_is_plausible(phantom, side):
    assert_plausible(phantom.ct, side)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("patient", ["interobs5", "LIDC-IDRI-0003", "LIDC-IDRI-0009"])
def test_real_plans_are_plausible(data, patient, side):
    assert_plausible(read_image(data / f"thorax/{patient}.nii.gz").volume, side)


def test_half_a_voxel_changes_little(data):
    ct = read_image(data / "thorax/interobs5.nii.gz").volume
    before = planned(ct)[1]
    after = planned(Volume(ndimage.shift(ct.values, 0.5, order=1, mode="nearest"), ct.grid))[1]
    assert (np.abs(np.subtract(after, before)) < [1, 1, 0.1, max(0.3, 0.1 * before[3])]).all()


def test_the_tangents_do_not_snap_to_the_diagonals_of_the_voxels(phantom):
    thorax = ContoursAndDose(PatientData(phantom.ct), Protocol()).thorax
    deep_chest = replace(thorax.grid, spacing_mm=(4, 6.4, 4))
    angles = []
    for voxel_mm, shift_mm in [(3, 0), (3, 1.5), (5, 0), (5, 1.25), (5, 2.5), (5, 3.75)]:
        corners = np.add([deep_chest.low_mm, deep_chest.high_mm], [shift_mm, 0, 0])
        grid = Grid.covering(*corners, [voxel_mm] * 3)
        parts = {
            name: Volume(getattr(thorax, name), deep_chest).resampled(grid, outside=0).values
            for name in ("hu", "body", "right_lung", "left_lung", "heart")
        }
        same = replace(thorax, grid=grid, **parts)
        chest = survey(same)
        angles.append(
            place_fields(chest, find_target(chest, DoseSettings()), True)[0].pose.gantry_deg
        )
    assert angles[0] == pytest.approx(45, abs=5)
    assert np.ptp(angles) < 0.4


def test_the_supraclavicular_field_meets_the_tangents_without_a_gap_or_an_overlap(phantom, usual):
    plan = usual[0]
    dose = plan.dose_gy.resampled(phantom.ct.grid, outside=0).values
    target = plan.target.resampled(phantom.ct.grid, outside=0).values > 0.5
    top = np.flatnonzero(target.any(axis=(0, 1)))[-1]
    i, j = np.rint(np.argwhere(target[..., top]).mean(axis=0)).astype(int)
    assert dose[i, j, top - 3 : top + 9] == pytest.approx(50, abs=8)


def test_dose_scales_with_the_prescription(phantom, usual):
    halved = planned(phantom.ct, prescription_gy=25, fractions=5)[0]
    np.testing.assert_allclose(2 * halved.dose_gy.values, usual[0].dose_gy.values, atol=1e-3)


def test_leakage_and_the_density_table_reach_the_dose(phantom, usual):
    assert planned(phantom.ct, leakage=0)[1][2] < usual[1][2] - 0.1
    lung = phantom.labels["Lung_R"]
    as_water = planned(phantom.ct, density=[[-1000, 1], [3000, 1]])[0]
    means = [
        plan.dose_gy.resampled(phantom.ct.grid, 0).values[lung].mean()
        for plan in (as_water, usual[0])
    ]
    assert means[0] < 0.98 * means[1]


def test_what_lies_outside_the_body_does_not_attenuate(phantom, usual):
    x, y, _ = phantom.ct.grid.mesh_mm()
    plate = (y < phantom.ct.grid.low_mm[1] + 5) & (np.abs(x) < 190)
    assert planned(Volume(np.where(plate, 3000, phantom.ct.values), phantom.ct.grid))[
        1
    ] == pytest.approx(usual[1], abs=0.02)


def test_a_body_is_flagged_only_where_a_beam_meets_the_cut(phantom, usual):
    first = np.flatnonzero(phantom.labels["Body"].any(axis=(1, 2)))[0]
    clipped_on_the_right = phantom.ct.crop(np.s_[first + 5 :, :, :])
    assert usual[0].doubts == []
    assert "lateral tangent" in " ".join(planned(clipped_on_the_right)[0].doubts)
    assert planned(clipped_on_the_right, side="left")[0].doubts == []


def test_a_mirrored_image_is_not_planned(phantom):
    with pytest.raises(AnatomyError, match="mirrored"):
        planned(Volume(phantom.ct.values[::-1], phantom.ct.grid))


@pytest.mark.parametrize(("gap_mm", "bone_hu"), [(25, 40), (-15, 700)])
def test_an_arm_in_the_tangents_is_a_doubt(phantom, gap_mm, bone_hu):
    ct = with_arm(phantom, gap_mm, bone_hu)
    plan = planned(ct)[0]
    assert "pass through an arm" in " ".join(plan.doubts)
    assert hottest_2cc_gy(plan, ct) < 57.5 or "cross an arm" in " ".join(plan.doubts)
    assert planned(ct, side="left")[0].doubts == []


def test_a_hot_spot_that_cannot_be_held_is_a_doubt_with_its_reason(phantom):
    giant = Volume(phantom.ct.values, replace(phantom.ct.grid, spacing_mm=(8, 8, 4)))
    thorax = ContoursAndDose(PatientData(phantom.ct), Protocol()).thorax
    as_water = DoseSettings(density=((-1000, 1), (3000, 1)))
    plan = make_plan(replace(thorax, grid=giant.grid), as_water)
    assert hottest_2cc_gy(plan, giant) > 57.5
    assert any("115%" in doubt and "cm of the body" in doubt for doubt in plan.doubts)


def test_the_tangents_stop_at_the_midline(phantom, usual):
    dose = usual[0].dose_gy.resampled(phantom.ct.grid, outside=0).values * phantom.labels["Body"]
    x = phantom.ct.grid.centres_mm(0)  # the phantom is symmetric about 0
    assert -12 < x[(dose > 25).any(axis=(1, 2))].max() < 3


def test_whole_breast_tangents_cover_a_breast_and_spare_the_other(phantom):
    grid, hu = phantom.ct.grid, phantom.ct.values.copy()
    x, y, z = grid.mesh_mm()
    breasts = (np.sqrt((abs(x) - 85) ** 2 + (y + 95) ** 2 + (z - 10) ** 2) < 52) & (hu < -500)
    breasts &= ~phantom.labels["Body"]
    hu[breasts] = -80
    examination = ContoursAndDose(PatientData(Volume(hu, grid)), preset("breast-26gy-5-left"))
    dose = examination.dose_gy.resampled(grid, outside=0).values
    inner = ndimage.binary_erosion(hu > -500, iterations=2) & breasts
    for name, side, low, high in (("Target", x > 0, 24.7, 28.6), ("Breast_R", x < 0, 0, 2)):
        assert examination.structure(name).resampled(grid, 0).values[inner & side].mean() > 0.9
        assert low < np.percentile(dose[inner & side], 3) < dose[inner & side].max() < high
    assert len(examination.planned.plan.beams) == 2
    assert dose[..., grid.centres_mm(2) > 125].max() < 2
    with pytest.raises(UserError, match="the breast of the other side"):
        examination.structure("Breast_L")


def test_a_removed_lung_is_planned_around_with_a_doubt(phantom, usual):
    thorax = ContoursAndDose(PatientData(phantom.ct), Protocol()).thorax
    filled = np.where(thorax.right_lung > 0.1, 30, thorax.hu)
    plan = make_plan(replace(thorax, hu=filled, right_lung=0 * thorax.right_lung), DoseSettings())
    assert "right lung is collapsed or removed" in " ".join(plan.doubts)
    assert plan.target.values.sum() == pytest.approx(usual[0].target.values.sum(), rel=0.15)


def test_the_supraclavicular_field_ends_below_the_chin(phantom, usual):
    x, y, z = phantom.ct.grid.mesh_mm()
    match_mm = usual[0].plan.beams[2].control_points[0].pose.isocentre_mm[2]
    chin = (abs(x) < 40) & (y < -90) & (y > -160) & (z > match_mm + 44)
    plan = planned(Volume(np.where(chin, 40, phantom.ct.values), phantom.ct.grid))[0]
    tops = [own.plan.beams[2].control_points[0].jaws_y_mm[1] for own in (plan, usual[0])]
    assert 28 < tops[0] < 44 and tops[1] > 55


def test_a_ct_that_cuts_the_chest_wall_is_planned_as_with_air_around_it(phantom):
    """A reconstruction always has that air, so any difference would lengthen the intervals."""
    front = np.flatnonzero(phantom.labels["Body"].any(axis=(0, 2)))[0]
    cut = phantom.ct.crop(np.s_[:, front + round(10 / phantom.ct.grid.spacing_mm[1]) :, :])
    plans = [planned(ct) for ct in (cut, cut.resampled(phantom.ct.grid, outside=-1000))]
    cut_cc, whole_cc = (plan.target.values.sum() * cut.grid.voxel_cc for plan, _ in plans)
    assert cut_cc == pytest.approx(whole_cc, rel=0.002)
    assert plans[0][1] == pytest.approx(plans[1][1], rel=0.005)
