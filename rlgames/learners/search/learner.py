"""The hybrid: search feeds the DDQN its games, and the DDQN anchors search's value network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlgames.core.errors import UserError
from rlgames.core.player import Learner, Player, Transition, Turn
from rlgames.core.randomness import learner_key, uniform_each
from rlgames.core.schedule import Clock
from rlgames.core.simulator import Simulator
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.dqn import DqnLearner
from rlgames.learners.loss_meter import require_finite
from rlgames.learners.search.player import SearchPlayer, logits_and_values, make_dual_network
from rlgames.learners.search.settings import HybridSettings
from rlgames.nn.hardware import flushing_denormals
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, seeded
from rlgames.nn.replay import Replay
from rlgames.runs.config import Config

SEARCH_DRAW = 4  # of a turn's key; exploration uses the first three


class HybridLearner(Learner):
    def __init__(self, config: Config, simulator: Simulator) -> None:
        if config.reward.code:
            raise UserError("search saves its reward with the policy, so code terms need agent dqn")
        self.config, self.simulator = config, simulator
        self.settings: HybridSettings = config.learner
        settings = self.settings
        self.ddqn = DqnLearner(config, simulator)
        self.network = seeded(lambda: make_dual_network(config), learner_key(config.run.seed, 3))
        self.network.to(self.ddqn.update.device)
        self.optimizer = Optimizer(self.network, settings)
        # Each searched move is stored as an episode of one step: two frames, and search's policy.
        policy = np.dtype((np.float16, (simulator.action_count,)))
        self.buffer = Replay(
            simulator, 2 * settings.search_buffer, config.run.envs, label_type=policy
        )
        self.gamma, self.updates = settings.gamma.start, 0

    def act(self, turn: Turn, clock: Clock) -> np.ndarray:
        settings, actions = self.settings, self.ddqn.act(turn, clock)
        chosen = uniform_each(turn.keys, SEARCH_DRAW) < settings.search_share.at(clock)
        self.searched = np.flatnonzero(chosen & (turn.masks.sum(axis=1) > 1))
        if len(self.searched):
            actions[self.searched], self.policies = self.policy().search(
                turn.select(self.searched),
                settings.training_simulations,
                settings.temperature.at(clock),
            )
        return actions

    def observe(self, transition: Transition, clock: Clock) -> None:
        settings = self.settings
        self.gamma = settings.gamma.at(clock)
        self.ddqn.observe(transition, clock)
        if len(self.searched):
            moves = Transition(*(array[self.searched] for array in self.ddqn.clipped(transition)))
            self.buffer.add(moves._replace(first=moves.first | True), self.policies, self.searched)
        losses = []
        while self.updates < (clock.steps - settings.warmup) // settings.search_update_every:
            self.updates += 1
            if self.buffer.written.any():
                losses.append(self._update(settings.learning_rate.at(clock)))
        for loss in losses:
            require_finite("the policy network's loss", loss.item())

    @flushing_denormals()
    def _update(self, learning_rate: float) -> Tensor:
        """Cross-entropy to search's policy, plus a Huber loss to the DDQN's value."""
        sampled = self.ddqn.sample(self.buffer, self.gamma, 0.0, self.updates)
        batch = self.ddqn.update.on_device(sampled)
        logits, values = logits_and_values(self.network, batch.frames, batch.masks)
        policies, anchors = self._lesson(batch, logits)
        value_loss = self.settings.value_weight * functional.huber_loss(values, anchors)
        loss = functional.cross_entropy(logits, policies) + value_loss
        self.optimizer.descend(loss, learning_rate)
        return loss.detach()

    @torch.no_grad()
    def _lesson(self, batch: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The targets of the policy head and of the value head."""
        ddqn = self.ddqn.update
        q_values = ddqn.target(batch.frames, batch.previous_actions, batch.masks).preferences
        best = q_values.masked_fill(~batch.masks, -torch.inf).argmax(dim=1)
        advice = functional.one_hot(best, logits.shape[1]).float()
        policies = batch.labels.float().lerp(advice, self.settings.ddqn_advice)
        if self.settings.anchor == "td-target":
            return policies, ddqn.targets(batch).mean(dim=1)
        # The TD target's maximum runs high, and then search never trades it for a game's end.
        return policies, (logits.softmax(dim=1) * q_values).sum(dim=1)

    def take_loss(self) -> float:
        """The DDQN's, so that runs with and without search compare."""
        return self.ddqn.take_loss()

    def policy(self) -> SearchPlayer:
        scale = self.ddqn.reward_scale.value
        return SearchPlayer(
            self.network, self.simulator, self.settings, self.config.reward, scale, self.gamma
        )

    def weights(self) -> Arrays:
        dual = nest(dual=export_weights(self.network))
        return {**self.ddqn.weights(), **dual, "gamma": np.array(self.gamma)}

    def adopt(self, weights: Arrays) -> None:
        self.ddqn.adopt(weights)
        import_weights(self.network, part(weights, "dual"))

    def state(self) -> Arrays:
        parts = nest(
            ddqn=self.ddqn.state(), dual=self.optimizer.state(), buffer=self.buffer.state()
        )
        return {**parts, "gamma": np.array(self.gamma), "updates": np.array(self.updates)}

    def restore(self, state: Arrays) -> None:
        self.ddqn.restore(part(state, "ddqn"))
        self.optimizer.restore(part(state, "dual"))
        self.buffer.restore(part(state, "buffer"))
        self.gamma, self.updates = float(state["gamma"]), int(state["updates"])


make_learner = HybridLearner


def make_policy(config: Config, weights: Arrays) -> Player:
    network = seeded(lambda: make_dual_network(config), np.uint64(0))
    import_weights(network, part(weights, "dual"))
    simulator = config.game.simulator(config.options)
    scale, gamma = float(weights["reward_scale"]), float(weights["gamma"])
    return SearchPlayer(network, simulator, config.learner, config.reward, scale, gamma)
