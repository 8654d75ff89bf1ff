"""The tables of docs/findings.md. Each is the study of the command above it.

A table's first header names it, and the others are metrics. A last column compares each set-up
with the best, so that its interval shows how large an effect the study could have missed.
"""

import re
import shlex
from contextlib import chdir
from pathlib import Path

from scipy.stats import ttest_ind

from pages import DOCS, as_cell, cells_of, rlgames, show
from rlgames.games import find_game

PAGE = DOCS / "findings.md"
FOLDER = Path("runs", "findings")
GAP = "Behind the best"
STUDY = r"```sh\nrlgames ((?:sweep|compare-rewards)[^`]+)```\n\n(\|.*)"
FILE = r"`([\w-]+\.toml)`:\n\n```toml\n([^`]+)```"


def studies():
    for command, header in re.findall(STUDY, PAGE.read_text("utf-8")):
        yield shlex.split(command.replace("\\\n", " ")), [c for c in cells_of(header) if c != GAP]


def behind(scores, best, is_fraction):
    if scores is best:
        return ""
    scale = 100 if is_fraction else 1
    low, high = ttest_ind(best, scores, equal_var=False).confidence_interval()
    gap = sum(best) / len(best) - sum(scores) / len(scores)
    return f"{scale * gap:.1f} ({scale * low:.1f} to {scale * high:.1f})"


def findings(only=""):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, content in re.findall(FILE, PAGE.read_text("utf-8")):
        (FOLDER / name).write_text(content, "utf-8")
    for words, headers in studies():
        if not re.search(only, " ".join(words)):
            continue
        with chdir(FOLDER):
            study = rlgames(*words, "--json")
        game, rows = find_game(study["game"]), []
        fractions = {m.name: m.is_fraction for m in game.metrics(game.options(**study["settings"]))}
        for each in study["results"]:
            cells = [as_cell(each["metrics"][m], fractions[m], "At least") for m in headers[1:]]
            gap = behind(
                each["scores"], study["results"][0]["scores"], fractions[study["ranked_by"]]
            )
            rows.append([f"`{each['name']}`", *cells, gap])
        show([*headers, GAP], rows, PAGE)
