"""The search of a tuning: Optuna proposes each trial's values from the outcomes of earlier ones."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from rlgames.core.errors import UserError
from rlgames.core.metrics import Metric
from rlgames.core.storage import replacing
from rlgames.experiments.ranges import Range
from rlgames.experiments.stopping import thresholds_from
from rlgames.experiments.study import Execution, Reporter, Study, run_trials
from rlgames.experiments.sweep import Axis, name_of
from rlgames.experiments.trials import Trial
from rlgames.runs.config import Config, Table
from rlgames.runs.folders import make_folder
from rlgames.runs.record import RunRecord

FEWEST_OUTCOMES = 5  # for Optuna to learn from; until then, trials spread over the ranges
DRAWS = 300  # in search of a set-up that is valid and new

# Where a trial lies on each axis: a share of the way up a range, or an index into a list.
Point = dict[str, Any]


@dataclass
class Attempt:
    """A trial of the search."""

    number: int
    point: Point
    values: Table
    config: Config
    trial: Trial
    has_ended: bool = False
    failure: str | None = None

    @cached_property
    def state(self) -> str:
        """`finished`, `stopped` or `failed`, once it has ended."""
        return "failed" if self.failure else "finished" if self.trial.is_tested else "stopped"

    @cached_property
    def validations(self) -> pd.DataFrame:
        return self.trial.validations()

    @cached_property
    def signed_scores(self) -> list[float]:
        return self.trial.signed_scores()

    @cached_property
    def metrics(self) -> list[Metric]:
        """The score, and the metrics that break its ties."""
        score, *others = self.config.game.metrics(self.config.options)
        return [score, *(metric for metric in others if metric.breaks_ties)]

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """Of one that finished, where higher is better: its metrics, then how soon it learned."""
        scores = RunRecord(self.trial.folder).scores
        early = self.metrics[0].sign * self.validations["score"].mean()
        return *(metric.sign * scores[metric.name].mean for metric in self.metrics), early

    @cached_property
    def score(self) -> float | None:
        """Of one that was stopped, that of its saved policy in validation."""
        if self.state == "finished":
            return self.metrics[0].sign * self.rank[0]
        return None if self.failure else float(self.validations["saved"].iloc[-1])


class Search:
    """A trial learns from all earlier ones but the latest few, which may still be running.

    It waits for exactly those, so neither the number of workers nor a break changes the search.
    """

    def __init__(
        self,
        axes: Mapping[str, Axis],
        setup: Callable[[Table], Config],
        probes: Study,
        trials: int,
        folder: Path,
    ) -> None:
        self.axes, self.setup, self.probes, self.folder = axes, setup, probes, folder
        self.trials, self.at_once = trials, max(4, trials // 4)
        self.attempts: list[Attempt] = []
        self.distributions: dict[str, BaseDistribution] = {
            key: FloatDistribution(0, 1)
            if isinstance(axis, Range)
            else CategoricalDistribution(range(len(axis)))
            for key, axis in axes.items()
        }

    def run(self, execution: Execution, report: Reporter) -> list[Attempt]:
        due = self._now_due()
        done = len(self.attempts) - len(due)
        report(self.folder, done, self.trials, None)
        with closing(run_trials(due, execution)) as outcomes:
            for trial, failure in outcomes:
                attempt = next(each for each in self.attempts if each.trial is trial)
                attempt.has_ended, attempt.failure = True, failure
                due += self._now_due()
                done = sum(each.has_ended for each in self.attempts)
                report(self.folder, done, self.trials, (trial, failure))
        return self.attempts

    def _now_due(self) -> list[Trial]:
        due = []
        while len(self.attempts) < self.trials:
            known = self.attempts[: max(0, len(self.attempts) + 1 - self.at_once)]
            if not all(each.has_ended for each in known):
                break
            if (attempt := self._next(known)) is None:
                self.trials = len(self.attempts)
                break
            self.attempts.append(attempt)
            attempt.has_ended = attempt.trial.is_done
            if not attempt.has_ended:
                due.append(attempt.trial)
        return due

    def _next(self, known: Sequence[Attempt]) -> Attempt | None:
        """A proposal is saved before it trains, and stands from then on."""
        number = len(self.attempts) + 1
        file = self.folder / "search" / str(number) / "proposal.json"
        if not file.exists():
            if (point := next(filter(self._is_usable, self._proposals(known)), None)) is None:
                return None
            thresholds = thresholds_from([each.signed_scores for each in known if not each.failure])
            make_folder(file.parent)
            with replacing(file) as temporary:
                temporary.write_text(json.dumps({"point": point, "thresholds": thresholds}))
        try:
            saved = json.loads(file.read_text())
            point, thresholds = saved["point"], tuple(saved["thresholds"])
            values = self._values(point)
        except (LookupError, TypeError, ValueError):
            raise UserError(f"{file} is damaged; delete its folder to redo it") from None
        config = self.setup(values)
        alone = replace(self.probes, setups={name_of(values): config}, seeds=1)
        alone.copy_starts(self.folder)
        trial = replace(alone.trials(self.folder)[0], folder=file.parent, thresholds=thresholds)
        return Attempt(number, point, values, config, trial)

    def _values(self, point: Point) -> Table:
        return {
            key: axis.at(point[key]) if isinstance(axis, Range) else axis[point[key]]
            for key, axis in self.axes.items()
        }

    def _is_usable(self, point: Point) -> bool:
        values = self._values(point)
        try:
            config = None if any(e.values == values for e in self.attempts) else self.setup(values)
        except UserError:  # values that are valid alone may not be so together
            return False
        return config is not None and all(each.config != config for each in self.attempts)

    def _proposals(self, known: Sequence[Attempt]) -> Iterator[Point]:
        """The first choice, then random ones to fall back on."""
        seed, index = self.probes.first.run.seed, len(self.attempts)
        first, second = np.random.SeedSequence([seed, index]).generate_state(2).tolist()
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=first, multivariate=True)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=sampler, direction="maximize")
        optuna.logging.set_verbosity(verbosity)
        study.add_trials(map(self._as_told, known))
        informed = len(known) >= FEWEST_OUTCOMES
        yield study.ask(self.distributions).params if informed else self._spread(seed, index)
        study.sampler = optuna.samplers.RandomSampler(second)
        for _ in range(DRAWS):
            yield study.ask(self.distributions).params

    def _spread(self, seed: int, index: int) -> Point:
        """A point of a Sobol sequence, which covers the ranges more evenly than chance does."""
        from scipy.stats import qmc  # which is slow to import

        shares = qmc.Sobol(len(self.axes), seed=seed).random_base2(index.bit_length())[index]
        return {
            key: share if isinstance(axis, Range) else int(share * len(axis))
            for (key, axis), share in zip(self.axes.items(), shares.tolist(), strict=True)
        }

    def _as_told(self, attempt: Attempt) -> FrozenTrial:
        """Optuna ranks pruned trials by how far they came, so a failed one is pruned at once."""
        told: Table = {"state": TrialState.PRUNED}
        if attempt.score is not None:
            signed_score = attempt.metrics[0].sign * attempt.score
            if stopped_at := attempt.trial.stopped_at:
                told["intermediate_values"] = {round(100 * stopped_at): signed_score}
            else:
                told = {"value": signed_score}
        return create_trial(params=attempt.point, distributions=self.distributions, **told)
