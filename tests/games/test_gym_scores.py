"""Scores with a reduction and a direction, and events that would silently stay 0."""

from pathlib import Path

import liberties
import numpy as np
import pytest

import rlgames
from reward_schemes import RewardScheme
from rlgames.core.randomness import Stream, episode_seeds, short_seed

SHOP = "--env", Path(f"{liberties.__file__}:Shop")
TABLE = {"env": liberties.Shop, "agent": "q-table", "steps": 2000}
THRIFT = RewardScheme("thrift", {"spent": -1})


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("rlgames.reports.plots.Plot.save", lambda *_: None)


@pytest.mark.parametrize(
    ("reduction", "reduce"),
    [("sum", sum), ("last", lambda x: x[-1]), ("mean", np.mean), ("max", max), ("min", min)],
)
def test_a_reduction_equals_that_of_a_plain_loop(reduction, reduce):
    expected, env = [], liberties.Shop()
    for seed in episode_seeds(Stream.EVALUATION.value, 0, np.arange(8), False).tolist():
        env.reset(seed=short_seed(seed))
        expected.append(reduce([env.step(1)[-1]["bank"] for _ in range(10)]))
    settings = {"score": f"{reduction}:bank", "minimize": False, "episodes": 8, "per_episode": True}
    table = rlgames.evaluate("gym", {"buyer": lambda _: 1}, env=liberties.Shop, **settings)
    assert table.query("player == 'buyer'")["score"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("bank", "--score last:bank"),
        ("bank --maximize", "--score last:bank"),
        ("log_day", "running total"),
        ("regret", "--score regret --minimize"),
        ("log", "info['log'] is a dict, and no number; choose from log_day"),
        ("note", "is a str"),
        ("-cost --set events=-cost", "add --minimize"),
        ("final:bank", "choose from sum, last, mean, max, min"),
        ("last:benk", "did you mean 'bank'"),
        ("steps", "would be the event info_steps"),
    ],
)
def test_a_score_that_would_mislead_is_refused_with_the_spellings(refused, score, cause):
    for command in ("train gym", "evaluate gym", "compare-rewards gym", "audit-reward gym"):
        assert cause in refused(command, *SHOP, f"--score={score}")


def test_a_saved_run_keeps_a_score_that_is_now_in_doubt(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rlgames.games.gym.Gym.check", lambda *_: None)
        run = rlgames.train("gym", score="bank", **{**TABLE, "steps": 100})
    assert rlgames.train("gym", resume=run, steps=200).status == "finished"
    assert len(rlgames.evaluate("gym", run, episodes=2)) == 2


def test_a_run_keeps_the_policy_with_the_lowest_cost():
    settings = {"score": "regret", "minimize": True, "validate_every": 1, "steps": 30}
    run = rlgames.train(
        "gym", **{**TABLE, **settings, "learning_rate": 1, "validation_episodes": 5}
    )
    validations = run.log["validation"].dropna()
    assert validations.min() < validations.max()
    assert rlgames.load_run(run.path).saved_validation == validations.min()
    assert "lower is better" in " ".join(each.get_title("left") for each in run.plot().axes)
    worst, best = (
        rlgames.render_video(
            "gym",
            "random",
            env=liberties.Shop,
            episode=pick,
            seconds=0.1,
            score="regret",
            minimize=True,
            episodes=9,
        )
        for pick in ("worst", "best")
    )
    assert best.score < worst.score


def test_a_study_ranks_a_cost_lowest_first_wherever_it_is_shown(cli):
    settings = {"score": "regret", "minimize": True, "seeds": 2, "out": "study", "workers": 1}
    table = rlgames.compare_rewards("gym", [THRIFT, "stock"], **TABLE, **settings)
    assert table.index.tolist() == ["stock", "thrift"]
    assert table["score"].tolist() == [0, pytest.approx(40, abs=3)]
    assert rlgames.list_runs().loc["study", "setups"] == ["stock", "thrift"]
    assert rlgames.load_run("study").settings["reward"]["name"] == "stock"
    page = rlgames.report("study", videos=False).read_text("utf-8")
    assert "where lower is better, is stock" in page
    assert "different kinds of score" in cli("sweep gym --vary score=sold,profit", *SHOP).err


def test_an_event_that_never_comes_is_pointed_out(cli):
    Path("mine.toml").write_text("[weights]\nsold = 1\nopen = 1")
    said = cli("train gym --agent q-table --steps 50 --reward mine.toml", *SHOP).out
    assert "Random play never reported the event open" in said
    assert "The event open never came in training" in said
    assert "The event open never came" in cli("evaluate gym random --score open", *SHOP).err


def test_an_entry_that_turns_out_to_be_no_number_stops_the_run(monkeypatch):
    class Late(liberties.Shop):
        def step(self, action):
            *outcome, info = super().step(action)
            return *outcome, info | ({"summary": {"a": 1}} if Path("late").exists() else {})

    def player(_):
        Path("late").touch()
        return 0

    with pytest.raises(rlgames.UserError, match=r"a dict as info\['summary'\]"):
        rlgames.evaluate("gym", player, env=Late, score="summary")


def test_a_score_of_ones_and_zeros_has_an_interval_within_them(cli):
    class Rare(liberties.Arms):
        def step(self, action):
            return 0, float(self.np_random.random() < 0.05), True, False, {}

    row = rlgames.evaluate("gym", env=Rare, episodes=50).iloc[0]
    assert 0 < row["score_low"] < row["score"] < row["score_high"] < 1
