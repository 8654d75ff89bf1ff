import logging
import os
import signal
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # tests run in parallel
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing onnxruntime starts its telemetry
os.environ["COLUMNS"] = "80"
# A background job ignores Ctrl-C, and nohup a hang-up. Our subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    from rlgames.core import lifetime

    monkeypatch.chdir(tmp_path)
    yield
    with lifetime.command():  # which closes the environments that a test has left open
        pass


@pytest.fixture(autouse=True)
def short_evaluations(monkeypatch):
    """Every run ends with one, and in these games it would take longer than a tiny run."""
    for game in ("banana.Banana", "flappy.Flappy", "pvz.Pvz"):
        monkeypatch.setattr(f"rlgames.games.{game}.evaluation_episodes", lambda *_: 4)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `rlgames` in this process. A string is split at spaces; a path is one argument."""
    from rlgames_cli.main import main

    def run(*parts):
        words = [
            w for part in parts for w in (part.split() if isinstance(part, str) else [str(part)])
        ]
        monkeypatch.setattr(sys, "argv", ["rlgames", *words])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
    logging.getLogger("rlgames").handlers.clear()


@pytest.fixture
def refused(cli):
    """The message of a command that must fail as a user's mistake."""

    def run(*parts):
        outcome = cli(*parts)
        assert outcome.status == 2
        assert "Traceback" not in outcome.err
        return outcome.err

    return run


@pytest.fixture
def toy():
    """A fifth game, from outside the package."""
    from rlgames.games import find_game
    from support import TOY

    return find_game(TOY)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a tiny run, trained once for all the tests that only read it."""
    from rlgames.runs.loop import train
    from support import tiny

    folders = {}

    def folder_of(name):
        if name not in folders:
            folders[name] = train(tiny(name), tmp_path_factory.mktemp("trained") / "run").path
        return folders[name]

    return folder_of


@pytest.fixture
def short_runs(monkeypatch):
    """An audit's agents train for few steps, which is enough in the smallest games."""
    steps = "rlgames.experiments.audit.strategies.training._usual_steps"
    monkeypatch.setattr(steps, lambda population: 4000)
