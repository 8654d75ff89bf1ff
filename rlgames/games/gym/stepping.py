"""Numbered copies of an environment, stepped one after another in one process."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reward_schemes.function import Amounts, GymStep, RewardFunction
from rlgames.core import lifetime
from rlgames.core.errors import CleanStopError, UserError
from rlgames.core.randomness import is_test_seed
from rlgames.games.gym import events as info_events
from rlgames.games.gym.description import Description
from rlgames.games.gym.instance import Copy, Step, calling
from rlgames.games.gym.making import Maker
from rlgames.games.gym.reductions import Reduced


class Outcome(NamedTuple):
    """A row for each of the copies that were asked for."""

    observations: np.ndarray  # (copies, entries)
    masks: np.ndarray  # (copies, actions)
    events: np.ndarray  # (copies, events)
    amounts: list[Amounts]  # what any reward function gave


class Reading(NamedTuple):
    """How a simulator reads events from a step."""

    columns: Mapping[str, int]  # of each event
    needed: frozenset[str]  # the events that the score or the reward uses, which must be numbers
    reduced: Mapping[str, tuple[str, str]]  # the reduction and the event of each, as `last:profit`
    reward_size: int
    cap: int | None  # the steps after which an episode is cut short
    gauges: Sequence[str]  # the events whose values before and after each step a potential needs
    function: RewardFunction | None = None  # It is called here, where the environment is at hand.


@dataclass
class Episode:
    """What is kept of a copy's episode from one step to the next."""

    observation: Any  # the latest, for a reward function
    levels: dict[str, float]  # the latest value of each gauge
    steps: int = 0
    reduced: dict[str, Reduced] = field(default_factory=dict)
    memory: dict[Any, Any] = field(default_factory=dict)  # a reward function's


def _snapshot(observation: Any) -> Any:
    """A copy, since an environment may write each observation over the last."""
    if isinstance(observation, np.ndarray):
        return observation.copy()
    if type(observation) is dict:
        return {key: _snapshot(part) for key, part in observation.items()}
    return observation if isinstance(observation, int | float | str) else deepcopy(observation)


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

    def reset(self, numbers: Sequence[int], seeds: Sequence[int], reading: Reading) -> Outcome:
        outcome = self._blank(len(numbers), 0)
        with calling(self.global_generators):
            for row, (number, seed) in enumerate(zip(numbers, seeds, strict=True)):
                # A Unity player heeds only its first seed, so each test episode starts a new one.
                if self.maker.is_unity and is_test_seed(seed) and number in self.made:
                    self.made.pop(number).close()
                step = self.get(number).reset(seed)
                self._observe(step, outcome, row)
                levels = self._numbers(step.info, reading) if reading.gauges else {}
                self.episodes[number] = Episode(step.observation, levels)
        return outcome

    def step(self, numbers: Sequence[int], actions: Sequence[Any], reading: Reading) -> Outcome:
        outcome, columns = self._blank(len(numbers), len(reading.columns)), reading.columns
        with calling(self.global_generators):
            for row, (number, action) in enumerate(zip(numbers, actions, strict=True)):
                copy, episode = self.made[number], self.episodes[number]
                if reading.function and not episode.steps:
                    episode.observation = _snapshot(episode.observation)
                step = copy.step(chosen := self.description.actions.unpack(action))
                self._observe(step, outcome, row)
                events = self._events(step, episode, reading)
                for name, amount in events.items():
                    outcome.events[row, columns[name]] = amount
                if reading.function:
                    before, episode.observation = episode.observation, _snapshot(step.observation)
                    seen = GymStep(
                        observation=before,
                        action=chosen,
                        next_observation=episode.observation,
                        info=step.info,
                        terminated=step.terminated,
                        truncated="truncated" in events,  # which includes our own cap
                        memory=episode.memory,
                        reward=step.reward,
                        env=copy.layers[-1],
                    )
                    outcome.amounts.append(reading.function.amounts(seen))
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
            np.ones((rows, self.description.actions.count), bool),
            np.zeros((rows, events)),
            [],
        )

    def _observe(self, step: Step, outcome: Outcome, row: int) -> None:
        name = self.maker.name
        try:
            self.description.layout.pack(step.observation, outcome.observations[row])
        except UserError as error:
            raise UserError(f"{name} gave {error}") from None
        if step.mask is not None:
            outcome.masks[row] = self.description.actions.legal(step.mask)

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
        if step.info:
            events |= self._numbers(step.info, reading)
        for reduced, (reduction, event) in reading.reduced.items():
            if event in events:
                so_far = episode.reduced.setdefault(reduced, Reduced(reduction))
                events[reduced] = so_far.add(events[event])
        for gauge in reading.gauges:  # A step that does not report one leaves it as it was.
            before = events[f"{gauge}_before"] = episode.levels.get(gauge, 0.0)
            episode.levels[gauge] = events[f"{gauge}_after"] = events.get(gauge, before)
        return events

    def _numbers(self, info: Mapping[Any, Any], reading: Reading) -> dict[str, float]:
        """The events in an `info`."""
        numbers: dict[str, float] = {}
        for path, value in info_events.entries_of(info):
            if (event := info_events.event_name(path, reading.reward_size)) not in reading.columns:
                continue
            if (number := info_events.as_number(value)) is not None:
                numbers[event] = numbers.get(event, 0) + number
            elif event in reading.needed:
                kind, where = type(value).__name__, info_events.spelled(path)
                raise UserError(f"{self.maker.name} gave a {kind} as {where}, not a number")
        return numbers
