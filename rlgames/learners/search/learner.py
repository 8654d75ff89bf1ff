"""The hybrid: search feeds the DDQN its games, and the DDQN anchors search's value network."""

from typing import Any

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
from rlgames.learners.dqn import Dqn
from rlgames.learners.search.player import SearchPlayer
from rlgames.learners.settings import HybridSettings
from rlgames.nn.greedy import tensors_for
from rlgames.nn.hardware import flushing_denormals
from rlgames.nn.networks import ActorCritic
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, training_mode
from rlgames.nn.replay import Batch, Replay

SEARCH_DRAW = 4  # of a turn's key; exploration uses the first three


def _dual_network(task: Task) -> ActorCritic:
    return ActorCritic(task.network(split(task.key, 4)[-1], per_state=1, role="policy")).eval()


class Hybrid(Learner):
    Settings = HybridSettings
    requires = (Requirement("a model to search", lambda model: isinstance(model, Searchable)),)
    settings: HybridSettings

    def __init__(self, task: Task, settings: HybridSettings) -> None:
        super().__init__(task, settings)
        if task.reward.code:
            raise UserError("search saves its reward with the policy, so code terms need agent dqn")
        self.ddqn = Dqn(task, settings)
        self.network = _dual_network(task).to(self.ddqn.target.weights.device)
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

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Any]:
        settings, actions, policies = self.settings, self.ddqn.act(turn, clock)[0], None
        chosen = uniform_each(turn.keys, SEARCH_DRAW) < settings.search_share.at(clock)
        searched = np.flatnonzero(chosen & (turn.masks.sum(axis=1) > 1))
        if len(searched):
            effort = settings.training_simulations, settings.temperature.at(clock)
            with self.ddqn.precision():
                actions[searched], policies = self.policy().search(turn.select(searched), *effort)
        return actions, (searched, policies)

    def observe(self, transition: Transition, extras: Any, clock: Clock) -> None:
        settings, (searched, policies) = self.settings, extras
        self.gamma = self.discount(clock)
        self.ddqn.observe(transition, None, clock)
        if len(searched):
            moves = Transition(*(array[searched] for array in transition))
            self.buffer.add(moves._replace(first=moves.first | True), policies, searched)
        losses = []
        while self.updates < (clock.steps - settings.warmup) // settings.search_update_every:
            self.updates += 1
            if self.buffer.written.any():
                losses.append(self.learn(settings.learning_rate.at(clock)))
        for loss in losses:
            require_finite("the policy network's loss", loss.item())

    @flushing_denormals()
    def learn(self, learning_rate: float) -> Tensor:
        """Cross-entropy to search's policy, plus a Huber loss to the DDQN's value."""
        sampled = self.ddqn.sample(self.buffer, self.gamma, 0.0, self.updates)
        batch: Any = Batch._make(tensors_for(self.network, sampled))
        key = derive(self.dropout_key, self.updates)
        with self.ddqn.precision(), training_mode(self.network, key):
            logits, values = self.network.predict(batch.frames, batch.previous_actions, batch.masks)
            policies, anchors = self.targets(batch, logits)
        value_loss = self.settings.value_weight * functional.huber_loss(values, anchors)
        loss = functional.cross_entropy(logits, policies) + value_loss
        self.optimizer.descend(loss, learning_rate)
        return loss.detach()

    @torch.no_grad()
    def targets(self, batch: Any, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The targets of the policy head and of the value head."""
        q_values = self.ddqn.target.network(batch.frames, batch.previous_actions, batch.masks)
        best = q_values.masked_fill(~batch.masks, -torch.inf).argmax(dim=1)
        advice = functional.one_hot(best, logits.shape[1]).float()
        policies = batch.labels.float().lerp(advice, self.settings.ddqn_advice)
        if self.settings.anchor == "td-target":
            return policies, self.ddqn.td_target(batch).mean(dim=1)
        # The TD target's maximum runs high, and then search never trades it for a game's end.
        return policies, (logits.softmax(dim=1) * q_values).sum(dim=1)

    def discount(self, clock: Clock) -> float:
        return self.ddqn.discount(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        """The DDQN's, so that runs with and without search compare."""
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
        network = _dual_network(task)
        import_weights(network.body, part(weights, "dual"))
        scale, gamma = float(weights["reward_scale"]), float(weights["gamma"])
        return SearchPlayer(network, task.model, settings, task.reward, scale, gamma)

    def weights(self) -> Arrays:
        dual = nest(dual=export_weights(self.network.body))
        return {**self.ddqn.weights(), **dual, "gamma": np.array(self.gamma)}

    def adopt(self, weights: Arrays) -> None:
        self.ddqn.adopt(weights)
        import_weights(self.network.body, part(weights, "dual"))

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
