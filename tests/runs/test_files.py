import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from reward_schemes import RewardScheme
from rlgames.core import storage
from rlgames.core.errors import UserError
from rlgames.core.randomness import Stream, episode_seeds, short_seed
from rlgames.core.rollout import Rollout
from rlgames.experiments.evaluate import evaluate
from rlgames.runs import loop
from rlgames.runs.folders import claim
from rlgames.runs.layers import resolve
from rlgames.runs.policy_file import SavedPolicy, save_policy
from rlgames.runs.run_folder import LOCK_FILE
from rlgames_cli.output import program, shell_word
from support import RLGAMES, UNPAID, snapshot, tiny, tiny_options


@pytest.fixture
def run(trained):
    return shutil.copytree(trained("banana"), Path("run"))


@pytest.mark.parametrize("hashed", [False, True])
def test_no_two_streams_share_a_seed_even_when_it_is_shortened(hashed):
    drawn = [episode_seeds(stream.value, 0, np.arange(200_000), hashed) for stream in Stream]
    for first, second in itertools.combinations(drawn, 2):
        assert not {*map(short_seed, first.tolist())} & {*map(short_seed, second.tolist())}


def test_a_game_that_reads_only_the_low_bits_is_not_tested_on_its_training_episodes(toy):
    simulator = toy.simulator(toy.options())
    coins = [Rollout(simulator, UNPAID, stream, 0, 500).rows.state["coins"] for stream in Stream]
    assert len(np.unique(np.concatenate(coins) % 2**32)) == 500 * len(Stream)


def test_the_policy_is_the_best_by_validation():
    run = loop.train(tiny("q-table", validate_every=40, validation_episodes=200, snapshots=True))
    log = run.log.dropna(subset="validation")
    best = log["steps"][log["validation"] == log["validation"].max()].iloc[-1]
    assert best != 400
    assert run.folder.policy.read_bytes() == run.folder.snapshot(best).read_bytes()


def test_solved_at_is_the_first_full_window_that_reaches_the_goal(toy):
    run = loop.train(
        resolve(toy, {"steps": 2000, "reward": "merit", "log_every": 2000, "validate_every": 2000})
    )
    means = run.episodes["right"].rolling(20).mean()
    assert run.solved_at == (means >= 3.6).idxmax() + 1 > 20
    assert run.log["right"].iloc[-1] == pytest.approx(run.episodes["right"].mean())


def test_a_config_file_repeats_its_run(run, cli):
    assert cli("train banana --config run/config.toml --out again").status == 0
    for name in ("config.toml", "policy.safetensors"):
        assert Path("again", name).read_bytes() == (run / name).read_bytes()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train banana --out run", "already holds a run"),
        ("train banana --resume run --set gamma=0.5", "cannot change 'gamma'"),
        ("train banana --resume run --no-double", "--from"),
        ("train banana --resume run --unity player", "cannot change 'unity'"),
        ("train banana --resume run --steps 100", "has spent that budget already"),
        ("train banana --resume run --out other", "stays in its folder"),
        ("train banana --resume nowhere", "no run to resume"),
        ("train banana --from run --set trunk=7", "do not fit"),
        ("train banana --out run/config.toml/below", "cannot make the folder"),
        ("train pvz --resume run", "is for banana, not pvz"),
        ("evaluate flappy run", "is for banana, not flappy"),
        ("evaluate banana run/checkpoint/state.safetensors", "is a checkpoint, not a policy"),
        ("evaluate banana run/checkpoint", "holds no policy"),
        ("evaluate banana run --csv run", "is a folder"),
    ],
)
def test_a_refusal_harms_no_file(run, refused, command, cause):
    before = snapshot(".")
    assert cause in refused(command)
    assert snapshot(".") == before


def test_a_reward_that_labels_would_override_is_refused(trained, refused):
    Path("harsh.toml").write_text("[weights]\nwin = 1\nloss = -7\n")
    command = "train minesweeper --steps 40 --reward harsh.toml --from"
    assert "does nothing" in refused(command, trained("minesweeper"))


@pytest.mark.parametrize("damage", ["cut", "empty", "flipped", "edited", "foreign"])
@pytest.mark.parametrize("name", ["policy.safetensors", "checkpoint/state.safetensors"])
def test_a_damaged_file_is_refused_by_name(run, refused, name, damage):
    whole = (run / name).read_bytes()
    contents = {
        "cut": whole[: len(whole) // 2],
        "flipped": whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:],
        "edited": whole.replace(b"0.97", b"0.91"),
    }
    (run / name).write_bytes(contents.get(damage, b""))
    if damage == "foreign":
        save_file({"weight": np.zeros(3)}, run / name)
    before = snapshot(run)
    assert name in refused(
        "evaluate banana run" if "policy" in name else "train banana --resume run"
    )
    assert snapshot(run) == before


def test_a_newer_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        save_policy(Path("new.safetensors"), tiny("banana"), {}, 0)
    with pytest.raises(UserError, match="newer rlgames"):
        SavedPolicy.read(Path("new.safetensors"))


def test_a_policy_file_never_brings_a_program_to_run(run):
    saved = SavedPolicy.read(run)
    header, _ = storage.read_arrays(saved.path, "policy")
    header["config"]["unity"] = "some/program"
    storage.write_arrays(saved.path, "policy", header, saved.weights)
    assert evaluate(saved.config.game, [run], episodes=2).lineup.options.unity is None


def test_a_run_in_use_cannot_be_resumed(run, refused):
    with claim(run, "", LOCK_FILE):
        assert "another process" in refused("train banana --resume run")


@pytest.mark.parametrize("name", ["banana", "minesweeper", "q-table"])
def test_divergence_stops_the_run_and_keeps_the_last_good_policy(name):
    calls = iter(range(10**6))

    def poison(events):
        return np.full(len(events), 1e300 if len(events) == 4 and next(calls) > 60 else 0)

    with pytest.raises(UserError, match="diverged"):
        loop.train(tiny(name, reward=RewardScheme("poison", code={"poison": poison})), Path("run"))
    saved = SavedPolicy.read(Path("run"))
    assert saved.steps == 200
    assert all(np.isfinite(array).all() for array in saved.weights.values())


def test_two_identical_commands_at_once_get_a_folder_each(trained):
    trained("q-table")
    command = [*RLGAMES, "train", "minesweeper", *tiny_options("q-table").split()]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(Path("runs").glob("*/curves.png"))) == 2
    with claim(None, "banana", "lock") as first, claim(None, "banana", "lock") as second:
        assert first != second


def test_a_checkpoint_of_other_rules_is_refused(run, refused, monkeypatch):
    monkeypatch.setattr("rlgames.games.banana.Banana.rules_version", 2)
    assert "other rules" in refused("train banana --resume run --steps 800")


def test_a_spent_budget_is_not_called_training(run, cli):
    said = cli("train banana --resume run").out
    assert "Nothing more to do" in said
    assert "Trained" not in said


def test_a_preset_that_a_config_file_overrides_whole_is_refused(run, refused):
    assert "would change nothing" in refused(
        "train banana --config run/config.toml --preset report"
    )


def test_a_tilde_is_the_home_folder(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert cli("train minesweeper --out=~/x", tiny_options("q-table")).status == 0
    assert cli("train minesweeper --from=~/x --out=~/y", tiny_options("q-table")).status == 0
    assert cli("evaluate minesweeper ~/y --episodes 2 --csv=~/t.csv").status == 0
    assert sorted(path.name for path in Path().glob("*/*")) == ["t.csv", "x", "y"]
    assert not Path("~").exists()


def test_training_goes_on_while_its_log_is_open_elsewhere(monkeypatch, caplog, trained):
    whole, replace = trained("q-table"), Path.replace

    def as_on_windows(temporary, target):
        if target.suffix == ".csv":
            raise PermissionError(13, "Access is denied", str(temporary), None, str(target))
        return replace(temporary, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        run = loop.train(tiny("q-table"), Path("run"))
    assert run.folder.policy.read_bytes() == (whole / "policy.safetensors").read_bytes()
    assert all(f"{name}.csv was not updated" in caplog.text for name in ("metrics", "episodes"))
    loop.train(run.config, run.path, resume=True)
    assert len(run.folder.metrics.read_text().splitlines()) == 11
    assert run.folder.episodes.read_bytes() == (whole / "episodes.csv").read_bytes()


def test_a_closed_pipe_saves_the_run(monkeypatch):
    def report(progress):
        if progress.clock.steps == 60:
            raise BrokenPipeError

    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    with pytest.raises(BrokenPipeError):
        loop.train(tiny("q-table"), Path("run"), report=report)
    assert loop.train(tiny("q-table"), Path("run"), resume=True).steps_now == 340


def test_printed_commands_suit_the_shell(monkeypatch):
    assert shell_word("my run") == "'my run'"
    with monkeypatch.context() as patch:
        patch.setattr("os.name", "nt")
        words = shell_word("my run"), shell_word(r"runs\banana-1")
    assert words == ('"my run"', r"runs\banana-1")
    monkeypatch.setattr("sys.argv", [str(Path(".venv/bin/rlgames").absolute())])
    monkeypatch.setenv("PATH", "")
    assert program() == ".venv/bin/rlgames"
