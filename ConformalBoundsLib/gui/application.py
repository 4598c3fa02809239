"""Every call into the Slicer application, as opposed to its scene.

slicer-core has none of these, so the tests run them against a stand-in.
"""

import importlib.metadata
import shutil
import sys
from pathlib import Path
from typing import Any

import slicer

from ConformalBoundsLib.errors import UserError

ROOT = Path(__file__).resolve().parents[2]
RESOURCES = ROOT / "Resources"
SLICERS_OWN_LIBRARIES = ("numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "vtk", "pillow")


def module_logic(name: str) -> Any:
    return slicer.app.applicationLogic().GetModuleLogic(name)


def interpreter() -> str:
    return shutil.which("PythonSlicer") or sys.executable


def results_folder() -> Path:
    return Path(slicer.app.defaultScenePath) / "ConformalBounds results"


def temporary_folder() -> Path:
    return Path(slicer.app.temporaryPath)


def ensure_worker_packages() -> None:
    """Ask, then install what the worker lacks, holding Slicer's own libraries as they are."""
    import slicer.packaging

    requirements = slicer.packaging.load_requirements(RESOURCES / "requirements.txt")
    if not slicer.packaging.pip_check([r for r in requirements if r.name == "torch"]):
        raise UserError(
            "PyTorch is missing or too old. Install the PyTorch extension with the Extensions "
            "Manager, open its PyTorch Utils module, and choose Install PyTorch."
        )
    own = {name.lower() for name in SLICERS_OWN_LIBRARIES}
    pins = [
        f"{d.name}=={d.version}"
        for d in importlib.metadata.distributions()
        if d.name.lower() in own
    ]
    constraints = temporary_folder() / "ConformalBounds-constraints.txt"
    constraints.write_text("\n".join(pins), encoding="utf-8")
    try:
        slicer.packaging.pip_ensure(
            requirements, constraints=constraints, requester="ConformalBounds"
        )
    except RuntimeError as error:
        raise UserError(
            f"The packages that ConformalBounds needs were not installed: {error}"
        ) from error


def show_volume(node: Any) -> None:
    slicer.util.setSliceViewerLayers(background=node, fit=True)
