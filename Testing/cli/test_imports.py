import subprocess
import sys

BLOCKED = "import sys; sys.modules.update(dict.fromkeys({}))\n"
HEAVY = ["torch", "numba", "matplotlib"]
NOT_IN_SLICER = [
    *HEAVY,
    "click",
    "tqdm",
    "tomli_w",
    "bs4",
    "openpyxl",
    "psutil",
    "filelock",
    "isal",
    "highdicom",
    "h5py",
    "safetensors",
]


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


def command(*arguments):
    return python(
        BLOCKED.format(HEAVY) + "from ConformalBoundsLib.cli.main import main; main()", *arguments
    )


def test_help_and_tables_need_neither_torch_nor_numba(clinic, tmp_path):
    (tmp_path / "case.csv").write_text(
        "patient,sample,Heart:Volume[cc]\na,1,500\na,2,501\na,3,502\n"
    )
    assert "commission" in command("--help").stdout
    assert (
        command("calibrate", clinic.study / "metrics.csv", "--out", tmp_path / "c.json").returncode
        == 0
    )
    assert "Heart:Volume[cc]" in command("bound", tmp_path / "c.json", tmp_path / "case.csv").stdout


def test_mri_without_its_extra_names_the_remedy(tmp_path):
    outcome = command("mri", "train", tmp_path, "--out", tmp_path / "model")
    assert outcome.returncode == 2 and 'pip install ".[mri]"' in outcome.stderr


def test_a_mistake_exits_with_2_and_no_traceback(tmp_path):
    outcome = command("bound", tmp_path / "none.json", tmp_path)
    assert outcome.returncode == 2
    *before, last = outcome.stderr.splitlines()
    assert last.startswith("Error: There is no calibration file")
    assert all(line.startswith("Computing on ") for line in before)


def test_the_panel_opens_a_result_with_slicers_own_libraries(clinic, tmp_path):
    code = """
from pathlib import Path
from Testing.host.application import Host
logic = Host(Path(sys.argv[2])).open_panel().logic
logic.open(Path(sys.argv[1]))
print(logic.show("Heart:Volume[cc]", 0.5).exploratory, flush=True)
"""
    outcome = python(BLOCKED.format(NOT_IN_SLICER) + code, clinic.result, tmp_path)
    assert outcome.stdout.strip() == "True", outcome.stderr
