import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlgames.core.statistics import differ, per_failure, student, wilson


@given(st.integers(1, 300), st.integers(1, 300))
def test_a_rate_is_1_96_standard_errors_from_each_end_of_its_interval(wins, losses):
    games = wins + losses
    rate = wilson(wins, games)
    errors = [(rate.mean - end) / (end * (1 - end) / games) ** 0.5 for end in (rate.low, rate.high)]
    assert errors == pytest.approx([1.959964, -1.959964])


def test_the_interval_of_a_rate_of_0_or_1_ends_there():
    assert (wilson(0, 20).low, wilson(20, 20).high) == (0, 1)


def test_students_interval_covers_the_true_mean_19_times_in_20():
    intervals = [student(values) for values in np.random.default_rng(0).normal(size=(1000, 3))]
    assert np.mean([each.low < 0 < each.high for each in intervals]) == pytest.approx(
        0.95, abs=0.02
    )


def test_samples_of_one_mean_and_unequal_spread_differ_1_time_in_20():
    random = np.random.default_rng(0)
    pairs = zip(random.normal(0, 1, (1000, 30)), random.normal(0, 5, (1000, 6)), strict=True)
    assert np.mean([differ(*pair) for pair in pairs]) == pytest.approx(0.05, abs=0.02)


@pytest.mark.filterwarnings("error")
def test_values_without_any_spread_are_known_exactly():
    assert (student(np.full(3, 2.0)).low, student(np.full(3, 2.0)).high) == (2, 2)
    assert differ(np.ones(3), np.zeros(3))
    assert not differ(np.ones(3), np.ones(3))


def test_one_value_has_no_interval_and_proves_no_difference():
    assert student(np.ones(1)).low is None
    assert not differ(np.ones(1), np.zeros(5))


def test_amount_per_failure_leaves_the_poisson_tails_outside():
    estimate = per_failure(1000, 4)
    assert estimate.mean == 250
    assert stats.poisson.cdf(4, 1000 / estimate.low) == pytest.approx(0.025)
    assert stats.poisson.sf(3, 1000 / estimate.high) == pytest.approx(0.025)


def test_importing_the_module_leaves_scipys_slow_statistics_unloaded():
    program = "import sys, rlgames.core.statistics; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
