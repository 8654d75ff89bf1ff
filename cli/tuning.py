"""`rlgames sweep --trials`: its progress, and what it prints at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rlgames.reports.wording import command_line, counted

from . import studies
from .output import number, out, print_json, program, say, table

if TYPE_CHECKING:
    from rlgames.experiments.tuning import Tuned, Tuning

SHOWN_TRIALS = 5
VERDICTS = {
    "better": "Tuning helped: tuned is clearly ahead of untuned.",
    "worse": "Tuning did not help: untuned is clearly ahead, so keep the untuned settings.",
    "within noise": "Tuned is within noise of untuned. More --seeds may tell them apart.",
    "unknown": "There are too few seeds to tell whether tuning helped; use --seeds 3 or more.",
}


def tune(tuning: Tuning, study_options: studies.StudyOptions, game: str) -> None:
    """`game` is its name as the user typed it."""
    from rlgames.api import studies as api
    from rlgames.runs.launch import code_words

    config, seeds = tuning.probes.first, counted(tuning.probes.seeds, "fresh seed")
    searching = (
        f"Tuning {config.agent} in {counted(tuning.trials, 'trial')}, preset {config.preset}"
    )
    ranges = [f"  {key}: {text}" for key, text in tuning.ranges.items()]
    with studies.progress(config) as reporter:
        search = reporter(searching, [*ranges, *tuning.probes.notes])
        retest = reporter(f"Testing the winner and the untuned settings on {seeds}", [])
        tuned = api.tune(tuning, study_options.execution(), search, retest)
    words = ["train", game, "--config", tuned.files["config"], *code_words([tuned.winner.config])]
    command = command_line(program(), *words)
    if study_options.as_json:
        print_json({**tuned.ranking.as_json(), **tuned.as_json(), "command": command})
    else:
        _print_search(tuned)
        _print_test(tuned, seeds)
        studies.offer_report(tuned.ranking)
        say(f"Train the winner with:\n  {command}")
    studies.exit_on_failures(tuned.ranking)


def _print_search(tuned: Tuned) -> None:
    from rlgames.experiments.sweep import shown

    score, states = tuned.ranking.metrics[0], [each.state for each in tuned.attempts]
    finished = [each for each in tuned.attempts if each.state == "finished"]
    best = sorted(finished, key=lambda each: each.rank, reverse=True)[:SHOWN_TRIALS]
    stopped = f"{states.count('stopped')} stopped early"
    say(f"\nThe best of {counted(len(states), 'trial')} ({stopped})", "bold")
    grid = table("trial", numbers=[str(each.number) for each in best])
    for key in tuned.tuning.axes:
        grid.add_row(key, *(shown(each.values[key]) for each in best))
    scores = (number(each.score, score.is_fraction) for each in best)
    grid.add_row(f"{score.name} in the search", *scores)
    grid.columns[1].style = "bold"
    out.print(grid)
    out.print(
        f"Trial {tuned.winner.number} wins. The best of many is flattered, so it was retested."
    )


def _print_test(tuned: Tuned, seeds: str) -> None:
    ranking = tuned.ranking
    studies.print_tables(ranking, "settings", f"on {seeds} and episodes that the search never saw")
    out.print(VERDICTS[tuned.verdict], style="bold")
    studies.print_remarks(ranking)
    names = [path.name for path in tuned.files.values()]
    say(f"Saved {', '.join(names)} and results.csv in {ranking.folder}")
