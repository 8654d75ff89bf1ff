import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgames
from reward_schemes import RewardScheme
from rlgames.core.metrics import RETURN
from rlgames.core.schedule import Clock
from rlgames.runs import episode_log, loop
from rlgames.runs.resume import resumed_config
from support import ROOT, TINY, tiny, tiny_options, trainer_of

Q_TABLE = TINY["q-table"][1]


def test_each_row_is_an_episode_as_it_was_played():
    """Beside a tally kept step by step, under a reward with every kind of term."""
    code = {"kill": lambda events: events["hit"] ** 2, "rent": lambda events: -events["tick"]}
    reward = RewardScheme("all", {"kill": 3, "loss": -9}, {"distance": 2}, code, clip=4)
    trainer, expected = trainer_of(tiny("ppo", reward=reward)), []
    tallies, observe = [{} for _ in range(4)], trainer.learner.observe

    def tally(transition, extras, clock):
        events = transition.events
        terms = reward.terms(events, trainer.learner.discount(clock) ** events["elapsed"])
        step = {f"return_from_{name}": amounts for name, amounts in terms.items()}
        step |= {"return": transition.rewards, "kills": events["kill"], "length": np.ones(4)}
        for row, sums in enumerate(tallies):
            sums |= {name: sums.get(name, 0) + amounts[row] for name, amounts in step.items()}
            if events["terminated"][row]:
                expected.append({"episode": len(expected) + 1, "steps": clock.steps, **sums})
                sums.clear()
        observe(transition, extras, clock)

    trainer.learner.observe = tally
    while len(expected) < 6:
        trainer.step()
    table, expected = trainer.log.episodes.table(), pd.DataFrame(expected)
    assert len(table.filter(like="return_from_").columns) == 5
    pd.testing.assert_frame_equal(table[expected.columns], expected)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=20), st.integers(0, 19))
def test_thinning_keeps_every_nth_episode_however_they_arrive(batches, restored_at):
    kind, clock = np.dtype([("return", float)]), Clock()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episode_log, "MOST_ROWS", 10)
        log = episode_log.EpisodeLog([RETURN], kind)
        for number, count in enumerate(batches):
            if number == restored_at:
                state, log = log.state(), episode_log.EpisodeLog([RETURN], kind)
                log.restore(state)
            totals = np.arange(clock.episodes + 1.0, clock.episodes + count + 1)[:, None]
            log.add(totals, clock := Clock(number, clock.episodes + count))
    stride = next(2**n for n in range(20) if sum(batches) // 2**n <= 10)
    table = log.table()
    assert [*table["episode"]] == [*table["return"]] == [*range(stride, sum(batches) + 1, stride)]


def test_a_thinned_run_says_so(cli, monkeypatch):
    monkeypatch.setattr(episode_log, "MOST_ROWS", 20)
    said = cli("train minesweeper --out run", tiny_options("q-table")).out
    first, second = pd.read_csv("run/episodes.csv")["episode"][:2]
    assert second == 2 * first > 2
    assert f"it has one in {first}." in said


def test_numbers_are_written_as_pandas_would():
    table = pd.DataFrame({"a,b": [10**12, 2, 2], "é": [np.nan, 1 / 3, -1e-30], "c": [np.inf, 0, 2]})
    for rows in (table, table[:0]):
        episode_log.write_numbers(rows, Path("ours.csv"))
        assert Path("ours.csv").read_text("utf-8") == rows.to_csv(index=False, float_format="%.10g")


def test_a_run_keeps_the_test_that_evaluate_repeats(cli):
    run = rlgames.train("minesweeper", out="run", **Q_TABLE)
    again = json.loads(cli("evaluate minesweeper run --json").out)["players"]
    assert json.loads(Path("run/test.json").read_text())["players"] == again
    assert run.test.loc["win_rate"].to_dict() == again[1]["metrics"]["win_rate"]
    assert again[1]["trained"]["steps"] == 400
    longer = resumed_config(run.game, run.path, {"steps": 800})
    loop.train(longer, run.path, resume=True)
    assert not Path("run/test.json").exists()


def test_a_released_run_has_episodes_from_its_resume_on():
    shutil.copytree(ROOT / "tests/released/format-1/q-table", "run")
    before = rlgames.load_run("run")
    assert before.episodes.empty
    assert before.plot().axes
    first = before.log["episodes"].iloc[-1] + 1
    run = rlgames.train("minesweeper", resume="run", steps=200)
    episodes = pd.read_csv("run/episodes.csv")
    assert episodes["episode"].tolist() == list(range(first, run.log["episodes"].iloc[-1] + 1))
    assert np.allclose(episodes.filter(like="return_from_").sum(axis=1), episodes["return"])


def test_tensorboard_has_the_return_by_term():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    loop.train(tiny("q-table", tensorboard=True), Path("run"))
    run = loop.train(tiny("q-table", tensorboard=True, steps=800), Path("run"), resume=True)
    board = events.EventAccumulator("run/tensorboard").Reload()
    terms = [tag for tag in board.Tags()["scalars"] if tag.startswith("return_from_")]
    summed = np.sum([[event.value for event in board.Scalars(tag)] for tag in terms], axis=0)
    assert summed == pytest.approx(run.log["return"].dropna(), abs=1e-5)


def test_an_evaluations_episodes_add_up_to_its_table(cli, refused):
    command = "evaluate minesweeper @me=solver --episodes 30 --breakdown --episodes-csv e.csv --csv"
    assert cli(command, "t.csv").status == 0
    episodes, table = pd.read_csv("e.csv"), pd.read_csv("t.csv", index_col="player")
    assert episodes["episode"].tolist() == [*range(30)] * 2
    assert table.index.tolist() == ["random", "'@me"]
    names = ["win_rate", "completion", "return", "return_from_win"]
    pd.testing.assert_frame_equal(
        episodes.groupby("player", sort=False)[names].mean(), table[names]
    )
    assert "a file each" in refused(command, "e.csv")
    frame = rlgames.evaluate("minesweeper", {"me": "solver"}, episodes=30, per_episode=True)
    assert frame["win_rate"].tolist() == episodes["win_rate"].tolist()
