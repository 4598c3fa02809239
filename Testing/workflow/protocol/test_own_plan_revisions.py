"""As test_revisions.py, for the recalculation of a clinic's plan."""

import pytest

from ConformalBoundsLib.workflow.protocol.settings import Protocol
from Testing.plan_files import arc, open_beam, write_pelvis
from Testing.rt_files import _item
from Testing.support import run

METRICS = "PTV:Mean[Gy]", "Rectum:Mean[Gy]", "Body:Mean[Gy]"
PINS = {2: [18.8903, 12.2998, 6.27052]}


def test_doses_under_a_clinics_plan_are_those_of_this_revision(tmp_path):
    wedge = _item(WedgeType="DYNAMIC", WedgeAngle=30, WedgeOrientation=90)
    write_pelvis(tmp_path, 0, [arc(count=30), open_beam(90, energy=18, WedgeSequence=[wedge])])
    files = "--plan", tmp_path / "RP.dcm", "--structures", tmp_path / "RS.dcm"
    values = run("measure", tmp_path / "ct.nrrd", *files, "--metric", *METRICS)["metrics"].values()
    revision = Protocol().with_own_plan().process()["revision.dose"]
    assert list(values) == pytest.approx(PINS[revision], rel=1e-3), list(values)
