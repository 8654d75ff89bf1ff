"""From a `Config` to what a learner is given: its task, with the factory of its networks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.learner import Learner, Task
from rlgames.core.memory import NO_MEMORY
from rlgames.core.player import RandomPlayer
from rlgames.core.randomness import Stream, learner_key
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.games.protocols import HasMemory, HasNetwork
from rlgames.runs.config import Config
from rlgames.runs.registry import find_agent

if TYPE_CHECKING:
    from rlgames.nn.networks import Network

CALIBRATION_STEPS, CALIBRATION_GAMES, CALIBRATION_ENTRIES = 3200, 8, 2**24


def learner_and_task(
    config: Config, simulator: Simulator, training: bool = True
) -> tuple[type[Learner], Task]:
    simulator.training = training
    learner = find_agent(config.agent).load()
    for requirement in learner.requires:
        if not requirement.met_by(simulator):
            raise UserError(f"{config.agent} needs {requirement.what}, which this game lacks")
    game, memory = config.game, NO_MEMORY
    if isinstance(game, HasMemory) and isinstance(config.architecture, game.architecture):
        memory = game.memory(config.architecture)
    return learner, Task(
        memory.space(simulator.observation_space),
        simulator.action_count,
        config.run.envs,
        learner_key(config.run.seed),
        partial(_network, config, simulator),
        config.reward,
        config.run.device,
        simulator if learner.requires else None,
        memory,
    )


def _network(config: Config, simulator: Simulator, key: np.uint64, **fields: Any) -> Network:
    from rlgames.nn import networks, parameters  # which bring torch; a Q-table needs none

    spec, game, architecture = networks.NetworkSpec(**fields), config.game, config.architecture
    space, actions = simulator.observation_space, simulator.action_count
    with parameters.seeded(key):
        if config.network:
            return networks.UsersNetwork(config.network.target, space.shape, actions, spec)
        if isinstance(game, HasNetwork):
            return _calibrated(game.network(config.options, architecture, spec), simulator)
        bounds = np.maximum(abs(space.low.astype(float)), abs(space.high.astype(float)))
        scale = 1 / np.where((bounds > 0) & (bounds < 1e6), bounds, 1)
        return networks.DenseNetwork(spec, scale, actions, **architecture.model_dump())


def _calibrated(network: Network, simulator: Simulator) -> Network:
    """Show random play to the modules that scale observations. Saved weights overrule it."""
    import torch

    modules: list[Any] = [each for each in network.modules() if hasattr(each, "calibrate")]
    if modules and simulator.training:
        games = min(CALIBRATION_GAMES, simulator.largest_batch)
        steps = min(CALIBRATION_STEPS, CALIBRATION_ENTRIES // simulator.observation_space.low.size)
        rollout, frames = Rollout(simulator, RewardScheme("none"), Stream.LEARNER, 0, games), []
        for _ in range(max(1, steps // games)):
            frames.append(rollout.turn().frames.copy())
            rollout.step(RandomPlayer().act(rollout.turn()))
        for module in modules:
            module.calibrate(torch.from_numpy(np.concatenate(frames)).flatten(2))
    return network
