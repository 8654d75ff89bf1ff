"""Against stand-in players, in the environment of the extra `unity`. No real player is used."""

import importlib.util
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from rlgames.core.storage import read_arrays
from rlgames.games import find_game
from rlgames.runs.layers import resolve, with_code
from rlgames.runs.loop import train
from support import rollout_of, seeds, simulator_of, tiny_options

pytest.importorskip("mlagents_envs")
if not importlib.util.find_spec("unityagents"):
    pytest.skip("the API-4 stand-in needs unityagents", allow_module_level=True)

both_protocols = pytest.mark.parametrize("protocol", ["api4", "modern"])
BUILT_IN, GYM = simulator_of("banana"), find_game("gym")
SEVEN = seeds(1, 7 << 33)  # A player is given the top 31 bits of an episode's seed.
ACTIONS = np.random.default_rng(0).choice(4, 300, p=[0.7, 0, 0.15, 0.15]).tolist()


def stand_in(protocol, fault="none"):
    script, log = Path(__file__).with_name("stand_in_player.py"), Path("log").resolve()
    path = Path("my build", "Banana.x86_64")
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{script}" {protocol} {fault} "{log}" "$@"\n'
    )
    path.chmod(0o755)
    return path


def logged(key):
    return [
        entry[key]
        for entry in map(json.loads, Path("log").read_text().splitlines())
        if key in entry
    ]


def assert_no_player_is_left():
    assert not any(map(psutil.pid_exists, logged("pid")))
    assert not any(Path(folder).exists() for folder in logged("folder"))


def episode(seed):
    """The observations and rewards that `ACTIONS` get in our simulator."""
    state = BUILT_IN.start(seeds(1, seed))
    observations, rewards = [state["observation"][0].copy()], []
    for action in ACTIONS:
        events = BUILT_IN.step(state, [action])[0]
        observations.append(state["observation"][0].copy())
        rewards.append(events["yellow"] - events["blue"])
    return np.array(observations), rewards


@both_protocols
def test_the_stand_in_satisfies_the_stock_client(protocol):
    command = [sys.executable, Path(__file__).with_name("stock_client.py"), protocol]
    subprocess.run([*command, stand_in(protocol), json.dumps(ACTIONS)], check=True, timeout=120)
    seen, rewards, ended = zip(*json.loads(Path("steps.json").read_text()), strict=True)
    observations, expected_rewards = episode(8)
    assert np.array_equal(seen[:299], observations[1:300])
    assert np.array_equal(seen[299], observations[300]) == (protocol == "modern")
    assert (list(rewards), list(ended)) == (expected_rewards, [False] * 299 + [True])


@both_protocols
def test_an_episode_arrives_whole_over_loopback(protocol):
    with closing(simulator_of("banana", unity=str(stand_in(protocol)))) as simulator:
        state = simulator.start(SEVEN)
        listening = [
            each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN"
        ]
        assert listening
        assert all(address.endswith("127.0.0.1") for address in listening)
        seen, events = [simulator.observe(state).observations[0]], []
        for action in ACTIONS:
            events.append(simulator.step(state, [action])[0])
            seen.append(simulator.observe(state).observations[0])
        rollout_of(simulator, 1)
    observations, rewards = episode(8 if protocol == "api4" else 9)
    if protocol == "api4":
        observations[300] = observations[299]  # never the new arena's
    assert np.array_equal(seen, observations)
    assert [each["yellow"] - each["blue"] for each in events] == rewards
    assert [(each["terminated"], each["truncated"]) for each in events] == [(0, 0)] * 299 + [(0, 1)]
    assert logged("flags") == [["-nographics", "-batchmode"]]  # one player served both episodes
    assert_no_player_is_left()


@both_protocols
def test_a_policy_from_our_simulator_plays_there(protocol, cli, trained):
    outcome = cli(
        "evaluate banana --episodes 2 --json scripted",
        trained("banana"),
        "--unity",
        stand_in(protocol),
    )
    scores = [player["metrics"]["score"]["mean"] for player in json.loads(outcome.out)["players"]]
    assert scores == np.reshape(logged("score"), (3, 2)).mean(axis=1).tolist()
    assert scores[1] > 8
    assert_no_player_is_left()


@both_protocols
def test_a_crash_keeps_the_checkpoint_and_training_goes_on(protocol, cli, refused):
    sizes = f"{tiny_options('banana')} --set envs=1 --set steps=150 --set validation_episodes=1"
    assert "exit status 3" in refused(
        "train banana --out run", sizes, "--unity", stand_in(protocol, "crash")
    )
    assert read_arrays(Path("run/checkpoint/state.safetensors"), "checkpoint")[1]["clock"][0] == 99
    player = stand_in(protocol)
    assert "name it again with --unity" in refused("train banana --resume run")
    assert "Trained for 150 steps" in cli("train banana --resume run --unity", player).out
    assert b"Banana.x86_64" not in Path("run/policy.safetensors").read_bytes()
    assert_no_player_is_left()


def test_the_view_draws_what_the_rays_touch(cli):
    assert (
        cli("render-video banana scripted --seconds 1 -o v.mp4 --unity", stand_in("api4")).status
        == 0
    )
    assert_no_player_is_left()


@pytest.mark.parametrize(
    ("fault", "cause"), [("silent", "silent for 5 s"), ("other-game", "has 8 observations")]
)
def test_a_faulty_player(refused, fault, cause):
    patience = "--set unity_timeout=5" * (fault == "silent")
    assert cause in refused("train banana", patience, "--unity", stand_in("api4", fault))
    assert not Path("runs").exists()
    assert_no_player_is_left()


@pytest.mark.parametrize("velocity", ["VectorSensor_size2", "Ahead"])
def test_a_stock_ray_sensor_that_is_vouched_for_is_translated(velocity):
    player = stand_in("modern", f"stock:BananaRays:{velocity}")
    with closing(simulator_of("banana", unity=str(player))) as simulator:
        state = simulator.start(SEVEN)
        seen = [simulator.observe(state).observations[0]]
        for action in ACTIONS:
            simulator.step(state, [action])
            seen.append(simulator.observe(state).observations[0])
    assert np.array(seen)[:, 3:35:5].any()  # some rays missed
    assert np.array_equal(seen, episode(9)[0])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("stock:RayPerceptionSensor:VectorSensor_size2", "stock ray sensor"),
        ("stock:Eyes:VectorSensor_size2", "stock ray sensor"),
        ("velocity-first", "does not lay out"),
    ],
)
def test_another_layout_is_refused(refused, fault, cause):
    said = refused("evaluate banana pretrained --episodes 1 --unity", stand_in("modern", fault))
    assert cause in " ".join(said.split())
    assert "BananaRays" in said
    assert_no_player_is_left()


def test_a_player_that_cannot_start(refused):
    assert "no Unity player at gone" in refused("evaluate banana --unity gone")
    Path("plain").write_text("no program")
    assert "not executable" in refused("evaluate banana --unity plain")
    Path("plain").chmod(0o755)
    assert "cannot start" in refused("evaluate banana --unity plain")


def test_a_build_of_any_size_trains_as_the_game_gym(cli, refused, monkeypatch):
    monkeypatch.setattr("rlgames.games.gym.probe.USUAL_STEPS", 20)
    monkeypatch.setattr("rlgames.games.gym.probe.MOST_STEPS", 20)
    monkeypatch.setattr("rlgames.runs.tasks.CALIBRATION_GAMES", 1)
    monkeypatch.setattr("rlgames.runs.tasks.CALIBRATION_STEPS", 20)
    build = stand_in("modern", "other-game")
    sizes = {"steps": 64, "envs": 1, "validation_episodes": 1, "max_steps": 20, "processes": 1}
    config = resolve(GYM, with_code(GYM, {"env": str(build), "max_steps": 300}))
    with closing(GYM.simulator(config.options)) as simulator:
        state = simulator.start(SEVEN)
        rewards = [simulator.step(state, [action])["reward"][0] for action in ACTIONS]
        assert np.array_equal(simulator.observe(state).observations[0], episode(9)[0][300, :8])
        assert rewards == episode(9)[1]
    train(resolve(GYM, {"env": config.options.env}, sizes), Path("run"))
    assert "name it again with --env" in refused("evaluate gym run")
    assert cli("evaluate gym run --episodes 1 --env", build).status == 0
    assert_no_player_is_left()


@both_protocols
def test_the_remembered_map_plays_there_as_well(protocol, cli):
    outcome = cli("evaluate banana pretrained --episodes 2 --json --unity", stand_in(protocol))
    assert json.loads(outcome.out)["players"][-1]["metrics"]["score"]["mean"] > 18
