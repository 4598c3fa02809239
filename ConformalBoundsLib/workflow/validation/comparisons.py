"""The paper's comparisons of metric-guided with pixel-wise bounds."""

import numpy as np
import scipy

from ConformalBoundsLib.conformal.retrieval import retrieve
from ConformalBoundsLib.metrics.names import parse_metric
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.validation.baseline import SORTED
from ConformalBoundsLib.workflow.validation.summaries import MAIN, Rows, finite
from ConformalBoundsLib.workflow.validation.trials import Trial
from ConformalBoundsLib.workflow.validation.validate import Validation


def retrieved(trial: Trial) -> Array | None:
    """The numbers of the samples nearest each patient's ends, shape (2, patients), if finite."""
    found = [
        retrieve(dict(enumerate(np.asarray(values), start=1)), ends)
        for values, ends in zip(trial.cases.samples, trial.intervals, strict=True)
    ]
    numbers = [[one.lower_sample for one in found], [one.upper_sample for one in found]]
    return None if None in numbers[0] + numbers[1] else np.array(numbers)


def _organs(found: Validation, metric: str) -> list[str]:
    """The volumes that were tested on the same patients as this metric."""
    return [
        m
        for m, trials in found.trials.items()
        if SORTED in trials
        and parse_metric(m).quantity == "Volume"
        and found.patients[m] == found.patients[metric]
    ]


def organ_volumes(found: Validation) -> Rows:
    """Paired t-tests of each organ's volume, in the retrieved sample and the pixel-wise volume."""
    rows = []
    for metric, trials in found.trials.items():
        numbers = retrieved(trials[MAIN])
        if found.baseline is None or numbers is None:
            continue
        for organ in _organs(found, metric):
            samples = found.trials[organ][MAIN].cases.samples
            for end, own, other in zip(
                ("lower", "upper"),
                numbers,
                found.baseline.ends(organ)[:, found.patients[organ]],
                strict=True,
            ):
                gaps = (
                    np.array([np.asarray(v)[n - 1] for v, n in zip(samples, own, strict=True)])
                    - other
                )
                gaps = gaps[np.isfinite(gaps)]
                if len(gaps) > 1 and np.ptp(gaps) > 0:
                    rows.append(
                        {
                            "metric": metric,
                            "end": end,
                            "organ": organ,
                            "difference": float(gaps.mean()),
                        }
                        | {"p": finite(scipy.stats.ttest_1samp(gaps, 0).pvalue)}
                    )
    return rows


def length_correlations(found: Validation) -> Rows:
    """How much of the variance of a metric's lengths the pixel-wise lengths explain."""
    rows = []
    for metric, trials in found.trials.items():
        for other in dict.fromkeys([metric, *_organs(found, metric)]) if SORTED in trials else ():
            pair = trials[MAIN].lengths, found.trials[other][SORTED].lengths
            if np.isfinite(pair).all() and np.ptp(pair, axis=1).all():
                r_squared = float(np.corrcoef(pair)[0, 1] ** 2)
                rows.append(
                    {"metric": metric, "pixel_wise_length_of": other, "r_squared": r_squared}
                )
    return rows
