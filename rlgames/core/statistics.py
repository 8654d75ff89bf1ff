"""95% intervals, and whether a difference is more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from rlgames.core.metrics import Metric, Totals

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """An end of the interval is None where the data set no limit."""

    mean: float
    low: float | None
    high: float | None
    lower_bound: bool = False  # no failure was seen, so the true mean is probably higher
    rate: bool = False  # its metric is a plain mean, but every episode gave 0 or 1

    def as_json(self) -> dict[str, Any]:
        marks = {name: True for name in ("lower_bound", "rate") if getattr(self, name)}
        return {"mean": self.mean, "low": self.low, "high": self.high, **marks}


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
        unfailing = any(test.lower_bound for test in self.tests)
        if count < 2:
            return Estimate(mean, None, None, unfailing)
        is_rate = all(test.rate for test in self.tests)
        lowest, highest = (0.0, 1.0) if is_rate else self.metric.limits
        across = _critical(count - 1) * math.sqrt(_mean_variance(self.means))
        below, above = (self._with_episodes(across, self._margin(end)) for end in ("low", "high"))
        high = None if unfailing else min(highest, mean + above)
        return Estimate(mean, max(lowest, mean - below), high, unfailing, is_rate)

    def differs_from(self, other: "Seeds") -> bool:
        """Whether Welch's two-sided test at 5% tells the two means apart."""
        counts = len(self.tests), len(other.tests)
        if min(counts) < 2:
            return False
        gap = float(self.means.mean() - other.means.mean())
        return _passes_welch(gap, (self._error() ** 2, other._error() ** 2), counts)

    def _error(self) -> float:
        """The standard error of the mean."""
        of_episodes = (self._margin("low") + self._margin("high")) / 2 / _critical(math.inf)
        return self._with_episodes(math.sqrt(_mean_variance(self.means)), of_episodes)

    def _with_episodes(self, across_seeds: float, of_one_test: float) -> float:
        """Seeds may agree by chance, but their mean is never surer than its episodes allow."""
        if self.shared_episodes:
            return math.hypot(across_seeds, of_one_test)
        return max(across_seeds, of_one_test / math.sqrt(len(self.tests)))

    def _margin(self, end: str) -> float:
        """The typical distance from a test's mean to one end of its interval.

        The interval of an amount per failure is too lopsided to be used in this way.
        """
        ends = [(test.mean, getattr(test, end)) for test in self.tests if not self.metric.per]
        squares = [(bound - mean) ** 2 for mean, bound in ends if bound is not None]
        return math.sqrt(np.mean(squares)) if squares else 0.0


def student(values: np.ndarray, limits: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    margin = _critical(len(values) - 1) * math.sqrt(_mean_variance(values))
    return Estimate(mean, max(limits[0], mean - margin), min(limits[1], mean + margin))


def wilson(successes: int, trials: int) -> Estimate:
    z = float(special.ndtri(1 - TAIL))
    rate = successes / trials
    centre = (successes + z**2 / 2) / (trials + z**2)
    margin = z * math.sqrt(successes * (1 - rate) + z**2 / 4) / (trials + z**2)
    low, high = (centre - margin if successes else 0.0), (centre + margin if rate < 1 else 1.0)
    return Estimate(rate, low, high)


def per_failure(amount: float, failures: int) -> Estimate:
    """The exact Poisson interval, which assumes a constant risk for each unit of the amount."""
    low = amount / float(special.gammaincinv(failures + 1, 1 - TAIL))
    if not failures:
        return Estimate(amount, low, None, lower_bound=True)
    return Estimate(amount / failures, low, amount / float(special.gammaincinv(failures, TAIL)))


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples' means differ by Welch's two-sided test at 5%."""
    if min(len(first), len(second)) < 2:
        return False
    variances = _mean_variance(first), _mean_variance(second)
    gap = float(np.mean(first) - np.mean(second))
    return _passes_welch(gap, variances, (len(first), len(second)))


def _passes_welch(gap: float, variances: tuple[float, float], counts: tuple[int, int]) -> bool:
    if not sum(variances):
        return gap != 0
    freedom = sum(variances) ** 2 / sum(
        variance**2 / (count - 1) for variance, count in zip(variances, counts, strict=True)
    )
    return abs(gap) > _critical(freedom) * math.sqrt(sum(variances))


def _critical(freedom: float) -> float:
    """The standard errors from the mean to each end of a 95% interval, by Student's t."""
    return float(special.stdtrit(freedom, 1 - TAIL))


def _mean_variance(values: np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values)
