"""The agents that can be trained. The built-in ones import torch, so they load on first use."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.outside import subclass_of
from rlgames.core.references import Code, require_named_again
from rlgames.core.settings import Settings
from rlgames.learners import settings

if TYPE_CHECKING:
    from rlgames.core.learner import Learner


@dataclass(frozen=True)
class Agent:
    summary: str
    settings: type[Settings]
    learner: str | type[Learner]  # a built-in one as `module:NAME`, within `rlgames.learners`
    has_network: bool = True
    from_reward: bool = True  # whether it learns from the whole reward, and from nothing else
    ignores_reward: bool = False  # whether no reward changes what it learns

    def load(self) -> type[Learner]:
        if not isinstance(self.learner, str):
            return self.learner
        module, name = self.learner.split(":")
        return getattr(importlib.import_module(f"rlgames.learners.{module}"), name)


REWARD_LEARNER = "dqn"  # takes over from an agent that would not heed the user's reward
GENERAL_AGENTS = ("sac", "dqn", "ppo")  # These ask nothing of a game but a kind of action.

AGENTS = {
    "dqn": Agent(
        "Deep Q-learning, with each part of Rainbow as a setting.", settings.DqnSettings, "dqn:Dqn"
    ),
    "ppo": Agent("Proximal policy optimization.", settings.PpoSettings, "ppo:Ppo"),
    "sac": Agent("Soft actor-critic, for continuous actions.", settings.SacSettings, "sac:Sac"),
    "labelled": Agent(
        "Is told in training, from hidden state, which actions are safe.",
        settings.LabelledSettings,
        "labelled:Labelled",
        from_reward=False,
    ),
    "imitation": Agent(
        "Learns the solver's odds and guesses from its games, with no reward.",
        settings.ImitationSettings,
        "imitation:Imitation",
        from_reward=False,
        ignores_reward=True,
    ),
    "q-table": Agent(
        "Q-learning in a hash table.", settings.QTableSettings, "q_table.learner:QTable", False
    ),
    "mcts-ddqn": Agent(
        "Tree search and a DQN that teach each other.",
        settings.HybridSettings,
        "search.learner:Hybrid",
    ),
}


def find_agent(name: str) -> Agent:
    require_named_again("agent", name)
    if isinstance(name, Code):
        from rlgames.core.learner import Learner  # which brings numba

        learner = subclass_of(Learner, name)
        return Agent(learner.__doc__ or "", learner.Settings, learner)
    if not isinstance(name, str) or name not in AGENTS:
        raise UserError(unknown("agent", str(name), AGENTS))
    return AGENTS[name]
