"""A stranger's environment gives what its author would get from one copy, or a plain error."""

import itertools
import json
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import gym_envs
import liberties
import numpy as np
import pandas as pd
import psutil
import pytest

import rlgames
from rlgames import UserError
from rlgames.core import interrupts, progress
from rlgames.core.storage import read_arrays
from rlgames.experiments.study import Execution, check
from rlgames.experiments.sweep import sweep_study
from rlgames.games import find_game
from rlgames.games.gym.probe import USUAL_STEPS
from rlgames.runs import loop
from rlgames.runs.layers import resolve, with_code
from support import RLGAMES, rollout_of

GYM, FILE = find_game("gym"), liberties.__file__
TABLE = {"agent": "q-table", "steps": 600, "learning_rate": 0.5}
NETWORK = {"steps": 300, "trunk": [8], "stream": [], "batch_size": 8, "learning_rate": 0.02}
NETWORK |= {"gamma": 0, "update_every": 2, "tau": 0.5}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("rlgames.games.gym.probe.USUAL_STEPS", 100)
    monkeypatch.setattr("rlgames.reports.plots.Plot.save", lambda *_: None)


def score_of(env, **settings):
    return rlgames.train("gym", env=env, **settings).test.loc["score", "mean"]


def config_of(env, **settings):
    return resolve(GYM, with_code(GYM, {"env": env, **settings}))


HABITS = "OldGenerator NumpyAction NoLastObservation NoResetInfo RequiredOptions NoSeed Opaque"


@pytest.mark.parametrize("name", [*HABITS.split(), "MaskAttribute", "DeadEnd", "Tensors"])
def test_an_ordinary_habit_trains(name):
    assert score_of(getattr(liberties, name), **NETWORK) == 3


def test_a_tensor_in_info_counts():
    table = rlgames.evaluate("gym", lambda _: 1, env=liberties.Tensors, score="paid", episodes=2)
    assert table["score"].iloc[-1] == 3


def test_an_object_that_cannot_be_copied_is_played_itself():
    env = liberties.Locked()
    assert score_of(env, **NETWORK) == 3
    assert env.time == 3
    with pytest.raises(UserError, match="pass the class"):
        rlgames.compare_rewards("gym", env=env, seeds=1, **NETWORK)


@pytest.mark.parametrize("init", [True, False])
def test_a_file_in_a_package_may_import_from_it(init):
    (folder := Path(f"shop_{init}")).mkdir()
    (folder / ("__init__.py" if init else "readme.txt")).touch()
    (folder / "prices.py").write_text("from liberties import Plain")
    (folder / "env.py").write_text("from .prices import Plain\nclass Shop(Plain): pass")
    assert len(rlgames.evaluate("gym", env=f"{folder}/env.py:Shop", episodes=2)) == 1


def test_text_may_be_rendered_into_a_buffer():
    simulator = GYM.simulator(config_of(liberties.Buffered).options)
    simulator.watched = "recorded"
    assert rollout_of(simulator, 1).turn().state["picture"][0] == "#.."


@pytest.mark.parametrize("source", ["own", "global", "a count"])
def test_a_die_has_a_mean_near_three_and_a_half_wherever_its_randomness_lives(source):
    throws = rlgames.evaluate(
        "gym", env=liberties.Die, env_arg={"source": source}, per_episode=True
    )
    assert set(throws["score"]) == {1, 2, 3, 4, 5, 6}
    assert throws["score"].mean() == pytest.approx(3.5, abs=0.35)


@pytest.mark.parametrize("source", ["an attribute", "a helper", "a count"])
def test_episodes_that_ignore_their_seeds_are_not_met_again_in_a_later_test(source):
    class Door(gym_envs.LuckyDoor):
        def __init__(self):
            self.own, self.count = np.random.default_rng(0), itertools.count()
            self.helper = SimpleNamespace(dealers=[np.random.default_rng(0)])

        def reset(self, seed=None, options=None):
            held = {"an attribute": self.own, "a helper": self.helper.dealers[0]}
            return self.deal(held.get(source) or np.random.default_rng(next(self.count)))

    run = rlgames.train("gym", env=Door, score="won", **TABLE)
    later = rlgames.evaluate("gym", run)["score"].iloc[-1]
    resumed = rlgames.train("gym", resume=run, steps=640).test.loc["score", "mean"]
    assert [run.test.loc["score", "mean"], later, resumed] == pytest.approx([0.5] * 3, abs=0.12)
    assert run.about["is_sequence"] == (source == "a count")


def test_state_that_is_shared_through_info_alone_gets_one_copy():
    def make():
        env = liberties.Plain()
        reset, step = env.reset, env.step
        env.reset = lambda seed: steps.clear() or reset()
        env.step = lambda action: steps.append(1) or (*step(action)[:4], {"count": len(steps)})
        return env

    steps = []
    assert rlgames.evaluate("gym", env=make, score="last:count")["score"].item() == 3


def test_set_ups_take_turns_with_an_environment_that_opens_only_once():
    vary = {"env_arg.gain": [1, 2]}
    study = sweep_study(GYM, vary, layers=[with_code(GYM, {"env": liberties.OnlyOne, **NETWORK})])
    check(study, Execution())
    assert len(study.setups) == 2


def test_an_environment_that_seeds_numpy_in_each_reset_keeps_its_series():
    class Fixed(liberties.Plain):
        def reset(self, seed=None, options=None):
            np.random.seed(42)
            return super().reset()

        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, np.random.randn(), *rest

    table = rlgames.evaluate("gym", env=Fixed, episodes=20, per_episode=True)
    assert table["score"].tolist() == pytest.approx([np.random.RandomState(42).randn(3).sum()] * 20)


@pytest.mark.parametrize(
    "source", ["random", "numpy", "np_random", "default_rng", "entropy", "first reset"]
)
def test_a_task_that_is_drawn_once_is_one_task(source):
    settings = {**TABLE, "steps": 20_000} if source != "entropy" else TABLE
    run = rlgames.train("gym", env=liberties.Doors, env_arg={"source": source}, **settings)
    assert run.test.loc["score", "mean"] == 1
    assert run.settings["envs"] == (1 if source == "entropy" else 4)
    if source != "entropy":  # no other command could find that door again
        assert rlgames.evaluate("gym", run)["score"].iloc[-1] == 1


@pytest.mark.parametrize(
    ("env", "cause"), [(liberties.OnTheClass, "share state"), (liberties.OnlyOne, "second copy")]
)
def test_copies_that_would_clash_are_not_used(env, cause):
    assert config_of(env, steps=100_000).run.envs == 1
    run = rlgames.train("gym", env=env, validate_every=50, **NETWORK)
    assert run.test.loc["score", "mean"] == 3
    assert set(run.episodes["length"]) == {3}  # so no validation broke into an episode
    assert len(run.episodes) == 100
    assert cause in json.loads((run.path / "launch.json").read_text())["found"]["one_copy_because"]
    env().close()  # which needs ours to be closed
    assert rlgames.render_video("gym", run, seconds=0.2).seconds
    with pytest.raises(UserError, match="one player at a time"):
        rlgames.render_video("gym", run, "random", seconds=0.2)


def test_a_limit_on_copies_is_named_with_its_remedy():
    with pytest.raises(UserError, match=r"copy 4: .*no licence.*one_copy=true"):
        rlgames.evaluate("gym", env=liberties.OnlyThree)
    assert len(rlgames.evaluate("gym", env=liberties.OnlyThree, one_copy=True)) == 1
    with pytest.raises(UserError, match="needs envs=1"):
        rlgames.train("gym", env=liberties.OnlyOne, envs=2, **NETWORK)


def test_one_copy_holds_for_a_video_of_episodes_that_do_not_repeat():
    die = {"env": liberties.Die, "env_arg": {"source": "counter"}, "seconds": 0.2}
    assert rlgames.render_video("gym", "random", "random", **die).seconds
    with pytest.raises(UserError, match="one player at a time: one_copy is set"):
        rlgames.render_video("gym", "random", "random", one_copy=True, **die)


def test_an_evaluation_makes_few_copies():
    made = []
    rlgames.evaluate("gym", lambda _: 0, env=lambda: made.append(1) or liberties.Plain())
    assert len(made) == 16


def test_checks_take_fewer_steps_than_a_few_budgets(monkeypatch):
    monkeypatch.setattr("rlgames.games.gym.probe.USUAL_STEPS", USUAL_STEPS)
    monkeypatch.setattr(liberties.Series, "steps", 0)
    run = rlgames.train("gym", env=liberties.Series, steps=5000, trunk=[8], stream=[], batch_size=8)
    assert liberties.Series.steps <= 20_000
    assert run.final_test.episodes == 5


def test_the_sizes_of_checks_can_be_set(cli):
    sizes = "--steps 100 --test-episodes 37 --set validation_episodes=50 --set validate_every=50"
    said = cli("train gym --agent q-table --out run", sizes, "--env", Path(f"{FILE}:Shop")).out
    assert "Gym: 37 episodes" in said
    checkpoint = read_arrays(Path("run/checkpoint/state.safetensors"), "checkpoint")[1]
    assert checkpoint["costs.steps"] == 2 * 50 * 10


def test_slow_checks_show_progress_and_count_in_the_time_left(monkeypatch, caplog):
    class Slow(liberties.Shop):
        def step(self, action):
            clock[0] += 1
            return super().step(action)

    clock, told = [0.0], []
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: clock[0])
    monkeypatch.setattr(progress, "LINE_SECONDS", 50)
    caplog.set_level("INFO")
    sizes = {"steps": 400, "validate_every": 100, "validation_episodes": 10, "test_episodes": 20}
    config = config_of(Slow, agent="q-table", processes=1, **sizes)
    loop.train(config, report=lambda now: told.append((clock[0], now.seconds_left)))
    for at, left in told[50::100]:  # two players in the test, of 20 episodes with 10 steps
        assert left == pytest.approx(clock[0] - at + 400, rel=0.1)
    assert "Validating: " in caplog.text


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("FloatsAsBytes", "gave 0.37 in an observation whose space holds uint8"),
        ("Timestamps", "near 1.7e+09 in observation[1]"),
        ("TupleInfo", "where info is a dict, but its last value is a tuple"),
        ("Quitter", "tried to exit the program, in line"),
    ],
)
def test_what_would_be_cut_or_lost_is_refused(refused, env, cause):
    for command in ("train gym", "evaluate gym random"):
        assert cause in refused(command, "--env", Path(f"{FILE}:{env}"))


def test_an_action_that_is_no_whole_number_is_refused():
    class Hesitant(rlgames.Player):
        def act(self, turn):
            return np.full(len(turn.keys), 0.99)

    with pytest.raises(UserError, match=r"whole number, not 0\.99"):
        rlgames.evaluate("gym", Hesitant(), env=liberties.Plain)


def test_what_an_environment_prints_stays_out_of_the_json():
    command = [*RLGAMES, "evaluate", "gym", "--env", f"{FILE}:Noisy", "--episodes", "2", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["episodes"] == 2
    assert done.stderr.startswith("Opening ")
    assert "hello" in done.stderr


@pytest.mark.parametrize(
    ("command", "stall", "signals"),
    [("train", "asleep", 1), ("train", "deaf", 2), ("train", "compiled", 1), ("sweep", "deaf", 1)],
)
def test_a_hung_environment_is_saved_and_gone_after_a_signal(command, stall, signals):
    """The time limits only keep a failure from hanging. The environment sleeps for ten minutes."""
    words = [command, "gym", "--env", f"{FILE}:Series", "--env-arg", f"stall={stall}", "--out", "o"]
    words += ["--steps", "5000", "--agent", "q-table"]
    words += ["--vary", "envs=1", "--seeds", "1"] if command == "sweep" else []
    with subprocess.Popen([*RLGAMES, *words]) as process:
        while not Path("stalled").exists():
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        for _ in range(signals):
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
        assert process.wait(60) == (-signal.SIGKILL if stall == "compiled" else 130)
    assert not psutil.wait_procs(children, 60)[1]
    if signals == 1 and stall != "compiled":
        (checkpoint,) = Path("o").glob("**/state.safetensors")
        assert read_arrays(checkpoint, "checkpoint")[1]["clock"][0] > 0


def test_a_validation_that_a_signal_cut_short_is_made_up_for(monkeypatch):
    settings = {"env": liberties.Shop, "validate_every": 300, "validation_episodes": 3, **TABLE}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("rlgames.runs.trainer.stop_if_asked", signal_now)
        rlgames.train("gym", out="run", **settings)
    assert pd.read_csv("run/metrics.csv")["validation"].isna().all()
    log = rlgames.train("gym", resume="run", env=liberties.Shop).log.dropna(subset="validation")
    assert log["steps"].tolist() == [300, 600]


def signal_now():
    signal.raise_signal(signal.SIGINT)
    interrupts.stop_if_asked()
