import shutil
from dataclasses import replace

from ConformalBoundsLib.gui.scene.state import State
from ConformalBoundsLib.workflow.calibration.case import Edit
from ConformalBoundsLib.workflow.folders.result import load_result, record_review, save_result

METRIC = "Heart:Volume[cc]"


def test_a_saved_scene_has_no_met_once_its_result_is_edited_or_rejected(clinic, tmp_path):
    result = load_result(shutil.copytree(clinic.result, tmp_path / "result"))
    save_result(result := replace(result, limits=[f"{METRIC}<9000"]))
    saved = State().with_result(result, "token")

    def verdict():
        return saved.result().answer().metrics[METRIC].verdict

    assert verdict() == "met"
    edit = Edit("drawn.seg.nrrd", [], ["Heart"], [], "edit-000000", result.case.values)
    save_result(replace(result, case=replace(result.case, edit=edit)))
    assert verdict() == "cannot-tell"
    save_result(again := replace(result, provenance=result.provenance | {"made": "later"}))
    assert verdict() == "met"
    record_review(again, "contours", accepted=False, by="A. Reviewer")
    assert verdict() == "cannot-tell"
