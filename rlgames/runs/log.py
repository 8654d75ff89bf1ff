"""What a run remembers of its own progress."""

import math

import numpy as np

from rlgames.core.metrics import RETURN, Metric, Totals, total
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, as_bytes
from rlgames.games import Game
from rlgames.runs.tensorboard import TensorBoard

RECENT_EPISODES = 1000
LENGTH = Metric("length", total("steps"))


class TrainingLog:
    """A row for each stretch of steps, the latest episodes, and when the game was solved."""

    def __init__(self, game: Game, metrics: tuple[Metric, ...], totals_type: np.dtype) -> None:
        self.goal, self.score = game.goal, metrics[0]
        self.metrics = list({metric.name: metric for metric in (*metrics, RETURN, LENGTH)}.values())
        names = [metric.name for metric in self.metrics]
        self.columns = ["steps", "episodes", "seconds", *names, "loss", "epsilon", "validation"]
        self.rows: list[list[float]] = []
        self.recent = np.zeros(0, totals_type)
        self.solved_at = 0  # the episode that completed the goal's window; 0 until then
        self._stretch = np.zeros(1, totals_type)  # the sum of the episodes since the last row
        self._mirror: TensorBoard | None = None

    def add_episodes(self, totals: Totals, clock: Clock) -> None:
        """Take in finished episodes, which `clock` already counts."""
        self._stretch.view(np.float64)[:] += totals.view(np.float64).reshape(len(totals), -1).sum(0)
        # As plain numbers: joining record arrays is slow.
        recent = np.concatenate([self.recent.view(np.float64), totals.view(np.float64)])
        recent = recent.view(totals.dtype)
        if self.goal and not self.solved_at and len(recent) >= self.goal.window:
            scores = self.score.measure(recent)
            sums = np.convolve(scores, np.ones(self.goal.window), mode="valid")
            reached = np.flatnonzero(sums >= self.goal.score * self.goal.window)
            if len(reached):
                self.solved_at = clock.episodes - (len(sums) - 1 - int(reached[0]))
        self.recent = recent[-RECENT_EPISODES:]

    def add_row(
        self, clock: Clock, seconds: float, loss: float, epsilon: float, validation: float
    ) -> None:
        episodes = clock.episodes - int(self.rows[-1][1] if self.rows else 0)
        means = [m.value(self._stretch, episodes) if episodes else math.nan for m in self.metrics]
        self.rows.append([*clock, seconds, *means, loss, epsilon, validation])
        self._stretch[:] = 0
        if self._mirror:
            self._mirror.write(dict(zip(self.columns, self.rows[-1], strict=True)))

    def mirror_to(self, board: TensorBoard) -> None:
        """Send it the rows so far, and each new one."""
        self._mirror = board
        for row in self.rows:
            board.write(dict(zip(self.columns, row, strict=True)))

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()

    def recent_form(self, unfinished: Totals) -> tuple[Metric, float]:
        """Where good episodes go on for long, only an amount per failure is up to date."""
        for metric in self.metrics:
            if metric.kind == "per-failure":
                return metric, metric.value(np.concatenate([self.recent[-10:], unfinished]))
        window = self.recent[-self.goal.window :] if self.goal else self.recent
        return self.score, self.score.value(window) if len(window) else math.nan

    def state(self) -> Arrays:
        return {
            "rows": np.array(self.rows, np.float64).reshape(-1, len(self.columns)),
            "recent": as_bytes(self.recent),
            "stretch": as_bytes(self._stretch),
            "solved_at": np.array(self.solved_at),
        }

    def restore(self, state: Arrays) -> None:
        self.rows = state["rows"].tolist()
        self.recent = state["recent"].view(self.recent.dtype)
        self._stretch = state["stretch"].view(self.recent.dtype).copy()
        self.solved_at = int(state["solved_at"])
