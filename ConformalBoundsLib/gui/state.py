"""What the module remembers, in a parameter node, so that it is saved with the scene."""

import base64
import tempfile
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.workflow.result import CALIBRATION, MANIFEST, Result, load_result

MODULE, VERSION = "ConformalBounds", "1"


@dataclass(frozen=True)
class State:
    """The result's two JSON files are kept too, so that a scene opens where its folder is not."""

    calibration_path: str = ""
    token: str = ""
    folder: str = ""
    manifest: str = ""
    calibration: str = ""
    metric: str = ""
    alpha: str = ""
    method: str = ""
    out_of_date: str = ""

    def with_result(self, result: Result, token: str) -> "State":
        manifest, calibration = (
            base64.b64encode((result.folder / n).read_bytes()).decode()
            for n in (MANIFEST, CALIBRATION)
        )
        return State(
            self.calibration_path, token, str(result.folder.absolute()), manifest, calibration
        )

    def result(self) -> Result:
        with tempfile.TemporaryDirectory() as name:
            for file, content in ((MANIFEST, self.manifest), (CALIBRATION, self.calibration)):
                (Path(name) / file).write_bytes(base64.b64decode(content))
            return replace(load_result(Path(name)), folder=Path(self.folder))


def load_state(scene: Any) -> State:
    node = scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
    if node is None:
        return State()
    if node.GetParameter("version") not in ("", VERSION):
        raise UserError("This scene was saved by a later version of ConformalBounds. Update it.")
    return State(**{field.name: node.GetParameter(field.name) for field in fields(State)})


def save_state(scene: Any, state: State) -> None:
    node = scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
    if node is None:
        node = scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
        node.UnRegister(None)
        node.SetSingletonTag(MODULE)
        node.SetModuleName(MODULE)
        node = scene.AddNode(node)
    for key, value in {"version": VERSION, **asdict(state)}.items():
        node.SetParameter(key, value)
