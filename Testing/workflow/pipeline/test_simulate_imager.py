import numpy as np
import pytest

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.images import Image, write_image
from ConformalBoundsLib.formats.scans.folder import stored_scan
from ConformalBoundsLib.volume import Grid, Volume
from ConformalBoundsLib.workflow.commission.estimate import estimate_text
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.pipeline.stations import body_and_lungs, isocentres_mm
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import revised
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol, save_protocol
from Testing.benchmarks.imagers import water_cylinder
from Testing.support import refusal, run

IMAGERS = ("varian-truebeam", "varian-halcyon", "varian-obi", "elekta-xvi")
COARSE = """
preset = "varian-truebeam"
[scan]
views = 70
detector_pixels = [32, 24]
pixel_mm = [12.416, 12.416]
"""


def truebeam(**imager):
    return revised(preset("varian-truebeam"), {"imager": imager})


def chest(length_mm):
    """Round masks about (20, -10). The lungs start at z = 0, and reach 150 mm from the axis."""
    grid = Grid((81, 81, 140), (5, 5, 5), (-180, -210, -97.5))
    x, y, z = grid.mesh_mm()
    radius = np.hypot(x - 20, y + 10) + 0 * z
    return Volume(radius <= 180, grid), Volume((radius <= 150) & (z > 0) & (z < length_mm), grid)


@pytest.mark.parametrize("name", IMAGERS)
def test_an_imager_preset_is_named_in_a_file_and_loads_back_equal(name, tmp_path):
    (tmp_path / "own.toml").write_text(f'preset = "{name}"\n[imager]\nbreathing_mm = 8')
    protocol = load_protocol(tmp_path / "own.toml")
    assert (protocol.imager.name, protocol.imager.breathing_mm) == (name, 8)
    save_protocol(tmp_path / "saved.toml", protocol)
    assert load_protocol(tmp_path / "saved.toml") == protocol
    assert len(isocentres_mm(*chest(280), protocol)) == 2


@pytest.mark.parametrize(
    ("change", "words"),
    [({"grid_ration": 8}, "Did you mean 'grid_ratio'"), ({"kv": 6000}, "imager.kv is 6000")],
)
def test_a_wrong_imager_setting_is_refused_by_name(change, words):
    with pytest.raises(UserError, match=words):
        truebeam(**change)


# At 150 mm from the axis, a TrueBeam's panel spans 298 mm × 850/1500 = 169 mm.
@pytest.mark.parametrize(
    ("length_mm", "heights"), [(140, [70]), (160, [10, 150]), (300, [10, 150, 290])]
)
def test_the_fewest_stations_are_centred_on_the_lungs(length_mm, heights):
    assert isocentres_mm(*chest(length_mm), truebeam()) == [(20, -10, z) for z in heights]


def test_too_few_stations_keep_the_bases_of_the_lungs():
    ((_, _, z),) = isocentres_mm(*chest(300), truebeam(most_stations=1))
    assert z == pytest.approx(169 / 2, abs=0.5)


def test_stations_that_leave_a_gap_are_refused():
    with pytest.raises(UserError, match="station_step_mm is 200"):
        isocentres_mm(*chest(300), truebeam(station_step_mm=200))


def test_a_water_phantom_gets_one_station_at_its_middle():
    assert isocentres_mm(*body_and_lungs(water_cylinder(voxel_mm=5)), truebeam()) == [(0, 0, 0)]


def test_a_full_scan_has_the_protocols_views_among_its_own_at_each_station(phantom, tmp_path):
    write_image(tmp_path / "ct.nrrd", phantom.ct)
    (tmp_path / "own.toml").write_text(COARSE)
    arguments = "simulate", tmp_path / "ct.nrrd", "--protocol", tmp_path / "own.toml", "--full-scan"
    said = run(*arguments, "--out", tmp_path / "scan")
    assert (said["views"], said["stations"]) == (350, 2)
    scan = stored_scan(tmp_path / "scan")
    assert scan.simulated and scan.noise is None and scan.air.shape == (32, 24)
    for station in scan.stations():
        assert station.geometry.angles_deg[::5] == pytest.approx(np.arange(70) * 360 / 70, abs=1e-4)
    (tmp_path / "own.toml").write_text(COARSE.replace("70", "600"))
    assert "needs 2400 views" in refusal(*arguments, "--out", tmp_path / "other")


def test_breathing_moves_the_lungs_bases_and_not_their_tops(phantom):
    ct, scan = Image(phantom.ct, None, {}, False), {"scan": {"views": 12}}
    still, moving = (
        simulate_scan(ct, revised(truebeam(breathing_mm=mm, photons_per_mm2=1e9), scan), 0)
        for mm in (0, 20)
    )
    change = np.abs(moving.projections - still.projections)
    assert change[:12].max() > 0.5 and change[12:, :, -10:].max() < 0.05
    # When this changes, raise IMAGER_REVISION.
    assert moving.projections.mean() == pytest.approx(2.2447, rel=1e-3)


def test_each_sample_of_a_repeat_scan_has_its_own_noise(phantom):
    protocol = revised(truebeam(most_stations=1), {"scan": {"views": 3}})
    ct = Image(phantom.ct, None, {}, False)
    first, again, second = (simulate_scan(ct, protocol, 0, n).projections for n in (1, 1, 2))
    assert np.array_equal(first, again) and 0.001 < np.std(first - second) < 0.05


def test_more_stations_are_said_to_take_longer():
    one, three = (estimate_text(truebeam(most_stations=n), 1000).split()[4] for n in (1, 3))
    assert int(one) < int(three)
