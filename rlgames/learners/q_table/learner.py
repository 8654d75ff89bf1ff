"""Q-learning on a table that grows up to a memory limit."""

import numpy as np

from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.learner import Learner, Requirement, Task, Transition
from rlgames.core.player import Player, Turn, explore, legal_actions
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator, Symmetric, Symmetries
from rlgames.core.storage import Arrays
from rlgames.learners.meter import Meter
from rlgames.learners.q_table.table import (
    Table,
    greedy,
    learn,
    locate,
    look_up,
    make_table,
    row_bytes,
)
from rlgames.learners.settings import QTableSettings, describe_switches

# Each game's row of the table, and the column of each of its actions.
Cells = tuple[np.ndarray, np.ndarray]


class TablePlayer(Player):
    """Takes the legal action with the highest value in the table."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def values(self, turn: Turn) -> np.ndarray:
        return _values(self.table, turn.observations)

    def act(self, turn: Turn) -> np.ndarray:
        values = self.values(turn)
        return greedy(values, legal_actions(turn.masks, *values.shape), turn.keys)


def _is_discrete(simulator: Simulator) -> bool:
    return np.dtype(simulator.observation_space.dtype).kind in "iub"


class QTable(Learner):
    """One-step Q-learning, with a row of values for each position that it has seen."""

    Settings = QTableSettings
    requires = (Requirement("observations in whole numbers", _is_discrete),)
    generalizes = False
    settings: QTableSettings
    table: Table

    def __init__(self, task: Task, settings: QTableSettings) -> None:
        super().__init__(task, settings)
        entries, actions = int(np.prod(task.observation_space.shape)), task.action_count
        self.symmetries = Symmetries(np.arange(entries)[None], np.arange(actions)[None])
        if settings.symmetry and isinstance(task.model, Symmetric):
            self.symmetries = task.model.symmetries()
        self.most_rows = int(settings.memory_limit * 1e9 / row_bytes(actions))
        self.adopt({"keys": np.zeros(0, np.uint64), "values": np.zeros((0, actions), np.float32)})
        self.meter = Meter("loss")

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Cells]:
        self._make_room(len(turn.keys))
        cells = locate(self.table, _flat(turn.observations), True)
        masks = legal_actions(turn.masks, len(turn.keys), self.task.action_count)
        best = greedy(look_up(self.table.values, *cells), masks, turn.keys)
        return explore(best, masks, turn.keys, self.settings.epsilon.at(clock), 0.0), cells

    def _make_room(self, rows: int) -> None:
        """Grow the table, if need be, so that it can take this many new rows."""
        size = int(self.table.size[0])
        if size + rows <= len(self.table.keys):
            return
        if size + rows > self.most_rows:
            raise CleanStopError(
                f"the Q-table reached its memory_limit of {self.settings.memory_limit:g} GB at "
                f"{size:,} positions. The run is saved: resume it with a higher limit, or use "
                "--agent dqn, which suits large games"
            )
        capacity = min(self.most_rows, 2 * (size + rows))
        self.table = make_table(self.symmetries, capacity, *self._rows_in_use())

    def _rows_in_use(self) -> tuple[np.ndarray, np.ndarray]:
        return self.table.keys[: self.table.size[0]], self.table.values[: self.table.size[0]]

    def observe(self, transition: Transition, extras: Cells, clock: Clock) -> None:
        (rows, columns), events = extras, transition.events
        loss = learn(
            self.table.values,
            rows,
            columns[np.arange(len(rows)), transition.actions],
            transition.rewards,
            np.where(events["terminated"], 0, self.discount(clock) ** events["elapsed"]),
            _values(self.table, transition.next_observations),
            legal_actions(transition.next_masks, *columns.shape),
            self.settings.learning_rate.at(clock),
        )
        self.meter.add(loss)

    def discount(self, clock: Clock) -> float:
        return self.settings.gamma.at(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        return {**self.meter.take(), "epsilon": self.settings.epsilon.at(clock)}

    def describe(self) -> list[str]:
        return [describe_switches(self.settings, "symmetry")]

    def policy(self) -> Player:
        return TablePlayer(self.table)

    def weights(self) -> Arrays:
        return dict(zip(("keys", "values"), self._rows_in_use(), strict=True))

    def adopt(self, weights: Arrays) -> None:
        keys = weights["keys"]
        if (actions := weights["values"].shape[1]) != self.task.action_count:
            raise UserError(f"its table has {actions} actions, not {self.task.action_count}")
        self.table = make_table(self.symmetries, len(keys), keys, weights["values"])

    def state(self) -> Arrays:
        return {**self.weights(), "losses": self.meter.sums_and_count}

    def restore(self, state: Arrays) -> None:
        self.adopt(state)
        self.meter.sums_and_count[:] = state["losses"]


def _flat(observations: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(observations).reshape(len(observations), -1)


def _values(table: Table, observations: np.ndarray) -> np.ndarray:
    return look_up(table.values, *locate(table, _flat(observations), False))
