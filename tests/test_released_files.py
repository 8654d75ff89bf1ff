"""Files that a release saved must open in every later one. Never regenerate `released/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlgames
from rlgames.core.randomness import Stream, episode_seeds
from rlgames.core.rollout import Rollout
from rlgames.games import all_games
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.registry import AGENTS
from support import UNPAID

RELEASED = Path(__file__).parent / "released"


def holding(name):
    return sorted(path.parent for path in RELEASED.glob(f"*/*/{name}"))


def every(folders):
    return pytest.mark.parametrize("sample", folders, ids=lambda f: f"{f.parent.name}/{f.name}")


RUNS, STUDIES, AUDITS = map(holding, ("first_values.json", "study.json", "audit.json"))


def test_there_is_a_run_of_each_game_and_agent_and_no_sample_is_left_out():
    configs = [SavedPolicy.read(run).config for run in RUNS]
    assert {config.game.name for config in configs} == set(all_games())
    assert {config.agent for config in configs} == set(AGENTS) - {"sac"}  # No release has it yet.
    assert sorted(RUNS + STUDIES + AUDITS) == sorted(RELEASED.glob("*/*/"))


@every(RUNS)
def test_a_policy_keeps_its_values(sample, monkeypatch):
    saved = SavedPolicy.read(sample)
    if saved.config.game.name == "gym":  # its values are of the seed that 0.3.0 gave the episode
        seeds = episode_seeds(Stream.EVALUATION.value, 0, np.arange(1), True) % 2**31 << 33
        monkeypatch.setattr("rlgames.core.rollout.episode_seeds", lambda *_: seeds)
    player, simulator = saved.player(), saved.config.game.simulator(saved.config.options)
    values = player.values(Rollout.of(player, simulator, UNPAID, Stream.EVALUATION, 0, 1).turn())
    recorded = json.loads((sample / "first_values.json").read_text())
    assert np.allclose(values[0], recorded, atol=1e-5)


@every(RUNS)
def test_a_run_goes_on(sample, cli, monkeypatch):
    for game in ("minesweeper.Minesweeper", "gym.Gym"):
        monkeypatch.setattr(f"rlgames.games.{game}.evaluation_episodes", lambda *_: 9)
    shutil.copytree(sample, "run")
    outcome = cli("train", SavedPolicy.read(sample).config.game.name, "--resume run --steps 80")
    assert "Trained for 80 steps" in outcome.out
    assert Path("run/metrics.csv").read_text().startswith((sample / "metrics.csv").read_text())


@every(STUDIES)
def test_a_study_keeps_its_ranking_and_its_players(sample):
    shutil.copytree(sample, "study")
    recorded = pd.read_csv("study/results.csv")
    (listed,) = rlgames.list_runs().itertuples()
    assert (listed.status, listed.setups) == ("finished", list(recorded["name"]))
    assert listed.score == pytest.approx(recorded[listed.metric][0])
    rlgames.report("study", output="report.html", videos=False)
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(name in page for name in listed.setups)
    assert len(rlgames.evaluate(listed.game, f"study/{listed.setups[0]}", episodes=2)) == 2


@every(AUDITS)
def test_an_audit_keeps_its_finding_and_the_exploit_its_score(sample):
    shutil.copytree(sample, sample.name)
    audit = json.loads((sample / "audit.json").read_text())
    (finding,) = audit["findings"]
    recorded = next(each for each in audit["players"] if each["name"] == finding["worse"])
    score = recorded["metrics"][audit["score"]]
    played = rlgames.evaluate(audit["game"], finding["player"], episodes=audit["episodes"])
    assert score["low"] <= played[audit["score"]].iloc[-1] <= score["high"]
    rlgames.report(sample.name, output="report.html")
    assert finding["worse"] in Path("report.html").read_text(encoding="utf-8")
