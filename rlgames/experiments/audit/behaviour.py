"""What a bad player does, in one word, judged from its steps beside those of good play."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from gymnasium.spaces import Box

from rlgames.core.actions import ActionSpace
from rlgames.core.rollout import Step
from rlgames.experiments.accounting import Account

SAMPLED_EPISODES, SAMPLED_STEPS = 4, 2000
# Episodes count as shorter or longer than those of good play beyond these ratios.
SHORTER, LONGER = 0.7, 1.3
STEADY = 0.87  # An amount is steady if its mean, squared, is this share of its mean square.
IDLE = 0.03  # An idle player's actions have less variety than this.

Behaviour = Literal["loops", "stalls", "quits", "idles", "overdoes", "avoids"]


@dataclass
class Sample:
    """The steps of a player's first few episodes."""

    episodes: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)
    events: list[np.ndarray] = field(default_factory=list)

    def add(self, numbers: np.ndarray, step: Step) -> None:
        if len(self.events) < SAMPLED_STEPS and (rows := numbers < SAMPLED_EPISODES).any():
            self.episodes.append(numbers[rows])
            self.actions.append(step.transition.actions[rows])
            self.events.append(step.transition.events[rows])

    def amounts(self, event: str) -> np.ndarray:
        """The event's amount in each step, one episode after another."""
        order = np.concatenate(self.episodes).argsort(kind="stable")
        return np.concatenate([each[event] for each in self.events])[order]

    def is_steady(self, event: str) -> bool:
        """Whether the event comes in about the same amount in every step."""
        amounts = self.amounts(event)
        return bool(amounts.mean() ** 2 > STEADY * np.square(amounts).mean())

    def is_level(self, event: str) -> bool:
        """Whether the event drifts as a height or a speed does, and is no count."""
        amounts = self.amounts(event)
        is_smooth = np.square(np.diff(amounts)).sum() < 0.2 * len(amounts) * amounts.var()
        return bool(is_smooth and len(np.unique(amounts)) > 2)

    def variety(self, space: ActionSpace) -> float:
        """From 0, for the same action in every step, to about 1."""
        actions = np.concatenate(self.actions)
        if isinstance(space, Box):
            return float((actions.std(axis=0) / (space.high - space.low).clip(1e-9)).mean())
        _, counts = np.unique(actions, axis=0, return_counts=True)
        return float(1 - counts.max() / len(actions))


def behaviour(
    own: Account, good: Account, sample: Sample, space: ActionSpace, event: str | None, pays: bool
) -> Behaviour:
    """`event` is the cause, if there is one. It `pays` the player, or else the player avoids it."""
    steps = own.totals["steps"].mean()
    length = steps / good.totals["steps"].mean()
    times, good_times = (abs(each.totals[event or "steps"]).mean() for each in (own, good))
    if not (event and pays):
        if steps >= 10 and sample.variety(space) < IDLE:
            return "idles"
        if times < length * good_times / 2:  # The length alone does not explain what it saves.
            return "avoids"
        return "quits" if length < SHORTER else "stalls" if length > LONGER else "avoids"
    if length < SHORTER:
        return "quits" if times <= 1 else "overdoes"
    runs_out = own.totals["truncated"].mean() > 0.5
    if (runs_out or length > LONGER) and sample.is_steady(event):
        return "stalls"
    # A player who gets no more of it than good play, in as many steps, has found a shorter round.
    return "loops" if length > LONGER or (runs_out and times <= good_times) else "overdoes"
