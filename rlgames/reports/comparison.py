"""Runs and studies, gathered into comparisons of players."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlgames.core.errors import UserError
from rlgames.core.metrics import LENGTH, RETURN, Metric, total
from rlgames.experiments.evaluate import evaluate
from rlgames.experiments.statistics import Estimate, Seeds
from rlgames.reports.curves import across_seeds, run_curve, statistics_of
from rlgames.reports.saved_run import UNUSABLE, SavedRun, holds_run
from rlgames.runs.config import Table, dump
from rlgames.runs.lineup import BuiltIn
from rlgames.runs.run_folder import is_run
from rlgames.runs.study_folder import StudyFolder, find_setup, median_run
from rlgames.runs.trained import Trained

AUDIT_FILE = "audit.json"
# Settings that say where and how fast a run was made, and not what it learned.
INCIDENTAL = ("seed", "device", "threads", "processes", "checkpoint_seconds", "tensorboard")


@dataclass
class Contender:
    """A run, or one set-up on several seeds."""

    label: str
    runs: list[SavedRun]

    @cached_property
    def settings(self) -> Table:
        return {key: value for key, value in self.runs[0].settings.items() if key not in INCIDENTAL}

    @property
    def tested(self) -> list[SavedRun]:
        return [run for run in self.runs if run.scores]

    @property
    def trained(self) -> Trained:
        runs = self.tested or self.runs
        steps, seconds, continued = np.array([run.trained for run in runs], float).mean(axis=0)
        return Trained(round(steps), float(seconds), bool(continued))

    @cached_property
    def typical(self) -> SavedRun:
        runs = {run.folder: run for run in self.tested or self.runs}
        return runs[median_run(list(runs))]

    def values(self, metric: Metric) -> np.ndarray:
        """Of each seed that has had its test."""
        return np.array(
            [run.scores[metric.name].mean for run in self.runs if metric.name in run.scores]
        )

    def estimate(self, metric: Metric) -> Estimate | None:
        """Across its seeds, or else across the episodes of its one test."""
        each = [run.scores[metric.name] for run in self.runs if metric.name in run.scores]
        if len(each) < 2:
            return each[0] if each else None
        return Seeds(metric, each).estimate()

    def curve(self, metric: Metric) -> pd.DataFrame:
        runs = self.tested or self.runs
        return across_seeds([run_curve(run.log, run.episodes, metric) for run in runs], metric)


@dataclass
class Comparison:
    contenders: list[Contender]
    study: StudyFolder | None = None
    label: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> SavedRun:
        return self.contenders[0].typical

    @property
    def score(self) -> Metric:
        return self.first.metrics[0]

    @property
    def metrics(self) -> list[Metric]:
        """A return is in its own reward's units, so it compares players of one reward only."""
        metrics = {m.name: m for each in self.contenders for m in each.typical.metrics}
        alike = "reward" not in differing_keys([each.settings for each in self.contenders])
        return [m for name, m in metrics.items() if name != RETURN.name or alike]

    @property
    def quantities(self) -> list[Metric]:
        """What can be drawn over training: first the score, in validation and in training."""
        names = [name for each in self.contenders for name in statistics_of(each.typical.log)]
        metrics = [replace(self.score, name="validation"), *self.first.metrics, RETURN, LENGTH]
        metrics += [Metric(name, total(name)) for name in names]
        return list({metric.name: metric for metric in metrics}.values())

    @property
    def ranked(self) -> list[Contender]:
        """Best first, and those without a test last."""
        scores = [each.estimate(self.score) for each in self.contenders]
        order = np.argsort([-each.mean if each else np.inf for each in scores], kind="stable")
        return [self.contenders[place] for place in order]

    @cached_property
    def unlike_games(self) -> list[str]:
        """The game's settings in which the players differ, their reaction times aside."""
        try:
            options = self.first.game.options
        except UserError:
            return []
        keys = options.model_fields.keys() - {
            *options.marked("personal"),
            *options.marked("training"),
        }
        return [key for key in differing_keys([c.settings for c in self.contenders]) if key in keys]

    @cached_property
    def random(self) -> dict[str, Estimate]:
        """Random play, where all the players had the same game."""
        run = self.first
        if self.unlike_games or run.random_scores:
            return {} if self.unlike_games else run.random_scores
        try:
            config = run.policy.config
            changes = dump(config.options) | (
                {} if config.reward.missing_code else {"reward": config.reward}
            )
            return evaluate(run.game, [BuiltIn("random")], changes).players[0].metrics
        except UNUSABLE:
            return {}

    def test_the_untested(self) -> None:
        """A run that was stopped, is still training or is older than `test.json` plays now."""
        for each in self.contenders:
            alone = len(each.runs) == 1  # and so needs an interval, which no trial keeps
            for run in each.runs:
                if not (run.record if alone else run.scores or self.study):
                    self._test(each.label, run)

    def _test(self, label: str, run: SavedRun) -> None:
        if run.status != "finished":
            state = "is still training" if run.status == "training" else "was stopped early"
            self.notes.append(f"{label} {state}, and is shown as it stands.")
        try:
            if not is_run(run.path):
                raise UserError("it has saved no policy yet")
            _ = run.policy, run.log, run.episodes  # all of one moment, though training goes on
            random, own = evaluate(run.game, [run.policy]).players
            run.scores, run.random_scores = own.metrics, random.metrics
        except UNUSABLE as error:
            self.notes.append(f"{label} could not be tested: {error}.")


def differing_keys(tables: Sequence[Table]) -> list[str]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return [key for key in keys if any(table.get(key) != tables[0].get(key) for table in tables)]


def gather(choices: Sequence[Any], named: Mapping[str, Any]) -> list[Comparison | Path]:
    """A comparison for each study, and for the other players of each game; and audits' folders.

    A choice is a folder, a study's set-up, a run, or any of those with a label.
    """
    if not choices:
        raise UserError("name at least one folder; `rlgames runs` lists them")
    parts: dict[Any, Comparison | Path] = {}
    for label, source in map(_labelled, choices):
        path = Path(source)
        if (path / AUDIT_FILE).is_file():
            parts[path.resolve()] = path
            continue
        study, name = (None if holds_run(path) else find_setup(path)) or (None, None)
        if study and name is None:
            parts[path.resolve()] = replace(study_comparison(study, named), label=label)
            continue
        if study and name:
            runs = _trials(study, name, named)
            if not runs:
                raise UserError(f"{study.path} has not begun to train {name}")
        elif holds_run(path):
            runs = [source if isinstance(source, SavedRun) else SavedRun(path, named)]
        else:
            problem = "holds no run, study or audit" if path.exists() else "does not exist"
            raise UserError(f"{path} {problem}; `rlgames runs` lists those that it finds")
        game = runs[0].subject, runs[0].metrics[0].name, runs[0].settings.get("score")
        comparison = parts.setdefault(game, Comparison([]))
        assert isinstance(comparison, Comparison)
        _enter(comparison.contenders, label, name or path.resolve().name, runs)
    return list(parts.values())


def study_comparison(study: StudyFolder, named: Mapping[str, Any]) -> Comparison:
    contenders = [Contender(name, _trials(study, name, named)) for name in study.setups]
    begun = [each for each in contenders if each.runs]
    if not begun:
        raise UserError(f"{study.path} has no trial to show yet")
    most = max(len(each.runs) for each in contenders)
    finished, due = sum(len(each.tested) for each in contenders), most * len(contenders)
    note = (
        f"Only {finished} of {due} trials have a result. The others failed, or are yet to finish."
    )
    return Comparison(begun, study, notes=[note] * (finished < due))


def _trials(study: StudyFolder, name: str, named: Mapping[str, Any]) -> list[SavedRun]:
    return [SavedRun(each.path, named) for each in study.started(name) if holds_run(each.path)]


def _labelled(choice: Any) -> tuple[str | None, Any]:
    if isinstance(choice, tuple):
        return choice[0], _labelled(choice[1])[1]
    if isinstance(choice, SavedRun):
        return None, choice
    path = Path(choice).expanduser()
    label, equals, rest = str(choice).partition("=")
    if label and equals and rest and not path.exists() and not find_setup(path):
        return label, Path(rest).expanduser()
    return None, path


def _enter(contenders: list[Contender], label: str | None, name: str, runs: list[SavedRun]) -> None:
    """Runs that are given one label are the seeds of one set-up."""
    new, paths = Contender(label or name, runs), [run.path.resolve() for run in runs]
    if not label and any(paths == [run.path.resolve() for run in c.runs] for c in contenders):
        return
    twin = next((each for each in contenders if each.label == new.label), None)
    if twin is None:
        contenders.append(new)
    elif label is None:
        contenders.append(Contender(f"{name} ({len(contenders) + 1})", runs))
    else:
        seeds = [run.settings.get("seed") for run in (*twin.runs, *runs)]
        if twin.settings != new.settings or len(set(seeds)) < len(seeds):
            raise UserError(
                f"the runs labelled {label} should differ in their seeds, and in that alone"
            )
        twin.runs += runs
