"""`mri validate`: the risk over random splits. Losses are found once, so a split is arithmetic."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ConformalBoundsLib.conformal.risk import (
    LAMBDAS,
    check_risk,
    loss_curve,
    smallest_safe,
    units_needed,
)
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.kspace.subjects import subject_files
from ConformalBoundsLib.mri.quality import blurred_residual, psnr_db
from ConformalBoundsLib.progress import Progress, silent
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.mri.calibrate import Scored, scored_subjects
from ConformalBoundsLib.workflow.mri.calibration import RiskSettings
from ConformalBoundsLib.workflow.mri.forecast import with_more_subjects
from ConformalBoundsLib.workflow.mri.lesions import Trial, lesion_rows, trials
from ConformalBoundsLib.workflow.mri.models import Trained

SPLITS = 2000
GAMMAS = (0.05, 0.1)
CALIBRATING = {"subject": 60 / 85, "slice": 1 / 2}
MOST_SLICES = 1000  # to calibrate on, as in the paper
WIDTHS = np.geomspace(5e-4, 5, 1000)  # constant half-widths, as shares of the subject's mean signal
EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class Splits:
    """The risk of the units that were left over, in each split that found a λ."""

    unit: str
    gamma: float
    calibrating: int
    lambdas: Array
    risks: Array

    def as_json(self) -> Json:
        found = len(self.risks) > 0
        return {
            "unit": self.unit,
            "gamma": self.gamma,
            "calibrating": self.calibrating,
            "refused": SPLITS - len(self.risks),
            "violation_rate": float(np.mean(self.risks > self.gamma)) if found else None,
            "mean_risk": float(self.risks.mean()) if found else None,
            "median_lambda": float(np.median(self.lambdas)) if found else None,
            "guarantee": self.unit == "subject",
        }


@dataclass
class MriValidation:
    """`subjects` has a row of scores for each, and `widths` a row for each risk.

    `lesions` and `more_subjects` are for the γ that was asked for, or the nearest that has a λ.
    """

    terms: RiskSettings
    subjects: list[Json] = field(default_factory=list)
    examples: list[Scored] = field(default_factory=list)
    splits: list[Splits] = field(default_factory=list)
    widths: list[Json] = field(default_factory=list)
    lesions: list[Json] = field(default_factory=list)
    more_subjects: list[Json] = field(default_factory=list)

    def mean(self, key: str) -> float:
        return float(np.mean([row[key] for row in self.subjects]))


def validate(
    trained: Trained, folder: Path, terms: RiskSettings, seed: int = 0, progress: Progress = silent
) -> MriValidation:
    """Both of the paper's γ are tried beside the one that is asked for."""
    check_risk(terms.gamma, terms.delta)
    replace(terms, gamma=max(terms.gamma, *GAMMAS)).check_count(len(subject_files(folder)) - 1)
    found, gammas = MriValidation(terms), sorted({*GAMMAS, terms.gamma})
    curves: dict[str, list[Array]] = {"subject": [], "slice": [], "constant": []}
    lesions: list[Trial] = []
    for one in scored_subjects(trained, folder, terms, seed, progress):
        image = one.estimate.image.values
        curves["subject"].append(loss_curve(one.ratios[one.region]))
        slices = zip(one.ratios.T, one.region.T, strict=True)
        curves["slice"] += [loss_curve(ratios[region]) for ratios, region in slices if region.any()]
        over_signal = np.abs(image - one.reference)[one.region] / image[one.region].mean()
        curves["constant"].append(loss_curve(over_signal, WIDTHS))
        found.subjects.append(_scores(one))
        lesions += trials(trained, one.subject, terms, seed)
        found.examples = [*found.examples, one][:EXAMPLES]
    rng = np.random.default_rng(seed)
    for unit in CALIBRATING:
        table = np.array(curves[unit])
        found.splits += [run_splits(unit, table, replace(terms, gamma=g), rng) for g in gammas]
    for gamma in gammas:
        factor = float(np.interp(-gamma, -np.mean(curves["subject"], axis=0), LAMBDAS))
        constant = float(np.interp(-gamma, -np.mean(curves["constant"], axis=0), WIDTHS))
        own = factor * found.mean("error_over_signal")
        widths = {"width_over_signal": 2 * own, "constant_width_over_signal": 2 * constant}
        found.widths.append({"risk": gamma, **widths, "shorter_by": 1 - own / constant})
    usable = [own for own in found.splits if own.unit == "subject" and len(own.lambdas)]
    if own_splits := min(usable, key=lambda own: abs(own.gamma - terms.gamma), default=None):
        factor, at = float(np.median(own_splits.lambdas)), replace(terms, gamma=own_splits.gamma)
        table, count = np.array(curves["subject"]), own_splits.calibrating
        found.more_subjects = with_more_subjects(table, LAMBDAS, at, count, factor)
        found.lesions = lesion_rows(lesions, factor)
    return found


def _scores(one: Scored) -> Json:
    image, error = one.estimate.image.values, one.error[one.region]
    residual = blurred_residual(image, one.reference)[one.region]
    return {
        "simulated": one.subject.is_simulated,
        "psnr_db": psnr_db(image, one.reference),
        "zero_filled_psnr_db": psnr_db(one.estimate.zero_filled.values, one.reference),
        "correlation": float(np.corrcoef(error, residual)[0, 1]),
        "error_over_signal": float(error.mean() / image[one.region].mean()),
    }


def run_splits(unit: str, curves: Array, terms: RiskSettings, rng: np.random.Generator) -> Splits:
    count, needed = len(curves), units_needed(terms.gamma, terms.delta, terms.bound)
    size = min(max(min(round(count * CALIBRATING[unit]), MOST_SLICES), needed), count - 1)

    def chosen(table: Array, order: Array) -> int | None:
        return smallest_safe(table[order[:size]], terms.gamma, terms.delta, terms.bound)

    # Every λ is tried where a few trial splits land, and one in 25 elsewhere.
    trials = [chosen(curves, rng.permutation(count)) for _ in range(20)]
    landed, columns = [t for t in trials if t is not None] or [0], np.arange(len(LAMBDAS))
    reach = 3 + np.ptp(landed) // 2
    kept = (columns <= max(landed) + reach) | (columns % 25 == 1)
    kept &= columns >= min(landed) - reach
    table, outcomes = curves[:, kept].astype(np.float32), []
    for _ in range(SPLITS):
        order = rng.permutation(count)
        if (index := chosen(table, order)) is not None:
            outcomes.append((LAMBDAS[kept][index], table[order[size:], index].mean()))
    return Splits(unit, terms.gamma, size, *np.array(outcomes).reshape(-1, 2).T)
