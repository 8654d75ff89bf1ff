"""The results of a set-up over its seeds. Studies, reports and `runs` all rank by these."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Generic, Self, TypeVar

import numpy as np

from rlgames.core.metrics import Metric
from rlgames.core.statistics import Estimate, Seeds
from rlgames.runs.config import Table
from rlgames.runs.record import FinalTest, RunRecord, Trained

# Settings that say where and how fast a run was made, and not what it learned.
INCIDENTAL = ("seed", "device", "threads", "processes", "checkpoint_seconds", "tensorboard")

Run = TypeVar("Run", bound=RunRecord)


class Tested(ABC):
    """Whatever has a row in a study's table, from a test for each seed."""

    name: str

    @property
    @abstractmethod
    def tests(self) -> list[FinalTest]:
        """Those of its seeds that have had one."""

    def seeds(self, metric: Metric) -> Seeds:
        """The metric in the test of each seed that has had one."""
        tests = [test for test in self.tests if metric.name in test.scores]
        # An environment that plays one fixed sequence of episodes plays it for every seed.
        is_shared = any(test.about.get("is_sequence") for test in tests)
        is_shared |= len({test.seed for test in tests}) < len(tests)
        return Seeds(metric, [test.scores[metric.name] for test in tests], is_shared)

    def estimate(self, metric: Metric) -> Estimate | None:
        """Across its seeds, or else across the episodes of its one test."""
        seeds = self.seeds(metric)
        return seeds.estimate() if len(seeds.tests) > 1 else next(iter(seeds.tests), None)

    def differs_from(self, other: "Tested", score: Metric) -> bool:
        """Whether their scores differ by more than noise."""
        return self.seeds(score).differs_from(other.seeds(score))

    def place(self, score: Metric) -> float:
        """A key that sorts the best first, and those without a test last."""
        estimate = self.estimate(score)
        return -score.sign * estimate.mean if estimate else np.inf


@dataclass
class Baseline(Tested):
    """A player that a study did not train, in the test episodes of that study's seeds."""

    name: str
    results: list[FinalTest]

    @property
    def tests(self) -> list[FinalTest]:
        return self.results

    def as_json(self) -> Table:
        tests = [
            {
                "seed": test.seed,
                "metrics": {name: each.as_json() for name, each in test.scores.items()},
            }
            for test in self.tests
        ]
        return {"name": self.name, "tests": tests}

    @classmethod
    def from_json(cls, document: Table) -> Self:
        tests = [
            FinalTest(
                {k: Estimate(**each) for k, each in test["metrics"].items()}, seed=test["seed"]
            )
            for test in document["tests"]
        ]
        return cls(document["name"], tests)


@dataclass
class SetUp(Tested, Generic[Run]):
    """Runs that differ in their seeds alone. A single run is one too."""

    name: str
    runs: list[Run]

    @cached_property
    def settings(self) -> Table:
        return {key: value for key, value in self.runs[0].settings.items() if key not in INCIDENTAL}

    @property
    def tests(self) -> list[FinalTest]:
        return [run.final_test for run in self.runs if run.final_test]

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

    @property
    def failure_notes(self) -> list[str]:
        """Each known cause of its runs' failures, with the number of seeds that it struck."""
        causes = Counter(cause for run in self.runs for cause in run.about.get("causes", ()))
        return [
            f"{self.name} failed on {count} of {len(self.tested)} seeds. {cause}"
            for cause, count in causes.items()
        ]

    @cached_property
    def typical(self) -> Run:
        """The median seed. It is chosen by validation, so the choice does not flatter its test."""
        scores = [run.saved_validation for run in self.counted]
        signed_scores = [-np.inf if score is None else self.score.sign * score for score in scores]
        return self.counted[np.argsort(signed_scores, kind="stable")[(len(signed_scores) - 1) // 2]]


def best_first(setups: Iterable[SetUp[Run]]) -> list[SetUp[Run]]:
    """By their mean test scores. Those without a test come last."""
    return sorted(setups, key=lambda setup: setup.place(setup.score))
