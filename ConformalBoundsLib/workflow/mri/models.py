"""A model's folder: its weights as safetensors, with their settings and who trained them."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json, damage_reported
from ConformalBoundsLib.formats.settings import from_mapping
from ConformalBoundsLib.formats.weights import read_tensors, write_tensors
from ConformalBoundsLib.mri.acquisition import acquire
from ConformalBoundsLib.mri.networks.model import Estimate, Model
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import ModelSettings, Sampling
from ConformalBoundsLib.workflow.folders.output_kinds import CHECKPOINT, PEOPLE, WEIGHTS
from ConformalBoundsLib.workflow.mri.people import People

REVISION = 2  # raise it whenever the same weights would give another estimate


@dataclass(frozen=True)
class Trained:
    """`subjects` are the digests of those who trained it. `digest` identifies the weights."""

    model: Model
    subjects: list[str]
    digest: str
    people: People

    def estimate(
        self, subject: Subject, sampling: Sampling, coils: int | None, seed: int, with_error: bool
    ) -> Estimate:
        rng = np.random.default_rng([int(subject.digest[:32], 16), seed])
        scan = acquire(subject, sampling, rng, self.model.device, coils)
        return self.model.estimate(subject, scan, with_error)


def save_model(folder: Path, model: Model, content: Json) -> None:
    content = {"settings": asdict(model.settings), **content}
    write_tensors(folder / WEIGHTS, model.state_dict(), content)


def load_model(path: Path, device: str = "cpu") -> Trained:
    file = path / WEIGHTS if path.is_dir() else path
    if not file.is_file():
        if (path / CHECKPOINT).is_file():
            raise UserError(
                f"Training of {path} has not finished. Run mri train again to resume it."
            )
        raise UserError(f"There is no model at {path}. Name the folder that mri train wrote.")
    tensors, content = read_tensors(file)
    if content.get("revision") != REVISION:
        raise UserError(
            f"{path} was trained by another version of this program, and cannot reconstruct a new "
            "case. Train again with mri train --replace, and calibrate again. "
            "Its stored results still open."
        )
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
    return Trained(model.placed_on(device), subjects, digest.hexdigest()[:16], people)
