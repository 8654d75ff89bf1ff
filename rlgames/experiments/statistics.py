"""95% intervals, and whether a difference is more than noise."""

import math
from dataclasses import dataclass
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

    def as_json(self) -> dict[str, Any]:
        marks = {"lower_bound": True} if self.lower_bound else {}
        return {"mean": self.mean, "low": self.low, "high": self.high, **marks}


def estimate(metric: Metric, totals: Totals) -> Estimate:
    values = metric.measure(totals)
    if metric.kind == "rate":
        return wilson(int(values.sum()), len(values))
    if metric.per:
        return per_failure(float(values.sum()), int(totals[metric.per].sum()))
    return student(values, metric.limits)


def student(values: np.ndarray, limits: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    margin = float(special.stdtrit(len(values) - 1, 1 - TAIL) * math.sqrt(_mean_variance(values)))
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


def differ(first: np.ndarray, second: np.ndarray, level: float = 2 * TAIL) -> bool:
    """Whether two samples' means differ by Welch's two-sided test."""
    if min(len(first), len(second)) < 2:
        return False
    gap = abs(float(np.mean(first) - np.mean(second)))
    variances = _mean_variance(first), _mean_variance(second)
    if not sum(variances):
        return gap > 0
    freedom = sum(variances) ** 2 / (
        variances[0] ** 2 / (len(first) - 1) + variances[1] ** 2 / (len(second) - 1)
    )
    return bool(gap / math.sqrt(sum(variances)) > special.stdtrit(freedom, 1 - level / 2))


def _mean_variance(values: np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values)
