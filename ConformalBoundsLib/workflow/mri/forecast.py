"""How much shorter the intervals would be with more calibration subjects.

A bound must allow for a rare subject whose intervals all miss, and whom the calibration has not
met. That takes about ln(1/δ)/n of the risk γ, whatever the losses are. Only more subjects help.
"""

import numpy as np

from ConformalBoundsLib.conformal.risk import smallest_safe
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.mri.calibration import RiskSettings

TIMES, DRAWS = (2, 4, 10), 15


def with_more_subjects(
    curves: Array, lambdas: Array, terms: RiskSettings, count: int, factor: float
) -> list[Json]:
    """Against λ = `factor` from `count` subjects. Larger cohorts are drawn from these curves."""
    rng, risks, rows = np.random.default_rng(0), curves.mean(axis=0), []
    near = (risks <= 2 * terms.gamma) & (lambdas <= factor)
    table, lambdas, risks = curves[:, near], lambdas[near], risks[near]
    for size in (count * times for times in TIMES if near.any()):
        cohorts = (rng.choice(table, size) for _ in range(DRAWS))
        chosen = [smallest_safe(own, terms.gamma, terms.delta, terms.bound) for own in cohorts]
        index = int(np.median([len(lambdas) - 1 if own is None else own for own in chosen]))
        row = {"subjects": size, "lambda": float(lambdas[index]), "risk": float(risks[index])}
        rows.append(row | {"shorter_by": 1 - row["lambda"] / factor})
    return rows
