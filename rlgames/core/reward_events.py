"""The events that a reward adds to a simulator's, because they depend on the episode so far.

They are the terms of a reward function, and the first time of each event under `[once]`. With these
among the events, a reward scheme stays a pure function of one step's events.
"""

import logging
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from reward_schemes import Events, RewardScheme, SchemeError
from reward_schemes.function import UNLISTED
from reward_schemes.scheme import ONCE
from rlgames.core.simulator import Simulator

_log = logging.getLogger(__name__)


@dataclass
class History:
    """What is kept of one episode for a reward function."""

    memory: dict[Any, Any] = field(default_factory=dict)
    # A memory may hold any object, so no checkpoint can. These actions are replayed to rebuild it.
    actions: list[Any] = field(default_factory=list)


class RewardEvents:
    """Steps a simulator, and appends the events of one reward to the simulator's own."""

    def __init__(self, simulator: Simulator, reward: RewardScheme) -> None:
        if reward.function:
            reward.require_code()
        self.simulator, self.function = simulator, reward.function
        own = simulator.event_type.names or ()
        self.terms = reward.function_events
        self.once = [name.removeprefix(ONCE) for name in reward.weights if name.startswith(ONCE)]
        self.gauges = [gauge for gauge in reward.potential if gauge in self.terms]
        added = [*self.terms, *(ONCE + event for event in self.once)]
        added += [f"{gauge}_{when}" for gauge in self.gauges for when in ("before", "after")]
        for name in set(added) & set(own):
            raise SchemeError(f"the term '{name}' of {reward.name} is also an event of this game")
        self.event_type = np.dtype([(name, np.float64) for name in (*own, *added)])
        self.adds_any = bool(added)
        self._columns = {term: column for column, term in enumerate(self.terms, len(own))}
        self.column_of_name: dict[str, int] = {}  # for each name that the function has returned

    def start(self, games: int) -> np.ndarray:
        """A `History` for each new game, or None for each if the reward has no function."""
        histories = np.empty(games, object)
        if self.function:
            histories[:] = [History() for _ in range(games)]
        return histories

    def step(
        self, state: np.ndarray, actions: np.ndarray, histories: np.ndarray, sums: np.ndarray
    ) -> Events:
        """Take an action in each game. `sums` has each event's sum over the episode so far."""
        table = np.zeros((len(state), 1), self.event_type).view(np.float64)
        if self.function:
            own = self._step_with_function(state, actions, histories, table)
        else:
            own = self.simulator.step(state, actions)
        numbers = own.view(np.float64).reshape(len(own), -1)
        table[:, : numbers.shape[1]] = numbers
        events = table.view(self.event_type)[:, 0]
        for event in self.once:
            events[ONCE + event] = np.where(sums[ONCE + event] == 0, events[event], 0)
        for gauge in self.gauges:
            # Each step's `before` is the previous step's `after`, so the sums differ by the latest.
            events[f"{gauge}_before"] = sums[f"{gauge}_after"] - sums[f"{gauge}_before"]
            events[f"{gauge}_after"] = events[gauge]
        return events

    def _step_with_function(
        self, state: np.ndarray, actions: np.ndarray, histories: np.ndarray, table: np.ndarray
    ) -> Events:
        """Write the function's terms into `table`, and return the simulator's own events."""
        assert self.function
        memories = [history.memory for history in histories]
        events, amounts = self.simulator.step_with(self.function, state, actions, memories)
        if not self.simulator.external:
            for history, action in zip(histories, np.asarray(actions).tolist(), strict=True):
                history.actions.append(action)
        cells: Any = table.data  # It takes single numbers faster than NumPy does.
        for row, named in enumerate(amounts):
            for name, amount in named.items():
                cells[row, self.column_of_name.get(name) or self._column(name)] += amount
        return events

    def _column(self, name: str) -> int:
        """Find the column of a name that the function has not returned before."""
        assert self.function
        event = self.function.event_of(str(name))
        is_known = event in self._columns
        if not is_known and self.function.terms is not None:
            _warn_once(
                f"{self.function.reference} gave a new term, '{name}', which is paid and shown as "
                f"'{UNLISTED}'. Return it in every step, if only as 0, and it keeps its name."
            )
        column = self.column_of_name[name] = self._columns[event if is_known else UNLISTED]
        return column

    def replayed(self, seed: np.ndarray, actions: np.ndarray) -> History:
        """The history of the episode that starts from one `seed`, after these actions."""
        assert self.function
        state, history = self.simulator.start(seed), History(actions=actions.tolist())
        for action in actions:
            self.simulator.step_with(self.function, state, action[None], [history.memory])
        return history


@cache
def _warn_once(message: str) -> None:
    _log.warning(message)
