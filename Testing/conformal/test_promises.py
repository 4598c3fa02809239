"""The stronger promises, by simulation. Each check is shown to fail with a rank one too low."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.conformal import ranks
from ConformalBoundsLib.conformal.cohorts import Cohort, jointly
from ConformalBoundsLib.conformal.intervals import interval, intervals, patients_needed
from ConformalBoundsLib.errors import UserError

TRIALS = 600


@pytest.fixture(params=[0, 1], ids=["right rank", "one too low"])
def is_right(request, monkeypatch):
    rank = ranks.rank
    monkeypatch.setattr(ranks, "rank", lambda *a: rank(*a) - request.param)
    return request.param == 0


def keeps(promise, shares):
    return np.mean(shares) >= promise - 3 * np.std(shares) / math.sqrt(len(shares))


@pytest.mark.parametrize(("method", "n"), [("symmetric", 11), ("upper", 11), ("asymmetric", 29)])
def test_with_confidence_that_share_of_cohorts_truly_covers(method, n, is_right):
    rng, good = np.random.default_rng(0), []
    for _ in range(TRIALS):
        # Truths are uniform on (−1, 1) and every sample is 0, so an interval's coverage is exact.
        found = interval(Cohort(rng.uniform(-1, 1, n), np.zeros((n, 2))), [0, 0], 0.2, method, 0.9)
        good.append((min(found.upper, 1) - max(found.lower, -1)) / 2 >= 0.8)
    assert keeps(0.9, good) == is_right


@pytest.mark.parametrize("method", ["symmetric", "lower"])
def test_joint_intervals_cover_every_metric_at_once(method, is_right):
    rng, shares = np.random.default_rng(1), []
    scales = {"volume": 50, "dose": 0.5, "share": 4}
    for _ in range(TRIALS // 4):
        everyone = {
            name: Cohort(size * rng.standard_t(3, 109), size * rng.normal(size=(109, 3)))
            for name, size in zip(scales, (40, 0.6, 3), strict=True)
        }
        covered = np.ones(100, bool)
        for cohort in jointly(everyone, scales).values():
            cases = cohort.subset(np.arange(9, 109))
            lower, upper = intervals(cohort.subset(np.arange(9)), cases, 0.2, method)
            covered &= (lower <= cases.truths) & (cases.truths <= upper)
        shares.append(covered.mean())
    assert keeps(0.8, shares) == is_right
    assert np.mean(shares) < 0.85


@given(st.integers(1, 60), st.integers(1, 50), st.integers(50, 99))
def test_the_beta_rank_agrees_with_exact_binomial_sums(n, alpha_percent, confidence_percent):
    miss = Fraction(alpha_percent, 100)
    terms = [math.comb(n, j) * (1 - miss) ** j * miss ** (n - j) for j in range(n + 1)]
    expected = next(
        k for k in range(n + 2) if sum(terms[k:]) <= 1 - Fraction(confidence_percent, 100)
    )
    assert ranks.rank(n, alpha_percent / 100, confidence_percent / 100) == expected


def test_the_patients_needed_with_confidence_follow_from_the_largest_score():
    assert patients_needed(0.1, "symmetric", confidence=0.9) == math.ceil(math.log(0.1, 0.9)) == 22
    assert patients_needed(0.1, "asymmetric", confidence=0.9) == math.ceil(math.log(0.05, 0.95))


def test_shifted_makes_neither_promise():
    cohort = Cohort(np.zeros(3), np.zeros((3, 1)))
    with pytest.raises(UserError, match="shifted"):
        interval(cohort, [0], 0.25, "shifted", 0.9)
    with pytest.raises(UserError, match="shifted"):
        interval(jointly({"a": cohort, "b": cohort}, {"a": 1, "b": 1})["a"], [0], 0.25, "shifted")
