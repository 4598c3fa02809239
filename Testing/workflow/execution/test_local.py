import os
import subprocess
import sys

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
