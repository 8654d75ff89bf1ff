import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgames
from rlgames.core.randomness import Stream
from rlgames.experiments import evaluate, local_executor, trials
from rlgames.experiments.ranges import parse_range
from rlgames.experiments.study import Execution
from rlgames.experiments.sweep import parse_variations
from rlgames.experiments.trials import Trial
from rlgames.experiments.tuning import run_tuning, tuning_of
from rlgames.games import find_game
from rlgames.runs import loop
from rlgames.runs.run_folder import RunFolder
from support import snapshot, tiny

MINESWEEPER = find_game("minesweeper")
QUICK = {"board": "4x4/2", "steps": 5000, "envs": 250, "validation_episodes": 100}
OPTIONS = " ".join(f"--set {key}={value}" for key, value in QUICK.items())


def tuning(*vary, count=8, game=MINESWEEPER, layer=QUICK):
    return tuning_of(game, parse_variations(vary), count, 2, [layer])


@pytest.fixture
def landscape(monkeypatch, in_process):
    """In place of training, a known score: best at a loss of -3, and a failure below -95."""

    def run_trial(trial):
        loss = trial.config.reward.weights["loss"]
        if loss < -95:
            raise rlgames.UserError("training diverged")
        score = 1 / (1 + abs(np.log(loss / -3))) - trial.config.run.seed / 1000
        folder, exact = RunFolder(trial.folder), {"mean": score, "low": score, "high": score}
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.write_config(trial.config)
        folder.metrics.write_text(
            f"steps,episodes,seconds,win_rate,return,validation\n9,1,1,0,0,{score}"
        )
        players = [{"metrics": {"win_rate": exact, "completion": exact}}]
        test = {"players": players, "seed": trial.config.run.seed, "episodes": 1}
        folder.test.write_text(json.dumps({**test, "run": {"never_came": []}}))
        return True

    monkeypatch.setattr(trials, "run_trial", run_trial)
    monkeypatch.setattr("os.fsync", lambda _: None)
    return in_process


def test_a_range_takes_its_kind_from_its_setting_and_its_ends():
    expected = {
        "learning_rate.start=1e-4..1e-2": "0.0001 to 0.01, logarithmic",
        "gamma=0.9..0.99": "0.9 to 0.99, logarithmic in the distance from 1",
        "tau=0.001..1:linear": "0.001 to 1, linear",
        "epsilon=0..1": "0 to 1, linear",
        "n_step=1..5": "1 to 5, whole numbers, linear",
        "replay_size=1e4..1,000,000": "10000 to 1000000, whole numbers, logarithmic",
        "trunk=32..128:log": "32 to 128, whole numbers, logarithmic",
        "reward.weights.blue=-100..-1": "-100 to -1, logarithmic",
        "reward.weights.yellow=-1..2": "-1 to 2, linear",
        "double=true,false": "one of true, false",
    }
    made = tuning(*expected, game=find_game("banana"), layer={})
    assert list(made.ranges.values()) == list(expected.values())
    assert "tuned, it is constant" in made.probes.notes[0]
    assert parse_variations(["reward=../a.toml,1/../b.toml"])["reward"][1] == "1/../b.toml"


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.floats(0, 1), st.floats(0, 1))
def test_values_rise_through_their_range(low, width, one, other):
    span = parse_range(f"{low!r}..{low + width!r}")
    assert span.low <= span.at(min(one, other)) <= span.at(max(one, other)) <= span.high


def test_scales_are_even():
    middles = [parse_range(text).at(0.5) for text in ("1e-4..1e-2", "-100..-1", "0.9..0.999")]
    assert middles == [1e-3, -10, 0.99]
    whole = replace(parse_range("1..4"), whole=True)
    counts = np.bincount([whole.at(share) for share in np.arange(0.005, 1, 0.01)])
    assert counts.tolist() == [0, 25, 25, 25, 25]


def test_the_search_closes_in_on_the_best_and_outlives_failures(landscape):
    tuned = run_tuning(tuning("reward.weights.loss=-1000..-0.01", count=32), Execution())
    misses = [abs(np.log(each.values["reward.weights.loss"] / -3)) for each in tuned.attempts]
    assert np.median(misses[16:]) < 1.4  # half of what random draws give
    assert tuned.winner.number == np.argmin(misses) + 1
    assert "diverged" in tuned.ranking.notes[-1]
    assert (tuned.verdict, tuned.ranking.failures) == ("better", [])


def test_neither_workers_nor_a_break_change_the_search(landscape, monkeypatch):
    def stop(folder, done, *_):
        if done == 6:
            raise KeyboardInterrupt

    plan = tuning("reward.weights.loss=-90..-0.1", "symmetry=true,false", count=13)
    whole = run_tuning(plan, Execution(Path("whole"), 1))
    latest_first = lambda futures, *_: SimpleNamespace(done=[*futures][-1:], not_done=())  # noqa: E731
    monkeypatch.setattr(local_executor, "wait", latest_first)
    with pytest.raises(KeyboardInterrupt):
        run_tuning(plan, Execution(Path("broken"), 4), stop)
    broken = run_tuning(plan, Execution(Path("broken"), 3))
    assert len(landscape) == 2 * (13 + 4)  # no trial of either search was trained twice
    assert broken.as_json()["search"] == whole.as_json()["search"]
    assert [each.trial.thresholds for each in broken.attempts] == [
        e.trial.thresholds for e in whole.attempts
    ]
    earlier = np.median([each.score for each in whole.attempts[:9]])
    assert whole.attempts[-1].trial.thresholds == pytest.approx((earlier,) * 3)


def test_a_new_winner_is_tested_anew_and_the_old_one_is_kept(landscape):
    def tune(count):
        landscape.clear()
        tuned = run_tuning(tuning("reward.weights.loss=-90..-0.1", count=count), Execution())
        assert tuned.ranking.scores["tuned"][0] == pytest.approx(tuned.winner.score - 0.001)
        return tuned.winner.number, len(landscape)

    assert tune(1) == (1, 1 + 4)
    number, trained = tune(8)
    assert (number > 1, trained) == (True, 7 + 2)
    assert tune(1) == (1, 0)
    assert len(list(Path("runs").iterdir())) == 1


def test_no_set_up_is_tried_twice(landscape):
    tuned = run_tuning(tuning("envs=1..2", "symmetry=true,false"), Execution())
    assert len({tuple(each.values.values()) for each in tuned.attempts}) == len(tuned.attempts) == 4
    assert "only 4 different set-ups" in tuned.ranking.notes[-1]


def test_trials_are_reused_only_under_the_same_inputs(landscape):
    def tune(weight=-1, span="0..1"):
        Path("mine.toml").write_text(f"[weights]\nloss = {weight}\n")
        plan = tuning("reward=structure-2,mine.toml", f"gamma={span}", count=1)
        return run_tuning(plan, Execution(Path("out")))

    tune()
    with pytest.raises(rlgames.UserError, match="other settings"):
        tune(weight=-2)
    with pytest.raises(rlgames.UserError, match="other ranges"):
        tune(span="0..0.9")


def test_a_weight_on_a_masked_event_unmasks_both_sides():
    plan = tuning("reward.weights.reopen=-1..0")
    assert not plan.setup({"reward.weights.reopen": -0.5}).options.masking
    assert not plan.probes.setups["untuned"].options.masking


def test_a_weak_trial_stops_at_the_same_point_however_often_it_is_asked(monkeypatch):
    def run(name, seconds, thresholds):
        monkeypatch.setattr(loop, "REPORT_SECONDS", seconds)
        config = tiny("q-table", validate_every=40)
        trial = Trial(name, config, Path(name), thresholds)
        assert trials.run_trial(trial)
        assert (trial.stopped_at, trial.is_tested) == (0.55, False)
        return trial.validations(), pd.read_csv(f"{name}/metrics.csv")["steps"].max()

    (soon, trained), (late, _) = run("soon", 0, (0, 2, 2)), run("late", 1e9, (0, 2, 2))
    assert soon.equals(late)
    assert soon["steps"].iloc[-1] == 200
    assert trained <= 240


def test_tuning_from_end_to_end(cli, in_process, monkeypatch):
    played, play = [], evaluate.play_episodes

    def spy(simulator, player, reward, episodes, seed, stream, title):
        if title != "Testing random":
            played.append(
                (in_process[-1].thresholds is None, in_process[-1].config.run.seed, stream)
            )
            assert stream == Stream.VALIDATION or seed == in_process[-1].config.run.seed
        return play(simulator, player, reward, episodes, seed, stream)

    monkeypatch.setattr(evaluate, "play_episodes", spy)
    monkeypatch.setattr(type(MINESWEEPER), "evaluation_episodes", lambda *_: 300)
    vary = {"reward.weights.loss": "-3..9", "symmetry": [True, False]}
    frame = rlgames.sweep("minesweeper", vary, trials=10, seeds=2, out="out", **QUICK)
    assert set(played) == {
        (False, 0, Stream.VALIDATION),
        (True, 1, Stream.EVALUATION),
        (True, 2, Stream.EVALUATION),
    }
    search = pd.read_csv("out/search.csv")
    assert set(search["outcome"]) == {"finished", "stopped"}
    best = search.loc[search.query("outcome == 'finished'")["search_score"].idxmax()]
    assert frame.attrs["winner"] == best[list(vary)].to_dict()
    assert list(json.loads(Path("out/study.json").read_text())["setups"]) == ["tuned", "untuned"]
    assert all(path.stat().st_size for path in frame.attrs["files"].values())

    monkeypatch.setattr(evaluate, "play_episodes", play)
    before = snapshot("out/search"), snapshot("out/trials")
    typed = "--vary reward.weights.loss=-3..9 --vary symmetry=true,false --trials 10 --seeds 2"
    again = cli("sweep minesweeper --out out", typed, OPTIONS)
    assert (snapshot("out/search"), snapshot("out/trials")) == before
    assert "reward.weights.loss: -3 to 9, linear" in again.err
    assert f"{frame.loc['tuned', 'win_rate']:.1%}" in again.out
    command = again.out.splitlines()[-1].removeprefix("  rlgames ")
    assert cli(command, "--out winner --reward out/winner-reward.toml").status == 0
    logs = [pd.read_csv(f"{run}/metrics.csv") for run in ("winner", "out/trials/1-tuned/seed-1")]
    assert logs[0].drop(columns="seconds").equals(logs[1].drop(columns="seconds"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("gamma=0.5..0.9", "--trials"),
        ("gamma=0.5..0.9 --trials 0", "trials cannot be 0"),
        ("gamma=0.5..0.9 --trials 4 --one-at-a-time", "all the settings at once"),
        ("gamma=0.9..0.5 --trials 4", "from a lower number"),
        ("gamma=0.5..7 --trials 4", "gamma cannot be 7"),
        ("gamma=0..1:log --trials 4", "includes 0"),
        ("gamma=0..nan --trials 4", "one range of numbers"),
        ("gamma=0,0.5..1 --trials 4", "one range of numbers"),
        ("gamma=0..1 --vary gamma=0.5 --trials 4", "either one range"),
        ("n_step=1..2.5 --trials 4", "n_step cannot be 2.5"),
        ("reward.weights.blu=-1..1 --trials 4", "did you mean 'blue'"),
        ("seed=1..9 --trials 4", "use --seeds"),
    ],
)
def test_all_is_checked_before_the_first_trial(refused, options, cause):
    assert cause in refused("sweep banana --vary", options)
    assert not list(Path().iterdir())


def test_a_users_file_is_not_written_over():
    Path("winner.toml").write_text("# mine")
    with pytest.raises(rlgames.UserError, match=r"already holds a winner\.toml"):
        run_tuning(tuning("gamma=0..1"), Execution(Path()))
