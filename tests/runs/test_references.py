"""A run knows the user's files again, gives none of them away, and prints commands that work."""

import re
import shlex
import shutil
from collections import UserString
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgames
from rlgames import UserError
from rlgames.core.privacy import shareable
from rlgames.experiments.sweep import sweep_study
from rlgames.games import find_game
from rlgames.media.episodes import Episode
from rlgames.runs.layers import as_assignment, parse_assignments, with_code

ENV = """
import liberties
class Env(liberties.Shop):
    version = {}
    def __init__(self, **arguments): pass
"""
NET = """
import torch
def Net(shape, outputs):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.{}(), torch.nn.LazyLinear(outputs))
"""
GYM = find_game("gym")
TABLE = {"agent": "q-table", "steps": 40}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("rlgames.reports.plots.Plot.save", lambda *_: None)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def test_two_networks_of_one_name_are_each_themselves():
    scores, names = [], ["a.py:Net", "b.py:Net"]
    for name, layer in zip("ab", ("Identity", "Hardshrink"), strict=True):
        write(f"{name}.py", NET.format(layer))
        run = rlgames.train("banana", network=f"{name}.py:Net", steps=64, out=name, seed=1)
        scores.append(run.test.loc["score", "mean"])
    table = rlgames.evaluate("banana", "a", "b", network=names)
    assert table["score"].tolist()[1:] == scores
    for name, layer in zip("ab", ("Identity", "Hardshrink"), strict=True):
        assert layer in repr(rlgames.load_policy(name, network=names).player.network)
    with pytest.raises(UserError, match=r"its network is a\.py:Net, and b\.py:Net is another"):
        rlgames.evaluate("banana", "a", network="b.py:Net")


@pytest.mark.parametrize("other", ["v2.py", "new/v1.py"])
def test_another_environment_of_the_same_name_is_not_taken_for_a_runs_own(cli, refused, other):
    write("v1.py", ENV.format(1))
    write(other, ENV.format(2))
    rlgames.train("gym", env="v1.py:Env", out="run", **TABLE)
    assert "is another" in refused(f"train gym --resume run --steps 80 --env {other}:Env")
    assert "No video" in cli(f"report run --env {other}:Env").err
    assert f"env={other}:Env" in cli(f"evaluate gym run --episodes 2 --env {other}:Env").out


@pytest.mark.parametrize(("place", "version"), [("v1.py", 2), ("elsewhere/renamed.py", 1)])
def test_a_file_may_be_edited_or_moved(place, version):
    write("v1.py", ENV.format(1))
    rlgames.train("gym", env="v1.py:Env", out="run", **TABLE)
    Path("v1.py").unlink()
    write(place, ENV.format(version))
    assert rlgames.train("gym", resume="run", env=f"{place}:Env", steps=80).trained.steps == 80


def test_a_file_that_is_both_moved_and_edited_must_be_vouched_for(cli, refused, monkeypatch):
    for version in (1, 2):
        write(f"v{version}/env.py", ENV.format(version))
    monkeypatch.chdir("v1")
    rlgames.train("gym", env="env.py:Env", out="../run", **TABLE)
    monkeypatch.chdir("../v2")
    command = "train gym --resume ../run --env env.py:Env --steps 80"
    assert "is another" in refused(command)
    assert cli(command, "--trust-code").status == 0


def test_arguments_that_look_alike_are_told_apart():
    write("env.py", ENV.format(1))
    layer = with_code(GYM, {"env": "env.py:Env", **TABLE})
    mazes = [["#" * 70, "."], ["#" * 70, "#"]]
    vary = {"env_arg.maze": mazes, "env_arg.secret_word": ["apple", "pear"]}
    assert len(sweep_study(GYM, vary, layers=[layer]).setups) == 4
    rlgames.train("gym", env="env.py:Env", env_arg={"maze": mazes[0]}, out="run", **TABLE)
    with pytest.raises(UserError, match="is another"):
        rlgames.train("gym", resume="run", env="env.py:Env", env_arg={"maze": mazes[1]})


def test_trusted_code_is_loaded_without_being_named(cli, refused):
    write("env.py", ENV.format(1))
    write("a.csv", "1")
    rlgames.train("gym", env="env.py:Env", env_arg={"data": "a.csv"}, out="run", **TABLE)
    for command in (
        "evaluate gym run --episodes 2",
        "evaluate gym run/policy.safetensors --episodes 2",
        "train gym --resume run --steps 80",
        "train gym --from run --steps 40",
        "train gym --config run/config.toml",
    ):
        assert "no file may bring code" in refused(command)
        assert cli(command, "--trust-code").status == 0
    assert "No video" not in cli("report run --trust-code").err
    write("env.py", ENV.format(2))
    assert "env has been edited" in cli("evaluate gym run --episodes 2 --trust-code").err
    assert rlgames.load_policy("run", trust_code=True)(1) in (0, 1)


def test_a_run_does_not_resume_on_other_data():
    write("env.py", ENV.format(1))
    for name, data in (("a.csv", "1"), ("b.csv", "2"), ("copy.csv", "1")):
        write(name, data)
    rlgames.train("gym", env="env.py:Env", env_arg={"data": "a.csv"}, out="run", **TABLE)
    with pytest.raises(UserError, match=r"b\.csv is another"):
        rlgames.train("gym", resume="run", env="env.py:Env", env_arg={"data": "b.csv"})
    rlgames.train("gym", resume="run", env="env.py:Env", env_arg={"data": "copy.csv"})


def test_no_file_starts_a_program(trained, refused):
    Path("theirs").write_text("#!/bin/sh\ntouch sprung\n")
    Path("theirs").chmod(0o755)
    shutil.copytree(trained("banana"), "run")
    Path("run/config.toml").write_text('unity = "theirs"\n' + Path("run/config.toml").read_text())
    for command in ("train", "sweep --vary gamma=0.9", "compare-rewards", "audit-reward"):
        name, *rest = command.split()
        assert "again with --unity" in refused(name, "banana --config run/config.toml", *rest)
    assert "again with --unity" in refused("train banana --resume run")
    assert not Path("sprung").exists()


def test_secrets_and_folders_stay_out_of_what_is_handed_in(tmp_path, monkeypatch):
    write("Jo mallory/env.py", ENV.format(1))
    write("Jo mallory/prices.csv", "1")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    arguments = {"api_key": "hunter2", "feed": "https://me:swordfish@feed.invalid/a?token=letmein"}
    arguments |= {"data": tmp_path / "Jo mallory/prices.csv", "login": {"password": "sesame"}}
    arguments |= {"dbPassword": "opensez", "token": 987654321, "dsn": "me:a/tiger@db.invalid/x"}
    named = {"env": f"{tmp_path}/Jo mallory/env.py:Env", "env_arg": {**arguments, "colour": "red"}}
    first = rlgames.train("gym", out=tmp_path / "Jo mallory/first", **named, **TABLE)
    run = rlgames.train("gym", out="run", start_from=first.path, **named, **TABLE)
    audit = rlgames.audit_reward("gym", "stock", quick=True, episodes=10, **named)
    page = rlgames.report(first, run, audit, **named).read_text("utf-8")
    handed_in = page.partition("<footer>")[0] + run.folder.policy.read_bytes().decode("latin-1")
    secrets = "hunter2", "swordfish", "letmein", "sesame", "opensez", "987654321", "tiger"
    for private in (*secrets, "mallory", str(tmp_path)):
        assert private not in handed_in
    assert "colour=red" in page and "<video" in page
    assert len(rlgames.evaluate("gym", "run/policy.safetensors", episodes=2, **named)) == 2


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"--from C:\Users\me\runs\base", "--from .../base"),
        ("unity:/opt/builds/Maze.x86_64", "unity:.../Maze.x86_64"),
        ("env_arg={api_key=abc, size=4}", "env_arg={api_key=<hidden>, size=4}"),
        ("env_arg={'token': 'abc'}", "env_arg={'token': '<hidden>'}"),
        *((text, text) for text in ("4x4/4", "runs/a/b", "../a/b", "reward.weights.token=0.5")),
        *((text, text) for text in ("reward_key=profit_v1", "MinAtar/Breakout-v1", "</b></td>")),
    ],
)
def test_only_private_text_is_changed(text, shown):
    assert shareable(text) == shown


VALUES = st.recursive(
    st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text("a1 ,.\"'\\=[é"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab -", min_size=1), inner),
    max_leaves=4,
)


@given(VALUES)
def test_a_value_is_written_as_it_is_read(value):
    assert parse_assignments([as_assignment("key", value)]) == [{"key": value}]


@pytest.mark.parametrize(
    "command",
    ["train", "compare-rewards --seeds 1", "sweep --vary gamma=0.1..0.9 --trials 1 --seeds 1"],
)
def test_every_printed_command_runs(cli, monkeypatch, command):
    monkeypatch.setattr("rlgames.media.window.play", lambda *_, **__: (Episode(), []))
    monkeypatch.setattr("rlgames.drawing.view.View.video_seconds", 0.2)
    monkeypatch.setattr("rlgames.reports.page.films.SECONDS", 0.2)
    write("my files/env.py", ENV.format(1))
    name, *rest = command.split()
    own = "--env", Path("my files/env.py:Env"), "--env-arg", Path('files=["a b.csv","c.csv"]')
    first = cli(name, "gym --agent q-table --steps 40 --env-arg token=abc", *own, *rest)
    printed = re.findall(r"^  rlgames (.*)", first.out, re.MULTILINE)
    assert printed
    for line in printed:
        outcome = cli(*map(UserString, shlex.split(line)))
        assert (outcome.status, "No video" in outcome.err) == (0, False), outcome.err
