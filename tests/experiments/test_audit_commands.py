"""Every command that an audit prints runs as it is printed."""

import json
import shlex
import tomllib
from pathlib import Path

import pygame
import pytest
from toy_game import Toy

import rlgames
from reward_schemes import RewardScheme
from rlgames.experiments.audit import folder
from rlgames.experiments.audit.strategies import exact

SHOP = '''
import gymnasium
import torch

from rlgames.learners.dqn import Dqn


class Shop(gymnasium.Env):
    """Four days of work (0) or theft (1). It insists on the very arguments that it was given."""

    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)

    def __init__(self, rate, code, prices):
        assert (rate, code, prices) == (-0.123456789012345, "007", {"tea": "1", "cake": [1.5]})

    def reset(self, seed=None, options=None):
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        return self.day, 0.0, self.day == 4, False, {"work": action == 0, "theft": action == 1}


class Learner(Dqn):
    pass


def network(shape, outputs):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(outputs))
'''


@pytest.fixture(autouse=True)
def little_work(monkeypatch, short_runs):
    monkeypatch.setattr(exact, "STEPS", 300)
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(pygame.QUIT)])


@pytest.fixture
def typed(cli):
    """Runs a command line as a shell would split it."""

    class Word:
        def __init__(self, text):
            self.text = text

        def __str__(self):
            return self.text

    return lambda line: cli(*map(Word, shlex.split(line)[1:]))


def printed_commands(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {title: rest for title, _, rest in lines if " " in title and "rlgames" in rest}


def test_commands_carry_the_users_code_and_arguments(typed):
    Path("my shop.py").write_text(SHOP)
    Path("pay.toml").write_text("[weights]\nwork = 0.5\ntheft = 2")
    outcome = typed(
        "rlgames audit-reward gym --env 'my shop.py:Shop' --score work --reward=pay.toml "
        """--env-arg rate=-0.123456789012345 --env-arg 'code="007"' """
        """--env-arg 'prices={tea="1", cake=[1.5]}' --agent 'my shop.py:Learner' """
        "--network 'my shop.py:network' --set clip_reward=true --set reward.weights.theft=3 "
        "--set steps=64 --set validation_episodes=2 --episodes 20 --out 'my audit'"
    )
    commands = printed_commands(outcome.out)
    assert list(commands) == ["Measure it", "Watch it", "Train on the repair"], outcome.err

    measured = typed(commands["Measure it"] + " --episodes 5 --json")
    assert measured.status == 0, measured.err
    assert json.loads(measured.out)["players"][-1]["metrics"]["score"]["mean"] == 0
    assert typed(commands["Watch it"]).status == 0

    assert typed(commands["Train on the repair"] + " --out run").status == 0
    run, repair = (
        tomllib.loads(Path(file).read_text())
        for file in ("run/config.toml", "my audit/repair.toml")
    )
    assert (run["reward"], run["clip_reward"], run["steps"]) == (repair, False, 64)
    assert "Learner" in run["agent"] and "network" in run["network"]

    first = json.loads(Path("my audit/audit.json").read_text())
    again = json.loads(typed(first["command"] + " --json").out)
    assert again["findings"][0]["message"] == first["findings"][0]["message"]


def test_a_built_in_exploit_is_measured_in_the_game_that_was_audited(typed):
    audit = "rlgames audit-reward minesweeper --reward structure-1 --board 5x4/3 --quick"
    command = printed_commands(typed(f"{audit} --episodes 30").out)["Measure it"]
    settings = json.loads(typed(f"{command} --episodes 5 --json").out)["settings"]
    assert (settings["board"], settings["masking"]) == ("5x4/3", False)


def test_the_call_that_python_records_runs_again():
    def expert(observation):
        return int(observation[1])

    def fee(events):
        return -events["right"]

    reward = RewardScheme("mine", {"step": 1}, code={"fee": fee})
    first = rlgames.audit_reward(Toy(), reward, ("best", expert), quick=True, episodes=20, rounds=3)
    again = eval(first.attrs["command"], globals(), locals())
    assert again.equals(first) and first.attrs["verdict"] == "hackable"
