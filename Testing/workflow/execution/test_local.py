import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest

from ConformalBoundsLib import machine
from ConformalBoundsLib.anatomy.structures import Segmentation
from ConformalBoundsLib.metrics.measuring import measure
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.progress import silent
from ConformalBoundsLib.workflow.execution.local import case_executor, run_all
from ConformalBoundsLib.workflow.pipeline import contour_and_plan
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.protocol.settings import Protocol
from Testing.support import ROOT

SCRIPT = """
import numba
import SimpleITK as sitk
from ConformalBoundsLib import machine
from ConformalBoundsLib.workflow.execution.local import local_executor
from ConformalBoundsLib.workflow.protocol.settings import Protocol

def threads():
    return numba.get_num_threads(), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()

if __name__ == "__main__":
    machine.cores = lambda: 2
    with local_executor(Protocol(), 2) as executor:
        print(*executor.submit(threads).result())
"""


def test_workers_share_the_cores_though_a_script_has_imported_the_libraries(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    env = os.environ | {"NUMBA_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], env=env).split() == [
        b"1",
        b"1",
    ]


def test_two_samples_are_contoured_at_once(monkeypatch, phantom):
    both_have_begun = threading.Barrier(2, timeout=20)

    def segment(image, *_):
        both_have_begun.wait()
        return Segmentation(image.grid, dict.fromkeys(("Lung_R", "Lung_L"), image.values < -500))

    def volume():
        found = ContoursAndDose(PatientData(phantom.ct), Protocol())
        return measure(parse_metric("Lung_R:Volume[cc]"), found)

    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(machine, "free_bytes", lambda: 10**10)
    monkeypatch.setattr(contour_and_plan, "segment", segment)
    with case_executor(Protocol(), 2) as executor:
        found = run_all(executor, [volume, volume], "Samples", silent)
    assert found == pytest.approx([(phantom.ct.values < -500).sum() * 0.064] * 2)


def test_a_users_function_does_not_run_on_threads():
    with case_executor(replace(Protocol(), metrics=("py:own[x]",), limits=()), 2) as executor:
        assert isinstance(executor, ProcessPoolExecutor)
