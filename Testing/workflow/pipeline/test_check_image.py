"""A reconstruction with wrong HU or sizes is noticed, and gets no met."""

from dataclasses import replace

import numpy as np
import pytest

from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.scans.folder import write_scan
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.pipeline.checks.image import hu_doubts
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol
from Testing.support import RIGHT, run


def doubts_of(image):
    given = PatientData(image, seen=FieldOfView(), is_from_scan=True)
    return " ".join(ContoursAndDose(given, Protocol()).check_image())


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (lambda hu: (hu + 1000) * 0.88 - 1000, "scatter or beam hardening"),
        (lambda hu: (hu + 1000) * 1.2 - 1000, "another imager"),
        (lambda hu: np.maximum(hu, -830), "air scan"),
    ],
)
def test_wrong_hu_are_noticed_with_their_likely_cause(phantom, changed, cause):
    assert doubts_of(phantom.ct) == ""
    assert cause in doubts_of(Volume(changed(phantom.ct.values), phantom.ct.grid))


def test_a_wrong_pixel_size_is_noticed_by_the_organs_sizes(phantom):
    grid = replace(phantom.ct.grid, spacing_mm=(5.6, 5.6, 5.6))
    assert "right lung has" in doubts_of(Volume(phantom.ct.values, grid))


def test_real_patients_raise_no_doubt(data):
    """The ranges were chosen on other patients."""
    for path in sorted((data / "thorax-more").glob("*.nii.gz"))[::3]:
        assert hu_doubts(read_image(path).volume) == []


def test_uncorrected_scatter_is_named_by_reconstruct(data, tmp_path):
    (tmp_path / "p.toml").write_text("[reconstruction]\nvoxel_mm = 8")
    options = "--samples", 1, "--protocol", tmp_path / "p.toml", "--out", tmp_path / "out"
    (doubt,) = run("reconstruct", data / "scans/elekta-thorax", *options)["doubts"]
    assert "soft tissue is -" in doubt and "scatter" in doubt


def test_a_scan_with_wrong_hu_gets_no_met(clinic, tmp_path, in_process):
    scan = simulate_scan(read_image(clinic.case), load_protocol(clinic.protocol), 0)
    write_scan(tmp_path, replace(scan, projections=scan.projections * np.float32(0.88)))
    limit = "--limit", "Heart:Volume[cc]<5000"
    found = run("bound", clinic.calibration, tmp_path, *RIGHT, *limit)
    assert found["guarantee"] and found["metrics"]["Heart:Volume[cc]"]["verdict"] == "cannot-tell"
    assert sum("HU are wrong" in doubt for doubt in found["doubts"]) == 1


@pytest.mark.parametrize(("error_hu", "doubts"), [(0, 0), (200, 1), (-150, 1)])
def test_a_thick_skull_is_not_taken_for_wrong_hu(error_hu, doubts):
    grid = Grid.covering(np.full(3, -120.0), np.full(3, 120.0), [4] * 3)
    radius = np.sqrt(sum(mm**2 for mm in grid.mesh_mm()))
    tissue = np.where((radius > 70) & (radius < 84), 1000, 30) + error_hu
    head = Volume(np.where(radius < 92, tissue, -1000.0), grid)
    assert len(hu_doubts(head, Volume(radius < 92, grid))) == doubts
