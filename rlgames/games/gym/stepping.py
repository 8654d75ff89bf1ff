"""Numbered copies of an environment, stepped one after another in one process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlgames.core import lifetime
from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.randomness import is_test_seed
from rlgames.games.gym import events as info_events
from rlgames.games.gym.description import Description
from rlgames.games.gym.instance import Copy, Step, calling, legal_actions
from rlgames.games.gym.making import Maker
from rlgames.games.gym.reductions import Reduced


class Outcome(NamedTuple):
    """A row for each of the copies that were asked for."""

    observations: np.ndarray  # (copies, entries)
    masks: np.ndarray  # (copies, actions)
    events: np.ndarray  # (copies, events)


class Reading(NamedTuple):
    """How a simulator reads events from a step."""

    columns: Mapping[str, int]  # of each event
    needed: frozenset[str]  # the events that the score or the reward uses, which must be numbers
    reduced: Mapping[str, tuple[str, str]]  # the reduction and the event of each, as `last:profit`
    reward_size: int
    cap: int | None  # the steps after which an episode is cut short


@dataclass
class Episode:
    steps: int = 0
    reduced: dict[str, Reduced] = field(default_factory=dict)


def first_copy(maker: Maker, global_generators: Sequence[str] = (), **extra: Any) -> Copy:
    """A study may have the same device open under other arguments, and must let go of it."""
    try:
        return Copy(maker, global_generators, **extra)
    except UserError:
        raise
    except Exception:
        lifetime.close_all()
    return Copy(maker, global_generators, **extra)


@dataclass
class Copies:
    """A copy is made when its number is first asked for, and then kept."""

    maker: Maker
    description: Description
    global_generators: Sequence[str] = ()  # those that the environment draws from
    extra: Mapping[str, Any] = field(default_factory=dict)  # arguments such as `render_mode`
    # An environment may draw its task in its first episode, so every copy starts that one first.
    first_seed: int | None = None
    made: dict[int, Copy] = field(default_factory=dict)
    episodes: dict[int, Episode] = field(default_factory=dict)

    def get(self, number: int) -> Copy:
        if number in self.made:
            return self.made[number]
        try:
            make = Copy if self.made else first_copy
            copy = self.made[number] = make(self.maker, self.global_generators, **self.extra)
        except Exception as error:
            if not self.made:
                raise
            raise CleanStopError(
                f"{self.maker.name} failed to open copy {len(self.made) + 1}: {error!r}; "
                "add --set one_copy=true"
            ) from None
        if self.first_seed is not None:
            with calling(self.global_generators):
                copy.reset(self.first_seed)
        return copy

    def reset(self, numbers: Sequence[int], seeds: Sequence[int]) -> Outcome:
        outcome = self._blank(len(numbers), 0)
        with calling(self.global_generators):
            for row, (number, seed) in enumerate(zip(numbers, seeds, strict=True)):
                # A Unity player heeds only its first seed, so each test episode starts a new one.
                if self.maker.is_unity and is_test_seed(seed) and number in self.made:
                    self.made.pop(number).close()
                self.episodes[number] = Episode()
                self._observe(self.get(number).reset(seed), outcome, row)
        return outcome

    def step(self, numbers: Sequence[int], actions: Sequence[int], reading: Reading) -> Outcome:
        outcome, columns = self._blank(len(numbers), len(reading.columns)), reading.columns
        with calling(self.global_generators):
            for row, (number, action) in enumerate(zip(numbers, actions, strict=True)):
                step = self.made[number].step(self.description.actions[action])
                self._observe(step, outcome, row)
                for name, amount in self._events(step, self.episodes[number], reading).items():
                    outcome.events[row, columns[name]] = amount
        return outcome

    def render(self, number: int) -> Any:
        with calling(self.global_generators):
            return self.made[number].render()

    def close(self) -> None:
        while self.made:
            self.made.popitem()[1].close()

    def _blank(self, rows: int, events: int) -> Outcome:
        space = self.description.layout.space
        return Outcome(
            np.empty((rows, space.low.size), space.dtype),
            np.ones((rows, len(self.description.actions)), bool),
            np.zeros((rows, events)),
        )

    def _observe(self, step: Step, outcome: Outcome, row: int) -> None:
        name = self.maker.name
        try:
            self.description.layout.pack(step.observation, outcome.observations[row])
        except UserError as error:
            raise UserError(f"{name} gave {error}") from None
        if step.mask is not None:
            outcome.masks[row] = legal_actions(name, step.mask, outcome.masks.shape[1])

    def _events(self, step: Step, episode: Episode, reading: Reading) -> dict[str, float]:
        """The events that this step reports. Any other is 0."""
        name, size = self.maker.name, reading.reward_size
        entries = info_events.reward_entries(step.reward)
        if entries is None or len(entries) != size:
            raise UserError(f"{name} gave {step.reward!r} as a reward")
        episode.steps += 1
        events = {"reward": sum(entries), "capped": 0.0}
        if size > 1:
            events.update(zip(info_events.reward_names(size), entries, strict=True))
        if step.terminated or step.truncated:
            events["terminated" if step.terminated else "truncated"] = 1
        elif episode.steps == reading.cap:
            events["capped"] = events["truncated"] = 1
        events["step"] = events["elapsed"] = 1
        for path, value in info_events.entries_of(step.info):
            if (event := info_events.event_name(path, size)) not in reading.columns:
                continue
            if (number := info_events.as_number(value)) is not None:
                events[event] = events.get(event, 0) + number
            elif event in reading.needed:
                kind = type(value).__name__
                raise UserError(
                    f"{name} gave a {kind} as {info_events.spelled(path)}, not a number"
                )
        for reduced, (reduction, event) in reading.reduced.items():
            if event in events:
                so_far = episode.reduced.setdefault(reduced, Reduced(reduction))
                events[reduced] = so_far.add(events[event])
        return events
