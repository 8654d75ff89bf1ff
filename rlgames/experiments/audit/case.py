"""What is audited: a reward, under the discount and the settings of the run that would use it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reward_schemes import Catalog, Events, RewardScheme
from rlgames.core.game import Game
from rlgames.core.metrics import Metric, Totals
from rlgames.core.rollout import totals_type
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.runs.config import Config, dump, known_keys
from rlgames.runs.layers import amend, merged, resolve
from rlgames.runs.presets import read_presets
from rlgames.runs.registry import find_agent
from rlgames.runs.resume import new_config
from rlgames.runs.settings import BUDGETS
from rlgames.runs.tasks import learner_and_task

Layers = Sequence[Mapping[str, Any]]


def audited_config(game: Game, layers: Layers) -> Config:
    """The settings that `train` would take from `layers`, such that each paid event can occur.

    A game's defaults may rule an event out, as masking does with a click on an open cell. If the
    reward weighs such an event, it is allowed, unless the user's own `layers` rule it out.
    """
    config = new_config(game, *layers)
    for event, allowing in game.catalog(config.options).ruled_out.items():
        if config.reward.weights.get(event):
            config = new_config(game, allowing, *layers)
    return config


def auditing_simulator(config: Config) -> Simulator:
    """One that also follows each weighed event as a gauge, if it can, for a repair's potential."""
    weighed = dict.fromkeys(config.reward.game_events, 1.0)
    options = config.game.reporting(config.options, RewardScheme("gauges", potential=weighed))
    return config.game.simulator(options)


def final_discount(config: Config, simulator: Simulator) -> float:
    """The learner's discount at the end of any schedule that it has."""
    learner, task = learner_and_task(config, simulator, training=False)
    end = Clock(steps=10**15, episodes=10**15, progress=math.inf)
    return learner(task, config.learner).discount(end)


@dataclass
class Case:
    """The user's settings, and all that the audit derives from them."""

    config: Config
    layers: Layers  # The part of `config` that the user chose, as opposed to its preset.
    simulator: Simulator

    @property
    def seed(self) -> int:
        return self.config.run.seed

    @cached_property
    def reward(self) -> RewardScheme:
        """The audited reward, as the user's learner would be paid it after its own clipping."""
        return self.config.reward_as_paid

    @property
    def learner_clips(self) -> bool:
        """Whether the user's learner clips whatever reward it is given, and so a repair too."""
        return bool(getattr(self.config.learner, "clip_reward", False))

    @cached_property
    def gamma(self) -> float:
        return final_discount(self.config, self.simulator)

    @cached_property
    def training_gamma(self) -> float:
        return final_discount(self.training_config, self.simulator)

    @property
    def repair_name(self) -> str:
        return f"{self.reward.name}-repaired"

    @cached_property
    def events(self) -> dict[str, str]:
        """Each event that a weight may name, with its explanation."""
        terms = dict.fromkeys(self.reward.function_events[:-1], "A term of the reward function.")
        return {**self.catalog.events, **terms}

    @cached_property
    def gauges(self) -> list[str]:
        """The events that a potential may weigh."""
        reported = self.simulator.event_type.names or ()
        functions = self.reward.function_events
        return [e for e in self.events if f"{e}_after" in reported or e in functions]

    @cached_property
    def catalog(self) -> Catalog:
        return self.config.game.catalog(self.config.options)

    @cached_property
    def ranking_metrics(self) -> list[Metric]:
        """The score, and then the metrics that break its ties."""
        score, *others = self.config.game.metrics(self.config.options)
        return [score, *(metric for metric in others if metric.breaks_ties)]

    @property
    def score(self) -> Metric:
        return self.ranking_metrics[0]

    def signed_scores(self, totals: Totals) -> np.ndarray:
        """Each episode's score, negated if it is minimised, so that more is always better."""
        return self.score.sign * np.asarray(self.score.each(totals), float)

    @cached_property
    def score_weights(self) -> dict[str, float]:
        """How much the signed score rises when one of an episode's totals goes from 0 to 1."""
        kind = totals_type(self.simulator)
        names = kind.names or ()
        # Row 0 is an episode in which nothing happened. Each later row has one total set to 1.
        probes = np.eye(len(names) + 1, len(names), k=-1).view(kind)[:, 0]
        with np.errstate(all="ignore"):  # A score that is a ratio divides by zero here.
            scores = self.signed_scores(probes)
            rises = np.nan_to_num(scores[1:] - scores[0], posinf=0, neginf=0)
        return {name: float(rise) for name, rise in zip(names, rises, strict=True) if rise}

    def score_is_linear(self, totals: Totals) -> bool:
        """Whether `score_weights` gives the scores of these episodes, apart from a constant."""
        if not self.score_weights:
            return False
        weighted = sum(weight * totals[name] for name, weight in self.score_weights.items())
        errors = self.signed_scores(totals) - weighted
        return bool(np.ptp(errors) <= 1e-6 * (1 + np.abs(weighted).max()))

    @cached_property
    def score_as_reward(self) -> RewardScheme:
        """A reward whose sum over an episode is the signed score, provided that that is linear."""
        on_events = {k: w for k, w in self.score_weights.items() if k in self.catalog.events}
        # A score may also count totals that no weight can name, such as the steps or the return.
        others = {k: w for k, w in self.score_weights.items() if k not in on_events}

        def rest(events: Events) -> np.ndarray:
            counts = {"steps": np.ones(len(events)), "return": self.reward(events)}
            paid = (w * (counts[k] if k in counts else events[k]) for k, w in others.items())
            return sum(paid, np.zeros(len(events)))

        return RewardScheme("score", on_events, code={"rest": rest} if others else {})

    @cached_property
    def training_config(self) -> Config:
        """What the audit trains with: the `compare` preset, under the settings that the user chose.

        Where that preset learns too little, it names an `audit_preset` for a user who has named
        no agent.

        An agent that learns from labels is replaced by the preset's own. Labels bypass part of the
        reward, so such an agent would never find what that part pays for.
        """
        game, table = self.config.game, self.config.as_table()
        given = merged(self.layers)
        chosen = {"preset": "compare", "reward": self.config.reward, **dump(self.config.options)}
        if "agent" in given and find_agent(self.config.agent).from_reward:
            chosen["agent"] = self.config.agent
        else:
            chosen["preset"] = read_presets(game)["compare"].get("audit_preset", "compare")
        agent = resolve(game, chosen).agent
        if self.config.network:
            chosen["network"] = self.config.network
        # The user's other settings carry over if this agent has them, apart from the budget.
        keys = set(known_keys(game, {**chosen, "agent": agent})) & set(given) & set(table)
        keys -= {*BUDGETS, *chosen, "agent", "start_from"}
        config = resolve(game, chosen, {key: table[key] for key in keys})
        return config if config.run.steps else amend(config, {"steps": 100_000})

    @staticmethod
    def pays_alike(first: RewardScheme, second: RewardScheme) -> bool:
        """Whether two rewards differ in no more than their names and their weights of zero."""

        def essence(reward: RewardScheme) -> RewardScheme:
            weights = {event: weight for event, weight in reward.weights.items() if weight}
            return replace(reward, name="", weights=weights)

        return essence(first) == essence(second)
