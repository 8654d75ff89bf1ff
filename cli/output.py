"""Printing. Markup is off, so that users' names and paths appear as they are."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rlgames.reports.wording import (
    command_line,
    describe_settings,
    mean_and_interval,
    number,
    shell_word,
    steps_and_time,
)

if TYPE_CHECKING:
    from rlgames.core.metrics import Metric
    from rlgames.core.statistics import Estimate
    from rlgames.experiments.evaluate import Evaluation, ResultRow
    from rlgames.runs.config import Config

GAP = 2  # between two columns
LONGEST_TITLE = 20  # of a column, beyond which it is folded
Column = tuple[str, Sequence[Text]]

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_json_stream: TextIO | None = None


def say(words: str = "", style: str = "", console: Console = out) -> None:
    """One line, never broken, so that paths and commands can be copied."""
    console.print(words, style=style or None, soft_wrap=True)


def program() -> str:
    """This command as a shell will find it, whether or not its environment is activated."""
    script = Path(sys.argv[0])
    if script.stem != "rlgames":
        return f"{shell_word(sys.executable)} -m rlgames_cli"
    found = shutil.which("rlgames")
    if script.parent == Path() or (found and Path(found).parent.samefile(script.parent)):
        return "rlgames"
    script = script.absolute()
    return shell_word(script.relative_to(Path.cwd()) if Path.cwd() in script.parents else script)


def report_command(folder: Path, configs: Sequence[Config]) -> str:
    """It names the user's code again, for the videos. A report starts no other program."""
    from rlgames.games import all_games
    from rlgames.runs.launch import code_words, game_word

    game, words = configs[0].game, code_words(configs, programs=False)
    words += [] if game.name in all_games() else ["--game", game_word(game)]
    return command_line(program(), "report", folder, *words, "-o", "report.html")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(note, console=err)


@contextmanager
def output_kept_for_json(is_wanted: bool) -> Iterator[None]:
    """Send all else to standard error, such as what a user's environment prints."""
    global _json_stream
    if not is_wanted or "--help" in sys.argv:
        yield
        return
    with ExitStack() as stack:
        _json_stream = sys.stdout
        if sys.stdout is sys.__stdout__:
            # Compiled code and child processes write to the descriptor itself. It is not put back,
            # because an environment may also print as the program exits.
            print(end="", flush=True)
            _json_stream = stack.enter_context(os.fdopen(os.dup(1), "w", encoding="utf-8"))
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), file=_json_stream, flush=True)


def table(*headers: str, title: str = "", numbers: Iterable[str] = ()) -> Table:
    grid = Table(
        box=box.SIMPLE_HEAD,
        title=Text(title, "bold") if title else None,
        title_justify="left",
        pad_edge=False,
        collapse_padding=True,
    )
    for header in headers:
        grid.add_column(Text(header), overflow="fold")
    for header in numbers:
        grid.add_column(Text(header), justify="right", overflow="fold")
    return grid


def stacked(first: str, second: str, style: str = "") -> Text:
    return Text.assemble((first, style), (f"\n{second}" if second else "", "dim"))


def estimate_cell(estimate: Estimate, is_fraction: bool = False) -> Text:
    """The mean above its interval."""
    return stacked(*mean_and_interval(estimate, is_fraction), "bold")


def print_columns(header: str, names: Sequence[str], columns: Sequence[Column]) -> None:
    """Columns that do not fit beside the names go on in another table below."""

    def width(*cells: str | Text) -> int:
        return max(cell_len(line) for cell in cells for line in str(cell).split("\n")) + GAP

    room = out.width - min(width(header, *names), out.width // 3) - GAP
    parts: list[list[Column]] = []
    used = room
    for title, cells in columns:
        if (used := used + (own := width(title[:LONGEST_TITLE], *cells))) > room:
            parts.append([])
            used = own
        parts[-1].append((title, cells))
    for part in parts:
        grid = table(header, numbers=[title for title, _ in part])
        for column, (title, cells) in zip(grid.columns[1:], part, strict=True):
            column.width = width(title[:LONGEST_TITLE], *cells) - GAP
        for name, *row in zip(names, *(cells for _, cells in part), strict=True):
            grid.add_row(name, *row)
        out.print(grid)


def estimate_columns(metrics: Sequence[Metric], results: Sequence[ResultRow]) -> list[Column]:
    """A column for each metric, with each row's mean and interval."""
    return [
        (m.name, [estimate_cell(each.metrics[m.name], m.is_fraction) for each in results])
        for m in metrics
    ]


def print_results(header: str, metrics: Sequence[Metric], results: Sequence[ResultRow]) -> None:
    columns = estimate_columns(metrics, results)
    if any(each.trained for each in results):
        columns.append(("trained", [stacked(*steps_and_time(each.trained)) for each in results]))
    print_columns(header, [each.name for each in results], columns)
    if any(value.lower_bound for each in results for value in each.metrics.values()):
        out.print("≥ marks a lower bound: games reached the cap without one failure.", style="dim")


def print_terms(results: Sequence[ResultRow]) -> None:
    def cells(terms: Mapping[str, float]) -> list[Text]:
        amounts = [Text(number(terms.get(name, 0))) for name in names]
        return [*amounts, Text(number(sum(terms.values())), "bold")]

    names = list(dict.fromkeys(name for each in results for name in each.terms))
    columns = [(each.name, cells(each.terms)) for each in results]
    print_columns("mean return from", [*names, "all"], columns)


def print_evaluation(evaluation: Evaluation) -> None:
    lineup = evaluation.lineup
    say(f"{lineup.game.title}: {evaluation.episodes:,} episodes, seed {evaluation.seed}", "bold")
    of_this_machine = lineup.options.marked("local")
    settings = {
        key: value
        for key, value in evaluation.settings.items()
        if key not in of_this_machine or value != type(lineup.options).model_fields[key].default
    }
    if evaluation.epsilon:
        settings["epsilon"] = evaluation.epsilon
    has_terms = bool(evaluation.players[0].terms)
    if has_terms or any(metric.name == "return" for metric in evaluation.metrics):
        settings["reward"] = lineup.reward.name
    if settings:
        out.print(describe_settings(settings), style="dim")
    print_results("player", evaluation.metrics, evaluation.players)
    trained = any(player.trained for player in evaluation.players)
    units = " Training is in steps and time." if trained else ""
    say(f"Under each mean is its 95% interval.{units}", "dim")
    for player in evaluation.players:
        if player.settings:
            out.print(
                f"{player.name} played with {describe_settings(player.settings)}", style="dim"
            )
    if has_terms:
        print_terms(evaluation.players)
