"""The docs' Python examples run, their reward file loads, and their commands parse.

`test_extending.py` runs all of `extending.md`.
"""

import functools
import importlib
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from reward_schemes.files import find_scheme
from reward_schemes.pvz import CATALOG
from rlgames_cli.main import app
from support import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name, language):
    return re.findall(
        rf"```{language}\n(.*?)```", PAGES[name].read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name, "python") and name != "extending.md"]
)
def test_python_examples_run(name, capsys):
    exec("\n".join(blocks(name, "python")), {"__name__": "__main__"})
    assert "win_rate" in capsys.readouterr().out


def test_the_reward_file_loads():
    Path("careful.toml").write_text(blocks("rewards.md", "toml")[0], encoding="utf-8")
    assert find_scheme(CATALOG, "careful.toml").weights["loss"] == -1000


def test_commands_parse(cli, monkeypatch):
    text = "\n".join(
        block for name in PAGES.keys() - {"extending.md"} for block in blocks(name, "sh")
    ).replace("\\\n", " ")
    lines, parsed = re.findall(r"^rlgames (?!list|runs|report)([^#\n]+)", text, re.MULTILINE), []
    for name in {line.split()[0].replace("-", "_") for line in lines}:
        module = importlib.import_module(f"rlgames_cli.{name}")
        record = functools.wraps(module.command)(lambda game, **_: parsed.append(game))
        monkeypatch.setattr(module, "command", record)
    assert [line for line in lines if cli(line).status] == []
    assert len(parsed) == len(lines) > 20


def test_commands_without_a_game_parse():
    lines = re.findall(r"^rlgames (.+)", "".join(blocks("reports.md", "sh")), re.MULTILINE)
    for name, *words in map(shlex.split, lines):
        assert get_command(app).commands[name].make_context(name, words).params
    assert len(lines) > 2


def test_links_lead_somewhere():
    for page in PAGES.values():
        for target, anchor in re.findall(
            r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, page.name
