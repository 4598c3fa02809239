import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.conformal.cohorts import Cohort
from ConformalBoundsLib.conformal.intervals import (
    METHODS,
    Interval,
    interval,
    intervals,
    patients_needed,
)
from ConformalBoundsLib.conformal.ranks import rank
from ConformalBoundsLib.conformal.retrieval import retrieve
from ConformalBoundsLib.errors import UserError

seeds = st.integers(0, 2**32)
methods = st.sampled_from(list(METHODS))


def patients(rng, count):
    """Truths, and two to six biased, heavy-tailed samples of each."""
    truths = rng.normal(2000, 400, count)
    centres = truths - 50 + 20 * rng.standard_t(1.5, count)
    return truths, [centre + 8 * rng.standard_t(2, rng.integers(2, 7)) for centre in centres]


@given(st.integers(1, 500), st.integers(1, 50))
def test_rank_agrees_with_integer_arithmetic(n, percent):
    assert rank(n, percent / 100) == -((n + 1) * (percent - 100) // 100)


@pytest.mark.parametrize("method", METHODS)
def test_coverage_is_at_least_one_minus_alpha(method):
    # At n = 9 and α = 0.2 a rank one too low covers 70% or less, far outside the margin.
    rng, trials, covered = np.random.default_rng(1), 1200, 0
    for _ in range(trials):
        truths, samples = patients(rng, 10)
        covered += truths[0] in interval(Cohort(truths[1:], samples[1:]), samples[0], 0.2, method)
    assert 0.8 - 3 * math.sqrt(0.16 / trials) <= covered / trials < 0.95


@given(seeds, methods, st.sampled_from([0.05, 0.1, 0.25, 0.42, 0.5]), st.integers(0, 2))
def test_the_number_of_patients_needed_is_the_first_that_gives_a_bound(
    seed, method, alpha, removed
):
    count = patients_needed(alpha, method, removed) - removed
    truths, samples = patients(np.random.default_rng(seed), count)
    enough = interval(Cohort(truths, samples, removed), [1.0], alpha, method)
    too_few = interval(Cohort(truths[1:], samples[1:], removed), [1.0], alpha, method)
    assert enough.status != "unbounded"
    assert too_few.status == "unbounded"


@given(seeds, methods)
def test_removing_a_patient_never_narrows_the_interval(seed, method):
    truths, samples = patients(np.random.default_rng(seed), 25)
    whole = interval(Cohort(truths, samples), [5, 9], 0.2, method)
    without = interval(Cohort(truths[1:], samples[1:], removed=1), [5, 9], 0.2, method)
    assert without.lower <= whole.lower + 1e-9
    assert without.upper >= whole.upper - 1e-9


@given(seeds, st.integers(4, 12))
def test_shifted_contains_the_full_conformal_set(seed, n):
    truths, samples = patients(np.random.default_rng(seed), n + 1)
    found = interval(Cohort(truths[:n], samples[:n]), samples[n], 0.25, "shifted")
    low, high = np.array([np.quantile(s, [0.125, 0.875]) for s in samples]).T
    for candidate in (low[n] + high[n]) / 2 + np.linspace(-300, 300, 201):
        residuals = np.append(truths[:n], candidate) - (low + high) / 2
        scores = np.abs(residuals - np.median(residuals)) - (high - low) / 2
        if scores[n] <= np.sort(scores[:n])[math.ceil((n + 1) * 0.75) - 1]:
            assert found.lower - 1e-9 <= candidate <= found.upper + 1e-9


def test_lower_is_the_mirror_of_upper():
    truths, samples = patients(np.random.default_rng(2), 12)
    lower = interval(Cohort(truths, samples), [1, 4], 0.1, "lower")
    upper = interval(Cohort(-truths, [-s for s in samples]), [-1, -4], 0.1, "upper")
    assert (lower.lower, lower.upper) == (pytest.approx(-upper.upper), math.inf)


def test_crossed_ends_are_empty_and_stay_crossed():
    found = interval(Cohort(np.zeros(3), [[-4, 4]] * 3), [10, 10], 0.5)
    assert (found.lower, found.upper, found.status) == (12, 8, "empty")
    assert retrieve({1: 10.0}, found).outliers == [1]


@pytest.mark.parametrize("alpha", [0, -0.1, 0.9, 10, math.nan])
def test_an_alpha_that_is_no_miss_rate_is_refused(alpha):
    with pytest.raises(UserError, match="coverage"):
        interval(Cohort(np.zeros(3), [[0]] * 3), [0], alpha)


def test_retrieval_takes_the_lowest_number_on_a_tie_and_closed_ends():
    found = retrieve({7: 9.0, 3: 11.0, 5: 20.0}, Interval(10, 20))
    assert (found.lower_sample, found.upper_sample) == (3, 5)
    assert (found.lower_error_percent, found.upper_error_percent) == (10, 0)
    assert (found.inliers, found.outliers) == ([3, 5], [7])


def test_an_infinite_end_has_no_sample_and_no_error():
    found = retrieve({1: 3.0, 2: 6.0}, Interval(-math.inf, 5))
    assert (found.lower_sample, found.upper_sample, found.upper_error_percent) == (None, 2, None)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("patients", "removed"), [(2, 0), (4, 1), (5, 0), (20, 0), (31, 2)])
def test_leaving_everyone_out_at_once_is_leaving_each_out_in_turn(method, patients, removed):
    rng = np.random.default_rng(patients)
    cohort = Cohort(rng.integers(0, 9, patients) / 2, rng.integers(0, 4, (patients, 3)), removed)
    order = rng.permutation(patients)
    found = intervals(replace(cohort, left_out=order), cohort.subset(order), 0.25, method)
    for place, lower, upper in zip(order, *found, strict=True):
        others = cohort.subset(order[order != place])
        assert Interval(lower, upper) == interval(others, cohort.samples[place], 0.25, method)
