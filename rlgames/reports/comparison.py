"""Runs and studies, gathered into comparisons of players."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.metrics import LENGTH, RETURN, Metric, total
from rlgames.core.statistics import Estimate
from rlgames.experiments.evaluate import evaluate
from rlgames.reports.curves import statistics_of
from rlgames.reports.saved_run import UNUSABLE, SavedRun
from rlgames.runs.config import Table, dump
from rlgames.runs.lineup import BuiltIn
from rlgames.runs.record import FinalTest, holds_run
from rlgames.runs.results import Baseline, SetUp, best_first
from rlgames.runs.run_folder import is_run
from rlgames.runs.study_folder import StudyFolder, find_setup

AUDIT_FILE = "audit.json"


@dataclass
class Comparison:
    setups: list[SetUp[SavedRun]]
    study: StudyFolder | None = None
    label: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> SavedRun:
        return self.setups[0].typical

    @property
    def score(self) -> Metric:
        return self.first.metrics[0]

    @property
    def metrics(self) -> list[Metric]:
        """A return is in its own reward's units, so it compares players of one reward only."""
        metrics = {m.name: m for each in self.setups for m in each.typical.metrics}
        alike = "reward" not in differing_keys([each.settings for each in self.setups])
        return [m for name, m in metrics.items() if name != RETURN.name or alike]

    @property
    def quantities(self) -> list[Metric]:
        """What can be drawn over training: first the score, in validation and in training."""
        names = [name for each in self.setups for name in statistics_of(each.typical.log)]
        metrics = [replace(self.score, name="validation"), *self.first.metrics, RETURN, LENGTH]
        metrics += [Metric(name, total(name)) for name in names]
        return list({metric.name: metric for metric in metrics}.values())

    @property
    def ranked(self) -> list[SetUp[SavedRun]]:
        """Best first, and those without a test last."""
        return best_first(self.setups)

    @cached_property
    def baselines(self) -> list[Baseline]:
        return self.study.baselines if self.study else []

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
        return [key for key in differing_keys([c.settings for c in self.setups]) if key in keys]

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
            episodes = run.final_test.episodes if run.final_test else None
            return evaluate(run.game, [BuiltIn("random")], changes, episodes).players[0].metrics
        except UNUSABLE:
            return {}

    def test_the_untested(self) -> None:
        """A run that was stopped, is still training or is older than `test.json` plays now."""
        for each in self.setups:
            for run in each.runs:
                # A trial of 0.3.0 kept no interval, which it needs if it has no other seeds.
                lacks_interval = len(each.runs) == 1 and not run.about
                if lacks_interval or not (run.scores or self.study):
                    self._test(each.name, run)

    def _test(self, label: str, run: SavedRun) -> None:
        if run.status != "finished":
            state = "is still training" if run.status == "training" else "was stopped early"
            self.notes.append(f"{label} {state}, and is shown as it stands.")
        try:
            if not is_run(run.path):
                raise UserError("it has saved no policy yet")
            _ = run.policy, run.log, run.episodes  # all of one moment, though training goes on
            random, own = evaluate(run.game, [run.policy]).players
            run.final_test = FinalTest(own.metrics, random.metrics)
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
        score = runs[0].metrics[0]
        game = runs[0].subject, score.name, score.minimize, runs[0].settings.get("score")
        comparison = parts.setdefault(game, Comparison([]))
        assert isinstance(comparison, Comparison)
        _enter(comparison.setups, label, name or path.resolve().name, runs)
    return list(parts.values())


def study_comparison(study: StudyFolder, named: Mapping[str, Any]) -> Comparison:
    setups = [SetUp(name, _trials(study, name, named)) for name in study.setups]
    begun = [each for each in setups if each.runs]
    if not begun:
        raise UserError(f"{study.path} has no trial to show yet")
    most = max(len(each.runs) for each in setups)
    finished, due = sum(len(each.tested) for each in setups), most * len(setups)
    note = (
        f"Only {finished} of {due} trials have a result. The others failed, or are yet to finish."
    )
    return Comparison(begun, study, notes=[note] if finished < due else [])


def _trials(study: StudyFolder, name: str, named: Mapping[str, Any]) -> list[SavedRun]:
    return [SavedRun(folder, named) for folder in study.started(name)]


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


def _enter(
    setups: list[SetUp[SavedRun]], label: str | None, name: str, runs: list[SavedRun]
) -> None:
    """Runs that are given one label are the seeds of one set-up."""
    new, paths = SetUp(label or name, runs), [run.path.resolve() for run in runs]
    if not label and any(paths == [run.path.resolve() for run in c.runs] for c in setups):
        return
    twin = next((each for each in setups if each.name == new.name), None)
    if twin is None:
        setups.append(new)
    elif label is None:
        setups.append(SetUp(f"{name} ({len(setups) + 1})", runs))
    else:
        seeds = [run.settings.get("seed") for run in (*twin.runs, *runs)]
        if twin.settings != new.settings or len(set(seeds)) < len(seeds):
            raise UserError(
                f"the runs labelled {label} should differ in their seeds, and in that alone"
            )
        twin.runs += runs
