"""A reward scheme is a pure function of a step's events."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import InitVar, dataclass, field, replace
from typing import Any

import numpy as np

from reward_schemes.errors import SchemeError
from reward_schemes.function import UNLISTED, RewardFunction

# A record array with a row for each game and a field for each event: `events["kill"]`.
Events = np.ndarray

LARGEST_WEIGHT = 1e9
ONCE = "once "  # The event `once key` is `key` the first time in an episode, and 0 after that.


def missing_term(events: Events) -> np.ndarray:
    """Stands for a term of which a file holds only the name."""
    raise SchemeError(
        "this reward has terms computed by code, which no file holds; "
        "pass the same scheme again, in Python or as --reward FILE.py:NAME, or choose another"
    )


@dataclass(frozen=True)
class RewardScheme:
    """Weights on events, optionally with shaping, terms computed by code, and clipping.

    The weights in `once` are paid only the first time in an episode. A `function` of one step adds
    its terms to the events, and each has the weight 1 unless this scheme names it.
    """

    name: str
    weights: Mapping[str, float] = field(default_factory=dict)
    potential: Mapping[str, float] = field(default_factory=dict)  # weights on gauges
    code: Mapping[str, Callable[[Events], np.ndarray]] = field(default_factory=dict)
    clip: float | None = None
    description: str = field(default="", compare=False)
    function: RewardFunction | None = None
    once: InitVar[Mapping[str, float] | None] = None  # These join the weights, as `once EVENT`.

    def __post_init__(self, once: Mapping[str, float] | None) -> None:
        if once:
            firsts = {ONCE + event: weight for event, weight in once.items()}
            object.__setattr__(self, "weights", {**self.weights, **firsts})
        numbers = [*self.weights.items(), *self.potential.items()]
        for name, number in numbers if self.clip is None else [*numbers, ("clip", self.clip)]:
            if isinstance(number, bool) or not isinstance(number, int | float | np.number):
                raise SchemeError(f"'{name}' must be a number, not {number!r}")
            if abs(number) > LARGEST_WEIGHT or math.isnan(number):
                raise SchemeError(
                    f"'{name}' must be finite and within ±{LARGEST_WEIGHT:g}, not {number}"
                )
        for name, term in self.code.items():
            if not callable(term):
                raise SchemeError(f"the code of '{name}' must be a function, not {term!r}")
        if self.clip is not None and self.clip <= 0:
            raise SchemeError(f"'clip' must be above 0, not {self.clip}")

    def __call__(self, events: Events, discount: np.ndarray | float = 1.0) -> np.ndarray:
        """The reward of each row."""
        return sum(self.terms(events, discount).values(), np.zeros(len(events)))

    def terms(self, events: Events, discount: np.ndarray | float = 1.0) -> dict[str, np.ndarray]:
        """The named parts that add up to the reward.

        Shaping leaves the best policy alone only if `discount` is the learner's own for the step.
        """
        try:
            terms = {name: weight * events[name] for name, weight in self.weights.items()}
        except ValueError:
            raise SchemeError(
                f"the reward {self.name} depends on the episode so far, "
                "so it cannot be paid for a move that is only tried out"
            ) from None
        if self.function and np.count_nonzero(events[UNLISTED]):
            terms[UNLISTED] = events[UNLISTED]
        for gauge, weight in self.potential.items():
            after = events[f"{gauge}_after"] * (1 - events["terminated"])
            terms[f"potential {gauge}"] = weight * (discount * after - events[f"{gauge}_before"])
        for name, term in self.code.items():
            terms[name] = terms.get(name, 0.0) + np.asarray(term(events), dtype=float)
        for name, amounts in terms.items():
            if not math.isfinite(amounts.sum()):
                raise SchemeError(f"the reward {self.name} is non-finite, in its term '{name}'")
        if self.clip is not None:
            unclipped = sum(terms.values(), np.zeros(len(events)))
            terms["clipping"] = unclipped.clip(-self.clip, self.clip) - unclipped
        return terms

    def next_potential(self, events: Events) -> np.ndarray:
        """The part of each row's shaping that the discount multiplies."""
        after = sum(weight * events[f"{gauge}_after"] for gauge, weight in self.potential.items())
        return after * (1 - events["terminated"])

    @property
    def missing_code(self) -> list[str]:
        """The names of the code that a file could not bring."""
        missing = [name for name, term in self.code.items() if term is missing_term]
        if self.function and not self.function.call:
            missing.append(self.function.reference)
        return missing

    def require_code(self) -> None:
        """Refuse a scheme that was read from a file, and whose code has not been given again."""
        if self.function and not self.function.call:
            raise SchemeError(
                f"its reward function is {self.function.reference}, and no file may bring code; "
                "name it again with --reward, or add --trust-code "
                "(reward= or trust_code= in Python)"
            )
        if self.missing_code:
            missing_term(np.empty(0))

    @property
    def remembers(self) -> bool:
        """Whether what it pays may depend on the earlier steps of an episode."""
        return bool(self.function) or any(name.startswith(ONCE) for name in self.weights)

    @property
    def function_events(self) -> tuple[str, ...]:
        """The events that its function adds to the game's."""
        return (*(self.function.terms or ()), UNLISTED) if self.function else ()

    @property
    def game_events(self) -> list[str]:
        """The events that it needs the game to report."""
        events = dict.fromkeys(name.removeprefix(ONCE) for name in self.weights)
        return [event for event in events if event not in self.function_events]

    @property
    def game_gauges(self) -> list[str]:
        """The gauges that it needs the game to report."""
        return [gauge for gauge in self.potential if gauge not in self.function_events]

    def extend(self, name: str, **changes: Any) -> RewardScheme:
        """A copy under a new name. Tables are merged entry by entry."""
        for table in changes.keys() & {"weights", "once", "potential", "code"}:
            if not isinstance(changes[table], Mapping):
                raise SchemeError(f"'{table}' must be a table, not {changes[table]!r}")
            changes[table] = {**(getattr(self, table) or {}), **changes[table]}
        return replace(self, name=name, **{"description": "", **changes})


@dataclass(frozen=True)
class Catalog:
    """What one game reports, and its built-in schemes. The first serves where none is chosen."""

    events: Mapping[str, str]  # name -> explanation
    schemes: tuple[RewardScheme, ...]
    gauges: Mapping[str, str] = field(default_factory=dict)  # what a potential may weigh
    success: str | None = None  # the event of a won game
    failure: str | None = None  # and of a lost one
    # Events that the game's settings rule out, each with any settings that would let it in.
    ruled_out: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # A game whose events are found by playing it may have more. This says why a name cannot be
    # one of them, or gives None if it can. `unseen` are those that were accepted in this way.
    objection: Callable[[str], str | None] | None = None
    unseen: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [scheme.name for scheme in self.schemes]

    def named(self, name: str) -> RewardScheme:
        require_known("reward", name, self.names)
        return self.schemes[self.names.index(name)]

    def checked(self, scheme: RewardScheme) -> RewardScheme:
        for event in scheme.game_events:
            self.require_event(event)
        for gauge in scheme.game_gauges:
            if self.objection:  # Such a game can follow any of its numbers from step to step.
                self.require_event(gauge)
            else:
                require_known("gauge", gauge, self.gauges)
        return scheme

    def require_event(self, name: str) -> None:
        if self.objection is None:
            require_known("event", name, self.events)
        elif objection := self.objection(name):
            raise SchemeError(objection)


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    """A message for a wrong name, with the nearest right one or else all of them."""
    nearest = difflib.get_close_matches(name, known, n=1)
    if nearest:
        return f"unknown {kind} '{name}'; did you mean '{nearest[0]}'?"
    return f"unknown {kind} '{name}'; choose from {', '.join(known) or 'none'}"


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise SchemeError(unknown(kind, name, known))
