"""`python tests/benchmarks/results.py [WORD]...` measures our rows of docs/results.md anew.

The page says what to measure: an `evaluate` command above each table, a metric at the head of each
column, and a built-in player or a `train` command at the start of each of our rows. With words,
only the rows whose two commands hold them all are measured.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rlgames.games import find_game
from rlgames_cli.output import number

PAGE = Path(__file__).parents[2] / "docs" / "results.md"
RUNS = Path("runs", "results")  # a finished run there is used again


class Row(NamedTuple):
    line: int
    cells: list[str]
    headers: list[str]
    evaluation: str  # with PLAYER in it
    player: str


def our_rows(lines):
    evaluation, headers = "", []
    for place, line in enumerate(lines):
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if command := re.search(r"`rlgames (evaluate \w+ PLAYER[^`]*)`", line):
            evaluation = command[1]
        elif not line.startswith("|") or cells[0] == "Player":
            headers = cells
        elif headers[0] == "Player" and (player := re.match(r"`([^`]+)`", cells[0])):
            yield Row(place, cells, headers, evaluation, player[1])


def rlgames(*arguments):
    command = [sys.executable, "-m", "rlgames_cli", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def trained(command):
    """The run's folder, and how long it trained."""
    folder = RUNS / re.sub(r"\W+", "-", command)
    if not (folder / "finished").exists():
        destination = "--resume" if (folder / "config.toml").exists() else "--out"
        rlgames(*shlex.split(command), destination, str(folder))
        (folder / "finished").touch()
    seconds = pd.read_csv(folder / "metrics.csv")["seconds"].iloc[-1]
    return str(folder), f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def measured(row):
    cells, player = dict(zip(row.headers, row.cells, strict=True)), row.player
    if player.startswith("train "):
        player, cells["Training"] = trained(player)
    words = [player if word == "PLAYER" else word for word in shlex.split(row.evaluation)]
    result = json.loads(rlgames(*words, "--json"))
    game = find_game(result["game"])
    for metric in game.metrics(game.options(**result["settings"])):
        if metric.name in cells:
            cells[metric.name] = as_cell(result["players"][-1]["metrics"][metric.name], metric)
    return f"| {' | '.join(cells.values())} |".replace("|  |", "| |")


def as_cell(estimate, metric):
    mean, low, high = (number(estimate[key], metric.is_fraction) for key in ("mean", "low", "high"))
    if estimate.get("lower_bound"):
        return f"No crash in {mean}"
    return mean if low == high else f"{mean} ({low.rstrip('%')} to {high.rstrip('%')})"


def main(words):
    for row in our_rows(PAGE.read_text(encoding="utf-8").splitlines()):
        if all(word in f"{row.evaluation} {row.player}" for word in words):
            text = measured(row)
            print(text, flush=True)
            lines = PAGE.read_text(encoding="utf-8").splitlines()
            lines[row.line] = text
            PAGE.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
