"""What the module keeps in the scene, so that a saved scene opens without the result's folder."""

import base64
import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.workflow.folders import result as results
from ConformalBoundsLib.workflow.folders import reviews
from ConformalBoundsLib.workflow.folders.result import Result

MODULE, VERSION = "ConformalBounds", 2
FILES = {"manifest": results.MANIFEST, "calibration": results.CALIBRATION, "reviews": reviews.FILE}
EDITED_SINCE = "The contours were edited after this scene was saved. Open the result's folder."
Opened = TypeVar("Opened")


def _check_version(version: int) -> None:
    if version > VERSION:
        raise UserError("This scene was saved by a later version of ConformalBounds. Update it.")


def save_record(node: Any, key: str, content: Json) -> None:
    """In base 64, because a scene file would alter quotes and line ends."""
    text = json.dumps({"version": VERSION, **content})
    node.SetAttribute(key, base64.b64encode(text.encode()).decode())


def load_record(node: Any, key: str) -> Json:
    content: Json = json.loads(base64.b64decode(node.GetAttribute(key)))
    _check_version(content.pop("version", 1))
    return content


def open_copies(files: Mapping[str, bytes], load: Callable[[Path], Opened]) -> Opened:
    """Read files that the scene kept, as if they were in a folder."""
    with tempfile.TemporaryDirectory() as name:
        for file, content in files.items():
            (Path(name) / file).write_bytes(content)
        return load(Path(name))


@dataclass(frozen=True)
class State:
    """The open CT result. `manifest`, `calibration` and `reviews` are its files, in base 64.

    `edited_images` are the roles, between spaces, of the images whose contours are out of date.
    """

    calibration_path: str = ""
    token: str = ""
    folder: str = ""
    manifest: str = ""
    calibration: str = ""
    reviews: str = ""
    hand_changes: str = ""
    metric: str = ""
    alpha: float = 0.0
    method: str = ""
    out_of_date: bool = False
    edited_images: str = ""

    def with_result(self, result: Result, token: str) -> "State":
        folder = str(result.folder.absolute())
        return State(self.calibration_path, token, folder).with_files_of(result)

    def with_files_of(self, result: Result) -> "State":
        paths = {key: p for key, name in FILES.items() if (p := result.folder / name).exists()}
        kept: Json = {key: base64.b64encode(p.read_bytes()).decode() for key, p in paths.items()}
        return replace(self, **kept, hand_changes=" ".join(result.hand_changes))

    def result(self) -> Result:
        """With the reviews and changes that its folder has now, which may be after the scene."""
        files = {name: base64.b64decode(t) for key, name in FILES.items() if (t := vars(self)[key])}
        result = replace(open_copies(files, results.load_result), folder=Path(self.folder))
        result = replace(result, hand_changes=self.hand_changes.split())
        with suppress(UserError):  # the folder is elsewhere
            result = _with_later_changes(result, results.load_result(result.folder))
        return replace(result, is_out_of_date=self.out_of_date)


def _with_later_changes(saved: Result, now: Result) -> Result:
    if now.digest != saved.digest:  # the folder holds another case
        return saved
    doubts = [*saved.case.doubts, *([] if now.edit_folder == saved.edit_folder else [EDITED_SINCE])]
    case = replace(saved.case, doubts=doubts)
    return replace(saved, case=case, reviews=now.reviews, hand_changes=now.hand_changes)


def load_state(scene: Any) -> State:
    """A parameter is text. An empty one means the field's default."""
    node = scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
    if node is None:
        return State()
    _check_version(int(node.GetParameter("version") or 1))
    kinds = {name: type(default) for name, default in vars(State()).items()}
    return State(**{n: kind(text) for n, kind in kinds.items() if (text := node.GetParameter(n))})


def save_state(scene: Any, state: State) -> None:
    node = scene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
    if node is None:
        node = scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
        node.UnRegister(None)
        node.SetSingletonTag(MODULE)
        node.SetModuleName(MODULE)
        node = scene.AddNode(node)
    for key, value in {"version": VERSION, **asdict(state)}.items():
        node.SetParameter(key, str(value or ""))
