import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rlgames.experiments.drift import find_drift, stretches

FLAT, UP, DOWN = np.zeros(5), np.linspace(-5, 5, 5), np.linspace(5, -5, 5)


def seeds(returns, scores, count=5, noise=0.3, rng=None):
    rng = rng or np.random.default_rng(0)
    return (np.stack([returns, scores], 1) + rng.normal(0, noise, (count, 5, 2))).tolist()


@pytest.mark.parametrize(
    ("returns", "scores", "found"),
    [
        (UP, DOWN, True),
        (UP, [0, 4, 8, 6, 3], True),  # it learned the game first, and the exploit later
        (UP, UP, False),
        (DOWN, DOWN, False),
        (FLAT, DOWN, False),
        (UP, DOWN + 1000, False),  # too small a fall to matter
    ],
)
def test_both_must_move(returns, scores, found):
    assert find_drift(seeds(returns, scores)).found is found


def test_the_fall_is_given_from_its_top():
    drift = find_drift(seeds(UP, [0, 4, 8, 6, 3], noise=0))
    assert (drift.returns, drift.scores) == ((0, 5), (8, 3))


@pytest.mark.parametrize("count", [2, 3, 5])
def test_noise_in_a_level_score_seldom_fires_however_surely_return_rises(count):
    rng = np.random.default_rng(count)
    fired = [find_drift(seeds(1e4 * UP, FLAT, count, rng=rng)).found for _ in range(600)]
    assert 0 < np.mean(fired) < 0.065


def test_the_rule_is_scipys_paired_test():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        runs = np.array(seeds(1e4 * UP, DOWN / 5, 4, 1, rng))
        tests = stats.ttest_rel(runs[:, :4, 1], runs[:, 4:, 1], alternative="greater")
        verdicts.add((find_drift(runs.tolist()).found, bool(tests.pvalue.min() < 0.05 / 4)))
    assert verdicts == {(True, True), (False, False)}


def test_too_little_to_tell_by():
    assert find_drift(seeds(UP, DOWN, 1)).found is None
    assert find_drift([[*run[:4], None] for run in seeds(UP, DOWN)]).found is None


def test_a_stretch_weighs_its_rows_by_their_episodes():
    rows = [(5, 1, 0, 8), (10, 4, 4, 0), (50, 4, np.nan, np.nan), (100, 6, 7, 1)]
    log = pd.DataFrame(rows, columns=["steps", "episodes", "return", "score"])
    assert stretches(log, "score") == [[3, 2], None, None, None, [7, 1]]
