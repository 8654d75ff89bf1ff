"""Every episode of a run, and its return by term."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from reward_schemes import RewardScheme
from reward_schemes.function import UNLISTED
from rlgames.core.metrics import TERM, Metric, Totals, total
from rlgames.core.reward_events import RewardEvents
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, by_field, fill_fields, nest, part

MOST_ROWS = 100_000


def summed_terms(reward: RewardScheme, simulator: Simulator) -> list[str]:
    """The terms that must be summed step by step. A weighted event follows from its total."""
    stand_in = replace(reward, code=dict.fromkeys(reward.code, lambda _: np.zeros(0)))
    names = stand_in.terms(np.zeros(0, RewardEvents(simulator, reward).event_type))
    return [name for name in names if name in reward.code or name not in reward.weights]


def term_metrics(reward: RewardScheme, summed: Sequence[str]) -> list[Metric]:
    def weighted(event: str, weight: float) -> Metric:
        return Metric(TERM + event, lambda totals: weight * totals[event] + 0.0)  # never -0.0

    terms = {event: weighted(event, weight) for event, weight in reward.weights.items()}
    if reward.function:
        terms[UNLISTED] = weighted(UNLISTED, 1)
    terms |= {name: Metric(TERM + name, total(TERM + name)) for name in summed}
    return list(terms.values())


class EpisodeLog:
    """Episodes count from 1, in the order in which they end.

    Past `MOST_ROWS` it keeps every second, then every fourth, and so on.
    """

    def __init__(self, metrics: Sequence[Metric], totals_type: np.dtype) -> None:
        self.metrics, self.totals_type = metrics, totals_type
        self.count, self.stride = 0, 1
        self._clocks = np.empty((MOST_ROWS, 2), np.int64)  # episodes and steps, as each ended
        self._totals = np.empty((MOST_ROWS, len(totals_type.names or ())))

    def add(self, totals: np.ndarray, clock: Clock) -> None:
        """Take in finished episodes, which `clock` already counts: (episodes, fields)."""
        self._thin(clock.episodes)
        first = clock.episodes - len(totals) + 1
        skipped = -first % self.stride
        kept = totals[skipped :: self.stride]
        rows = slice(self.count, self.count + len(kept))
        self._clocks[rows, 0] = np.arange(first + skipped, clock.episodes + 1, self.stride)
        self._clocks[rows, 1], self._totals[rows], self.count = clock.steps, kept, rows.stop

    def _thin(self, episodes: int) -> None:
        while episodes // self.stride > MOST_ROWS:
            self.stride *= 2
            kept = np.flatnonzero(self._clocks[: self.count, 0] % self.stride == 0)
            self.count = len(kept)
            for array in (self._clocks, self._totals):
                array[: self.count] = array.take(kept, axis=0)

    @property
    def totals(self) -> Totals:
        return self._totals[: self.count].view(self.totals_type)[:, 0]

    def table(self) -> pd.DataFrame:
        episode, steps = self._clocks[: self.count].T
        measured = {metric.name: metric.each(self.totals) for metric in self.metrics}
        if not np.any(measured.get(TERM + UNLISTED)):
            measured.pop(TERM + UNLISTED, None)
        return pd.DataFrame({"episode": episode, "steps": steps, **measured})

    def state(self) -> Arrays:
        return {"clocks": self._clocks[: self.count], **nest(totals=by_field(self.totals))}

    def restore(self, state: Arrays) -> None:
        self.count = len(state["clocks"])
        self._clocks[: self.count], self._totals[: self.count] = state["clocks"], 0
        fill_fields(self.totals, part(state, "totals"))


def write_numbers(table: pd.DataFrame, path: Path) -> None:
    """As CSV. Each value is formatted once, which here is several times faster than pandas."""
    table[:0].to_csv(path, index=False)
    columns = []
    for _, column in table.items():
        places, values = pd.factorize(column)
        form = str if column.dtype.kind == "i" else "{:.10g}".format
        columns.append(np.array([*map(form, values.tolist()), ""], object)[places].tolist())
    with path.open("a", encoding="utf-8") as file:
        file.write("\n".join([*map(",".join, zip(*columns, strict=True)), ""]))
