"""What a run remembers of its own progress."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rlgames.core.errors import UserError
from rlgames.core.metrics import LENGTH, RETURN, Metric, Totals
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, by_field, fill_fields, nest, part
from rlgames.runs.episode_log import EpisodeLog
from rlgames.runs.tensorboard import TensorBoard

RECENT_EPISODES = 1000


class TrainingLog:
    """A row for each stretch of steps, the episodes, and when the game was solved."""

    def __init__(
        self,
        metrics: Sequence[Metric],
        terms: Sequence[Metric],
        statistics: Sequence[str],
        totals_type: np.dtype,
    ) -> None:
        self.score, self.goal = metrics[0], metrics[0].goal
        self.metrics = list({metric.name: metric for metric in (*metrics, RETURN, LENGTH)}.values())
        names = [metric.name for metric in self.metrics]
        self.columns = ["steps", "episodes", "seconds", *names, *statistics, "validation"]
        taken = [*self.columns, "episode", *(term.name for term in terms)]
        for name in {name for name in taken if taken.count(name) > 1}:
            raise UserError(f"the log would have two columns named '{name}'")
        self.terms, self.episodes = terms, EpisodeLog([*self.metrics, *terms], totals_type)
        self.rows: list[dict[str, float]] = []
        # The latest episodes, as plain numbers. Joining them at every step would be slow.
        self._batches = deque([np.zeros((0, len(totals_type.names or ())))])
        self._held = 0
        self.solved_at = 0  # the episode that completed the goal's window; 0 until then
        self._stretch = np.zeros(1, totals_type)  # the sum of the episodes since the last row
        self._mirror: TensorBoard | None = None

    def add_episodes(self, totals: Totals, clock: Clock) -> None:
        """Take in finished episodes, which `clock` already counts."""
        numbers = totals.view(np.float64).reshape(len(totals), -1)
        self._stretch.view(np.float64)[:] += np.einsum("ij->j", numbers)  # faster than `sum`
        self.episodes.add(numbers, clock)
        self._batches.append(numbers)
        self._held += len(numbers)
        if self.goal and not self.solved_at and self._held >= self.goal.window:
            scores = self.score.measure(self._latest(self._held))
            sums = np.convolve(scores, np.ones(self.goal.window), mode="valid")
            reached = np.flatnonzero(sums >= self.goal.score * self.goal.window)
            if len(reached):
                self.solved_at = clock.episodes - (len(sums) - 1 - int(reached[0]))
        while self._held - len(self._batches[0]) >= RECENT_EPISODES:
            self._held -= len(self._batches.popleft())

    @property
    def recent(self) -> Totals:
        return self._latest(RECENT_EPISODES)

    def _latest(self, count: int) -> Totals:
        self._batches = deque([np.concatenate(self._batches)[-count:]])
        self._held = len(self._batches[0])
        return self._batches[0].view(self._stretch.dtype)[:, 0]

    def add_row(
        self, clock: Clock, seconds: float, statistics: Mapping[str, float], validation: float
    ) -> None:
        episodes = clock.episodes - int(self.rows[-1]["episodes"] if self.rows else 0)
        row = {"steps": clock.steps, "episodes": clock.episodes, "seconds": seconds}
        for metric in (*self.metrics, *self.terms):
            row[metric.name] = metric.value(self._stretch, episodes) if episodes else math.nan
        self.rows.append({**statistics, **row, "validation": validation})
        self._stretch[:] = 0
        if self._mirror:
            self._mirror.write(self.rows[-1])

    def table(self) -> pd.DataFrame:
        """Without the terms, which `episodes` has."""
        return self._whole_table().drop(columns=[term.name for term in self.terms], errors="ignore")

    def _whole_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.rows, dtype=float)
        late = sorted(set(table.columns) - set(self.columns))  # statistics that came in training
        return table.reindex(columns=self.columns + late).astype({"steps": int, "episodes": int})

    def mirror_to(self, board: TensorBoard) -> None:
        """Send it the rows so far, and each new one."""
        self._mirror = board
        for row in self.rows:
            board.write(row)

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()

    def recent_form(self, unfinished: Totals) -> tuple[Metric, float]:
        """Where good episodes go on for long, only an amount per failure is up to date."""
        for metric in self.metrics:
            if metric.per:
                return metric, metric.value(np.concatenate([self.recent[-10:], unfinished]))
        window = self.recent[-self.goal.window :] if self.goal else self.recent
        return self.score, self.score.value(window) if len(window) else math.nan

    def state(self) -> Arrays:
        rows = {str(name): column.to_numpy(float) for name, column in self._whole_table().items()}
        parts = nest(rows=rows, recent=by_field(self.recent), stretch=by_field(self._stretch))
        return {
            **parts,
            **nest(episodes=self.episodes.state()),
            "solved_at": np.array(self.solved_at),
        }

    def restore(self, state: Arrays) -> None:
        self.rows = pd.DataFrame(part(state, "rows")).to_dict("records")
        self._batches = deque([np.zeros((len(state["recent.steps"]), len(self._stretch[0])))])
        fill_fields(self.recent, part(state, "recent"))
        fill_fields(self._stretch, part(state, "stretch"))
        self.episodes.restore(part(state, "episodes"))
        self.solved_at = int(state["solved_at"])
