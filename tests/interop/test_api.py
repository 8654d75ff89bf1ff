import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import matplotlib
import numpy as np
import pandas as pd
import platformdirs
import pytest
import torch

import rlgames
from reward_schemes import RewardScheme
from rlgames.core.player import RandomPlayer
from support import ROOT, TINY, rollout_of, simulator_of


def test_a_function_with_the_solvers_moves_gets_the_solvers_figures():
    game = rlgames.games.find_game("minesweeper")
    solver = game.player("solver", game.options())

    def mine(observation, mask):
        assert mask.sum() == (observation < 0).sum()
        return solver.choose(observation)

    frame = rlgames.evaluate("minesweeper", mine, "solver", episodes=100)
    assert frame.loc["mine"].tolist() == frame.loc["solver"].tolist()
    with pytest.raises(rlgames.UserError, match="one whole number"):
        rlgames.evaluate("minesweeper", lambda observation: "left", episodes=1)


def test_a_loaded_policy_keeps_its_own_history(trained):
    policy = rlgames.load_policy(trained("banana"))

    class Wrapped:
        reset, __call__ = policy.reset, policy.__call__

    frame = rlgames.evaluate("banana", Wrapped(), policy, episodes=3, breakdown=True)
    frame = frame.drop(columns=["trained_steps", "trained_seconds"])
    assert frame.iloc[1].tolist() == frame.iloc[2].tolist()
    rollout = rollout_of(simulator_of("banana"), 1, history=2, memory=policy.player.memory)
    policy.reset()
    for _ in range(100):
        turn = rollout.turn()
        assert policy(turn.observations[0, :37]) == policy.player.act(turn)[0]
        rollout.step(policy.player.act(turn))


def test_a_policy_of_a_masked_game_needs_the_mask(trained):
    policy, (observation, info) = (
        rlgames.load_policy(trained("pvz")),
        gymnasium.make("rlgames/PvZ-v0").reset(seed=0),
    )
    assert info["action_mask"][policy(observation, info["action_mask"])]
    with pytest.raises(rlgames.UserError, match="action_mask"):
        policy(observation)


def test_a_run_with_a_coded_reward_resumes_only_with_it(refused):
    scheme = RewardScheme("coded", code={"wins": lambda events: events["win"]})
    run = rlgames.train("minesweeper", reward=scheme, **TINY["q-table"][1])
    for option, path in {"resume": run.path, "from": run.path, "config": run.folder.config}.items():
        assert "computed by code" in refused(f"train minesweeper --steps 800 --{option}", path)
    assert (
        rlgames.train("minesweeper", resume=run, reward=scheme, steps=800).log["steps"].iloc[-1]
        == 800
    )


@pytest.mark.parametrize("name", ["rainbow", "minesweeper", "flappy", "convolutions", "pvz"])
def test_an_onnx_model_chooses_the_same_actions(cli, trained, name):
    runtime = pytest.importorskip("onnxruntime")
    game = TINY[name][0]
    assert cli("export", game, trained(name), "-o model.onnx").status == 0
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    session, player = (
        runtime.InferenceSession("model.onnx"),
        rlgames.load_policy(trained(name)).player,
    )
    rollout = rollout_of(simulator_of(game), 5, player.history, seed=9)
    for _ in range(8):
        rollout.step(RandomPlayer().act(rollout.turn()))
        turn = rollout.turn()
        inputs = {
            "observations": turn.frames,
            "previous_actions": turn.previous_actions,
            "masks": turn.masks,
        }
        actions, preferences = session.run(None, inputs)
        assert preferences[np.arange(5), player.act(turn)] == pytest.approx(
            preferences.max(axis=1), abs=1e-5
        )
        assert np.array_equal(actions, preferences.argmax(axis=1))
        ours = player.preference_network()(*map(torch.from_numpy, inputs.values())).detach().numpy()
        assert preferences[turn.masks] == pytest.approx(ours[turn.masks], abs=1e-4)


@pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="needs the extra onnx")
def test_export_starts_no_telemetry_and_leaves_a_fresh_home_empty(trained, tmp_path):
    """The script stops short of importing onnxruntime if its telemetry would start."""
    script = """
import os, sys, rlgames

class Guard:
    def find_spec(name, *_):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            sys.exit("telemetry would start")

sys.meta_path.insert(0, Guard)
rlgames.export("banana", sys.argv[1], "model.onnx")
assert "onnxruntime" in sys.modules"""
    (home := tmp_path / "home").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    # Compiled kernels and matplotlib's list of fonts stay where they are.
    environment.setdefault("MPLCONFIGDIR", matplotlib.get_cachedir())
    environment.setdefault("NUMBA_CACHE_DIR", platformdirs.user_cache_dir("rlgames"))
    command = [sys.executable, "-c", script, trained("rainbow")]
    subprocess.run(command, env={**environment, "HOME": str(home)}, check=True)
    assert Path("model.onnx").exists()
    assert not list(home.iterdir())


def test_a_table_cannot_be_exported(refused, trained):
    assert "no network" in refused("export minesweeper -o m.onnx", trained("q-table"))


def test_tensorboard_holds_the_log_once_after_a_resume():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    rlgames.train("minesweeper", out="run", tensorboard=True, **TINY["q-table"][1])
    rlgames.train("minesweeper", resume="run", steps=800)
    logged = events.EventAccumulator("run/tensorboard").Reload().Scalars("loss")
    log = pd.read_csv("run/metrics.csv")
    assert [event.step for event in logged] == log["steps"].tolist()
    assert [event.value for event in logged] == pytest.approx(log["loss"], rel=1e-4)


def test_a_loaded_policy_plays_as_itself_and_changes_no_other(trained):
    settings = {"episodes": 3, "endless": True, "root_actions": 2, "simulations": 2}
    alone = rlgames.evaluate("pvz", "pretrained", **settings)
    both = rlgames.evaluate("pvz", "pretrained", rlgames.load_policy(trained("pvz")), **settings)
    assert both.loc["pretrained"].equals(alone.loc["pretrained"])


def test_two_policies_from_one_path_are_two_players():
    small = {"agent": "q-table", "board": "4x4/2", "envs": 500, "validation_episodes": 100}
    early = rlgames.load_policy(rlgames.train("minesweeper", out="run", steps=500, **small))
    late = rlgames.load_policy(rlgames.train("minesweeper", resume="run", steps=300_000))
    rates = rlgames.evaluate("minesweeper", early, late, episodes=300)["win_rate"]
    assert rates.index.tolist() == ["random", "run", "run (2)"]
    assert rates["run"] < 0.5 < 0.8 < rates["run (2)"]


def test_a_function_that_makes_illegal_moves_shows_as_capped():
    frame = rlgames.evaluate("minesweeper", lambda board: 0, episodes=20)
    assert frame["capped"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: rlgames.train(5),
        lambda: rlgames.train("banana", out=5),
        lambda: rlgames.train("banana", reward=5),
        lambda: rlgames.train("banana", agent=5),
        lambda: rlgames.train("banana", network=5),
        lambda: rlgames.train("banana", config=[1]),
        lambda: rlgames.train("banana", steps="many"),
        lambda: rlgames.train("banana", epsilon=[1]),
        lambda: rlgames.train("minesweeper", agent="q-table", memory_limit=1e300),
        lambda: rlgames.evaluate("banana", 5),
        lambda: rlgames.evaluate("banana", ["scripted"]),
        lambda: rlgames.evaluate("banana", episodes="9"),
        lambda: rlgames.evaluate("banana", seed=None),
        lambda: rlgames.load_policy(5),
        lambda: rlgames.compare_rewards("banana", "plain"),
        lambda: rlgames.compare_rewards("banana", [5]),
        lambda: rlgames.compare_rewards("banana", seeds=1.5),
        lambda: rlgames.sweep("banana", ["gamma"]),
        lambda: rlgames.sweep("banana", {"gamma": 0.9}),
        lambda: rlgames.audit_reward("banana", None),
    ],
)
def test_an_object_of_the_wrong_type_gets_a_short_error(call):
    with pytest.raises(rlgames.UserError):
        call()
    assert not list(Path().iterdir())


def test_the_others_play_the_game_that_a_policy_was_loaded_for():
    loaded = rlgames.evaluate("pvz", rlgames.load_policy("pretrained", "pvz"), episodes=1)
    assert loaded.attrs["settings"]["difficulty"] == 1  # it was trained at 10
