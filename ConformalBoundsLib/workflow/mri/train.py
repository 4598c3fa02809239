"""`mri train`. A run that is stopped resumes, and ends with the same weights."""

import shutil
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.networks.model import Model
from ConformalBoundsLib.mri.networks.training import Stage, example, stages
from ConformalBoundsLib.mri.quality import psnr_db
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import ModelSettings, Sampling
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.workflow.folders.output_kinds import CHECKPOINT, MRI_MODEL, PEOPLE, WEIGHTS
from ConformalBoundsLib.workflow.folders.staging import Output, claimed
from ConformalBoundsLib.workflow.mri import models
from ConformalBoundsLib.workflow.mri.models import Trained
from ConformalBoundsLib.workflow.mri.people import People
from ConformalBoundsLib.workflow.mri.subjects import by_digest

CHECKPOINT_SECONDS = 20
ONE_IN = 10  # subjects are kept aside, to report on
HELD_BYTES, EXAMPLES_IN_A_ROW = 2e9, 16


def train(
    folder: Path,
    output: Output,
    settings: ModelSettings,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Json:
    """Returns the PSNR on the subjects who were kept aside. Old weights stay until the end."""
    out = output.path
    with claimed(out, MRI_MODEL):
        subjects = by_digest(folder, progress)
        recipe: Json = {"settings": asdict(settings), "seed": seed, "subjects": list(subjects)}
        recipe["revision"] = models.REVISION
        paths = [entry.path for entry in subjects.values()]
        aside = paths[: max(len(paths) // ONE_IN, len(paths) > 1)]
        found = _of_recipe(output, WEIGHTS, recipe)
        if found is None:
            state, content = _of_recipe(output, CHECKPOINT, recipe) or ({}, recipe)
            torch.manual_seed(seed)
            model = Model(settings).placed_on(device)
            _fit(model, _picker(paths[len(aside) :], seed), out, state, content, progress)
            models.save_model(out, model, recipe)
            (out / CHECKPOINT).unlink(missing_ok=True)
            shutil.rmtree(out / PEOPLE, ignore_errors=True)  # those of a model that was replaced
        People(out / PEOPLE, list(subjects)).add({d: own.person for d, own in subjects.items()})
    report = _report(models.load_model(out, device), aside, seed)
    return {"subjects": len(paths) - len(aside), "kept_aside": len(aside), **report}


def _of_recipe(out: Output, name: str, recipe: Json) -> tuple[dict[str, torch.Tensor], Json] | None:
    """What a file of the model's folder holds, if the same training wrote it."""
    if not (out.path / name).is_file():
        return None
    state, content = models.read_tensors(out.path / name)
    if changed := [key for key in recipe if content.get(key) != recipe[key]]:
        out.check_may_replace(f"{out.path} holds a model of other {' and '.join(changed)}.")
        return None
    return state, content


def _picker(paths: list[Path], seed: int) -> Callable[[int], Subject]:
    """Each example's subject. Where they do not all fit in memory, one is kept for several."""
    held = max(int(HELD_BYTES / read_subject(paths[0]).data.nbytes), 1)
    read, run = lru_cache(held)(read_subject), 1 if held >= len(paths) else EXAMPLES_IN_A_ROW
    return lambda number: read(
        paths[np.random.default_rng([seed, number // run]).integers(len(paths))]
    )


def _fit(
    model: Model,
    subject_of: Callable[[int], Subject],
    out: Path,
    state: dict[str, torch.Tensor],
    content: Json,
    progress: Progress,
) -> None:
    done, before, saved_at = content.get("done", 0), 0, 0.0
    if state:
        model.load_state_dict({name: state[name] for name in model.state_dict()})

    def draw(number: int) -> Measured:
        rng = np.random.default_rng([content["seed"], number, 1])
        return example(subject_of(number), rng, model.device)

    for stage in stages(model, draw):
        first = min(max(done - before, 0), stage.steps)
        if 0 < first < stage.steps:
            _restore(stage, state)
        for number in range(first, stage.steps):
            progress(stage.name, number, stage.steps)
            stage.step(number)
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                tensors, step = model.state_dict() | _moments(stage), before + number + 1
                models.write_tensors(out / CHECKPOINT, tensors, content | {"done": step})
                saved_at = time.monotonic()
        progress(stage.name, stage.steps, stage.steps)
        before += stage.steps


def _moments(stage: Stage) -> dict[str, torch.Tensor]:
    return {
        f"{type(optimiser).__name__}/{index}/{key}": value
        for optimiser in stage.optimisers
        for index, own in optimiser.state_dict()["state"].items()
        for key, value in own.items()
    }


def _restore(stage: Stage, state: dict[str, torch.Tensor]) -> None:
    for optimiser in stage.optimisers:
        whole = optimiser.state_dict()
        for name, value in state.items():
            if name.startswith(f"{type(optimiser).__name__}/"):
                _, index, key = name.split("/")
                whole["state"].setdefault(int(index), {})[key] = value
        optimiser.load_state_dict(whole)


def _report(trained: Trained, paths: list[Path], seed: int) -> Json:
    scores = []
    for path in paths[:8]:
        found = trained.estimate(read_subject(path), Sampling(), None, seed, with_error=False)
        if found.reference:
            images = found.image, found.zero_filled
            scores.append([psnr_db(image.values, found.reference.values) for image in images])
    means = np.mean(scores, axis=0).tolist() if scores else [None, None]
    return dict(zip(("psnr_db", "zero_filled_psnr_db"), means, strict=True))
