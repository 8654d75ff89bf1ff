"""Any Gymnasium environment, through the game `gym`."""

import json
import random
import re
from contextlib import closing
from pathlib import Path

import gym_envs
import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from hypothesis import given

import rlgames
from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.player import ConstantPlayer, RandomPlayer
from rlgames.core.storage import read_arrays
from rlgames.drawing.canvas import new_frame, pixels
from rlgames.drawing.view import Scene
from rlgames.games import find_game
from rlgames.games.gym.layout import Layout
from rlgames.runs.layers import resolve, with_code
from rlgames.runs.loop import train
from rlgames.runs.policy_file import SavedPolicy
from support import ODD_SPACES, ROOT, rollout_of, seeds, trainer_of

GYM, FILE = find_game("gym"), gym_envs.__file__
SMALL = {"steps": 160, "envs": 4, "validate_every": 160, "validation_episodes": 2, "log_every": 80}
TINY = " ".join(f"--set {key}={value}" for key, value in SMALL.items()) + " --agent q-table"


@pytest.fixture(autouse=True)
def short_probes(monkeypatch):
    monkeypatch.setattr("rlgames.games.gym.probe.USUAL_STEPS", 100)
    monkeypatch.setattr("rlgames.games.gym.probe.MOST_STEPS", 100)
    monkeypatch.setattr("rlgames.runs.tasks.CALIBRATION_STEPS", 80)


def config_of(env, **settings):
    return resolve(GYM, with_code(GYM, {"env": env, **settings}))


def totals_of(config, player, episodes, **more):
    with closing(GYM.simulator(config.options)) as simulator:
        return play_episodes(simulator, player, config.reward, episodes, **more)


def named(name):
    return "--env", Path(f"{FILE}:{name}")


@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi", "Blackjack-v1"])
def test_an_episode_is_the_environments_own(name):
    simulator = GYM.simulator(config_of(name).options)
    env = gymnasium.make(next(id for id in gymnasium.registry if id.startswith(name)))
    state, (seen, info), over = simulator.start(seeds(1, 7 << 33)), env.reset(seed=7), False
    while not over:
        frames, masks = simulator.observe(state)
        assert np.array_equal(simulator.unpack(frames[0]), seen)
        assert np.array_equal(masks[0], info.get("action_mask", masks[0] | True))
        action = np.flatnonzero(masks[0])[-1]
        events = simulator.step(state, [action])[0]
        seen, reward, terminated, truncated, info = env.step(action)
        assert events[["reward", "terminated", "truncated"]].item() == (
            reward,
            terminated,
            truncated,
        )
        over = terminated or truncated


@given(ODD_SPACES)
def test_any_observation_survives_packing(space):
    space.seed(0)
    layout, observation = Layout(space), space.sample()
    frame = np.empty(layout.space.shape, layout.space.dtype)
    layout.pack(observation, frame.reshape(-1))
    assert layout.space.contains(frame)
    flat = [spaces.flatten(space, each) for each in (observation, layout.unpack(frame))]
    assert np.array_equal(*flat)


def test_numbers_become_events_even_late_or_out_of_reach():
    reward = {"name": "mine", "weights": {"end_reached": 10, "late": -1, "info_steps": 0.5}}
    config = config_of(gym_envs.Corridor, reward=reward, score="move_ahead")
    assert GYM.catalog(config.options).unseen == ("end_reached",)
    (ahead,), (idle,) = (totals_of(config, ConstantPlayer(action), 1) for action in (2, 1))
    assert ahead[["steps", "info_reward", "move_ahead", "return"]].item() == (25, 175, 25, 35)
    assert idle[["late", "truncated", "terminated", "return"]].item() == (1, 1, 0, 29)
    assert GYM.metrics(config.options)[0].value(ahead[None]) == 25


def test_list_shows_the_events_and_a_typo_is_refused(cli, refused):
    assert "info['move']['ahead']" in cli("list gym", *named("Corridor")).out
    Path("mine.toml").write_text("[weights]\nmove_ahed = 1")
    for wrong in ("--reward mine.toml", "--score move_ahed"):
        for command in ("train gym", "evaluate gym random"):
            assert "did you mean 'move_ahead'" in refused(command, *named("Corridor"), wrong)
    Path("mine.toml").write_text("[weights]\nend_reached = 1")
    assert cli("evaluate gym --reward mine.toml --episodes 2", *named("Corridor")).status == 0


def test_the_example_of_the_docs_learns_to_walk(cli):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/gym.md").read_text("utf-8"), re.DOTALL)
    Path("courier.py").write_text(blocks[1])
    Path("careful.toml").write_text(blocks[2])
    for line in blocks[3].splitlines():
        assert cli(line.removeprefix("rlgames")).status == 0
    policy = rlgames.load_policy("careful", env="courier.py:Courier")
    assert sum(policy(place) == 1 for place in range(10)) >= 8


def test_reading_a_runs_settings_does_not_open_its_environment(monkeypatch):
    reward = {"name": "mine", "weights": {"late": 1}}
    settings = {"agent": "q-table", "reward": reward, "score": "late", **SMALL}
    rlgames.train("gym", env=gym_envs.Corridor, out="run", **settings)
    monkeypatch.setattr(gym_envs.Corridor, "__init__", None)
    run = rlgames.load_run("run", env=gym_envs.Corridor)
    assert run.config.reward.weights == run.policy.config.reward.weights == {"late": 1}


def test_an_endless_episode_is_capped_and_its_vector_reward_split(caplog):
    (totals,) = totals_of(config_of(gym_envs.Endless), RandomPlayer(), 1)
    assert totals[["reward_0", "reward_1", "reward"]].item() == (3000, -750, 2250)
    assert totals[["capped", "truncated", "terminated"]].item() == (1, 1, 0)
    assert "capped at 3,000 steps" in caplog.text


def test_a_time_limit_is_bootstrapped():
    settings = {"agent": "q-table", "gamma": 0.5, "learning_rate": 0.5, "epsilon": 1, "envs": 4}
    trainer = trainer_of(config_of(gym_envs.Endless, max_steps=2, **settings), 400)
    assert trainer.learner.weights()["values"] == pytest.approx(0.75 / (1 - 0.5), abs=1e-3)


def test_a_learner_with_nothing_to_learn_from_roams_until_it_has():
    def arrivals(roam_after):
        reward = {"name": "mine", "weights": {"step": -1}}
        settings = {"reward": reward, "epsilon": 1, "warmup": 10**6, "roam_after": roam_after}
        trainer = trainer_of(config_of(gym_envs.Corridor, **settings), 12_000)
        return trainer.learner.replay.slots["terminal"].sum()

    assert arrivals(0) == 0
    assert 20 <= arrivals(100) < 36  # once there are 20, only the 16 games in progress may add


def test_an_episode_depends_on_its_seed_alone():
    config, before = config_of(gym_envs.Careless), random.getstate()
    alone = totals_of(config, RandomPlayer(), 12, batch=1)
    assert len(set(alone["reward"])) == 12
    assert np.array_equal(alone, totals_of(config, RandomPlayer(), 12, batch=5))
    assert random.getstate() == before


def test_workers_give_the_same_episodes_and_show_a_traceback(cli):
    alone, shared = (config_of(f"{FILE}:Careless", processes=count) for count in (1, 2))
    assert np.array_equal(
        *(totals_of(each, RandomPlayer(), 9, batch=4) for each in (alone, shared))
    )
    config = config_of(f"{FILE}:Faulty", env_arg={"fault": "raises"}, processes=2)
    with closing(GYM.simulator(config.options)) as simulator:
        state = simulator.start(seeds(2))
        Path("broken").touch()
        with pytest.raises(Exception, match=r"(?s)gym_envs.py.*the motor fell off"):
            simulator.step(state[1:], [0])


@pytest.mark.parametrize(
    ("kind", "agent"),
    [
        *[(kind, "dqn") for kind in ("huge", "discrete", "grid", "picture", "dict")],
        ("huge", "ppo"),
        ("discrete", "q-table"),
    ],
)
def test_each_kind_of_observation_is_learned_and_taken_raw(kind, agent, caplog):
    sizes = {"trunk": [16], "stream": [], "channels": 4, "batch_size": 16}
    sizes["learning_rate"] = 0.004 if kind == "picture" else 0.01
    own = {
        "dqn": {**sizes, "warmup": 64, "update_every": 8, "tau": 0.2},
        "ppo": {**sizes, "rollout_steps": 4, "epochs": 2},
    }
    settings = {**SMALL, "steps": 960, "envs": 16, "validate_every": 160, **own.get(agent, {})}
    settings["validation_episodes"] = 12
    with caplog.at_level("INFO"):
        train(
            config_of(gym_envs.Guess, env_arg={"kind": kind}, agent=agent, **settings), Path("run")
        )
    is_compiled = "runs in ONNX Runtime" in caplog.text
    assert is_compiled == (agent != "q-table" and kind in ("huge", "discrete"))
    policy, env = rlgames.load_policy("run", env=gym_envs.Guess), gym_envs.Guess(kind)
    for seed in range(8):
        assert policy(env.reset(seed=seed)[0], env.action_masks()) == env.answer


def test_a_function_plays_in_the_environments_own_terms():
    def ahead(observation):
        place, _ = observation
        assert type(place) is int
        return 1

    table = rlgames.evaluate("gym", ahead, env=gym_envs.Corridor(length=4), episodes=2)
    assert table.loc["ahead", "score"] == pytest.approx(0.4)


def test_a_resumed_run_keeps_its_learner_and_its_scaling(monkeypatch):
    config = config_of("CartPole-v1", **SMALL, warmup=16, trunk=[8], stream=[], batch_size=8)
    train(config, Path("run"))
    saved = read_arrays(Path("run/checkpoint/state.safetensors"), "checkpoint")[1]
    monkeypatch.setattr("rlgames.runs.tasks.CALIBRATION_STEPS", 16)
    trainer = trainer_of(config)
    trainer.restore(saved)
    now = trainer.state()
    assert all(np.array_equal(saved[key], now[key]) for key in saved if key.startswith("learner"))
    assert not trainer.rollout.rows.steps.any()
    policy = read_arrays(Path("run/policy.safetensors"), "policy")[1]
    assert np.array_equal(
        policy["q.body.encoder.running_scale"],
        trainer.learner.actor.network.body.encoder.running_scale,
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "name the environment"),
        ("--env CartPol-v1", "did you mean 'CartPole-v1'"),
        ("--env no_such_module:Thing-v0", "no module named 'no_such_module'"),
        ("--env CartPole-v1 --env-arg gravty=1", "gravty"),
        ("--env CartPole-v1 --agent q-table", "whole numbers"),
        ("--env gym_envs:needs_a_package", "not_installed_anywhere"),
        ("--env gym_envs:Old", "old `gym`"),
        ("--env theirs.py:Env", "missing: No module named 'not_installed_anywhere'"),
    ],
)
def test_bad_input_is_refused_briefly(refused, options, cause):
    Path("theirs.py").write_text("import not_installed_anywhere")
    assert cause in (said := refused("train gym", options))
    assert len(said) < 300
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("reward", "non-finite reward: nan"),
        ("observation", "non-finite observation: inf"),
        ("event", "non-finite, in its term 'heat'"),
        ("shape", "does not fit its space"),
        ("raises", "the motor fell off"),
    ],
)
def test_a_failing_environment_is_named_and_the_run_saved_first(fault, cause, monkeypatch):
    monkeypatch.setattr("rlgames.runs.loop.REPORT_SECONDS", 0)
    reward = {"name": "mine", "weights": {"reward": 1, "heat": -1}}
    settings = {**SMALL, "agent": "ppo", "trunk": [4], "stream": [], "reward": reward}
    config = config_of(gym_envs.Faulty, env_arg={"fault": fault}, **settings)
    with pytest.raises(Exception, match=cause):
        train(config, Path("run"), report=lambda progress: Path("broken").touch())
    assert read_arrays(Path("run/checkpoint/state.safetensors"), "checkpoint")[1]["clock"][0] == 4


def test_no_file_brings_code_or_paths(cli, refused):
    Path("trap.py").write_text("open('sprung', 'w')")
    for line, option in [
        ('env = "trap:Some/Thing-v0"', "--env"),
        ('env = "trap.py:Thing"', "--env"),
        ('env = "unity:trap.py"', "--env"),
        ('env = "FrozenLake-v1"\nenv_arg = { map_name = ["trap:Thing"] }', "--env-arg map_name"),
        ('env = "rlgames/Banana-v0"\nenv_arg = { unity = "trap" }', "--env-arg unity"),
    ]:
        Path("theirs.toml").write_text(line)
        assert f"again with {option}" in refused("train gym --config theirs.toml")
    assert not Path("sprung").exists()

    mine = *named("Corridor"), "--env-arg path=maps/a.txt"
    said = cli("train gym --out run --env-arg length=3", *mine, TINY).out
    assert "--env-arg path=maps/a.txt" in said
    assert "--env-arg path=" in refused("evaluate gym run", *named("Corridor"))
    table = json.loads(cli("evaluate gym run --json --episodes 2", *mine).out)
    assert table["settings"]["env_arg"] == {"length": 3, "path": "maps/a.txt"}


def test_an_id_registered_here_works_in_a_process_that_lacks_it():
    gymnasium.register("Mine-v0", gym_envs.Corridor, max_episode_steps=5)
    config = config_of("Mine-v0", agent="q-table", **SMALL)
    del gymnasium.registry["Mine-v0"]
    train(config, Path("run"))
    assert SavedPolicy.read(Path("run"), GYM, config.code).config.options.env == "Mine-v0"
    assert totals_of(config, RandomPlayer(), 1)["steps"] == 5


def test_a_plain_id_and_plain_words_need_no_naming_again():
    arguments = {"map_name": "8x8", "is_slippery": False}
    train(config_of("FrozenLake-v1", env_arg=arguments, agent="q-table", **SMALL), Path("run"))
    assert rlgames.load_policy("run")(63) in range(4)
    with pytest.raises(UserError, match="4 actions, not 2"):
        rlgames.evaluate("gym", "run", env=gym_envs.Endless, episodes=1)


@pytest.mark.parametrize("env", ["CartPole-v1", gym_envs.Corridor])
def test_a_person_plays_and_the_view_follows(env):
    options = config_of(env).options
    simulator, view, controls = GYM.simulator(options), GYM.view(options), GYM.controls(options)
    simulator.watched = "recorded"
    rollout, pictures = rollout_of(simulator, 1), set()
    assert controls.act(rollout.turn()) == [NO_ACTION]
    for _ in range(3):
        turn, surface = rollout.turn(), new_frame(view.canvas_size(True))
        scene = Scene(turn.state[0], turn.frames[0], values=np.arange(simulator.action_count) / 2)
        view.draw(surface, scene)
        pictures.add(pixels(surface)[50:, :640].tobytes())
        for character in "1\r" if env == "CartPole-v1" else "2\r":
            controls.handle(pygame.event.Event(pygame.KEYDOWN, key=ord(character)), scene)
        rollout.step(controls.act(turn))
    simulator.close()
    assert len(pictures) > 1
    assert pygame.font.get_init()


def test_a_level_that_can_only_be_memorised_tests_at_chance():
    settings = {"agent": "q-table", "steps": 2000, "learning_rate": 1, "score": "won"}
    run = rlgames.train("gym", env=gym_envs.LuckyDoor, **settings)
    assert 0.4 < run.test.loc["score", "mean"] < 0.6
    assert run.log["validation"].dropna().between(0.35, 0.65).all()
