"""The table of scores, with each interval drawn beside its numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlgames.core.metrics import Metric
from rlgames.core.statistics import Estimate
from rlgames.reports.wording import in_words, mean_and_interval, number, steps_and_time
from rlgames.runs.config import Table
from rlgames.runs.record import Trained


@dataclass(frozen=True)
class Row:
    label: str
    estimates: Mapping[str, Estimate | None]
    about: str = ""
    trained: Trained | None = None
    seeds: Sequence[float] = ()  # the score of each
    drawn: bool = True


def score_table(rows: Sequence[Row], metrics: Sequence[Metric]) -> Table:
    score = metrics[0]
    marks = [_marks(row, score) for row in rows]
    values = [value for each in marks for value in each] or [0]
    low, span = min(values), np.ptp(values) or 1

    def bar(row: Row, marks: list[float]) -> Table:
        mean, start, end, *seeds = (round(100 * float(mark - low) / span, 1) for mark in marks)
        estimate = row.estimates[score.name]
        end = 100 if estimate and estimate.lower_bound else end
        return {"mean": mean, "low": start, "high": end, "seeds": seeds}

    estimates = [estimate for row in rows for estimate in row.estimates.values() if estimate]
    return {
        "metrics": [in_words(metric.name) for metric in metrics],
        "scale": [number(end, score.is_fraction) for end in (low, max(values)) if any(marks)],
        "lower_bound": any(estimate.lower_bound for estimate in estimates),
        "timed": any(row.trained for row in rows),
        "rows": [
            {
                "label": row.label,
                "about": row.about,
                "cells": [_cell(row.estimates.get(metric.name), metric) for metric in metrics],
                "trained": row.trained and steps_and_time(row.trained),
                "bar": bar(row, own) if own else None,
            }
            for row, own in zip(rows, marks, strict=True)
        ],
    }


def _marks(row: Row, score: Metric) -> list[float]:
    """Its mean, the ends of its interval, and its seeds."""
    estimate = row.estimates.get(score.name)
    if estimate is None or not row.drawn:
        return []
    ends = [estimate.mean if end is None else end for end in (estimate.low, estimate.high)]
    return [estimate.mean, *ends, *(row.seeds if len(row.seeds) > 1 else ())]


def _cell(estimate: Estimate | None, metric: Metric) -> tuple[str, str]:
    return mean_and_interval(estimate, metric.is_fraction) if estimate else ("-", "")
