"""A model's folder: its weights as safetensors, with their settings and who trained them."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json, JsonFormat, atomically, damage_reported
from ConformalBoundsLib.formats.typed import from_mapping
from ConformalBoundsLib.mri.acquisition import Acquisition
from ConformalBoundsLib.mri.model import Estimate, Model
from ConformalBoundsLib.mri.settings import ModelSettings, Sampling
from ConformalBoundsLib.mri.subject import Subject
from ConformalBoundsLib.workflow.mri.people import People
from ConformalBoundsLib.workflow.output_kinds import CHECKPOINT, PEOPLE, WEIGHTS

FORMAT = JsonFormat("MRI model", 1)
REVISION = 1  # raise it whenever the same weights would give another estimate


@dataclass(frozen=True)
class Trained:
    """`subjects` are the digests of those who trained it. `digest` identifies the weights."""

    model: Model
    subjects: list[str]
    digest: str
    people: People

    def estimate(self, subject: Subject, sampling: Sampling, seed: int) -> Estimate:
        rng = np.random.default_rng([int(subject.digest[:32], 16), seed])
        return self.model.estimate(Acquisition(subject, sampling, rng))


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], content: Json) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomically(path) as partial:
        partial.write_bytes(save(plain, {"conformal-bounds": json.dumps(FORMAT.tagged(content))}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Json]:
    try:
        with safe_open(path, "pt") as file, damage_reported(path):
            content = FORMAT.untagged(
                json.loads((file.metadata() or {}).get("conformal-bounds", "{}")), path
            )
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, content
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or is not a model. Train it again.") from error


def save_model(folder: Path, model: Model, content: Json) -> None:
    write_tensors(
        folder / WEIGHTS, model.state_dict(), {"settings": asdict(model.settings), **content}
    )


def load_model(path: Path, device: str = "cpu") -> Trained:
    file = path / WEIGHTS if path.is_dir() else path
    if not file.is_file():
        unfinished = (path / CHECKPOINT).is_file()
        raise UserError(
            f"Training of {path} has not finished. Run mri train again to resume it."
            if unfinished
            else f"There is no model at {path}. Name the folder that mri train wrote."
        )
    tensors, content = read_tensors(file)
    with damage_reported(file):
        with torch.device("meta"):  # so that wrong settings allocate nothing
            model = Model(from_mapping(ModelSettings(), content["settings"], str(file)))
        try:
            model.load_state_dict(tensors, assign=True)
        except RuntimeError as error:
            raise ValueError("the weights do not fit the settings") from error
        digest = hashlib.sha256(repr((REVISION, model.settings)).encode())
        for _, tensor in sorted(tensors.items()):
            digest.update(tensor.numpy().tobytes())
        subjects = list(content["subjects"])
    people = People(file.parent / PEOPLE, subjects)
    return Trained(model.to(device), subjects, digest.hexdigest()[:16], people)
