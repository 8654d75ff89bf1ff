"""The user's own code, as `docs/extending.md` shows it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import rlgames
from rlgames.core.outside import import_users, outside
from rlgames.core.storage import read_arrays
from rlgames.runs import loop
from support import RLGAMES, ROOT, TOY, snapshot, tiny

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
SOURCE = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
BANDIT = "mine.py:Coin --agent mine.py:Bandit"


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("mine.py").write_text(SOURCE)
    return import_users("mine.py")


def test_every_command_of_the_page_works(cli):
    for line in re.findall(r"^rlgames (.+)", PAGE, re.MULTILINE):
        outcome = cli(line, "--set validation_episodes=2" * line.startswith("train banana"))
        assert outcome.status == 0, (line, outcome.err)
    ranking = pd.read_csv(next(Path("runs").glob("compare-coin-*/results.csv")))
    assert ranking[["name", "right"]].to_numpy().tolist() == [["merit", 5], ["perverse", 0]]
    assert pd.read_csv("coin/metrics.csv")["largest_mean"].iloc[-1] == pytest.approx(1)


def test_the_commands_that_train_suggests_work(cli):
    said = cli("train", BANDIT, "--steps 500").out
    (command,) = re.findall(r"rlgames(?:_cli)? (evaluate .+)", said)
    assert json.loads(cli(command, "--json").out)["players"][1]["metrics"]["right"]["mean"] == 5
    assert "play" not in said.partition("Next")[2]


def test_in_python_objects_do_and_a_run_remembers_them(mine):
    paces = {"log_every": 400, "validate_every": 400}
    half = rlgames.train(mine.Coin, agent=mine.Bandit, steps=400, epsilon=0.5, **paces)
    resumed = rlgames.train(mine.Coin, resume=half, steps=800)
    whole = rlgames.train(mine.Coin(), agent="mine.py:Bandit", steps=800, epsilon=0.5, **paces)
    assert resumed.log.drop(columns="seconds").equals(whole.log.drop(columns="seconds"))
    assert rlgames.evaluate(mine.Coin, resumed, episodes=9)["right"].iloc[1] == 5
    assert rlgames.load_policy(resumed)([0, 1]) == 1


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_a_network_with_dropout_learns_and_resumes_exactly(agent):
    def network(shape, outputs):
        layers = torch.nn.Flatten(), torch.nn.Linear(2, 16), torch.nn.Dropout(0.1)
        return torch.nn.Sequential(*layers, torch.nn.Linear(16, outputs))

    settings = {"agent": agent, "network": network, "reward": "merit", "learning_rate": 0.01}
    settings |= {"entropy_bonus": 0} if agent == "ppo" else {"warmup": 64}
    whole = rlgames.train(TOY, steps=1600, **settings)
    resumed = rlgames.train(TOY, resume=rlgames.train(TOY, steps=800, **settings), steps=1600)
    first, second = (
        read_arrays(run.folder.checkpoint, "checkpoint")[1] for run in (whole, resumed)
    )
    assert all(np.array_equal(first[k], second[k]) for k in first if k.endswith("weights"))
    assert whole.log["validation"].iloc[-1] == 5


@pytest.mark.parametrize(
    "command",
    [
        "evaluate banana run",
        "export banana run -o m.onnx",
        "train banana --resume run",
        "train banana --from run",
        "train banana --config run/config.toml",
        "sweep banana --config run/config.toml --vary gamma=0.5",
    ],
)
def test_no_saved_file_causes_an_import(refused, command):
    loop.train(tiny("banana", steps=4, network=outside("mine.py:small_network")), Path("run"))
    Path("mine.py").write_text(f"open('imported', 'w')\n{SOURCE}")
    before = snapshot(".")
    assert "name it again with --network" in refused(command)
    assert snapshot(".") == before


def test_an_entry_point_gives_a_plain_name(cli, refused, monkeypatch):
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    entries = "[rlgames.learners]\nbandit = plugin:Bandit\n[rlgames.games]\ncoin = plugin:Coin\n"
    Path("plugin-1.dist-info/entry_points.txt").write_text(entries)
    Path("plugin.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    assert cli("train coin --agent bandit --steps 100 --out run").status == 0
    assert "name it again with --agent" in refused("evaluate coin run")
    assert cli("evaluate plugin:Coin run --agent bandit").status == 0


@pytest.mark.parametrize("error", ["KeyError('k')", "FileNotFoundError('f')", "ValueError('v')"])
def test_an_error_shows_the_users_own_traceback(cli, error):
    Path("bad.py").write_text(f"def player(board):\n    raise {error}\n")
    said = cli("evaluate minesweeper bad.py:player --episodes 1").err
    assert re.findall(r'File ".*?(\w+\.py)", line (\d+)', said) == [("bad.py", "2")]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train gone.py:Coin", "there is no file gone.py"),
        ("train gone:Coin", "no module named 'gone'"),
        ("train mine.py:Con", "did you mean 'Coin'"),
        ("train mine.py:Bandit", "subclass of rlgames.Game"),
        ("train banana --agent mine.py:Coin", "subclass of rlgames.Learner"),
        ("train banana --agent rlgames:Learner", "needs act, adopt"),
        ("train banana --network mine.py:EVENTS", "class or function"),
        ("train banana --network mine.py:small_network --set noisy=true", "cannot reach"),
        ("train mine.py:Coin --agent mcts-ddqn", "needs a model to search"),
        ("evaluate banana mine.py:EVENTS", "a player should be"),
        ("render-video mine.py:Coin -o v.mp4", "has no view"),
        ("play mine.py:Coin", "has no view"),
    ],
)
def test_mistakes(refused, command, cause):
    assert cause in refused(command)
    assert not Path("runs").exists()


def test_a_stable_baselines3_model_is_a_player_as_it_is():
    from sb3_contrib import MaskablePPO

    model = MaskablePPO("MlpPolicy", gymnasium.make("rlgames/Minesweeper-v0"), seed=0)

    def by_hand(board, mask):
        return model.predict(board, action_masks=mask, deterministic=True)[0]

    frame = rlgames.evaluate("minesweeper", model, by_hand, episodes=30)
    assert frame.loc["MaskablePPO"].equals(frame.loc["by_hand"])


def test_a_model_gets_the_frame_stack_that_it_was_trained_with():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    from rlgames.core.frames import FrameStack
    from rlgames.core.player import Turn
    from rlgames.foreign.functions import as_player
    from support import simulator_of

    envs = VecFrameStack(DummyVecEnv([lambda: gymnasium.make("rlgames/Banana-v0")]), 3)
    model, seen = PPO("MlpPolicy", envs, seed=0), []
    player, stacked = as_player(model, simulator_of("banana")), envs.reset()
    model.predict = lambda frames, *_, **__: (seen.append(frames), None)
    stack = FrameStack.start(stacked[:, -37:], player.history)
    for _ in range(4):
        player.act(Turn(*stack, None, None, None))
        assert np.array_equal(seen[-1], stacked)
        stacked = envs.step([0])[0]
        stack.push([0], stacked[:, -37:])


def test_a_study_continues_until_the_users_code_changes_and_shows_its_traceback(cli):
    command = [*RLGAMES, "sweep", *BANDIT.split(), "--vary=epsilon=0.5", "--seeds=1", "--steps=99"]
    assert cli(*command[3:]).status == 0
    assert "1 trials were done" in subprocess.run(command, capture_output=True, text=True).stderr
    Path("mine.py").write_text(SOURCE.replace("+= 0.1 *", "+= undefined *"))
    assert re.search(r'mine.py", line \d+, in observe\n.*undefined', cli(*command[3:]).err)
