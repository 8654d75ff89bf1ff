"""From a `Config` to what a learner is given: its task, with the factory of its networks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.learner import Learner, Task
from rlgames.core.randomness import learner_key
from rlgames.core.simulator import Simulator
from rlgames.games.protocols import HasNetwork
from rlgames.runs.config import Config
from rlgames.runs.registry import find_agent

if TYPE_CHECKING:
    from rlgames.nn.networks import Network


def learner_and_task(config: Config, simulator: Simulator) -> tuple[type[Learner], Task]:
    learner = find_agent(config.agent).load()
    for requirement in learner.requires:
        if not requirement.met_by(simulator):
            raise UserError(f"{config.agent} needs {requirement.what}, which this game lacks")
    return learner, Task(
        simulator.observation_space,
        simulator.action_count,
        config.run.envs,
        learner_key(config.run.seed),
        partial(_network, config, simulator),
        config.reward,
        config.run.device,
        simulator if learner.requires else None,
    )


def _network(config: Config, simulator: Simulator, key: np.uint64, **fields: Any) -> Network:
    from rlgames.nn import networks, parameters  # which bring torch; a Q-table needs none

    spec, game, architecture = networks.NetworkSpec(**fields), config.game, config.architecture
    space, actions = simulator.observation_space, simulator.action_count
    with parameters.seeded(key):
        if config.network:
            return networks.UsersNetwork(config.network.target, space.shape, actions, spec)
        if isinstance(game, HasNetwork):
            return game.network(config.options, architecture, spec)
        bounds = np.maximum(abs(space.low.astype(float)), abs(space.high.astype(float)))
        scale = 1 / np.where((bounds > 0) & (bounds < 1e6), bounds, 1)
        return networks.DenseNetwork(spec, scale, actions, **architecture.model_dump())
