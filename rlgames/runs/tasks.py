"""From a `Config` to what a learner is given: its task, with the factory of its networks."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.actions import KINDS, ActionSpace, choice_count
from rlgames.core.errors import UserError
from rlgames.core.learner import Learner, Task
from rlgames.core.memory import NO_MEMORY
from rlgames.core.player import RandomPlayer
from rlgames.core.progress import ProgressLines
from rlgames.core.randomness import Stream, learner_key
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.games.protocols import HasMemory, HasNetwork
from rlgames.learners.settings import HybridSettings
from rlgames.runs.config import Config
from rlgames.runs.registry import GENERAL_AGENTS, find_agent
from rlgames.runs.settings import RunSettings

if TYPE_CHECKING:
    from rlgames.nn.networks import Network

CALIBRATION_STEPS, CALIBRATION_GAMES, CALIBRATION_ENTRIES = 3200, 8, 2**24
CALIBRATION_SHARE, FEWEST_CALIBRATION_STEPS = 0.2, 32  # for a small budget


def can_learn_reward(config: Config) -> bool:
    """A planner tries moves on copies of the game, which hold no memory of the reward's."""
    return not (config.reward.remembers and isinstance(config.learner, HybridSettings))


def learner_and_task(
    config: Config, simulator: Simulator, training: bool = True
) -> tuple[type[Learner], Task]:
    """Only a network for `training` from scratch is calibrated. Any other gets saved weights."""
    learner = find_agent(config.agent).load()
    _require_action_space(config.agent, simulator.action_space)
    for requirement in learner.requires:
        if not requirement.met_by(simulator):
            raise UserError(f"{config.agent} needs {requirement.what}, which this game lacks")
    game, memory = config.game, NO_MEMORY
    if isinstance(game, HasMemory) and isinstance(config.architecture, game.architecture):
        memory = game.memory(config.architecture)
    return learner, Task(
        memory.space(simulator.observation_space),
        simulator.action_space,
        config.run.envs,
        learner_key(config.run.seed),
        partial(_network, config, simulator, training),
        config.reward,
        config.run.device,
        simulator if learner.requires else None,
        memory,
    )


def _require_action_space(agent: str, space: ActionSpace) -> None:
    def takes_it(name: str) -> bool:
        return isinstance(space, find_agent(name).load().action_spaces)

    if not takes_it(agent):
        others = " or ".join(filter(takes_it, GENERAL_AGENTS))
        raise UserError(f"{agent} cannot take {KINDS[type(space)]} actions; use --agent {others}")


def _network(
    config: Config, simulator: Simulator, calibrates: bool, key: np.uint64, **fields: Any
) -> Network:
    from rlgames.nn import networks, parameters  # which bring torch; a Q-table needs none

    spec, game, architecture = networks.NetworkSpec(**fields), config.game, config.architecture
    space, actions = simulator.observation_space, choice_count(simulator.action_space)
    with parameters.seeded(key):
        if config.network:
            return networks.UsersNetwork(config.network.target, space.shape, actions, spec)
        if isinstance(game, HasNetwork):
            network = game.network(config.options, architecture, spec)
            if calibrates:
                _calibrate(network, simulator, config.run)
            return network
        bounds = np.maximum(abs(space.low.astype(float)), abs(space.high.astype(float)))
        scale = 1 / np.where((bounds > 0) & (bounds < 1e6), bounds, 1)
        return networks.DenseNetwork(spec, scale, actions, **architecture.model_dump())


def _calibrate(network: Network, simulator: Simulator, run: RunSettings) -> None:
    """Show random play to the modules that scale observations."""
    import torch

    modules: list[Any] = [each for each in network.modules() if hasattr(each, "calibrate")]
    if not modules:
        return
    games = min(CALIBRATION_GAMES, run.envs)
    most = min(CALIBRATION_STEPS, CALIBRATION_ENTRIES // simulator.observation_space.low.size)
    rollout, frames = Rollout(simulator, RewardScheme("none"), Stream.LEARNER, 0, games), []
    lines, done = ProgressLines("Measuring the observations"), 0.0
    while done < 1:
        frames.append(rollout.turn().frames.copy())
        rollout.step(RandomPlayer().act(rollout.turn()))
        steps, seconds = games * len(frames), time.monotonic() - lines.began
        of_budget = run.spent(steps, rollout.started - games, seconds) / CALIBRATION_SHARE
        done = max(steps / most, min(of_budget, steps / FEWEST_CALIBRATION_STEPS))
        lines.update(min(done, 1), steps)
    for module in modules:
        module.calibrate(torch.from_numpy(np.concatenate(frames)).flatten(2))
