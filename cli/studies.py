"""What `compare-rewards` and `sweep` share: their options, progress and table."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Json, option
from .output import describe_settings, err, number, out, print_json, print_standings, say
from .train import INTERRUPTED

if TYPE_CHECKING:
    from rlgames.experiments.ranking import Ranking
    from rlgames.experiments.study import Study
    from rlgames.experiments.trials import Result, Trial


@dataclass
class StudyOptions:
    """The options that say how a study runs."""

    seeds: Annotated[int | None, option(metavar="N", help="How many seeds each set-up gets.")] = (
        None
    )
    out: Annotated[Path | None, option(metavar="DIR", help="Default: a folder in runs/.")] = None
    workers: Annotated[
        int | None, option(metavar="N", help="Trials at once. Default: one a core.")
    ] = None
    ray: Annotated[
        str | None, option(metavar="ADDRESS", help="Run the trials on a Ray cluster.")
    ] = None
    as_json: Json = False

    def run(self, study: Study) -> None:
        try:
            ranking = _with_progress(study, self)
        except KeyboardInterrupt:
            say("Stopped. The same command continues from here.", console=err)
            raise typer.Exit(INTERRUPTED) from None
        if self.as_json:
            print_json(ranking.as_json())
        else:
            _print_ranking(ranking, "reward" if study.kind == "compare" else "set-up")
        if ranking.failures:
            raise typer.Exit(1)


def _with_progress(study: Study, study_options: StudyOptions) -> Ranking:
    from rlgames.experiments.study import Execution, run_study
    from rlgames.reports.conclusion import conclude_study

    config = study.first
    score = config.game.metrics(config.options)[0]

    def report(
        folder: Path, done: int, total: int, latest: tuple[Trial, Result | str] | None
    ) -> None:
        status.update(f"Training: {done} of {total} trials done")
        if latest is None:
            seeds = "1 seed" if study.seeds == 1 else f"{study.seeds} seeds"
            plan = f"{len(study.setups)} set-ups x {seeds} of {config.agent}"
            say(f"{plan}, preset {config.preset}, in {folder}", "bold", err)
            for note in [*study.notes, *[f"{done} trials were done already."] * bool(done)]:
                say(note, console=err)
            return
        trial, outcome = latest
        if isinstance(outcome, str):
            outcome = outcome.partition("\n")[0]
        else:
            outcome = f"{score.name} {number(outcome.metrics[score.name], score.is_fraction)}"
        say(f"[{done}/{total}] {trial.name}, seed {trial.config.run.seed}: {outcome}", console=err)

    with err.status("Checking the settings") as status:
        ranking = run_study(
            study, Execution(study_options.out, study_options.workers, study_options.ray), report
        )
        conclude_study(ranking)
    return ranking


def _print_ranking(ranking: Ranking, header: str) -> None:
    say(f"\n{ranking.config.game.title}, ranked by {ranking.metrics[0].name}", "bold")
    shown = {"agent": ranking.config.agent} if header == "reward" else {}
    out.print(describe_settings({**shown, **ranking.settings}), style="dim")
    print_standings(header, ranking.metrics, ranking.standings)
    if ranking.seeds == 1:
        out.print("One seed cannot tell a difference from noise; use --seeds 3 or more.")
    else:
        out.print(f"Under each mean is its 95% interval across {ranking.seeds} seeds.", style="dim")
        _print_verdicts(ranking)
    for line in (*ranking.notes, *ranking.failures):
        out.print(line, soft_wrap="\n" in line)
    say(f"Saved results.csv, trials.csv and curves.png in {ranking.folder}")


def _print_verdicts(ranking: Ranking) -> None:
    names = [standing.name for standing in ranking.standings]
    for place, name in enumerate(names[:-1], 1):
        close = [other for other in ranking.within_noise_of(name) if other in names[place:]]
        if len(close) > 1 and close == names[place : place + len(close)]:
            out.print(f"{name} is within noise of the next {len(close)}.")
        elif close:
            out.print(f"{name} is within noise of {', '.join(close)}.")
        else:
            out.print(f"{name} is clearly ahead of all below it.")
