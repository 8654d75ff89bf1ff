"""Our rows of docs/results.md, and the README's copies of them.

The page says what to measure: an `evaluate` command above each table, a metric at the head of each
column, and a built-in player or a `train` command at the start of each of our rows. Options that
follow the player in a row are added to the evaluation.
"""

import re
import shlex
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

from pages import DOCS, ROOT, as_cell, as_line, cells_of, rlgames, show
from rlgames import load_run
from rlgames.games import find_game

PAGE, README = DOCS / "results.md", ROOT / "README.md"
RUNS = Path("runs", "results")  # a finished run there is used again

# For each row of the README: the evaluation that it copies, and the metric.
HEADLINES = {
    "Banana, score": ("banana PLAYER", "score"),
    "Minesweeper 4x4/4, wins": ("minesweeper PLAYER --episodes 100000", "win_rate"),
    "Beginner": ("--board beginner", "win_rate"),
    "Intermediate": ("--board intermediate", "win_rate"),
    "Expert": ("--board expert", "win_rate"),
    "Flappy Bird, pipes a crash": ("flappy PLAYER --episodes", "pipes_per_crash"),
    "Plants vs. Zombies, wins": ("pvz PLAYER --difficulty 1 ", "win_rate"),
}

SOLVING = {"report": 1, "frugal": 5}  # Banana's presets, and the seeds of each
PUBLISHED = [
    ("The report, on the Unity build", "", "300 to 1,200"),
    (
        "Best published, on the Unity build: tropibyte/deep-rl-banana-navigation",
        "234",
        "167 at best",
    ),
]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    evaluation: str  # with PLAYER in it
    player: str


def our_rows():
    evaluation, headers = "", []
    for place, line in enumerate(PAGE.read_text("utf-8").splitlines()):
        cells = cells_of(line)
        if command := re.search(r"`rlgames (evaluate \w+ PLAYER[^`]*)`", line):
            evaluation = command[1]
        elif not line.startswith("|") or cells[0] == "Player":
            headers = cells
        elif headers[0] == "Player" and (player := re.match(r"`([^`]+)`", cells[0])):
            whole = " ".join([evaluation, *re.findall(r"`(--[^`]+)`", cells[0])])
            yield Row(place, dict(zip(headers, cells, strict=True)), whole, player[1])


def trained(command):
    """The run's folder, and how long it trained."""
    folder = RUNS / re.sub(r"\W+", "-", command)
    if not (folder / "test.json").exists():
        destination = "--resume" if (folder / "config.toml").exists() else "--out"
        rlgames(*shlex.split(command), destination, str(folder))
    seconds = pd.read_csv(folder / "metrics.csv")["seconds"].iloc[-1]
    return str(folder), f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def measured(row):
    cells, player = dict(row.cells), row.player
    if player.startswith("train "):
        player, cells["Training"] = trained(player)
    words = [player if word == "PLAYER" else word for word in shlex.split(row.evaluation)]
    result = rlgames(*words, "--json")
    game, found = find_game(result["game"]), result["players"][-1]["metrics"]
    options = {k: v for k, v in result["settings"].items() if k in game.options.model_fields}
    for metric in game.metrics(game.options(**options)):
        if metric.name in cells:
            cells[metric.name] = as_cell(found[metric.name], metric.is_fraction)
    return as_line(cells.values())


def results(only=""):
    """The rows in which the pattern `only` is found, in "EVALUATION: PLAYER"."""
    for row in our_rows():
        if re.search(only, f"{row.evaluation}: {row.player}"):
            print(line := measured(row), flush=True)
            now = next(each for each in our_rows() if each[2:] == row[2:])
            lines = PAGE.read_text("utf-8").splitlines()
            lines[now.line] = line
            PAGE.write_text("\n".join(lines) + "\n", "utf-8")
    if re.search(only, "solved"):
        show(("Solved by", "Median episode", "Each seed, from 0"), [*PUBLISHED, *solving()], PAGE)
    show(*headline(), README)


def solving():
    for preset, seeds in SOLVING.items():
        command, episodes = f"train banana --preset {preset}", []
        for seed in range(seeds):
            folder = trained(f"{command} --seed {seed}" if seed else command)[0]
            episodes.append(load_run(folder).solved_at)
        yield f"`{command}`", f"{median(episodes):g}", ", ".join(map(str, episodes))


def headline():
    """The README's table, with our columns from the first such row of each table of results."""
    lines = [cells_of(line) for line in README.read_text("utf-8").splitlines()]
    headers = next(cells for cells in lines if cells[-1] == "`pretrained`")
    table = []
    for label, _, *published, trained_before, pretrained_before in (
        cells for cells in lines if cells[0] in HEADLINES
    ):
        evaluation, metric = HEADLINES[label]
        rows = [row for row in our_rows() if evaluation in f"{row.evaluation} "]
        random, default, pretrained = (
            next(row.cells for row in rows if row.player.startswith(word))
            for word in ("random", "train", "pretrained")
        )
        figures = [cells[metric].partition(" (")[0] for cells in (random, default, pretrained)]
        figures = [figure.replace("No crash in", "≥") for figure in figures]
        marks = [r"\*" * ("*" in before) for before in (trained_before, pretrained_before)]
        default = f"{figures[1]}{marks[0]} in {default['Training']}"
        table.append([label, figures[0], *published, default, figures[2] + marks[1]])
    return headers, table
