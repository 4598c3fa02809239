import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ConformalBoundsLib.conformal import risk

GAMMA, DELTA, UNITS, TRIALS = 0.05, 0.1, 1000, 300


def violation_rate(bound):
    """A unit's loss is u·e^(−λ/2) for a uniform u, so the true risk is half that exponential."""
    rng, curve, violations = np.random.default_rng(0), np.exp(-np.linspace(4.3, 5.2, 91) / 2), 0
    for _ in range(TRIALS):
        index = risk.smallest_safe(np.outer(rng.random(UNITS), curve), GAMMA, DELTA, bound)
        violations += index is not None and curve[index] / 2 > GAMMA
    return violations / TRIALS


@pytest.mark.parametrize(("bound", "is_valid"), [("wsr", True), ("hb", True), ("mean", False)])
def test_a_bound_breaks_its_promise_rarely_and_the_plain_mean_often(bound, is_valid, monkeypatch):
    monkeypatch.setitem(risk.BOUNDS, "mean", lambda losses, level, _: losses.mean(axis=0) < level)
    assert (violation_rate(bound) <= DELTA + 3 * math.sqrt(0.09 / TRIALS)) == is_valid


@given(st.lists(st.floats(0, 0.5), min_size=5, max_size=40))
def test_the_bound_is_where_the_capital_first_passes_one_over_delta(losses):
    def richest(level):
        total, squares, capital, best = 0.5, 0.25, 1, 0
        for i, loss in enumerate(losses, start=1):
            capital *= 1 - min(1, math.sqrt(2 * math.log(10) / (len(losses) * squares / i))) * (
                loss - level
            )
            total += loss
            squares += (loss - total / (i + 1)) ** 2
            best = max(best, capital)
        return best

    found = risk.upper_bound(np.array(losses), DELTA)
    assert richest(found - 1e-6) < 10 and (found == 1 or richest(found + 1e-6) > 10)


def test_hoeffding_bentkus_on_zeros_is_the_chance_of_seeing_none():
    assert risk.upper_bound(np.zeros(50), DELTA, "hb") == pytest.approx(1 - DELTA ** (1 / 50))
