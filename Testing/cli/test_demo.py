import json
import subprocess
import sys
from functools import partial

from matplotlib.image import imread

from ConformalBoundsLib.workflow import demo
from Testing.support import refusal, run

COUNT_NODES = """
import json, sys
from ConformalBoundsLib.gui.engine import Engine
engine = Engine()
engine.scene.ReadFromMRB(sys.argv[1])
nodes = engine.scene.GetNodesByClass("vtkMRMLScalarVolumeNode")
print(json.dumps([node.GetName() for node in nodes if node.GetImageData()]))
"""


def test_the_demo_bounds_a_phantom_and_saves_a_picture_and_a_scene(
    tmp_path, monkeypatch, in_process
):
    assert demo.PATIENTS >= 9  # which 90% needs
    monkeypatch.setattr(demo, "PATIENTS", 3)
    monkeypatch.setattr(demo, "calibrate", partial(demo.calibrate, alpha=0.25))
    monkeypatch.setattr(
        demo, "SETTINGS", {"ensemble": {"samples": 2}, "reconstruction": {"voxel_mm": 9}}
    )
    found = run("demo", "--out", tmp_path)
    assert "phantoms" in found["notice"] and "varian-truebeam" in found["notice"]
    assert (tmp_path / "result/scan/station-2").is_dir() and not found["doubts"]
    assert {metric["status"] for metric in found["metrics"].values()} == {"bounded"}
    picture = imread(found["picture"])
    assert ((picture[..., 0] > 0.7) & (picture[..., 2] < 0.2)).sum() > 500  # the heart's contour
    names = json.loads(subprocess.check_output([sys.executable, "-c", COUNT_NODES, found["scene"]]))
    assert len(names) == 6 and sum("nearest upper bound" in name for name in names) == 1


def test_the_demo_leaves_other_folders_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already holds" in refusal("demo", "--out", tmp_path)


def test_a_users_own_list_of_phantoms_does_not_make_their_study_a_demo(tmp_path):
    (tmp_path / "PHANTOMS.txt").write_text("Our phantoms")
    (tmp_path / "calibration.json").write_text("mine")
    assert "other files" in refusal("demo", "--out", tmp_path, "--replace")
    assert (tmp_path / "calibration.json").read_text() == "mine"
