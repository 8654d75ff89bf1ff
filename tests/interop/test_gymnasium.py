import functools
from pathlib import Path

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env

from rlgames.core.errors import UserError
from rlgames.games import all_games
from support import ROOT

IDS = [game.gymnasium_id for game in all_games().values() if game.name != "gym"]
every_id = pytest.mark.parametrize("name", IDS)


@every_id
def test_gymnasiums_checker(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gymnasium.make(name, render_mode="rgb_array").unwrapped)


@every_id
def test_the_human_window_shows_the_rgb_frame(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with (
        gymnasium.make(name, render_mode="human") as shown,
        gymnasium.make(name, render_mode="rgb_array") as drawn,
    ):
        shown.reset(seed=1)
        drawn.reset(seed=1)
        assert np.array_equal(
            pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render()
        )


@every_id
def test_a_native_vector_of_one_equals_gymnasiums_own(name):
    native, wrapped = (gymnasium.make_vec(name, 1, mode) for mode in ("vector_entry_point", "sync"))
    ours, theirs = native.reset(seed=5), wrapped.reset(seed=5)
    random, endings = np.random.default_rng(0), 0
    for _ in range(320):
        assert all(map(np.array_equal, ours[:-1], theirs[:-1]))
        assert np.array_equal(ours[-1]["action_mask"], theirs[-1]["action_mask"])
        action = random.choice(np.flatnonzero(native.action_masks()[0]), 1)
        ours, theirs = native.step(action), wrapped.step(action)
        endings += ours[2][0] or ours[3][0]
    assert endings


@pytest.mark.parametrize("name", ["rlgames/Minesweeper-v0", "rlgames/Banana-v0"])
def test_a_step_limit_and_a_list_of_seeds_equal_gymnasiums_own(name):
    native, wrapped = (
        gymnasium.make_vec(name, 3, mode, max_episode_steps=3)
        for mode in ("vector_entry_point", "sync")
    )
    random, cuts = np.random.default_rng(0), 0
    for seeds in ([7, 1, 7], [None, 4, None]):
        ours, theirs = native.reset(seed=seeds), wrapped.reset(seed=seeds)
        for _ in range(30):
            assert all(map(np.array_equal, ours[:-1], theirs[:-1]))
            actions = [random.choice(np.flatnonzero(mask)) for mask in native.action_masks()]
            ours, theirs = native.step(actions), wrapped.step(actions)
            cuts += ours[3].sum()
    assert cuts
    assert np.array_equal(native.reset(seed=2)[0], gymnasium.make_vec(name, 3).reset(seed=2)[0])
    with pytest.raises(UserError, match="one seed, or 3"):
        native.reset(seed=[1, 2])
    with pytest.raises(UserError, match="max_episode_steps"):
        gymnasium.make_vec(name, max_episode_steps=0)


@every_id
def test_action_masks_need_no_unwrapping_but_a_reset(name):
    for env in gymnasium.make(name, render_mode="rgb_array"), gymnasium.make_vec(name, 2):
        for early in env.action_masks, functools.partial(env.step, env.action_space.sample()):
            with pytest.raises(gymnasium.error.ResetNeeded):
                early()
        _, info = env.reset(seed=0)
        assert np.array_equal(env.action_masks(), info["action_mask"])


def test_vector_statistics_count_each_episode_once():
    envs = gymnasium.make_vec("rlgames/Minesweeper-v0", 16, reward="structure-1", masking=False)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs, buffer_length=1000)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(50):
        envs.step(envs.action_space.sample())
    endings = np.array(envs.return_queue) - 0.3 * (np.array(envs.length_queue) - 1)
    assert len(endings) > 50
    assert abs(endings) == pytest.approx(1)


def test_options_and_rewards_are_arguments():
    env = gymnasium.make(
        "rlgames/Minesweeper-v0", board="5x3/2", reward="structure-3", flood_fill=False
    )
    assert env.reset(seed=0)[0].shape == (3, 5)
    _, reward, _, _, info = env.step(0)
    assert (reward, info["events"]["guess"], info["action_mask"].sum()) == (-0.3, 1, 14)
    assert env.action_space.sample(info["action_mask"]) != 0
    with pytest.raises(UserError, match="did you mean 'board'"):
        gymnasium.make("rlgames/Minesweeper-v0", bord="5x3/2")


def test_gymnasiums_video_and_statistics_wrappers():
    pytest.importorskip("moviepy")
    env = gymnasium.make("rlgames/FlappyBird-v0", render_mode="rgb_array")
    with gymnasium.wrappers.RecordEpisodeStatistics(
        gymnasium.wrappers.RecordVideo(env, "videos")
    ) as env:
        env.reset(seed=0)
        while "episode" not in (info := env.step(0)[-1]):
            pass
    assert (info["episode"]["l"], info["episode"]["r"]) == (16, pytest.approx(30 * 0.1 - 1))
    assert next(Path("videos").glob("*.mp4")).stat().st_size


@every_id
def test_stable_baselines_dqn_trains(name):
    baselines = pytest.importorskip("stable_baselines3")
    env, policy = gymnasium.make(name), "MlpPolicy"
    if "Flappy" in name:
        env, policy = gymnasium.wrappers.FrameStackObservation(env, 4), "CnnPolicy"
    model = baselines.DQN(
        policy, env, buffer_size=400, learning_starts=290, batch_size=4, seed=0
    ).learn(310)
    assert model.ep_info_buffer
    assert np.isfinite(model.logger.name_to_value["train/loss"])


def test_the_docs_recipes_for_stacking_and_normalising():
    baselines, names = pytest.importorskip("stable_baselines3"), {}
    blocks = (ROOT / "docs/interop.md").read_text("utf-8").split("```")
    exec(next(each for each in blocks if "VecFrameStack(" in each).removeprefix("python"), names)
    settings = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "seed": 0}
    stacks = baselines.PPO("CnnPolicy", names["stacked"], **settings).learn(1).rollout_buffer
    assert stacks.observations.shape[1:] == (4, 84, 84)
    assert np.array_equal(stacks.observations[5, :3], stacks.observations[4, 1:])
    boards = baselines.PPO("MlpPolicy", names["normalised"], **settings).learn(1).rollout_buffer
    assert (boards.observations % 1 != 0).mean() > 0.5


@pytest.mark.parametrize("name", ["rlgames/Minesweeper-v0", "rlgames/PvZ-v0"])
def test_maskable_ppo_takes_only_legal_actions(name):
    contrib, legal = pytest.importorskip("sb3_contrib"), []

    class Referee(gymnasium.Wrapper):
        def step(self, action):
            legal.append(self.unwrapped.action_masks()[action])
            return super().step(action)

    contrib.MaskablePPO(
        "MlpPolicy", Referee(gymnasium.make(name)), n_steps=64, n_epochs=1, seed=0
    ).learn(128)
    assert legal == [True] * 128
