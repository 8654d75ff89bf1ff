"""Files that a release saved must open in every later one. Never regenerate `released/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rlgames.runs.policy_file import SavedPolicy
from support import rollout_of

RUNS = sorted(Path(__file__).parent.glob("released/*/*/"))
every_run = pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")


def test_there_is_a_run_of_each_game_and_agent():
    configs = [SavedPolicy.read(run).config for run in RUNS]
    assert {config.game.name for config in configs} >= {"banana", "flappy", "minesweeper", "pvz"}
    assert {config.agent for config in configs} >= {"dqn", "q-table", "mcts-ddqn"}


@every_run
def test_a_policy_keeps_its_values(run):
    saved = SavedPolicy.read(run)
    player, simulator = saved.player(), saved.config.game.simulator(saved.config.options)
    values = player.values(rollout_of(simulator, 1, player.history).turn())[0]
    assert np.allclose(values, json.loads((run / "first_values.json").read_text()), atol=1e-5)


@every_run
def test_a_run_goes_on(run, cli, monkeypatch):
    monkeypatch.setattr("rlgames.games.minesweeper.Minesweeper.evaluation_episodes", lambda *_: 9)
    shutil.copytree(run, "run")
    outcome = cli("train", SavedPolicy.read(run).config.game.name, "--resume run --steps 80")
    assert "Trained for 80 steps" in outcome.out
    assert Path("run/metrics.csv").read_text().startswith((run / "metrics.csv").read_text())
