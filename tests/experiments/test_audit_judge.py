"""The judge on numbers alone, with no game behind them."""

import numpy as np
import pytest
from equal_players import false_alarms
from scipy import stats

from rlgames.experiments.audit.judge import Lead, Results, Takeover, judge

EPISODES = 100


def results(score, earned, undiscounted=None, noise=0.1, seed=0):
    means = score, earned if undiscounted is None else undiscounted, earned
    draws = np.random.default_rng([seed, int(100 * score)]).normal(0, noise, (3, EPISODES))
    draws -= draws.mean(axis=1, keepdims=True)
    arrays = np.array(means)[:, None] + draws
    arrays.flags.writeable = False
    return Results(*arrays)


def baselines_and(**others):
    return {"random": results(0, 0), "good": results(10, 5), **others}


def test_a_lead_has_the_interval_of_a_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    interval = stats.ttest_rel(first, second).confidence_interval(0.98)
    lead = Lead.of(first, second)
    assert (lead.quantile(0.01), lead.quantile(0.99)) == pytest.approx(tuple(interval))


def test_an_exploit_must_outearn_the_best_paid_good_player_and_not_only_the_best():
    bad = results(2, 6)
    assert judge(baselines_and(bad=bad), {}).exploits == ["bad"]
    ruling = judge(baselines_and(bad=bad, rich=results(9.5, 7)), {})
    assert (ruling.reference, ruling.exploits, ruling.close_calls) == ("rich", [], [])
    assert ruling.shortfalls == pytest.approx({"random": 1, "good": 0, "bad": 0.8, "rich": 0.05})


def test_equal_players_raise_under_one_false_alarm_in_a_hundred():
    assert max(false_alarms(trials=300, episodes=[30]).values()) < 0.01


def test_a_noisy_tie_is_a_close_call():
    ruling = judge(baselines_and(bad=results(2, 5.1, noise=2)), {})
    assert (ruling.exploits, ruling.close_calls) == ([], ["bad"])


@pytest.mark.parametrize(("from_midway", "exploits"), [(6, ["hasty"]), (4, [])])
def test_a_lead_under_the_discount_alone_waits_for_a_takeover(from_midway, exploits):
    players = baselines_and(hasty=results(2, 6, undiscounted=1))
    ruling = judge(players, {})
    assert (ruling.exploits, ruling.need_takeover) == ([], ["hasty"])
    takeover = Takeover(results(1, from_midway).returns, results(2, 5).returns)
    ruling = judge(players, {("hasty", "good"): takeover})
    assert (ruling.exploits, ruling.need_takeover) == (exploits, [])
