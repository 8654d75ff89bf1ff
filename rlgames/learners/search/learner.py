"""The agent `mcts-ddqn`, a hybrid of tree search and Double DQN."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlgames.core.errors import UserError, require_finite
from rlgames.core.learner import Learner, Requirement, Task, Transition
from rlgames.core.player import Turn
from rlgames.core.randomness import derive, split, uniform_each
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Searchable
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.actor_critic import ActorCritic
from rlgames.learners.dqn import Dqn, QNetwork, best_actions
from rlgames.learners.search.player import SearchPlayer
from rlgames.learners.settings import HybridSettings
from rlgames.nn.compiler import Compiled
from rlgames.nn.distributions import Categorical
from rlgames.nn.hardware import flushing_denormals
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import (
    export_weights,
    import_weights,
    network_state,
    restore_network,
    training_mode,
)
from rlgames.nn.replay import Batch, Replay
from rlgames.nn.target import Target

# This draw of a turn's key decides whether to search. Epsilon-greedy uses the first three.
SEARCH_DRAW = 4


def _dual_network(task: Task, settings: HybridSettings) -> ActorCritic:
    """The network that guides the search, with its two heads for the policy and the value."""
    return ActorCritic(task, split(task.key, 4)[-1], 1, settings.compiled)


class Searched(NamedTuple):
    """The moves of one turn that were chosen by search."""

    games: np.ndarray  # their rows in the turn
    policies: np.ndarray | None  # (games, actions): what search made of each; None for no games


class Hybrid(Learner):
    """A Double DQN and a tree search that teach each other.

    Search makes a share of the training moves, and the DQN learns from all of them. The network
    that guides the search learns its policy from the search, and its value from the DQN.
    """

    Settings = HybridSettings
    requires = (Requirement("a model to search", lambda model: isinstance(model, Searchable)),)
    settings: HybridSettings

    def __init__(self, task: Task, settings: HybridSettings) -> None:
        super().__init__(task, settings)
        if task.reward.code:
            raise UserError("search saves its reward with the policy, so code terms need agent dqn")
        self.ddqn = Dqn(task, settings)
        # Search's network learns from this copy of the target network, while the DQN moves on.
        self.teacher = Target(self.ddqn.target.network)
        self.network = _dual_network(task, settings).to(self.ddqn.target.weights.device)
        self.optimizer = Optimizer(
            self.network, settings.muon, settings.clip_gradient_norm, settings.clip_gradient_value
        )
        # Each searched move is stored as an episode of one step: two frames, and search's policy.
        policy = np.dtype((np.float16, (task.action_count,)))
        self.buffer = Replay(
            task, 2 * settings.search_buffer, label_type=policy, reward_limit=self.ddqn.reward_limit
        )
        self.gamma, self.updates = settings.gamma.start, 0
        self.dropout_key = split(task.key, 6)[-1]
        self.compiled_gradient = Compiled(
            self.gradient, self.network, settings.compiled, self.ddqn.precision
        )

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Searched]:
        """Take the DQN's actions, and replace a share of them by those of search."""
        settings, policies = self.settings, None
        actions, _ = self.ddqn.act(turn, clock)
        drawn = uniform_each(turn.keys, SEARCH_DRAW) < settings.search_share.at(clock)
        games = np.flatnonzero(drawn & (turn.masks.sum(axis=1) > 1))
        if len(games):
            with self.ddqn.precision():
                actions[games], policies = self.policy().search(
                    turn.select(games),
                    settings.training_simulations,
                    settings.temperature.at(clock),
                )
        return actions, Searched(games, policies)

    def observe(self, transition: Transition, extras: Searched, clock: Clock) -> None:
        """Give the DQN every step. Store the searched ones, and train search's network on those."""
        settings, self.gamma = self.settings, self.discount(clock)
        if len(extras.games):
            moves = Transition._make(array[extras.games] for array in transition)
            as_episodes = moves._replace(first=np.ones_like(moves.first))
            self.buffer.add(as_episodes, extras.policies, extras.games)
        while self.updates < (clock.steps - settings.warmup) // settings.search_update_every:
            self.updates += 1
            if self.buffer.written.any():
                loss = self.learn(settings.learning_rate.at(clock))
                require_finite("the policy network's loss", loss.item())
        self.ddqn.background.wait()
        self.teacher.follow(self.ddqn.target.weights, 1.0)
        self.ddqn.observe(transition, None, clock)

    @flushing_denormals()
    def learn(self, learning_rate: float) -> Tensor:
        """Take one gradient step of search's network, and return its loss."""
        draw = range(self.updates, self.updates + 1)
        batch = self.ddqn.sample(self.buffer, self.gamma, 0.0, draw)
        gradient, loss = self.compiled_gradient(batch, key=derive(self.dropout_key, self.updates))
        self.optimizer.step(gradient, learning_rate)
        return loss

    def gradient(self, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
        """The gradient of the batch's loss, and that loss."""
        online, target = self.ddqn.actor.network, self.teacher.network
        with training_mode(self.network):
            loss = self.loss(self.network, online, target, batch, self.settings)
        return self.optimizer.gradient(loss), loss

    @classmethod
    def loss(
        cls,
        network: ActorCritic,
        online: QNetwork,
        target: QNetwork,
        batch: Batch[Tensor],
        settings: HybridSettings,
    ) -> Tensor:
        """The cross-entropy to search's policy, plus a Huber loss to the DQN's value."""
        policy, values = network.predict(*batch.inputs)
        policy_targets, value_targets = cls.targets(policy, online, target, batch, settings)
        value_loss = settings.value_weight * functional.huber_loss(values, value_targets)
        return functional.cross_entropy(policy.logits, policy_targets) + value_loss

    @staticmethod
    @torch.no_grad()
    def targets(
        policy: Categorical,
        online: QNetwork,
        target: QNetwork,
        batch: Batch[Tensor],
        settings: HybridSettings,
    ) -> tuple[Tensor, Tensor]:
        """The targets of the policy head and of the value head. The labels are search's policy."""
        q_values = target(*batch.inputs)
        best = best_actions(q_values, batch.inputs.masks)
        advice = torch.zeros_like(q_values).scatter(1, best[:, None], 1.0)
        policies = batch.labels.float().lerp(advice, settings.ddqn_advice)
        if settings.anchor == "td-target":
            return policies, Dqn.td_target(online, target, batch, settings).mean(dim=1)
        # A TD target takes a maximum, so it overestimates, and search then avoids even a winning
        # end to the game. The mean Q-value under the policy has no such bias.
        return policies, (policy.probabilities * q_values).sum(dim=1)

    def discount(self, clock: Clock) -> float:
        return self.ddqn.discount(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        """These are the DQN's, so that runs with and without search can be compared."""
        return self.ddqn.statistics(clock)

    def describe(self) -> list[str]:
        return self.ddqn.describe()

    def policy(self) -> SearchPlayer:
        scale = self.ddqn.reward_scale.value
        return SearchPlayer(
            self.network, self.task.model, self.settings, self.task.reward, scale, self.gamma
        )

    @classmethod
    def load_policy(cls, task: Task, settings: HybridSettings, weights: Arrays) -> SearchPlayer:
        network = _dual_network(task, settings)
        import_weights(network.body, part(weights, "dual"))
        scale, gamma = float(weights["reward_scale"]), float(weights["gamma"])
        return SearchPlayer(network, task.model, settings, task.reward, scale, gamma)

    def weights(self) -> Arrays:
        dual = nest(dual=export_weights(self.network.body))
        return {**self.ddqn.weights(), **dual, "gamma": np.array(self.gamma)}

    def adopt(self, weights: Arrays) -> None:
        self.ddqn.adopt(weights)
        self.teacher.follow(self.ddqn.target.weights, 1.0)
        import_weights(self.network.body, part(weights, "dual"))

    def state(self) -> Arrays:
        parts = nest(
            ddqn=self.ddqn.state(), dual=self.optimizer.state(), buffer=self.buffer.state()
        )
        parts |= network_state(self.teacher.network, self.teacher.weights, "teacher")
        return {**parts, "gamma": np.array(self.gamma), "updates": np.array(self.updates)}

    def restore(self, state: Arrays) -> None:
        self.ddqn.restore(part(state, "ddqn"))
        restore_network(self.teacher.network, self.teacher.weights, "teacher", state)
        self.optimizer.restore(part(state, "dual"))
        self.buffer.restore(part(state, "buffer"))
        self.gamma, self.updates = float(state["gamma"]), int(state["updates"])
