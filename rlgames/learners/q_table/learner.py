"""Q-learning on a table that grows up to a memory limit."""

import json

import numpy as np

from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.player import Learner, Player, Transition, Turn, explore
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator, Symmetries
from rlgames.core.storage import Arrays
from rlgames.learners.loss_meter import LossMeter
from rlgames.learners.q_table.settings import QTableSettings
from rlgames.learners.q_table.table import (
    Table,
    greedy,
    learn,
    locate,
    look_up,
    make_table,
    row_bytes,
)
from rlgames.runs.config import Config


class TablePlayer(Player):
    def __init__(self, table: Table) -> None:
        self.table = table

    def values(self, turn: Turn) -> np.ndarray:
        return _values(self.table, turn.observations)

    def act(self, turn: Turn) -> np.ndarray:
        return greedy(self.values(turn), turn.masks, turn.keys)


class QTableLearner(Learner):
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self.config, self.symmetries = config, _symmetries(config, simulator)
        self.settings: QTableSettings = config.learner
        self.most_rows = int(self.settings.memory_limit * 1e9 / row_bytes(simulator.action_count))
        no_rows = np.zeros(0, np.uint64), np.zeros((0, simulator.action_count), np.float32)
        self.table = make_table(self.symmetries, 0, *no_rows)
        self.losses = LossMeter()

    def act(self, turn: Turn, clock: Clock) -> np.ndarray:
        self._make_room(len(turn.keys))
        self.rows, self.columns = locate(self.table, _flat(turn.observations), True)
        best = greedy(look_up(self.table.values, self.rows, self.columns), turn.masks, turn.keys)
        return explore(best, turn.masks, turn.keys, self.settings.epsilon.at(clock), 0.0)

    def _make_room(self, rows: int) -> None:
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

    def observe(self, transition: Transition, clock: Clock) -> None:
        loss = learn(
            self.table.values,
            self.rows,
            self.columns[np.arange(len(self.rows)), transition.actions],
            transition.rewards,
            self.settings.gamma.at(clock) * (1 - transition.events["terminated"]),
            _values(self.table, transition.next_observations),
            transition.next_masks,
            self.settings.learning_rate.at(clock),
        )
        self.losses.add(loss)

    def take_loss(self) -> float:
        return self.losses.take()

    def policy(self) -> Player:
        return TablePlayer(self.table)

    def weights(self) -> Arrays:
        keys, values = self._rows_in_use()
        return {"keys": keys.copy(), "values": values.copy(), "fits": _fit(self.config)}

    def adopt(self, weights: Arrays) -> None:
        self.table = _load(self.config, self.symmetries, weights)

    def state(self) -> Arrays:
        keys, values = self._rows_in_use()
        return {"keys": keys, "values": values, "losses": self.losses.sum_and_count}

    def restore(self, state: Arrays) -> None:
        self.table = make_table(self.symmetries, len(state["keys"]), state["keys"], state["values"])
        self.losses.sum_and_count[:] = state["losses"]


make_learner = QTableLearner


def make_policy(config: Config, weights: Arrays) -> Player:
    symmetries = _symmetries(config, config.game.simulator(config.options))
    return TablePlayer(_load(config, symmetries, weights))


def _flat(observations: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(observations).reshape(len(observations), -1)


def _values(table: Table, observations: np.ndarray) -> np.ndarray:
    return look_up(table.values, *locate(table, _flat(observations), False))


def _symmetries(config: Config, simulator: Simulator) -> Symmetries:
    count = None if config.learner.symmetry else 1
    return Symmetries(*(array[:count] for array in simulator.symmetries()))


def _fit(config: Config) -> np.ndarray:
    """The settings under which the table's rows mean what they do, as JSON."""
    groups = (config.options, config.learner)
    fit = {key: getattr(group, key) for group in groups for key in group.marked("shape")}
    return np.frombuffer(json.dumps(fit).encode(), np.uint8)


def _load(config: Config, symmetries: Symmetries, weights: Arrays) -> Table:
    wanted = json.loads(_fit(config).tobytes())
    for key, value in json.loads(weights["fits"].tobytes()).items():
        if wanted[key] != value:
            raise UserError(f"a Q-table knows only its own {key}, {value}, and not {wanted[key]}")
    return make_table(symmetries, len(weights["keys"]), weights["keys"], weights["values"])
