import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rlgames.core.storage import read_arrays
from rlgames.games import find_game
from rlgames.runs import loop
from rlgames.runs.layers import resolve
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.resume import resumed_config
from support import RLGAMES, TINY, tiny, tiny_options


def state_of(folder, prefixes=("",)):
    """A checkpoint, less its timings."""
    _, state = read_arrays(Path(folder, "checkpoint/state.safetensors"), "checkpoint")
    del state["seconds"], state["log.rows.seconds"]
    return {name: array.tobytes() for name, array in state.items() if name.startswith(prefixes)}


def assert_same_run(first, second):
    assert state_of(first) == state_of(second)
    for name in ("policy.safetensors", "episodes.csv"):
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes()
    logs = [
        pd.read_csv(Path(folder, "metrics.csv")).drop(columns="seconds")
        for folder in (first, second)
    ]
    pd.testing.assert_frame_equal(*logs)


@pytest.mark.parametrize("name", TINY)
def test_an_interrupted_run_equals_one_in_one_go(name, trained, monkeypatch):
    whole, config = trained(name), tiny(name)
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    for stop in (92, 252):
        run = loop.train(
            config, Path("run"), stop != 92, lambda now, stop=stop: now.clock.steps == stop
        )
        assert (run.interrupted, run.clock.steps) == (True, stop)
        assert SavedPolicy.read(run.path).player()
        config = resumed_config(config.game, run.path)
    loop.train(config, Path("run"), resume=True)
    assert_same_run(whole, "run")


def test_under_paces_in_steps_an_extended_run_equals_a_long_one(cli):
    paces = {"epsilon": {"steps": 300}, "learning_rate": {"steps": 400}}
    loop.train(tiny("banana", steps=200, **paces), Path("run"))
    assert cli("train banana --resume run --steps 400").status == 0
    assert_same_run(loop.train(tiny("banana", **paces)).path, "run")


def test_validating_more_often_changes_no_learning(trained):
    for name in ("rainbow", "pvz"):
        often = loop.train(tiny(name, validate_every=80, validation_episodes=1)).path
        assert state_of(often, ("learner", "rollout")) == state_of(
            trained(name), ("learner", "rollout")
        )


def wait_for_new_checkpoint(process, path=Path("run/checkpoint/state.safetensors")):
    def stamp():
        return path.stat().st_mtime_ns if path.exists() else None

    before = stamp()
    while stamp() == before:
        assert process.poll() is None
        time.sleep(0.005)


def test_a_run_survives_kills_and_ctrl_c_at_any_moment():
    chance = random.Random(0)
    loop.train(tiny("q-table", steps=4))  # compiles, so that each process starts quickly
    command = f"--out run {tiny_options('q-table')} --set steps=1000000 --set checkpoint_seconds=0"
    command += " --set epsilon=0.2 --set learning_rate=0.1"  # whatever the budget
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGHUP, signal.SIGKILL):
        with subprocess.Popen(
            [*RLGAMES, "train", "minesweeper", *command.split()], stdout=subprocess.PIPE
        ) as process:
            wait_for_new_checkpoint(process)
            time.sleep(chance.uniform(0, 0.1))
            process.send_signal(number)
            said = process.stdout.read()
        assert process.returncode == (-number if number == signal.SIGKILL else 130)
        assert (b"--resume run" in said) == (number != signal.SIGKILL)
        command = "--resume run"
    steps = int(np.frombuffer(state_of("run")["clock"], int)[0]) + 400
    loop.train(
        resumed_config(tiny("q-table").game, Path("run"), {"steps": steps}), Path("run"), True
    )
    assert_same_run(
        "run", loop.train(tiny("q-table", steps=steps, epsilon=0.2, learning_rate=0.1)).path
    )


def test_a_run_killed_before_its_first_checkpoint_starts_over(trained, cli):
    Path("run").mkdir()
    Path("run/config.toml").write_bytes((trained("banana") / "config.toml").read_bytes())
    assert cli("train banana --resume run").status == 0
    assert_same_run(trained("banana"), "run")


def test_a_default_run_goes_on_after_kills_at_random_moments_from_its_very_start():
    """Only the budget is not the default. Each moment counts from when the folder appears."""
    chance, command = random.Random(1), "--out run --steps 60000"
    whole = loop.train(resolve(find_game("banana"), {"steps": 60_000})).path
    for longest in (0.01, 1.5, 4):
        with subprocess.Popen([*RLGAMES, "train", "banana", *command.split()]) as process:
            while not Path("run/config.toml").exists():
                assert process.poll() is None
                time.sleep(0.001)
            time.sleep(chance.uniform(longest / 2, longest))
            process.kill()
        command = "--resume run"
    loop.train(resumed_config(find_game("banana"), Path("run")), Path("run"), resume=True)
    assert_same_run(whole, "run")
