import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rlgames_cli.main import COMMANDS
from support import GAMES, ROOT, TOY, tiny_options


@pytest.mark.parametrize(
    "command", ["--help", "train pvz --help", "sweep flappy --help", "list pvz"]
)
def test_help_imports_neither_torch_nor_numba(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rlgames_cli", *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba", "pandas", "pygame"}


def test_each_game_shows_its_own_options_in_80_columns(cli):
    for command in COMMANDS:
        pages = {game: cli(command, game, "--help").out for game in GAMES}
        assert [game for game in GAMES if "--board" in pages[game]] == ["minesweeper"]
        assert not any(flaw in page for page in pages.values() for flaw in ("…", "<bool>", "[["))


def test_train_says_what_is_on_and_what_to_try_next(cli):
    said = cli(
        "train banana --out run --no-dueling",
        tiny_options("banana").replace("--set dueling=true", ""),
    ).out
    assert "On: double, prioritized. Off: dueling" in said
    assert "\x1b" not in said
    assert all(words in said for words in ("random", "Not solved", "rlgames play banana run"))
    assert {path.name for path in Path("run").iterdir()} == {
        "config.toml",
        "metrics.csv",
        "episodes.csv",
        "test.json",
        "launch.json",
        "curves.png",
        "policy.safetensors",
        "checkpoint",
    }


def test_list_explains_every_event_and_setting(cli):
    said = cli("list pvz").out
    assert all(
        word in said for word in ("lane_waste", "wave-bonus", "starting_sun", "root_actions")
    )
    assert "unknown game" in cli("list chess").err


def test_a_fifth_game_gets_every_command(cli):
    toy = Path(TOY)
    assert "Name the coin" in cli("list", toy).out
    assert cli("train", toy, "--rounds 3 --reward merit --steps 2000").status == 0
    latest = json.loads(cli("evaluate", toy, "--json").out)["players"][-1]
    assert latest["metrics"]["right"]["mean"] == 3
    assert latest["name"] in cli("render-video", toy, "-o toy.gif --seconds 1").out
    assert cli("audit-reward", toy, "--quick").status == 3  # It brings no good player.


def test_the_shell_completes_games_and_their_options(cli, monkeypatch):
    monkeypatch.setenv("_RLGAMES_COMPLETE", "complete_bash")
    monkeypatch.setattr(sys.modules["__main__"], "__package__", None)
    for line, expected in (("train mine", "minesweeper"), ("train pvz --diff", "--difficulty")):
        monkeypatch.setenv("COMP_WORDS", f"rlgames {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
        assert cli().out.split() == [expected]


def test_version(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version").out == f"rlgames {project['version']}\n"
