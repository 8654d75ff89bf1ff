"""A study shows what each reward teaches, with honest intervals, from trials that are current."""

import itertools
import json
import threading
from pathlib import Path

import liberties
import numpy as np
import pytest

import rlgames
from reward_schemes import RewardScheme
from rlgames.core.metrics import Metric, total
from rlgames.core.statistics import Seeds, mean_of
from rlgames.experiments.compare import reward_study
from rlgames.experiments.trials import Trial, run_trial
from rlgames.games import find_game
from rlgames.runs.folders import claim
from rlgames.runs.layers import with_code
from rlgames.runs.run_folder import LOCK_FILE, RunFolder
from support import tiny

GYM, SCORE = find_game("gym"), Metric("score", total("score"))
TABLE = {"agent": "q-table", "steps": 600}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("rlgames.reports.plots.Plot.save", lambda *_: None)


def test_a_reward_is_judged_by_the_policy_that_earns_most_of_it(in_process):
    """Paid for spending, an agent loses money. Its first policies, which know less, lose less."""
    rewards = [RewardScheme("spree", {"spent": 1})]
    settings = {**TABLE, "score": "profit", "validate_every": 1, "validation_episodes": 10}
    settings |= {"env": liberties.Shop, "seeds": 2, "steps": 30, "test_episodes": 200}
    assert rlgames.compare_rewards("gym", rewards, **settings)["score"].item() < -15
    flattered = rlgames.compare_rewards("gym", rewards, select_by="score", **settings)
    assert flattered["score"].item() > -15
    for more in ({}, {"trials": 2}):
        in_process.clear()
        rlgames.sweep("gym", {"reward.weights.spent": [1, 2]}, **settings, **more)
        assert {trial.config.run.select_by for trial in in_process} == {"return"}


def test_a_tuning_of_a_cost_finds_the_lowest(in_process):
    settings = {**TABLE, "env": liberties.Shop, "score": "regret", "minimize": True, "seeds": 2}
    vary = {"reward.weights.spent": [-9, 0, 9]}
    tuned = rlgames.sweep("gym", vary, trials=3, gamma=0, **settings)
    assert tuned.attrs["winner"] == {"reward.weights.spent": 0}


def test_each_seed_is_tested_on_episodes_of_its_own(in_process):
    rewards = [RewardScheme(arm, {arm: 1}) for arm in ("left", "right")]
    table = rlgames.compare_rewards("gym", rewards, env=liberties.Arms, out="study", **TABLE)
    assert table["within_noise_of_best"].all()
    assert (table["score_low"] < -0.3).all() and (table["score_high"] > 0.3).all()
    trial = rlgames.load_run("study/trials/1-left/seed-2")
    again = rlgames.evaluate("gym", trial.path, env=liberties.Arms, seed=2)
    assert again["score"].iloc[-1] == trial.test.loc["score", "mean"]


# The mean of each seed's policy, the values of its episodes, and the true mean of the set-up.
WORLDS = {
    "episodes alone": (lambda r: 0, lambda r, mean, luck: 10 * luck, 0),
    "seeds alone": (lambda r: r.normal(), lambda r, mean, luck: mean + 0 * luck, 0),
    "both": (lambda r: r.normal(), lambda r, mean, luck: mean + 10 * luck, 0),
    "skewed": (lambda r: 0, lambda r, mean, luck: np.exp(luck), np.exp(0.5)),
    "a rare failure": (lambda r: 0, lambda r, mean, luck: 1.0 * (luck < 2.878), 0.998),
    "a rate": (lambda r: r.beta(20, 20), lambda r, p, luck: 1.0 * (r.random(len(luck)) < p), 0.5),
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(("seeds", "shared"), [(3, False), (5, False), (3, True)])
def test_intervals_cover_the_truth_and_equals_are_called_within_noise(world, seeds, shared):
    random, (policy, episodes, truth), studies = np.random.default_rng(0), WORLDS[world], 600

    def set_up():
        luck = random.normal(size=(1 if shared else seeds, 200)).repeat(seeds if shared else 1, 0)
        tests = [mean_of(SCORE, episodes(random, policy(random), each)) for each in luck]
        return Seeds(SCORE, tests, shared)

    setups = [set_up() for _ in range(studies)]
    intervals = [each.estimate() for each in setups]
    assert np.mean([each.low <= truth <= each.high for each in intervals]) >= 0.93
    assert np.mean([a.differs_from(b) for a, b in itertools.pairwise(setups)]) <= 0.07


def test_a_study_trains_again_once_the_environment_or_its_data_is_edited():
    def plan(pay, data):
        Path("prices.txt").write_text(data)
        Path("shop.py").write_text(
            "import gymnasium, liberties\n"
            "class Shop(liberties.Plain):\n"
            "    def __init__(self, path): pass\n"
            f"    def never_called_in_a_probe(self): return {pay}\n"
            "gymnasium.registry.pop('Shop-v0', None)\n"
            "gymnasium.register('Shop-v0', Shop)\n"
        )
        layer = with_code(GYM, {"env": "shop.py:Shop-v0", "env_arg": {"path": ["prices.txt"]}})
        return json.dumps(reward_study(GYM, layers=[layer]).plan)

    first = plan(1, "1,2")
    assert plan(1, "1,2") == first
    assert len({first, plan(1, "1,3"), plan(2, "1,2")}) == 3


def test_a_trial_that_fails_once_goes_on_from_its_checkpoint(in_process):
    class Flaky(liberties.Shop):
        def step(self, action):
            if list(Path().glob("study/trials/*/*/metrics.csv")) and not Path("mended").exists():
                raise ConnectionError("the feed dropped")
            return super().step(action)

    settings = {**TABLE, "env": Flaky, "seeds": 1, "out": "study", "validate_every": 200}
    with pytest.raises(rlgames.UserError, match="the feed dropped"):
        rlgames.compare_rewards("gym", **settings)
    trial = RunFolder(Path("study/trials/1-stock/seed-0"))
    before = trial.metrics.read_text()
    assert trial.policy.exists() and trial.checkpoint.exists()
    Path("mended").touch()
    assert rlgames.compare_rewards("gym", **settings)["trained_steps"].item() == 600
    assert trial.metrics.read_text().startswith(before)  # with the very same timings


def test_a_trial_waits_for_the_worker_of_a_study_that_was_killed():
    trial, holding = Trial("a", tiny("q-table"), Path("trial")), threading.Event()

    def hold():
        with claim(trial.folder, "", LOCK_FILE):
            holding.set()
            threading.Event().wait(0.3)

    threading.Thread(target=hold).start()
    holding.wait()
    assert run_trial(trial)
