"""95% intervals, and whether a difference is more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy  # It loads `scipy.stats`, which takes half a second, only when that is first used.

from rlgames.core.metrics import Metric, Totals

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2  # The truth lies beyond each end of an interval with this chance.


@dataclass(frozen=True)
class Estimate:
    """A mean with its interval. An end of the interval is None where the data set no limit."""

    mean: float
    low: float | None
    high: float | None
    lower_bound: bool = False  # No failure was seen, so the true mean is probably higher.
    rate: bool = False  # Its metric is a plain mean, but every episode gave 0 or 1.

    def as_json(self) -> dict[str, Any]:
        marks = {name: True for name in ("lower_bound", "rate") if getattr(self, name)}
        return {"mean": self.mean, "low": self.low, "high": self.high, **marks}


class _Sample(NamedTuple):
    """What Welch's test needs to know of a sample, in the order in which SciPy takes it."""

    mean: float
    deviation: float
    size: int


def estimate(metric: Metric, totals: Totals) -> Estimate:
    """The metric over these episodes, with an interval for their luck."""
    values = metric.measure(totals)
    if metric.per:
        return per_failure(float(values.sum()), int(totals[metric.per].sum()))
    return mean_of(metric, values)


def mean_of(metric: Metric, values: np.ndarray) -> Estimate:
    """Values that are all 0 or 1 make a rate, whether or not the metric was declared as one."""
    if metric.kind == "rate":
        return wilson(int(values.sum()), len(values))
    if len(values) > 1 and np.isin(values, (0, 1)).all():
        return replace(wilson(int(values.sum()), len(values)), rate=True)
    return student(values, metric.limits)


@dataclass(frozen=True)
class Seeds:
    """One metric of one set-up, from the test of each of its seeds.

    If each seed has test episodes of its own, the spread of their means shows the luck of both
    training and episodes. If they have `shared_episodes`, that luck is the same for all, and so
    does not show in the spread.
    """

    metric: Metric
    tests: Sequence[Estimate]
    shared_episodes: bool = False

    @property
    def means(self) -> np.ndarray:
        return np.array([test.mean for test in self.tests])

    def estimate(self) -> Estimate:
        """Student's t across seeds. One seed gives no interval."""
        mean, count = float(self.means.mean()), len(self.tests)
        lower_bound = any(test.lower_bound for test in self.tests)
        if count < 2:
            return Estimate(mean, None, None, lower_bound)
        is_rate = all(test.rate for test in self.tests)
        lowest, highest = (0.0, 1.0) if is_rate else self.metric.limits
        across_seeds = _student_margin(self.means)
        below = self._with_episodes(across_seeds, self._test_margin("low"))
        above = self._with_episodes(across_seeds, self._test_margin("high"))
        high = None if lower_bound else min(highest, mean + above)
        return Estimate(mean, max(lowest, mean - below), high, lower_bound, is_rate)

    def differs_from(self, other: "Seeds") -> bool:
        """Whether Welch's two-sided test at 5% tells the two means apart."""
        if min(len(self.tests), len(other.tests)) < 2:
            return False
        return _passes_welch(self._sample(), other._sample())

    def _sample(self) -> _Sample:
        """The seeds as one sample, whose deviation also allows for the luck of the episodes."""
        margin = (self._test_margin("low") + self._test_margin("high")) / 2
        test_error = margin / scipy.stats.norm.isf(TAIL)
        error = self._with_episodes(scipy.stats.sem(self.means), test_error)
        return _Sample(self.means.mean(), error * math.sqrt(len(self.tests)), len(self.tests))

    def _with_episodes(self, across_seeds: float, of_one_test: float) -> float:
        """Seeds may agree by chance, but their mean is never surer than its episodes allow."""
        if self.shared_episodes:
            return math.hypot(across_seeds, of_one_test)
        return max(across_seeds, of_one_test / math.sqrt(len(self.tests)))

    def _test_margin(self, end: Literal["low", "high"]) -> float:
        """The typical distance from a test's mean to one end of its interval.

        The interval of an amount per failure is too lopsided to be used in this way.
        """
        if self.metric.per:
            return 0.0
        ends = [(test.mean, getattr(test, end)) for test in self.tests]
        squares = [(bound - mean) ** 2 for mean, bound in ends if bound is not None]
        return math.sqrt(np.mean(squares)) if squares else 0.0


def student(values: np.ndarray, limits: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    """The mean with Student's t interval, cut off at the `limits` that no value can pass."""
    mean, (lowest, highest) = float(np.mean(values)), limits
    if len(values) < 2:
        return Estimate(mean, None, None)
    margin = _student_margin(values)
    return Estimate(mean, max(lowest, mean - margin), min(highest, mean + margin))


def wilson(successes: int, trials: int) -> Estimate:
    """A rate with Wilson's interval, which stays sound near 0% and 100%."""
    low, high = scipy.stats.binomtest(successes, trials).proportion_ci(CONFIDENCE, "wilson")
    return Estimate(successes / trials, float(low), float(high))


def per_failure(amount: float, failures: int) -> Estimate:
    """The exact Poisson interval, which assumes a constant risk for each unit of the amount."""
    low = amount / float(scipy.stats.gamma.isf(TAIL, failures + 1))
    if not failures:
        return Estimate(amount, low, None, lower_bound=True)
    return Estimate(amount / failures, low, amount / float(scipy.stats.gamma.ppf(TAIL, failures)))


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples' means differ by Welch's two-sided test at 5%."""
    if min(len(first), len(second)) < 2:
        return False
    samples = (_Sample(each.mean(), each.std(ddof=1), len(each)) for each in (first, second))
    return _passes_welch(*samples)


def _passes_welch(first: _Sample, second: _Sample) -> bool:
    test = scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=False)
    return bool(test.pvalue < 1 - CONFIDENCE)


def _student_margin(values: np.ndarray) -> float:
    """The distance from the mean to each end of its interval."""
    return float(scipy.stats.t.isf(TAIL, len(values) - 1) * scipy.stats.sem(values))
