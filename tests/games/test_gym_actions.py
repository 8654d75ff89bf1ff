"""Continuous and compound actions, in every command."""

import json
import os
from ctypes.util import find_library
from pathlib import Path

import av
import gymnasium
import numpy as np
import onnxruntime
import pytest
import robots
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlgames
from rlgames.core.actions import within_bounds
from rlgames.games.gym import mujoco
from rlgames.games.gym.actions import actions_of

FILE = robots.__file__
QUICK = {"envs": 8, "validation_episodes": 5, "validate_every": 10_000, "test_episodes": 20}
SAC = {"steps": 3000, "warmup": 200, "batch_size": 32, "hidden": [32], "learning_rate": 0.005}
PPO = {"agent": "ppo", "steps": 5000, "rollout_steps": 16, "batch_size": 64, "epochs": 3}
PPO |= {"learning_rate": 0.003}
CASES = {
    "sac": ("Aim", SAC),
    "continuous": ("Aim", PPO),
    "compound": ("compound", PPO),
    "switches": ("switches", PPO),
}


def score(player, env, **options):
    return rlgames.evaluate("gym", player, env=env, episodes=20, **options)["score"].iloc[-1]


@pytest.mark.parametrize("case", CASES)
def test_it_learns_and_plays_the_same_in_a_loop_of_ones_own_and_in_onnx(case):
    name, settings = CASES[case]
    make = getattr(robots, name)
    run = rlgames.train("gym", env=make, gamma=0.5, **QUICK, **settings)
    greedy = score(run, make)
    assert greedy > 4  # The best is 5, and random play scores 0.
    assert 2 < score(run, make, sample=True) <= greedy + 0.2

    policy, env = rlgames.load_policy(run, env=make), make()
    rlgames.export("gym", run, "model.onnx", env=make)
    model = onnxruntime.InferenceSession("model.onnx")
    masks = np.ones((1, actions_of("", env.action_space).count), bool)
    observation, _ = env.reset(seed=0)
    for _ in range(5):
        action = policy(observation)
        inputs = {
            "observations": observation[None, None],
            "previous_actions": [[0]],
            "masks": masks,
        }
        (exported,), _ = model.run(None, inputs)
        assert exported + getattr(env.action_space, "start", 0) == pytest.approx(action, abs=1e-3)
        observation, reward, *_ = env.step(action)
        assert reward > 0.5


@given(
    st.sampled_from([np.float16, np.float32, np.float64, np.int16]),
    st.sampled_from([(), (1,), (3,), (2, 2)]),
    st.floats(-2000, 2000),
    st.floats(0, 500),
    st.floats(-1.5, 1.5),
)
def test_any_finite_bounds_are_kept_in_the_environments_own_type(dtype, shape, low, span, unit):
    low, high = (np.full(shape, end).astype(dtype) for end in (low, low + span))
    actions = actions_of("", space := spaces.Box(low, high, dtype=dtype))
    units = np.full((3, actions.count), [[-1], [unit], [1]], np.float32)
    lowest, some, highest = map(actions.unpack, within_bounds(actions.space, units).tolist())
    assert some.dtype == dtype
    assert some in space
    assert np.allclose([lowest, highest], [low, high], 1e-12, 1e-12)


def test_masks_of_compound_actions_are_obeyed_in_either_form():
    class Masked(gymnasium.Wrapper):
        def action_masks(self):
            parts = np.array([0, 1, 1], np.int8), np.array([1, 0, 0, 0, 1], np.int8)
            return parts if self.unwrapped.time % 2 else np.concatenate(parts)

        def step(self, action):
            assert action[0] != -1
            assert action[1] in (2, 6)
            return super().step(action)

    run = rlgames.train("gym", env=lambda: Masked(robots.compound()), steps=300, rollout_steps=64)
    assert run.log["loss"].notna().any()


def test_a_function_plays_in_the_environments_units_and_is_held_to_the_bounds():
    assert score(robots.perfect, robots.Aim) == 5
    assert score(lambda target: 1e6 * (target - 0.5), robots.Aim) == 5
    assert score(lambda target: [-1, 2] + target * [2, 4], robots.compound) == 5


@pytest.mark.parametrize(
    ("env", "action", "message"),
    [
        (robots.Aim, 0.5, "an array of size 2, not 0.5"),
        (robots.Aim, None, "an array of size 2, not None"),
        (robots.Aim, [0, np.nan], "finite, not nan"),
        (robots.compound, [0, 2.5], "whole number"),
        (robots.switches, [0, 2], r"from 0 to \[1 1\]"),
    ],
)
def test_a_players_impossible_action_is_refused(env, action, message):
    with pytest.raises(rlgames.UserError, match=message):
        score(lambda _: action, env)


@pytest.mark.parametrize(("make", "algorithm"), [(robots.Aim, "SAC"), (robots.switches, "PPO")])
def test_a_model_of_stable_baselines_scores_as_in_its_own_loop(make, algorithm):
    import stable_baselines3

    small = {"buffer_size": 10} if algorithm == "SAC" else {}
    model = getattr(stable_baselines3, algorithm)("MlpPolicy", make(), seed=0, **small)
    expected = score(lambda target: model.predict(target, deterministic=True)[0], make)
    assert score(model, make) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(rlgames.UserError, match="the model's actions"):
        score(model, robots.compound)


def test_a_learner_that_cannot_take_the_actions_names_those_that_can(refused):
    assert "use --agent sac or ppo" in refused("train gym --env Pendulum-v1 --agent dqn")
    assert "use --agent dqn or ppo" in refused("train gym --env CartPole-v1 --agent sac")
    assert "use --agent ppo" in refused(f"train gym --env {FILE}:switches --agent q-table")
    assert "name a player" in refused("play gym --env Pendulum-v1")


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Box(-np.inf, np.inf, (2,)), "unbounded actions"),
        (spaces.Box(0, np.finfo(np.float32).max, (2,)), "unbounded actions"),
        (spaces.Tuple([spaces.Discrete(2)] * 2), "a Tuple space"),
    ],
)
def test_other_spaces_are_refused(space, message):
    with pytest.raises(rlgames.UserError, match=message):
        rlgames.train("gym", env=lambda: robots.Aim(space))
    assert not Path("runs").exists()


def test_a_users_network_serves_the_actor_and_the_critics():
    def network(shape, outputs):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2, outputs), torch.nn.Tanh())

    run = rlgames.train("gym", env=robots.Aim, network=network, gamma=0.5, **QUICK, **SAC)
    assert score(run, robots.Aim) > 4


def test_studies_audits_videos_and_reports_take_continuous_actions(cli, monkeypatch):
    from rlgames.experiments.audit import folder
    from rlgames.experiments.audit.budget import Budget

    monkeypatch.setattr(Budget, "work", lambda _, amount: max(16, round(amount / 60)))
    monkeypatch.setattr(folder, "VIDEO_SECONDS", 0.2)
    Path("tired.toml").write_text("[weights]\nreward = 1\neffort = 2\n")
    env = f"gym --env {FILE}:Aim"
    small = "--set hidden=32 --set batch_size=32 --set learning_rate=0.005 --set gamma=0.5"
    small += " --set warmup=200"
    study = f"compare-rewards {env} {small} --rewards stock,tired.toml --steps 1500 --seeds 1"
    assert cli(study, f"--workers 1 --baseline {FILE}:perfect --out study").status == 0
    audit = cli(f"audit-reward {env} {small} --reward tired.toml --episodes 40 --out audit --json")
    assert json.loads(audit.out)["verdict"] == "hackable"
    video = cli(f"render-video {env} study/stock --episode best --episodes 5 --seconds 1 -o a.mp4")
    assert video.status == 0, video.err
    assert cli(f"report study audit --env {FILE}:Aim -o page.html").status == 0
    assert "data:video/mp4" in Path("page.html").read_text("utf-8")


def test_a_robot_is_filmed_with_no_display(cli, monkeypatch):
    pytest.importorskip("mujoco")
    if not (os.environ.get("CI") or find_library("OSMesa")):
        pytest.skip("OSMesa is not installed")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.setenv(name, "")  # so that it is put back afterwards
        monkeypatch.delenv(name)
    command = "render-video gym random --env Hopper-v5 --seconds 0.2 -o hopper.mp4"
    with monkeypatch.context() as patch:
        patch.setattr(mujoco, "find_library", lambda _: None)
        assert "install libosmesa6" in cli(command).err
    assert cli(command).status == 0
    with av.open("hopper.mp4") as video:
        first, *_, last = (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
    robot = np.s_[100:400, 200:450]
    assert first[robot].std() > 20
    assert (first[robot] != last[robot]).any()


def test_a_simulation_that_blows_up_stops_the_run_and_loses_nothing():
    pytest.importorskip("mujoco")
    steps = []

    class Unstable(gymnasium.Wrapper):
        def step(self, action):
            steps.append(action)
            if len(steps) == 4000:
                self.unwrapped.data.qvel[:] = 1e20
            return super().step(action)

    def make():
        return Unstable(gymnasium.make("InvertedPendulum-v5"))

    settings = {"steps": 5000, "warmup": 4000, "validate_every": 5000, "out": "run"}
    with pytest.raises(rlgames.UserError, match="simulation blew up"):
        rlgames.train("gym", env=make, **settings)
    assert rlgames.train("gym", env=make, resume="run").log["steps"].iloc[-1] >= 5000
