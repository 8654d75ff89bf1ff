"""Looking back at runs, studies and audits."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from reward_schemes.scheme import require_known
from rlgames.api.arguments import Location, as_path, unpacked
from rlgames.core.errors import UserError, require_type
from rlgames.reports.comparison import Comparison, gather
from rlgames.reports.curves import setup_curve
from rlgames.reports.history import Entry, find_entries
from rlgames.reports.plots import Plot, plot_bands
from rlgames.reports.wording import in_words
from rlgames.runs.config import require_known_keys

CODE = ["game", "agent", "network", "reward", "env", "env_arg", "trust_code"]


def list_runs(game: Any = None, folder: Location | None = None) -> pd.DataFrame:
    """List the runs, studies and audits in `folder`, or else here and under `runs/`, by path."""
    entries, notes = find_entries(getattr(game, "name", game), as_path("folder", folder))
    for note in notes:
        print(note, file=sys.stderr)
    columns = list(Entry(Path(), "", "", "", 86_400).as_json())
    return pd.DataFrame([entry.as_json() for entry in entries], columns=columns).set_index("path")


def report(
    *folders: Any,
    output: Location = "report.html",
    title: str | None = None,
    videos: bool = True,
    **code: Any,
) -> Path:
    """Write one HTML page of runs, studies and audits, and return its path.

    `{LABEL: FOLDER}` gives a folder a short name. To be filmed, a run that was made with your own
    `game`, `agent`, `network`, `reward` or `env` needs that named again, or `trust_code=True`.
    """
    from rlgames.reports.page.writer import write_report  # which brings pygame

    require_known_keys(code, CODE)
    path = as_path("output", output) or Path()
    for note in write_report(_as_folders(folders), path, title, videos, code):
        print(note, file=sys.stderr)
    return path


def plot(*folders: Any, of: str = "validation") -> Plot:
    """Draw runs and the set-ups of studies on one plot. `of` is any column of their logs."""
    parts = [part for part in gather(_as_folders(folders), {}) if isinstance(part, Comparison)]
    if len({(part.first.subject, part.score.name) for part in parts}) != 1:
        raise UserError("a plot takes runs and studies of one game, with one kind of score")
    players = [setup for part in parts for setup in part.setups]
    metrics = {metric.name: metric for part in parts for metric in part.quantities}
    require_known("column", of, metrics)
    labels = [each.name for each in players]
    bands = {
        f"{label} ({number})" if labels.count(label) > 1 else label: setup_curve(each, metrics[of])
        for number, (label, each) in enumerate(zip(labels, players, strict=True), 1)
    }
    name = parts[0].score.name if of == "validation" else of
    heading = f"{in_words(name).capitalize()} in {of if of == 'validation' else 'training'}"
    return plot_bands(parts[0].first.subject, heading, bands, metrics[of], {})


def _as_folders(folders: Any) -> list[Any]:
    """The table that a study or an audit returned stands for its folder."""

    def located(folder: Any) -> Any:
        if isinstance(folder, tuple) and len(folder) == 2:
            return str(folder[0]), located(folder[1])
        folder = folder.attrs.get("folder") if isinstance(folder, pd.DataFrame) else folder
        require_type("a folder", folder, (str, PathLike), "a path, a run, or a study's table")
        return folder

    return [located(each) for each in unpacked(folders)]
