import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlgames
from reward_schemes import RewardScheme
from reward_schemes.minesweeper import STRUCTURE_2
from rlgames.experiments.compare import reward_study
from rlgames.experiments.study import Execution
from rlgames.experiments.sweep import parse_variations, sweep_study
from rlgames.experiments.tuning import run_tuning, tuning_of
from rlgames.games import find_game
from rlgames.runs.layers import parse_assignments
from support import RLGAMES, ROOT, snapshot, trainer_of

MINESWEEPER = find_game("minesweeper")
QUICK = {
    "board": "4x4/2",
    "steps": 100_000,
    "envs": 500,
    "validate_every": 50_000,
    "validation_episodes": 200,
}
OPTIONS = " ".join(f"--set {key}={value}" for key, value in QUICK.items())


@pytest.fixture(autouse=True)
def compiled(trained):
    trained("q-table")


def troubled_schemes():
    """One that raises, and one that kills its process the first time that it is used."""
    marker = str(Path("died").resolve())

    def fail(events):
        raise RuntimeError("a bug in a reward")

    def die_once(events):
        if not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.zeros(len(events))

    return [
        STRUCTURE_2.extend("failing", code={"x": fail}),
        STRUCTURE_2.extend("dying", code={"x": die_once}),
    ]


def assert_trouble_was_contained(frame):
    assert Path("died").exists()
    assert frame.loc["dying", "win_rate"] == frame.loc["structure-2", "win_rate"]
    (failure,) = frame.attrs["failures"]
    assert failure.startswith("failing, seed 0, failed: a bug in a reward\nTraceback")
    assert ", in fail" in failure


def test_a_comparison_ranks_by_score_and_calls_ties_noise(cli, in_process):
    Path("=rich $x$.toml").write_text("[weights]\nloss = 1000\n")
    rewards = Path("=rich $x$.toml,structure-1,structure-2")
    command = ("compare-rewards minesweeper --seeds 3 --masking --rewards", rewards, OPTIONS)
    document = json.loads(cli(*command, "--json").out)
    first, second, last = document["results"]
    assert (last["name"], last["within_noise_of"], first["within_noise_of"]) == (
        "=rich $x$",
        [],
        [second["name"]],
    )
    assert first["scores"] == second["scores"]
    assert len(set(first["scores"])) == 3
    assert "identical by construction: they differ only on reopen" in document["notes"][0]
    assert [each["return_rose_score_fell"] for each in document["results"]] == [False, False, True]
    assert (first["trained"]["steps"], first["trained"]["seconds"] > 0) == (QUICK["steps"], True)
    folder = Path(document["folder"])
    assert pd.read_csv(folder / "results.csv")["name"].tolist()[-1] == "'=rich $x$"
    assert (folder / "curves.png").stat().st_size

    before = snapshot(folder / "trials")
    again = cli(*command)
    assert "9 trials were done already" in again.err
    assert "structure-1 is within noise of structure-2" in again.out
    assert "Under =rich $x$, return rose while win_rate fell" in again.out
    assert snapshot(folder / "trials") == before
    assert "other settings" in cli(*command, "--set gamma=0.5 --out", folder).err


def test_a_comparison_is_unmasked_only_where_that_tells_its_schemes_apart():
    study = reward_study(MINESWEEPER)
    assert (len(study.setups), study.seeds, study.first.options.masking) == (4, 5, False)
    assert study.notes == ["All play with masking=false, because some differ only on reopen."]
    plain = RewardScheme("plain", {"win": 1, "loss": -1})
    assert reward_study(MINESWEEPER, [plain, "structure-2"]).first.options.masking


def test_a_study_of_rewards_gets_an_agent_that_heeds_them_and_suits_the_board():
    def agents(study):
        return {config.agent for config in study.setups.values()}

    assert agents(reward_study(MINESWEEPER)) == {"q-table"}
    for layer in ({"preset": "default"}, {"board": "beginner"}):
        assert agents(reward_study(MINESWEEPER, layers=[layer])) == {"dqn"}
        weights = {"reward.weights.loss": [-1, -50]}
        assert agents(sweep_study(MINESWEEPER, weights, layers=[layer])) == {"dqn"}


def test_a_change_of_weight_applies_to_each_reward_that_is_compared():
    study = reward_study(MINESWEEPER, layers=parse_assignments(["reward.weights.loss=-50"]))
    assert [config.reward.weights["loss"] for config in study.setups.values()] == [-50] * 4
    assert list(study.setups) == MINESWEEPER.rewards.names


def test_trials_are_redone_when_their_starting_weights_have_changed(in_process):
    def sweep(**more):
        settings = {**QUICK, "steps": 500, "start_from": "base", "seeds": 1, **more}
        return rlgames.sweep("minesweeper", {"gamma": [0.9]}, **settings)

    rlgames.train("minesweeper", out="base", agent="q-table", **{**QUICK, "steps": 500})
    before = sweep()
    rlgames.train("minesweeper", resume="base", steps=300_000)
    assert sweep()["win_rate"].item() > 0.8 > 0.5 > before["win_rate"].item()
    with pytest.raises(rlgames.UserError, match="other starting weights"):
        sweep(out=before.attrs["folder"])


def test_a_study_may_start_from_pretrained():
    study = sweep_study(MINESWEEPER, {"gamma": [0.9]}, layers=[{"start_from": "pretrained"}])
    assert list(study.starts.values()) == [MINESWEEPER.pretrained(study.first.options).read_bytes()]


def test_the_plan_follows_a_code_term_into_all_that_it_uses():
    def plan(source, bonus=1):
        scope = {"__name__": "__main__", "BONUS": bonus, "np": np}
        exec(f"def helper(x): return {source}\ndef term(e): return helper(e['win'])", scope)
        return reward_study(MINESWEEPER, [STRUCTURE_2.extend("x", code={"x": scope["term"]})]).plan

    assert plan("np.abs(x) * BONUS") == plan("np.abs(x) * BONUS")
    others = plan("np.abs(x) * BONUS", 2), plan("np.abs(x) + BONUS"), plan("np.sin(x) * BONUS")
    assert len(set(map(str, (plan("np.abs(x) * BONUS"), *others)))) == 4


def test_the_plan_follows_our_own_learners_source(monkeypatch):
    before, read = reward_study(MINESWEEPER).plan, Path.read_bytes
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "dqn.py"))
        assert reward_study(MINESWEEPER).plan != before


def test_an_interrupted_sweep_continues_to_the_same_results(cli, in_process):
    command = f"sweep minesweeper --vary steps=1200000,5000 --seeds 1 {OPTIONS} --out"
    with subprocess.Popen([*RLGAMES, *command.split(), "broken", "--workers", "1"]) as process:
        while not list(Path().glob("broken/trials/*/*/metrics.csv")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert len(list(Path().glob("broken/trials/*/*/checkpoint/state.safetensors"))) == 1
    assert [cli(command, out).status for out in ("broken", "whole")] == [0, 0]
    assert Path("broken/trials.csv").read_text() == Path("whole/trials.csv").read_text()


def test_a_dead_worker_is_replaced_and_a_failure_loses_no_other_trial():
    frame = rlgames.compare_rewards(
        "minesweeper", [*troubled_schemes(), "structure-2"], seeds=1, workers=1, **QUICK
    )
    assert_trouble_was_contained(frame)


def test_ray_gives_the_local_results_and_outlives_trouble(monkeypatch, in_process):
    def tune(out, ray=None):
        plan = tuning_of(MINESWEEPER, weights, 8, 1, [{**QUICK, "steps": 5000, "envs": 250}])
        return run_tuning(plan, Execution(Path(out), ray=ray)).as_json()["search"]

    def aim(out, ray=None):
        """The policy that a study trains in an environment from a user's own file."""
        settings = {"env": f"{ROOT / 'tests' / 'robots.py'}:Aim", "steps": 200, "hidden": 8}
        rlgames.compare_rewards("gym", ["stock"], seeds=1, ray=ray, out=out, **settings)
        return next(Path(out).glob("trials/*/*/policy.safetensors")).read_bytes()

    weights = parse_variations(["reward.weights.loss=-9..9"])
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps the node on loopback
    ray = pytest.importorskip("ray")
    # Even with statistics off, that server asks cloud metadata addresses where it is running.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=10**8,
    )
    try:
        address, rewards = (
            ray.get_runtime_context().gcs_address,
            [*troubled_schemes(), "structure-2"],
        )
        assert address.startswith("127.0.0.1:")
        remote = rlgames.compare_rewards(
            "minesweeper", rewards, seeds=1, ray=address, out="ray", **QUICK
        )
        searched, aimed = tune("tuned on ray", address), aim("aimed on ray", address)
    finally:
        ray.shutdown()
    assert_trouble_was_contained(remote)
    local = rlgames.compare_rewards("minesweeper", ["structure-2"], seeds=1, out="local", **QUICK)
    assert remote.loc["structure-2", "win_rate"] == local.loc["structure-2", "win_rate"]
    policies = [
        next(Path(out).glob("trials/*structure-2/*/policy.safetensors")) for out in ("ray", "local")
    ]
    assert policies[0].read_bytes() == policies[1].read_bytes()
    assert searched == tune("tuned here")
    assert aimed == aim("aimed here")


def test_a_grid_and_one_at_a_time():
    variations = parse_variations(["gamma=0.5,0.7", "trunk=[8,8],[4]", "double=true"])
    layers = [{"agent": "dqn", "double": False}]
    grid = sweep_study(MINESWEEPER, variations, layers=layers).setups
    assert [(c.learner.gamma.end, c.architecture.trunk) for c in grid.values()] == [
        (0.5, (8, 8)),
        (0.5, (4,)),
        (0.7, (8, 8)),
        (0.7, (4,)),
    ]
    alone = sweep_study(MINESWEEPER, variations, True, layers=layers).setups
    assert list(alone) == ["gamma=0.5", "gamma=0.7", "trunk=[8,8]", "trunk=[4]", "double=true"]
    assert [config.learner.double for config in alone.values()] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sweep banana --vary gamma=0.9,7", "gamma cannot be 7"),
        ("sweep banana --vary replay_size=100000,1e13", "lower replay_size"),
        ("sweep banana --vary gamma", "KEY=A,B,C"),
        ("sweep banana --vary seed=1,2", "use --seeds"),
        (
            "sweep banana" + "".join(f" --vary k{n}=1,2,3,4,5,6,7,8,9,10" for n in range(9)),
            "1,000,000,000 set-ups",
        ),
        ("sweep pvz --vary endless=true,false", "different kinds of score"),
        (
            "sweep minesweeper --agent labelled --vary reward.weights.loss=-1,-9",
            "bypass the reward",
        ),
        ("compare-rewards banana --ray local", "address of a running cluster"),
        ("compare-rewards banana --set reward=clipped", "from --rewards"),
        ("compare-rewards banana --seeds 900", "number of trials"),
        ("compare-rewards banana --rewards plain,plain", "named twice"),
        ("compare-rewards banana --rewards plain,gone.toml", "cannot read gone.toml"),
        ("compare-rewards minesweeper --agent dqn --set dense_labels=true", "bypass the reward"),
    ],
)
def test_all_is_checked_before_the_first_trial(refused, command, cause):
    assert cause in refused(command)
    assert not list(Path().iterdir())


def test_the_plan_follows_cached_helpers_and_late_imports(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())

    def plan(cached, imported):
        Path("late_helper.py").write_text(f"BONUS = {imported}")
        scope = {"__name__": "__main__"}
        exec(f"import functools\n@functools.cache\ndef base(): return {cached}", scope)
        exec("def term(e):\n import late_helper\n return base() * late_helper.BONUS", scope)
        return reward_study(MINESWEEPER, [STRUCTURE_2.extend("x", code={"x": scope["term"]})]).plan

    assert plan(1, 1) == plan(1, 1)
    assert plan(2, 1) != plan(1, 1) != plan(1, 2)


def test_a_varied_reward_keeps_the_weights_that_are_set_or_varied():
    vary = {"reward.weights.win": [5], "reward": ["structure-1", "structure-4"]}
    study = sweep_study(MINESWEEPER, vary, layers=parse_assignments(["reward.weights.loss=-50"]))
    weights = [config.reward.weights for config in study.setups.values()]
    assert [(each["win"], each["loss"]) for each in weights] == [(5, -50)] * 2


def test_rewards_are_compared_from_a_labelled_player_by_a_dqn_that_starts_as_well():
    layer = {"board": "beginner", "start_from": "pretrained", "validation_episodes": 30}
    trainer = trainer_of(reward_study(MINESWEEPER, ["structure-4"], layers=[layer]).first)
    trainer.adopt_start()
    assert trainer.config.agent == "dqn"
    trainer.validate()
    assert trainer.best_score > 0.7
