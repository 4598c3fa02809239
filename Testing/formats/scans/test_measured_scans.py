"""The forms that a measured scan comes in, and geometries that are wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.ct.reconstructors.check_fit import check_fit
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.formats.scans.folder import write_scan
from ConformalBoundsLib.formats.scans.rtk_geometry import read_geometry, write_views
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol, revised
from Testing.support import RIGHT, read_scan, refusal

LUNG = "Lung_R:Volume[cc]"
PANEL = {"detector_pixels": [64, 48], "pixel_mm": [12, 12]}
COARSE = revised(Protocol(), {"scan": PANEL, "reconstruction": {"voxel_mm": 8}, "metrics": [LUNG]})


def scan_of(phantom, **settings):
    made = simulate_scan(Image(phantom.ct, None, {}, False), revised(COARSE, {"scan": settings}), 0)
    return replace(made, simulated=False, length_mm=None, source_field=None)


@pytest.fixture(scope="module")
def scan(phantom):
    return scan_of(phantom)


def lung_of(scan):
    check_fit(scan)
    (sample,) = reconstruct_samples(scan, COARSE, 0, [1])
    examination = ContoursAndDose(
        PatientData(sample, seen=scan.field_of_view, is_from_scan=True), COARSE
    )
    assert examination.check_image() == []
    return assess(examination, [LUNG]).values[LUNG]


def with_angles(scan, changed):
    views = tuple(replace(view, angle_deg=changed(view.angle_deg)) for view in scan.geometry.views)
    return replace(scan, geometry=replace(scan.geometry, views=views))


def write_tiff(path, values):
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(
        sitk.GetImageFromArray(np.rint(values).astype(np.uint16).swapaxes(-1, -2)), str(path)
    )


@pytest.mark.parametrize("form", ["one stack", "a file for each view"])
def test_raw_counts_in_tiffs_with_dead_pixels_give_the_line_integrals(scan, tmp_path, form):
    rng, clean = np.random.default_rng(0), scan.projections / 2
    dark, gain = rng.uniform(90, 110, (64, 48)), rng.uniform(40_000, 60_000, (64, 48))
    counts, flat = dark + gain * np.exp(-clean), dark + gain
    counts[:, 30, 20] = flat[30, 20] = counts[3, 33, 25] = 0
    write_views(tmp_path / "geometry.xml", scan.geometry.views)
    write_tiff(tmp_path / "Flat.TIF", flat[:, ::-1])
    write_tiff(tmp_path / "dark.tif", np.stack([dark, dark])[..., ::-1])
    if form == "one stack":
        write_tiff(tmp_path / "projections.tiff", counts[..., ::-1])
    for number, view in enumerate(counts) if form != "one stack" else ():
        write_tiff(tmp_path / f"projections/view{number}.tif", view[:, ::-1])
    with pytest.raises(UserError, match="pixel_mm"):
        read_scan(tmp_path)
    (tmp_path / "scan.json").write_text(json.dumps({"pixel_mm": [12, 12], "first_row": "top"}))
    found = read_scan(tmp_path)
    errors = np.abs(found.projections - clean)
    assert found.geometry.detector == scan.geometry.detector
    assert np.quantile(errors, 0.999) < 1e-3 and errors.max() < 0.4


def test_dead_and_stuck_pixels_in_line_integrals_are_filled(scan, tmp_path):
    faulty = scan.projections.copy()
    faulty[:, 30, 20], faulty[:, 35, 30], faulty[5, 20, 20], faulty[6, 22] = 0, 9, np.inf, np.nan
    write_scan(tmp_path, replace(scan, projections=faulty))
    errors = np.abs(read_scan(tmp_path).projections - scan.projections)
    assert errors.max() < 0.8 and (errors > 0).sum() <= 2 * 50 + 1 + 48


@pytest.mark.parametrize(
    "settings",
    [
        {"arc_deg": 210},
        {"detector_pixels": [40, 48], "detector_offset_mm": [150, 0]},
        {"detector_pixels": [38, 48]},
    ],
    ids=["short arc", "offset detector", "patient wider than the detector"],
)
def test_incomplete_scans_give_the_lungs_volume(phantom, settings):
    true_cc = phantom.labels["Lung_R"].sum() * phantom.ct.grid.voxel_cc
    assert lung_of(scan_of(phantom, **settings)) == pytest.approx(true_cc, rel=0.05)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: with_angles(s, lambda a: -a), "rotation reversed"),
        (lambda s: with_angles(s, np.radians), "in degrees"),
        (lambda s: with_angles(s, lambda a: a + 90), "rotated"),
        (lambda s: with_angles(s, lambda a: a + 180), "rotated"),
        (lambda s: replace(s, projections=s.projections[..., ::-1]), "upside down"),
        (
            lambda s: with_angles(replace(s, projections=s.projections[:, ::-1]), lambda a: -a),
            "mirrored",
        ),
    ],
)
def test_a_wrong_geometry_is_refused_by_its_misfit_or_by_the_anatomy(scan, spoil, cause):
    with pytest.raises(UserError, match=cause):
        lung_of(spoil(scan))


def test_bound_refuses_a_scan_that_does_not_fit(clinic, tmp_path):
    write_scan(tmp_path, with_angles(read_scan(clinic.result / "scan"), lambda a: -a))
    assert "rotation reversed" in refusal("bound", clinic.calibration, tmp_path, *RIGHT)


@given(st.integers(0, 900), st.integers(0, 40), st.text('<>/&;-.e9 nai\x00"', max_size=8))
def test_a_damaged_geometry_is_read_or_refused_but_never_crashes(
    scan, tmp_path_factory, at, cut, text
):
    path = tmp_path_factory.getbasetemp() / "geometry.xml"
    write_views(path, scan.geometry.views[:2])
    whole = path.read_text()
    path.write_text(whole[:at] + text + whole[at + cut :])
    try:
        views = read_geometry(path)[0]
    except UserError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(replace(scan.geometry, views=views).frames_mm()).all()
