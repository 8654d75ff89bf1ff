"""What is audited: a reward, under the discount and the settings of the run that would use it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reward_schemes import Catalog, RewardScheme
from rlgames.core.game import Game
from rlgames.core.metrics import Metric
from rlgames.core.rollout import totals_type
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.runs.config import Config, dump, known_keys
from rlgames.runs.layers import amend, merged, resolve
from rlgames.runs.registry import find_agent
from rlgames.runs.resume import new_config
from rlgames.runs.settings import BUDGETS
from rlgames.runs.tasks import learner_and_task

Layers = Sequence[Mapping[str, Any]]


def audited_config(game: Game, layers: Layers) -> Config:
    """That of `train`. An event that the reward weighs is let in, unless `layers` rule it out."""
    config = new_config(game, *layers)
    for event, allowing in game.catalog(config.options).ruled_out.items():
        if config.reward.weights.get(event):
            config = new_config(game, allowing, *layers)
    return config


def final_discount(config: Config, simulator: Simulator) -> float:
    learner, task = learner_and_task(config, simulator, training=False)
    return learner(task, config.learner).discount(Clock(10**15, 10**15, math.inf))


def with_discount(config: Config, gamma: float) -> Config:
    """A learner that has no such setting keeps its own."""
    has_one = "gamma" in type(config.learner).model_fields
    return amend(config, {"gamma": gamma}) if has_one else config


@dataclass
class Case:
    config: Config
    layers: Layers
    simulator: Simulator

    @property
    def seed(self) -> int:
        return self.config.run.seed

    @cached_property
    def gamma(self) -> float:
        return final_discount(self.config, self.simulator)

    @cached_property
    def catalog(self) -> Catalog:
        return self.config.game.catalog(self.config.options)

    @cached_property
    def skills(self) -> list[Metric]:
        """The score, and the metrics that break its ties."""
        score, *others = self.config.game.metrics(self.config.options)
        return [score, *(metric for metric in others if metric.breaks_ties)]

    @property
    def score(self) -> Metric:
        return self.skills[0]

    @cached_property
    def score_as_reward(self) -> RewardScheme:
        """A metric is linear, so one of each event alone shows its weight."""
        kind = totals_type(self.simulator)
        names = kind.names or ()
        amounts = self.score.measure(np.eye(len(names)).view(kind)[:, 0])
        weights = {name: float(each) for name, each in zip(names, amounts, strict=True) if each}
        others = {name: each for name, each in weights.items() if name not in self.catalog.events}

        def rest(events: np.ndarray) -> np.ndarray:
            counts: dict[str, Any] = {"steps": 1.0, "return": self.config.reward(events)}
            paid = (w * (counts[n] if n in counts else events[n]) for n, w in others.items())
            return sum(paid, np.zeros(len(events)))

        weights = {name: each for name, each in weights.items() if name not in others}
        return RewardScheme("score", weights, code={"rest": rest} if others else {})

    @cached_property
    def hunter(self) -> Config:
        """The game's recipe for short runs, with the agent and any settings that the user chose.

        Labels bypass part of a reward, so such an agent would not find what that part pays for.
        """
        game, table = self.config.game, self.config.as_table()
        given = merged(self.layers)
        chosen = {"preset": "compare", "reward": self.config.reward, **dump(self.config.options)}
        if "agent" in given and find_agent(self.config.agent).from_reward:
            chosen["agent"] = self.config.agent
        if self.config.network:
            chosen["network"] = self.config.network
        agent = resolve(game, {key: chosen[key] for key in chosen if key != "network"}).agent
        keys = set(known_keys(game, {**chosen, "agent": agent})) & set(given) & set(table)
        keys -= {*BUDGETS, *chosen, "agent", "start_from"}
        config = resolve(game, chosen, {key: table[key] for key in keys})
        return config if config.run.steps else amend(config, {"steps": 100_000})
