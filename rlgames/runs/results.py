"""The results of a set-up over its seeds. Studies, reports and `runs` all rank by these."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Generic, TypeVar

import numpy as np

from rlgames.core.metrics import Metric
from rlgames.core.statistics import Estimate, Seeds
from rlgames.runs.config import Table
from rlgames.runs.record import RunRecord, Trained

# Settings that say where and how fast a run was made, and not what it learned.
INCIDENTAL = ("seed", "device", "threads", "processes", "checkpoint_seconds", "tensorboard")

Run = TypeVar("Run", bound=RunRecord)


@dataclass
class SetUp(Generic[Run]):
    """Runs that differ in their seeds alone. A single run is one too."""

    name: str
    runs: list[Run]

    @cached_property
    def settings(self) -> Table:
        return {key: value for key, value in self.runs[0].settings.items() if key not in INCIDENTAL}

    @property
    def tested(self) -> list[Run]:
        return [run for run in self.runs if run.scores]

    @property
    def counted(self) -> list[Run]:
        """The runs that its figures come from: the tested ones, or all while there are none."""
        return self.tested or self.runs

    @property
    def score(self) -> Metric:
        return self.counted[0].metrics[0]

    @property
    def trained(self) -> Trained:
        """The mean over its seeds."""
        each = [run.trained for run in self.counted]
        steps, seconds = fmean(t.steps for t in each), fmean(t.seconds or 0 for t in each)
        return Trained(round(steps), seconds, each[0].continued)

    @cached_property
    def typical(self) -> Run:
        """The median seed. It is chosen by validation, so the choice does not flatter its test."""
        scores = [run.saved_validation for run in self.counted]
        signed_scores = [-np.inf if score is None else self.score.sign * score for score in scores]
        return self.counted[np.argsort(signed_scores, kind="stable")[(len(signed_scores) - 1) // 2]]

    def seeds(self, metric: Metric) -> Seeds:
        """The metric in the test of each seed that has had one."""
        tests = [
            run.final_test for run in self.runs if run.final_test and metric.name in run.scores
        ]
        # An environment that plays one fixed sequence of episodes plays it for every seed.
        is_shared = any(test.about.get("is_sequence") for test in tests)
        is_shared |= len({test.seed for test in tests}) < len(tests)
        return Seeds(metric, [test.scores[metric.name] for test in tests], is_shared)

    def estimate(self, metric: Metric) -> Estimate | None:
        """Across its seeds, or else across the episodes of its one test."""
        seeds = self.seeds(metric)
        return seeds.estimate() if len(seeds.tests) > 1 else next(iter(seeds.tests), None)

    def differs_from(self, other: "SetUp") -> bool:
        """Whether their scores differ by more than noise."""
        return self.seeds(self.score).differs_from(other.seeds(self.score))


def best_first(setups: Iterable[SetUp[Run]]) -> list[SetUp[Run]]:
    """By their mean test scores. Those without a test come last."""

    def place(setup: SetUp[Run]) -> float:
        estimate = setup.estimate(setup.score)
        return -setup.score.sign * estimate.mean if estimate else np.inf

    return sorted(setups, key=place)
