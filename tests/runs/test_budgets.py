"""A preset's paces follow the budget, and a run from a trained player never ends below it."""

from pathlib import Path

import numpy as np
import pytest

import rlgames
from rlgames.core.schedule import Clock, Period
from rlgames.games import find_game
from rlgames.runs import loop
from rlgames.runs.layers import resolve
from rlgames.runs.policy_file import SavedPolicy
from rlgames.runs.resume import new_config, resumed_config

BANANA, MINESWEEPER = find_game("banana"), find_game("minesweeper")
TABLE = {"agent": "q-table", "envs": 20, "validation_episodes": 5}


@pytest.mark.parametrize("budget", [{"steps": 60_000}, {"episodes": 20_000}, {"minutes": 0.02}])
def test_schedules_validations_and_log_stretch_to_any_budget(budget):
    run = loop.train(resolve(MINESWEEPER, TABLE, budget))
    ((unit, amount),) = budget.items()
    spent = run.log["seconds"] / 60 if unit == "minutes" else run.log[unit]
    # The preset's 30 million steps have epsilon fall over 25 million, and validate every 4.096.
    expected = np.interp(spent / amount, [0, 25 / 30], [0.3, 0.01])
    assert run.log["epsilon"].to_numpy() == pytest.approx(expected, abs=1e-6)
    if unit != "minutes":
        assert (run.log["validation"].count(), len(run.log)) == (8, 74)


def test_under_its_own_budget_a_preset_keeps_its_steps():
    period, budget = resolve(BANANA).run.validate_every, 2_112_000
    clocks = [Clock(steps, 0, steps / budget) for steps in range(0, budget + 1, 128)]
    due = [now.steps for before, now in zip(clocks, clocks[1:]) if period.passed(before, now)]  # noqa: B905, RUF007
    assert due == list(range(192_000, budget + 1, 192_000))


def test_a_pace_that_the_user_wrote_and_a_reports_recipe_stay():
    own = resolve(BANANA, {"steps": 5000, "epsilon": {"steps": 900}, "validate_every": 700})
    assert (own.learner.epsilon.steps, own.run.validate_every) == (900, Period(steps=700))
    assert own.learner.warmup == 23
    report = resolve(MINESWEEPER, {"preset": "report", "steps": 5000}).learner
    assert (report.epsilon.steps, report.warmup, report.learning_rate.end) == (
        1_500_000,
        1000,
        1e-3,
    )


def test_extending_a_run_keeps_its_past_and_paces_the_rest_by_the_new_budget():
    short = loop.train(resolve(MINESWEEPER, TABLE, {"steps": 6000}), Path("run"))
    long = loop.train(resumed_config(MINESWEEPER, short.path, {"steps": 60_000}), short.path, True)
    assert long.log.iloc[: len(short.log)].equals(short.log)
    assert long.log["validation"].count() == 16


def test_a_run_from_a_player_validates_it_first_and_keeps_it_unless_it_is_beaten():
    harmful = {"learning_rate": 0.1, "warmup": 0, "tau": 1, "envs": 16, "update_every": 16}
    run = rlgames.train(
        "banana", start_from="pretrained", steps=800, validation_episodes=8, **harmful
    )
    start, *later = run.log["validation"].dropna()
    assert (run.log["steps"][0], run.policy_steps) == (0, 0)
    assert start > 18 > max(later)
    bundled = SavedPolicy.read(BANANA.pretrained(BANANA.options())).weights
    assert all(np.array_equal(bundled[k], v) for k, v in SavedPolicy.read(run.path).weights.items())


def test_a_trained_agent_explores_little_unless_told_to():
    start = {"start_from": "pretrained"}
    assert new_config(BANANA, start).learner.epsilon.at(Clock()) == 0.02
    assert new_config(BANANA, start, {"epsilon": 0.5}).learner.epsilon.at(Clock()) == 0.5


@pytest.mark.parametrize(
    ("layer", "agent"),
    [
        ({}, "labelled"),
        ({"dense_labels": False}, "dqn"),
        ({"agent": "dqn", "dense_labels": True}, "labelled"),
        ({"reward": {"weights": {"loss": -50}}}, "dqn"),
    ],
)
def test_labels_are_never_called_dqn_and_never_override_a_reward_unasked(layer, agent):
    assert resolve(MINESWEEPER, layer).agent == agent


@pytest.mark.parametrize(
    ("part", "ends"),
    [({"start": 0.3}, (0.3, 0.02)), ({"end": 0.05}, (0.02, 0.05)), ({"steps": 9}, (1, 0.02))],
)
def test_part_of_a_trained_agents_exploration_can_be_set(part, ends):
    epsilon = new_config(BANANA, {"start_from": "pretrained"}, {"epsilon": part}).learner.epsilon
    assert (epsilon.start, epsilon.end) == ends
