"""What `compare-rewards` and `sweep` share: their options, progress and table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlgames.core.interrupts import INTERRUPTED
from rlgames.reports.wording import counted

from .options import Json, option
from .output import (
    describe_settings,
    err,
    number,
    out,
    print_json,
    print_notes,
    print_results,
    report_command,
    say,
    table,
)

if TYPE_CHECKING:
    from rlgames.core.metrics import Metric
    from rlgames.experiments.local_executor import Outcome
    from rlgames.experiments.ranking import Ranking
    from rlgames.experiments.study import Execution, Reporter, Study
    from rlgames.runs.config import Config


@dataclass
class StudyOptions:
    """The options that say how a study runs."""

    seeds: Annotated[int | None, option(metavar="N", help="How many seeds each set-up gets.")] = (
        None
    )
    baseline: Annotated[
        list[str] | None,
        option(metavar="[LABEL=]PLAYER", help="A player to rank beside the set-ups. Repeatable."),
    ] = None
    out: Annotated[Path | None, option(metavar="DIR", help="Default: a folder in runs/.")] = None
    workers: Annotated[
        int | None, option(metavar="N", help="Trials at once. Default: one a core.")
    ] = None
    ray: Annotated[
        str | None, option(metavar="ADDRESS", help="Run the trials on a Ray cluster.")
    ] = None
    as_json: Json = False

    def execution(self) -> Execution:
        from rlgames.experiments.study import Execution

        return Execution(self.out, self.workers, self.ray, self.baseline or ())

    def run(self, study: Study) -> None:
        from rlgames.api.studies import carry_out

        config = study.first
        plan = f"{counted(len(study.setups), 'set-up')} x {counted(study.seeds, 'seed')}"
        with progress(config) as reporter:
            report = reporter(f"{plan} of {config.agent}, preset {config.preset}", study.notes)
            ranking = carry_out(study, self.execution(), report)
        if self.as_json:
            print_json(ranking.as_json())
        else:
            header = "reward" if study.kind == "compare" else "set-up"
            score = ranking.metrics[0]
            order = ", lowest first" if score.minimize else ""
            print_tables(ranking, header, f"ranked by {score.name}{order}")
            _print_verdicts(ranking)
            print_remarks(ranking)
            say(f"Saved results.csv, trials.csv and curves.png in {ranking.folder}")
            offer_report(ranking)
        exit_on_failures(ranking)


def offer_report(ranking: Ranking) -> None:
    command = report_command(ranking.folder, list(ranking.configs.values()))
    say(f"For a page to read or hand in:\n  {command}")


def exit_on_failures(ranking: Ranking) -> None:
    if ranking.failures:
        raise typer.Exit(1)


@contextmanager
def progress(config: Config) -> Iterator[Callable[[str, list[str]], Reporter]]:
    """It makes a reporter for each stage of the work, from that stage's heading and notes."""
    score = config.game.metrics(config.options)[0]

    def reporter(heading: str, notes: list[str]) -> Reporter:
        def report(folder: Path, done: int, total: int, latest: Outcome | None) -> None:
            status.update(f"Training: {done} of {total} trials done")
            if latest:
                say(f"[{done}/{total}] {_describe(latest, score)}", console=err)
                return
            say(f"{heading}, in {folder}", "bold", err)
            print_notes(notes)
            if done:
                say(f"{done} trials were done already.", console=err)

        return report

    try:
        with err.status("Checking the settings") as status:
            yield reporter
    except KeyboardInterrupt:
        say("Stopped. The same command continues from here.", console=err)
        raise typer.Exit(INTERRUPTED) from None


def _describe(latest: Outcome, score: Metric) -> str:
    from rlgames.runs.record import RunRecord

    trial, failure = latest
    name = f"{trial.name}, seed {trial.config.run.seed}"
    if trial.thresholds is not None:
        name = f"trial {trial.folder.name}, {trial.name}"
    if failure:
        return f"{name}: " + failure.partition("\n")[0]
    if trial.stopped_at:
        return f"{name}: stopped at {trial.stopped_at:.0%} of its budget"
    mean = RunRecord(trial.folder).scores[score.name].mean
    return f"{name}: {score.name} {number(mean, score.is_fraction)}"


def print_tables(ranking: Ranking, header: str, subtitle: str) -> None:
    say(f"\n{ranking.config.game.title}, {subtitle}", "bold")
    shown: dict[str, object] = {"agent": ranking.config.agent} if header == "reward" else {}
    if all(config.run.sample for config in ranking.configs.values()):
        shown["sample"] = True
    out.print(describe_settings({**shown, **ranking.settings}), style="dim")
    print_results(header, ranking.metrics, ranking.results)
    if ranking.seeds > 1:
        across = f"across {ranking.seeds} seeds and their episodes"
        out.print(f"Under each mean is its 95% interval, {across}.", style="dim")
    if names := ", ".join(baseline.name for baseline in ranking.baselines):
        out.print(f"Baselines play the test episodes of each seed: {names}.", style="dim")
    if ranking.config.run.select_by == "return":
        out.print("Each trial plays the policy that earned most of its own reward.", style="dim")
    score = ranking.metrics[0]
    columns = ["return", score.name, f"return rose, score {_worsened(score)}"]
    grid = table("in training", numbers=columns)
    for column in grid.columns[1:]:
        column.no_wrap = True
    for setup in ranking.setups:
        drift = ranking.drifts[setup.name]
        grid.add_row(
            setup.name,
            _change(drift.returns, False),
            _change(drift.scores, score.is_fraction),
            {True: "yes", False: "no", None: "-"}[drift.found],
            style="yellow" if drift.found else None,
        )
    out.print(grid)
    out.print(
        "Arrows lead from early to late training episodes, exploration included.", style="dim"
    )


def _worsened(score: Metric) -> str:
    return "rose" if score.minimize else "fell"


def _change(ends: tuple[float, float] | None, is_fraction: bool) -> str:
    return " → ".join(number(end, is_fraction) for end in ends) if ends else "-"


def print_remarks(ranking: Ranking) -> None:
    score = ranking.metrics[0]
    for result in ranking.results:
        if ranking.drifts[result.name].found:
            out.print(
                f"Under {result.name}, return rose while {score.name} {_worsened(score)}: its "
                "reward pays for something else. `audit-reward` can find out what."
            )
    for line in (*ranking.notes, *ranking.failures):
        out.print(line, soft_wrap="\n" in line)
    if ranking.failures:
        out.print("The same command takes the failed trials up again.")


def _print_verdicts(ranking: Ranking) -> None:
    if ranking.seeds == 1:
        out.print("One seed cannot tell a difference from noise; use --seeds 3 or more.")
        return
    names = [result.name for result in ranking.results]
    for place, name in enumerate(names[:-1], 1):
        close = [other for other in ranking.within_noise_of(name) if other in names[place:]]
        if len(close) > 1 and close == names[place : place + len(close)]:
            out.print(f"{name} is within noise of the next {len(close)}.")
        elif close:
            out.print(f"{name} is within noise of {', '.join(close)}.")
        else:
            out.print(f"{name} is clearly ahead of all below it.")
