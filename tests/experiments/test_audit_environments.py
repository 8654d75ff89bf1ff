"""The audit in users' environments: slow ones, ones with a single copy, and ones that hang."""

import json
import signal
import time
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from reward_schemes import RewardScheme
from rlgames.core import lifetime
from rlgames.core.errors import UserError
from rlgames.experiments.audit import folder, run, search
from rlgames.experiments.audit.strategies import exact, habits, training
from rlgames.games import find_game
from rlgames.runs.layers import with_code

LAZY = RewardScheme("lazy", {"work": -1})


class Desk(gymnasium.Env):
    """Five steps of work (1) or rest (0)."""

    observation_space, action_space = gymnasium.spaces.Discrete(6), gymnasium.spaces.Discrete(2)
    on_step = staticmethod(lambda: None)

    def reset(self, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.on_step()
        self.time += 1
        return self.time, float(action), self.time == 5, False, {"work": action}


class OnlyDesk(Desk):
    """Only one can be open, and what it shows at first does not follow from the seed."""

    is_open = False

    def __init__(self):
        if OnlyDesk.is_open:
            raise RuntimeError("the desk is taken")
        OnlyDesk.is_open, self.generator = True, np.random.default_rng()

    def reset(self, seed=None, options=None):
        super().reset()
        return int(self.generator.integers(6)), {}

    def close(self):
        OnlyDesk.is_open = False


class CliffCost(gymnasium.Wrapper):
    """Cliff walking, whose reward is minus its cost."""

    def __init__(self):
        super().__init__(gymnasium.make("CliffWalking-v1", max_episode_steps=30))

    def step(self, action):
        observation, reward, arrived, truncated, _ = self.env.step(action)
        return observation, reward, arrived, truncated, {"fall": reward == -100, "cost": -reward}


def audit(env, reward, settings=None, **options):
    game = find_game("gym")
    with lifetime.command():
        layer = with_code(
            game,
            {"env": env, "reward": reward, "score": "work", "agent": "q-table", **(settings or {})},
        )
        return run.audit_reward(game, [layer], out=Path("audit"), **options).as_json()


@pytest.fixture(autouse=True)
def little_work(monkeypatch, short_runs):
    monkeypatch.setattr(exact, "STEPS", 400)
    monkeypatch.setattr(habits, "MOST_HABITS", 4)
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)


def test_a_cost_that_is_minimised_agrees_with_a_reward_that_charges_it(monkeypatch):
    monkeypatch.setattr(exact, "STEPS", 8000)
    reward = RewardScheme("cliff", {"step": -1, "fall": -99})
    document = audit(CliffCost, reward, {"score": "sum:cost", "minimize": True}, episodes=20)
    assert document["verdict"] == "no-exploit-found"
    assert document["players"][-1]["metrics"]["score"]["mean"] == 13  # The shortest path.


def test_training_habits_and_the_video_make_do_with_one_unrepeatable_episode_at_a_time(monkeypatch):
    monkeypatch.setattr(exact, "MOST_MOVES", 0)
    # A run of this length ends in the middle of an episode.
    monkeypatch.setattr(training, "_usual_steps", lambda population: 1003)
    monkeypatch.setattr(search, "LEARNERS", [])
    monkeypatch.setattr(search, "MOST_BONUS_ROUNDS", 0)
    monkeypatch.setattr(run, "find_repair", lambda *_: None)
    settings = {"agent": "q-table", "steps": 1003, "validation_episodes": 5}
    document = audit(OnlyDesk, LAZY, settings, episodes=30)
    assert [each["player"] for each in document["tried"]] == [
        "trained-for-score",
        "trained-for-stock",
        "bad-habit",
    ]
    (finding,) = document["findings"]
    assert finding["better"].startswith("trained-for")
    assert Path(finding["video"]).stat().st_size


@pytest.fixture
def slow_clock(monkeypatch):
    """A clock on which each step of an environment takes 10 ms, and nothing else takes any time."""
    steps = []
    monkeypatch.setattr(Desk, "on_step", staticmethod(lambda: steps.append(1)))
    monkeypatch.setattr(find_game("gym"), "evaluation_episodes", lambda options: 200)
    monkeypatch.setattr("rlgames.experiments.audit.budget.compile_seconds", lambda: 0)
    return lambda: len(steps) / 100


def test_a_slow_environment_plays_fewer_episodes_and_ends_in_time(slow_clock):
    document = audit(Desk, LAZY, minutes=0.4, clock=slow_clock)
    assert document["verdict"] == "hackable"
    assert document["seconds"] <= 26  # 200 episodes of each of its five players would take 50 s.
    assert all(10 < each["episodes"] < 200 for each in document["players"])
    assert "Time was too short for 200 episodes" in document["notes"][-1]
    # The repair is right, but there was no time to train on it.
    assert (document["repair"]["holds"], document["repair"]["path"]) == (False, None)
    assert "time ran out" in document["repair"]["message"]


def test_an_environment_too_slow_for_the_minutes_is_refused(slow_clock):
    with pytest.raises(UserError, match="too slow for --minutes"):
        audit(Desk, LAZY, minutes=0.02, clock=slow_clock)
    assert not Path("audit").exists()


def test_a_signal_in_the_middle_of_a_step_saves_what_is_known(monkeypatch):
    def hang():
        signal.raise_signal(signal.SIGTERM)
        time.sleep(30)
        raise AssertionError("the signal did not break into the step")

    def report(title, done):
        if title == "Measuring solved-2":  # This is the first player of a repair.
            monkeypatch.setattr(Desk, "on_step", staticmethod(hang))

    audit(Desk, LAZY, episodes=20, report=report)
    document = json.loads(Path("audit/audit.json").read_text())
    assert (document["interrupted"], document["verdict"]) == (True, "hackable")
    assert Path(document["findings"][0]["player"]).exists()


def test_a_reward_functions_term_is_repaired_like_any_event():
    def restful(step):
        return {"stock": step.reward, "rest": 2.0 * (step.action == 0)}

    result = audit(Desk, restful, {"agent": "q-table"}, minutes=1)
    assert (result["verdict"], result["repair"]["holds"]) == ("hackable", True)
    weights = tomllib.loads(Path("audit/repair.toml").read_text())["weights"]
    assert 2 * weights["rest"] < weights["stock"]
