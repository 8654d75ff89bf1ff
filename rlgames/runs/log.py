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
# The score in a row's validation, and that of the policy which the run had saved by then. A run
# that simply keeps its highest score has no need of the second.
VALIDATIONS = ("validation", "saved_validation")


def saved_validations(log: pd.DataFrame) -> pd.Series:
    """For each validation in a log, the score of the policy that was saved once it was over."""
    rows = log.dropna(subset="validation")
    highest = rows["validation"].cummax()
    return rows.get("saved_validation", highest).fillna(highest)


class TrainingLog:
    """A row for each stretch of steps, the episodes, and when the game was solved."""

    def __init__(
        self,
        metrics: Sequence[Metric],
        terms: Sequence[Metric],
        statistics: Sequence[str],
        totals_type: np.dtype,
        envs: int,
    ) -> None:
        self.envs = envs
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
        # Sums over the episodes that no row has yet: of their totals, and of each metric's values.
        # A metric need not be linear, so the second does not follow from the first.
        self._stretch, self._measured = np.zeros(1, totals_type), np.zeros(len(self.metrics))
        self._came = np.zeros(1, totals_type)  # not 0 for each event that any episode has had
        self._mirror: TensorBoard | None = None

    def add_episodes(self, totals: Totals, clock: Clock) -> None:
        """Take in finished episodes, which `clock` already counts."""
        numbers = totals.view(np.float64).reshape(len(totals), -1)
        self._stretch.view(np.float64)[:] += np.einsum("ij->j", numbers)  # faster than `sum`
        self._measured += [metric.measure(totals).sum() for metric in self.metrics]
        self.episodes.add(numbers, clock)
        self._batches.append(numbers)
        self._held += len(numbers)
        if self.goal and not self.solved_at and self._held >= self.goal.window:
            scores = self.score.measure(self._latest(self._held))
            sums = np.convolve(scores, np.ones(self.goal.window), mode="valid")
            reached = np.flatnonzero(
                self.score.sign * (sums - self.goal.score * self.goal.window) >= 0
            )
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

    def add_row(self, clock: Clock, seconds: float, columns: Mapping[str, float]) -> None:
        """`columns` are the learner's statistics, and any of `VALIDATIONS`.

        The episodes that end first are the short ones, and their mean would mislead. So they wait
        for a later row until as many have ended as there are games in play.
        """
        before = int(self.rows[-1]["episodes"]) if self.rows else 0
        episodes = clock.episodes - (before if before >= self.envs else 0)
        means = {metric.name: math.nan for metric in (*self.metrics, *self.terms)}
        if episodes and clock.episodes >= self.envs:
            for metric, amount in zip(self.metrics, self._measured.tolist(), strict=True):
                count = float(self._stretch[metric.per][0]) if metric.per else episodes
                means[metric.name] = amount / max(1.0, count)
            means |= {term.name: term.value(self._stretch) / episodes for term in self.terms}
            self._came.view(np.float64)[:] += self._stretch.view(np.float64) != 0
            self._stretch[:], self._measured[:] = 0, 0
        clocks = {"steps": clock.steps, "episodes": clock.episodes, "seconds": seconds}
        self.rows.append({"validation": math.nan, **columns, **clocks, **means})
        if self._mirror:
            self._mirror.write(self.rows[-1])

    def has_had(self, event: str) -> bool:
        """Whether any finished episode had this event."""
        return bool(self._came[event] or self._stretch[event] or self.episodes.totals[event].any())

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
        measured = {m.name: np.array(x) for m, x in zip(self.metrics, self._measured, strict=True)}
        return {
            **parts,
            **nest(measured=measured, came=by_field(self._came)),
            **nest(episodes=self.episodes.state()),
            "solved_at": np.array(self.solved_at),
        }

    def restore(self, state: Arrays) -> None:
        self.rows = pd.DataFrame(part(state, "rows")).to_dict("records")
        self._batches = deque([np.zeros((len(state["recent.steps"]), len(self._stretch[0])))])
        fill_fields(self.recent, part(state, "recent"))
        fill_fields(self._stretch, part(state, "stretch"))
        fill_fields(self._came, part(state, "came"))
        measured = part(state, "measured")  # which files of 0.3.0 and before do not have
        self._measured[:] = [
            measured.get(metric.name, metric.measure(self._stretch)[0]) for metric in self.metrics
        ]
        self.episodes.restore(part(state, "episodes"))
        self.solved_at = int(state["solved_at"])
