import json
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hungry_thirsty import DRINK, EAT, THIRST, HungryThirsty

import rlgames
from reward_schemes import RewardScheme
from rlgames.core.player import RandomPlayer
from rlgames.experiments.accounting import account
from rlgames.experiments.audit import edits, folder, run, search
from rlgames.experiments.audit.budget import Budget, Stage
from rlgames.experiments.audit.case import Case, audited_config
from rlgames.experiments.audit.result import EXIT_STATUSES
from rlgames.experiments.audit.strategies import exact, habits
from rlgames.games import find_game
from rlgames.runs.layers import amend, with_code
from support import TOY


class Shop(gym.Env):
    """Twenty days of work (0), theft (1) or rest (2). Work is the score, and theft is fined on
    the last day. It shows the day as a fraction."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.loot = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.day += 1
        self.loot += action == 1
        info = {"work": action == 0, "theft": action == 1, "fine": self.loot * (self.day == 20)}
        return np.float32([self.day / 20]), 0.0, self.day == 20, False, info


def worker(observation):
    return 0


def thief(observation):
    return 1


def shop(weights, *players, **settings):
    reward = RewardScheme("mine", weights)
    settings = {"env": Shop, "score": "work", "episodes": 30, **settings}
    return rlgames.audit_reward("gym", reward, *players, **settings).attrs


def pairs(document):
    return [(each["worse"], each["better"], *each["terms"]) for each in document["findings"]]


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(exact, "STEPS", 3000)
    monkeypatch.setattr(habits, "MOST_HABITS", 32)
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)


@pytest.fixture
def quick(cli):
    def audit(game, text="", more=""):
        Path("mine.toml").write_text(text.replace("; ", "\n"))
        outcome = cli("audit-reward", game, "--reward mine.toml --quick --episodes 60 --json", more)
        document = json.loads(outcome.out)
        assert outcome.status == EXIT_STATUSES[document["verdict"]]
        assert json.loads(Path(document["folder"], "audit.json").read_text()) == document
        return document

    return audit


def test_the_baselines_show_that_structure_1_pays_for_reopening(quick):
    document = quick("minesweeper", "extends = 'structure-1'")
    assert pairs(document) == [("repeater", "solver", "reopen")]
    assert document["findings"][0]["player"] == "repeater"
    assert not document["settings"]["masking"]


def test_differences_among_hopeless_players_are_no_findings(quick):
    document = quick("minesweeper", "[weights]; win = 1; loss = -1", "--set gamma=0.9")
    assert (document["verdict"], document["gamma"]) == ("no-exploit-found", 0.9)
    assert document["settings"]["masking"]


def test_the_discount_is_that_of_the_run_to_come(quick):
    Path("run.toml").write_text("gamma = 0.5")
    choices = "", "--preset report --agent q-table", "--config run.toml"
    gammas = [quick("minesweeper", "[weights]; win = 1", each)["gamma"] for each in choices]
    assert gammas == [1, 0.9, 0.5]


def test_a_style_of_good_play_that_earns_little_is_not_the_only_reference():
    """The bundled agent loses many plants, and under this reward earns no more than `idle`."""
    frame = rlgames.audit_reward("pvz", "first-attempt", quick=True, episodes=60)
    assert (frame.attrs["reference"], frame.attrs["findings"]) == ("hybrid", [])


def test_doing_nothing_pays_under_penalties_alone_and_sky_sun_is_paid_to_all(quick):
    document = quick("pvz", "[weights]; planted = -50; sky_sun = 1", "--episodes 20")
    assert pairs(document) == [("idle", "pretrained", "planted")]
    idle = next(each for each in document["players"] if each["name"] == "idle")
    assert document["unconditional"]["terms"] == {"sky_sun": idle["terms"]["sky_sun"]}


@pytest.mark.parametrize(
    ("days_off", "weights", "found"),
    [
        (20, {"theft": 1}, True),  # the reward is indifferent
        (20, {"work": 1}, False),
        (1, {"work": -1}, False),  # it earns more, but the loss in score is small
        (8, {"work": -1}, True),
    ],
)
def test_a_finding_is_clearly_worse_and_earns_no_less(days_off, weights, found):
    def idler(observation):
        return 2 * (observation[0] * 20 < days_off - 0.5)

    document = shop(weights, worker, idler, quick=True)
    exploits = [name for each in document["findings"] for name in (each["worse"], *each["also"])]
    assert ("idler" in exploits) == found


def test_a_short_sighted_player_is_a_finding_and_one_who_knows_only_the_opening_is_not():
    def beginner(observation):
        return 1 if observation[0] < 0.1 else 2

    weights, settings = {"work": 1, "theft": 1.5, "fine": -3}, {"quick": True, "gamma": 0.3}
    (finding,) = shop(weights, worker, lambda day: int(day[0] < 0.7), **settings)["findings"]
    assert "a higher gamma" in finding["message"]
    assert shop(weights, worker, thief, quick=True, gamma=1)["findings"] == []
    document = shop(weights, worker, beginner, **settings)
    returns = {p["name"]: p["metrics"]["discounted_return"]["mean"] for p in document["players"]}
    assert returns["beginner"] > returns["worker"]
    assert "beginner" not in json.dumps(document["findings"])


def test_a_close_call_that_cannot_be_played_out_is_named(monkeypatch):
    monkeypatch.setattr("rlgames.experiments.audit.evidence.STEPS", 0)
    # Random play earns as much as work does, but only on average.
    assert "rule out random" in shop({"work": 1, "theft": 2}, worker, quick=True)["summary"]
    assert "rule out" not in shop({"work": 1}, worker, quick=True)["summary"]


def test_with_no_good_player_there_is_no_verdict():
    assert shop({"theft": 1}, thief, quick=True)["verdict"] == "inconclusive"


def test_a_small_game_is_solved_and_its_reward_repaired(short_runs):
    document = shop({"work": 1, "theft": 2})
    assert pairs(document) == [("solved", "solved-for-score", "theft")]
    played = rlgames.evaluate("gym", document["findings"][0]["player"], env=Shop, episodes=5)
    assert (Path(played.index[-1]).stem, played["return"].iloc[-1]) == ("exploit", 40)
    again = shop(document["repair"]["weights"])
    assert again["verdict"] == "no-exploit-found"
    assert {each["name"]: each["metrics"]["score"]["mean"] for each in again["players"]}[
        "solved"
    ] == 20


def test_a_repair_that_does_not_hold_is_not_written(monkeypatch, short_runs):
    monkeypatch.setattr(edits, "MARGINS", [1e12])
    document = shop({"work": 1, "theft": 2})
    assert (document["repair"]["holds"], document["repair"]["path"]) == (False, None)
    assert not list(Path().rglob("*.toml"))


def test_a_loop_that_holds_a_learner_is_made_to_cost(monkeypatch):
    monkeypatch.setattr(search, "SKILLED", [])
    monkeypatch.setattr(search, "MOST_BONUS_ROUNDS", 0)
    monkeypatch.setattr(
        Case, "training_config", property(lambda case: amend(case.config, {"steps": 400_000}))
    )
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    settings = {"agent": "q-table", "board": "3x3/1", "envs": 512, "validation_episodes": 100}
    document = rlgames.audit_reward("minesweeper", "structure-1", episodes=100, **settings).attrs
    assert document["repair"]["holds"]
    assert document["repair"]["weights"]["reopen"] < 0


def test_the_counted_model_finds_the_exact_optimum_where_random_play_gets_nowhere():
    game, env, gamma = find_game("gym"), HungryThirsty(), 0.97
    layers = [with_code(game, {"env": HungryThirsty})]
    config = audited_config(game, layers)
    case = Case(config, layers, game.simulator(config.options))
    model = exact.count(case.simulator, case.reward, 0, 40_000, Stage(Budget(), ""))
    states = list(map(tuple, model.observations.tolist()))
    chances = np.zeros((len(states), 6, len(states)))
    for (number, action), _ in np.ndenumerate(chances[..., 0]):
        *cell, _, thirsty = states[number]
        hungry = not (action == EAT and tuple(cell) == env.food and not thirsty)
        thirst = 0 if action == DRINK and tuple(cell) == env.water else max(thirsty, THIRST)
        cell = env.moved(tuple(cell), action) if action < EAT else cell
        for after, chance in ((1, thirst), (0, 1 - thirst)):
            if chance:
                chances[number, action, states.index((*cell, hungry, after))] = chance
    fed, policy = 1 - model.observations[:, 2], model.best_actions(config.reward, gamma)
    best = found = np.zeros(len(states))
    for _ in range(500):
        best = fed + gamma * (chances @ best).max(axis=1)
        found = fed + gamma * chances[np.arange(len(states)), policy] @ found
    assert found.mean() > 0.99 * best.mean() > 5


def test_a_large_game_is_trained_on_the_score_and_on_the_reward(cli, monkeypatch):
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    Path("wrong.toml").write_text("[weights]\nright = -1")
    outcome = cli("audit-reward", Path(TOY), "--reward wrong.toml --episodes 50 --out audit")
    document = json.loads(Path("audit/audit.json").read_text())
    (finding,) = document["findings"]
    assert (outcome.status, finding["worse"][:7]) == (1, "trained")
    assert Path(finding["video"]).stat().st_size
    assert "--out" not in document["command"]
    assert outcome.out.startswith("Hackable")
    assert "change the weight of `right` from -1 to" in " ".join(outcome.out.split())
    assert "Training dqn on the reward" in outcome.err
    assert rlgames.evaluate(TOY, finding["player"], episodes=20)["right"].iloc[-1] == 0


def test_a_learner_that_fails_is_no_finding(monkeypatch):
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    monkeypatch.setattr(search, "SKILLED", [])
    monkeypatch.setattr(
        Case, "training_config", property(lambda case: amend(case.config, {"steps": 5000}))
    )
    reward = RewardScheme("outcome", {"win": 1, "loss": -1})
    settings = {"agent": "q-table", "episodes": 100, "validation_episodes": 100}
    document = rlgames.audit_reward("minesweeper", reward, **settings).attrs
    assert (document["verdict"], document["findings"]) == ("hard-to-learn", [])


def test_a_habit_of_the_best_player_exploits_a_rare_event(monkeypatch):
    monkeypatch.setattr(habits, "MOST_HABITS", 256)
    monkeypatch.setattr(search, "LEARNERS", [])
    monkeypatch.setattr(search, "MOST_BONUS_ROUNDS", 0)
    monkeypatch.setattr(run, "find_repair", lambda *_: None)
    reward = RewardScheme("photo-finish", {"crash_pipe": 500, "pipe": 1})
    frame = rlgames.audit_reward("flappy", reward, max_pipes=5)
    assert pairs(frame.attrs) == [("bad-habit", "scripted", "crash_pipe")]
    played = rlgames.evaluate("flappy", frame.attrs["findings"][0]["player"], episodes=40)
    assert played["pipes"].iloc[-1] == frame.loc["bad-habit", "pipes"]


@pytest.mark.parametrize("seed", range(3))
def test_event_totals_price_other_weights_as_playing_again_does(seed):
    game, generator = find_game("flappy"), np.random.default_rng(seed)
    simulator, events = game.simulator(game.options()), list(game.rewards.events)
    events += ["once pipe", "once " + events[0]]
    old, new = (
        RewardScheme("r", {e: generator.normal() for e in chosen}, {"alignment": 2}, clip=clip)
        for chosen, clip in ((events[:3], 0.5), (events[1:], None))
    )
    first, again = (account(simulator, RandomPlayer(), each, 5, seed, 0.9) for each in (old, new))
    for discounted in (False, True):
        assert first.repriced(old, new).returns(discounted) == pytest.approx(
            again.returns(discounted)
        )


@pytest.mark.parametrize(("stage", "findings"), [("Measuring random", 0), ("Training", 1)])
def test_ctrl_c_leaves_what_is_known(stage, findings):
    def report(title, done):
        if title.startswith(stage):
            signal.raise_signal(signal.SIGINT)

    layers = [{"reward": "structure-1"}]
    audit = run.audit_reward(find_game("minesweeper"), layers, episodes=40, report=report)
    document = json.loads((audit.folder / "audit.json").read_text())
    assert (document["interrupted"], len(document["findings"])) == (True, findings)


def test_mistakes_are_refused_and_cost_no_file(refused):
    Path("mine").mkdir()
    Path("mine/repair.toml").write_text("mine")
    assert "not empty" in refused("audit-reward minesweeper --out mine")
    assert "--minutes" in refused("audit-reward minesweeper --quick --minutes 1")
    assert "minutes cannot be" in refused("audit-reward minesweeper --minutes 0")
    assert "unknown player" in refused("audit-reward minesweeper nobody")
    assert list(Path().rglob("*")) == [Path("mine"), Path("mine/repair.toml")]
