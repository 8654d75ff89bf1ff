import math
from pathlib import Path

import pytest

from rlgames.core.schedule import Clock, Schedule
from rlgames.games import find_game
from rlgames.runs.layers import parse_assignments, read_config, resolve
from support import tiny_options

BANANA = find_game("banana")


def test_layers_stack_and_one_budget_displaces_another():
    Path("c.toml").write_text('preset = "report"\nbatch_size = 7\nseed = 3\nepsilon.end = 0.2\n')
    config = resolve(
        BANANA, read_config(BANANA, Path("c.toml")), *parse_assignments(["seed=4", "minutes=2"])
    )
    assert (config.learner.batch_size, config.run.seed, config.learner.double) == (7, 4, True)
    assert (config.run.minutes, config.run.episodes) == (2, None)
    assert config.learner.epsilon == Schedule(start=1, end=0.2, rate=0.005)


def test_a_new_pace_displaces_the_old_and_a_number_is_a_constant():
    learner = resolve(
        BANANA, *parse_assignments(["epsilon.rate=0.1", "learning_rate=1e-3"])
    ).learner
    assert (learner.epsilon.rate, learner.epsilon.steps) == (0.1, None)
    assert learner.learning_rate.at(Clock(10**9, 10**6)) == 1e-3


def test_the_paces():
    clock = Clock(steps=100, episodes=2)
    assert Schedule(start=1, end=0.5, steps=400).at(clock) == 0.875
    assert Schedule(start=1, end=0.5, steps=50).at(clock) == 0.5
    assert Schedule(start=1, end=0, time_constant=100).at(clock) == pytest.approx(1 / math.e)
    assert Schedule(start=0, end=1, rate=0.5).at(clock) == 0.75


def test_a_config_as_windows_saves_it_finds_its_reward_beside_it():
    folder = Path("mes réglages")
    folder.mkdir()
    (folder / "c.toml").write_bytes(b'\xef\xbb\xbfreward = "r.toml"\r\nseed = 5\r\n')
    (folder / "r.toml").write_bytes(b"\xef\xbb\xbf[weights]\r\nblue = -2\r\n")
    config = resolve(
        BANANA,
        read_config(BANANA, folder / "c.toml"),
        *parse_assignments(["reward.weights.yellow=3"]),
    )
    assert (config.run.seed, config.reward.weights) == (5, {"blue": -2, "yellow": 3})


@pytest.mark.parametrize(
    ("content", "cause"),
    [("[reward.weights]\nred = 1", "unknown event 'red'"), ("seed: 1", "not valid TOML")],
)
def test_a_bad_config_file_is_named(refused, content, cause):
    Path("c.toml").write_text(content)
    said = refused("train banana --config c.toml")
    assert "c.toml" in said
    assert cause in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set gama=0.9", "did you mean 'gamma'"),
        ("--set gamma=1.5", "gamma cannot be 1.5"),
        ("--set gamma=nan", "gamma cannot be nan"),
        ("--set gamma.end=0.5", "exactly one of share, steps"),
        ("--set batch_size=many", "batch_size cannot be 'many'"),
        ("--set batch_size=true", "not a switch"),
        ("--set gamma", "KEY=VALUE"),
        ("--set replay_size=1e13", "lower replay_size"),
        ("--set replay_size=10", "at least"),
        ("--set dense_labels=true", "labelled needs dense labels"),
        ("--steps 5 --minutes 1", "one budget"),
        ("--steps 0", "steps cannot be 0"),
        ("--preset reprot", "did you mean 'report'"),
        ("--agent q-table", "q-table needs observations in whole numbers"),
        ("--agent dqm", "did you mean 'dqn'"),
        ("--agent ppo --preset report", "is for dqn, and not for ppo"),
        ("--set muon=1e300", "muon cannot be 1e+300"),
        ("--set clip_gradient_value=1e300", "too large"),
        ("--steps 1e300", "too large"),
        ("--reward plan", "did you mean 'plain'"),
        ("--device tpu", "device cannot be 'tpu'"),
        ("--config missing.toml", "cannot read missing.toml"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_written(refused, options, cause):
    assert cause in refused("train banana", options)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "value"), [("1e6", 1e6), ("1,000,000", 1e6), ("-.5", -0.5), ("2.", 2), ("0,5", "0,5")]
)
def test_numbers_as_people_write_them(text, value):
    assert parse_assignments([f"x={text}"]) == [{"x": value}]


@pytest.mark.parametrize("steps", ["4e2", "1,000"])
def test_whole_numbers_in_options(cli, steps):
    options = tiny_options("q-table").replace("--set steps=400", f"--steps {steps}")
    assert (
        f"for {float(steps.replace(',', '')):,.0f} steps" in cli("train minesweeper", options).out
    )
