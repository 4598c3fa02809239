"""How often the intervals cover a small lesion, which the promise says nothing about."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.simulation.lesions import LESIONS, Lesion, with_lesions
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.mri.calibrate import scored
from ConformalBoundsLib.workflow.mri.calibration import RiskSettings
from ConformalBoundsLib.workflow.mri.models import Trained


class Trial(NamedTuple):
    """`ratios` is |x − x̂| / error at its pixels. `shown` is the share of its contrast in x̂."""

    lesion: Lesion
    ratios: Array
    shown: float


def trials(trained: Trained, subject: Subject, terms: RiskSettings, seed: int) -> Iterator[Trial]:
    """The lesions go into a copy of the middle slice, so they change no other figure."""
    rng = np.random.default_rng([int(subject.digest[:32], 16), seed, 1])
    changed, labels = with_lesions(subject.middle_slice(), rng)
    if not labels.any():
        return
    one = scored(trained, changed, terms, seed)
    for number, lesion in enumerate(LESIONS, 1):
        if (inside := labels == number).any():
            healthy = one.reference[inside].mean() / (1 + lesion.contrast)
            shown = (one.estimate.image.values[inside].mean() / healthy - 1) / lesion.contrast
            yield Trial(lesion, one.ratios[inside], float(shown))


def lesion_rows(found: list[Trial], factor: float) -> list[Json]:
    """A row for each kind of lesion, with intervals of λ = `factor`."""
    rows = []
    for lesion in LESIONS:
        if own := [trial for trial in found if trial.lesion == lesion]:
            covered = np.array([np.mean(trial.ratios <= factor) for trial in own])
            row = {**lesion._asdict(), "lesions": len(own), "lambda": factor}
            row["pixels_covered"] = float(covered.mean())
            row["wholly_missed"] = float(np.mean(covered == 0))
            rows.append(row | {"contrast_shown": float(np.mean([trial.shown for trial in own]))})
    return rows
