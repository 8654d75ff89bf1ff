import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlgames.core.statistics import differ, per_failure, student, wilson


@given(st.integers(0, 300), st.integers(0, 300))
def test_wilson_equals_scipys(wins, losses):
    if wins + losses:
        ours = wilson(wins, wins + losses)
        theirs = stats.binomtest(wins, wins + losses).proportion_ci(method="wilson")
        assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=1e-12)


@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(2, 9))
def test_student_and_welch_equal_scipys(seed, count, other_count):
    random = np.random.default_rng(seed)
    first, second = random.normal(size=count), random.normal(2, 2, other_count)
    ours = student(first)
    assert (ours.low, ours.high) == pytest.approx(
        tuple(stats.ttest_1samp(first, 0).confidence_interval())
    )
    assert differ(first, second) == (stats.ttest_ind(first, second, equal_var=False).pvalue < 0.05)


def test_one_value_has_no_interval_and_proves_no_difference():
    assert student(np.ones(1)).low is None
    assert not differ(np.ones(1), np.zeros(5))


def test_amount_per_failure_leaves_the_poisson_tails_outside():
    estimate = per_failure(1000, 4)
    assert estimate.mean == 250
    assert stats.poisson.cdf(4, 1000 / estimate.low) == pytest.approx(0.025)
    assert stats.poisson.sf(3, 1000 / estimate.high) == pytest.approx(0.025)
