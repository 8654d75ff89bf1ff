"""What a little random play tells of an environment: its events, its speed and its randomness."""

import difflib
import logging
import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reward_schemes.scheme import unknown
from rlgames.games.gym import events, generators, reductions
from rlgames.games.gym.independence import Comparison, Obstacle, compare_copies
from rlgames.games.gym.random_play import FIRST_SEED, Record, random_play
from rlgames.games.gym.stepping import Copies

# Play goes on for the usual steps, and up to the most if no episode has ended. Time may cut it
# down to the fewest. No result depends on that, since an event that it misses can still be named.
FEWEST_STEPS, USUAL_STEPS, MOST_STEPS, SECONDS = 10, 1000, 3000, 2.0
MOST_EVENTS = 200
TYPO_LIKENESS = 0.75  # as difflib measures it

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Probe:
    records: list[Record]
    global_generators: list[str]  # those that the environment draws from
    obstacle: Obstacle | None  # to playing on several copies
    opening: str | None  # a digest of its first steps, if they repeat
    data: str | None  # a digest of the data that it holds, if every copy holds the same

    @classmethod
    def of(cls, copies: Copies, one_copy: bool) -> Self:
        """Play on `copies`, and leave them ready for use."""
        if copies.maker.is_unity:  # whose copies are programs of their own
            obstacle, opening, data = Comparison(Obstacle.ASKED if one_copy else None)
        else:
            obstacle, opening, data = compare_copies(copies, one_copy)
        if obstacle:
            _log.info(f"{copies.maker.name} gets one copy, because {obstacle.value}.")
        if obstacle and len(copies.made) > 1:
            copies.close()  # both, since closing one might break the other
        records, used = _explore(copies)
        if opening is None:  # it may heed only its first seed, which must not be the probe's
            copies.close()
        copies.global_generators, copies.first_seed = used, FIRST_SEED if opening else None
        for copy in copies.made.values():
            copy.global_generators = used
        return cls(records, used, obstacle, opening, data)

    @property
    def reward_size(self) -> int:
        return len(self.records[0].rewards)

    @cached_property
    def has_masks(self) -> bool:
        return any(record.has_mask for record in self.records)

    @cached_property
    def step_seconds(self) -> float:
        """The usual time of a step."""
        return float(np.median([record.seconds for record in self.records]))

    def episode_seconds(self, most_steps: int) -> float:
        """The usual time of an episode of random play. If none ended, it takes `most_steps`."""
        ended = sum(record.ended for record in self.records)
        steps = min(len(self.records) / ended, most_steps) if ended else most_steps
        reset = float(np.median([record.reset_seconds for record in self.records]))
        return reset + steps * self.step_seconds

    @cached_property
    def events(self) -> dict[str, str]:
        """Each event that came, explained."""
        found = dict(events.CATALOG.events)
        for entry, name in enumerate(events.reward_names(self.reward_size)):
            found["reward"] = "The sum of the environment's vector reward."
            found[name] = f"Entry {entry} of that vector."
        paths = dict.fromkeys(path for record in self.records for path in record.numbers)
        for path in list(paths)[:MOST_EVENTS]:
            found.setdefault(events.event_name(path, self.reward_size), events.spelled(path))
        return found

    def amounts(self, event: str) -> np.ndarray:
        """An event's number in each step, and NaN in a step that did not report it."""
        names = events.reward_names(self.reward_size)

        def amount(record: Record) -> float:
            if event == "reward":
                return sum(record.rewards)
            if event in names:
                return record.rewards[names.index(event)]
            numbers = record.numbers.items()
            named = (x for path, x in numbers if events.event_name(path, len(names) or 1) == event)
            return next(named, np.nan)

        return np.array([amount(record) for record in self.records], float)

    def objection(self, name: str, declared: tuple[str, ...]) -> str | None:
        """Why `name` cannot be an event. One that random play merely did not reach may be."""
        reduction, event = reductions.split(name)
        if reduction and reduction not in reductions.REDUCTIONS:
            return unknown("reduction", reduction, reductions.REDUCTIONS)
        if event in self.events:
            return None
        if not re.fullmatch(r"\w+", event):
            if event[:1] == "-":
                return f"'{name}' is no event; for a score that should be low, add --minimize"
            return f"'{name}' is no event, as an event's name has only letters, digits and _"
        others = {path: kind for record in self.records for path, kind in record.others.items()}
        for path, kind in others.items():
            if events.event_name(path, self.reward_size) == event:
                within = [each for each in self.events if each.startswith(f"{event}_")]
                choices = f"; choose from {', '.join(within)}" if within else ""
                return f"{events.spelled(path)} is a {kind}, and no number{choices}"
        if (known := events.event_name((event,), self.reward_size)) != event:
            return f"the name '{event}' is taken; that key of info would be the event {known}"
        meant = difflib.get_close_matches(event, self.events, 1, TYPO_LIKENESS)
        is_sibling = any(re.sub(r"\d", "", each) == re.sub(r"\d", "", event) for each in meant)
        if meant and not is_sibling and event not in declared:  # goal_2 is no typo of goal_1
            return (
                f"unknown event '{event}'; did you mean '{meant[0]}'? "
                f"If it is one that random play never reaches, add --set events={event}"
            )
        return None


def _explore(copies: Copies) -> tuple[list[Record], list[str]]:
    """The steps of random play, and the global generators that they changed."""
    copy, records, ended = copies.get(0), list[Record](), False
    copy.global_generators, deadline = (), time.monotonic() + SECONDS
    with generators.kept(names := generators.available()):
        generators.seed_global(names, 1)
        before = generators.states_of(names)
        for record in random_play(copy, copies.description, seed=2):
            records.append(record)
            ended |= record.ended
            is_late = len(records) >= FEWEST_STEPS and time.monotonic() > deadline
            if is_late or len(records) >= (USUAL_STEPS if ended else MOST_STEPS):
                break
        after = generators.states_of(names)
    return records, [name for name in names if after[name] != before[name]]
