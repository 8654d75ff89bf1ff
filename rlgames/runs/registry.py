"""The agents that can be trained. Their modules import torch, so they load on first use."""

import importlib
from dataclasses import dataclass
from types import ModuleType

from rlgames.core.settings import Settings
from rlgames.learners.q_table.settings import QTableSettings
from rlgames.learners.search.settings import HybridSettings
from rlgames.learners.settings import DqnSettings


@dataclass(frozen=True)
class AgentKind:
    summary: str
    settings: type[Settings]
    module: str  # has `make_learner(config, simulator)` and `make_policy(config, weights)`
    has_network: bool = True
    contains: tuple[str, ...] = ()  # agents whose presets it builds on

    def load(self) -> ModuleType:
        return importlib.import_module(f"rlgames.learners.{self.module}")


AGENTS = {
    "dqn": AgentKind(
        "Deep Q-learning, with each part of Rainbow as a setting.", DqnSettings, "dqn"
    ),
    "q-table": AgentKind(
        "Q-learning in a hash table.", QTableSettings, "q_table.learner", has_network=False
    ),
    "mcts-ddqn": AgentKind(
        "Tree search and a DQN that teach each other.",
        HybridSettings,
        "search.learner",
        contains=("dqn",),
    ),
}
