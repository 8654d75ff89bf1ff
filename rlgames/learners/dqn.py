"""Deep Q-learning (Mnih et al., 2015), with each part of Rainbow as a setting.

From top to bottom: the network, then act, store, sample, target, loss and step.
For small dense networks on a CPU, a numba copy in `compiled/update.py` replaces `learn`. It is
used only while this file's code is unchanged, so an edit here always takes effect.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlgames.core.learner import Learner, Task, Transition
from rlgames.core.player import Player, Turn, explore, legal_actions
from rlgames.core.randomness import derive, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.compiled.check import compiled_update
from rlgames.learners.exploration import ExtendedExploration
from rlgames.learners.meter import Meter
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import DqnSettings, describe_switches
from rlgames.nn.greedy import GreedyPlayer
from rlgames.nn.hardware import flushing_denormals, on_best_device, precision, tensors_for
from rlgames.nn.networks import NoisyLinear
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import (
    export_weights,
    import_weights,
    network_state,
    restore_network,
    training_mode,
)
from rlgames.nn.replay import NO_LABELS, Batch, Replay
from rlgames.nn.target import Target


class QNetwork(nn.Module):
    """The DQN's head on a game's network, which reads that network's outputs as Q-values."""

    def __init__(self, task: Task, settings: DqnSettings, extra_outputs: int = 0) -> None:
        super().__init__()
        quantiles = max(1, settings.quantiles)  # A single quantile is the plain Q-value.
        self.body = task.network(
            split(task.key, 1)[0],
            history=settings.history,
            per_action=quantiles + extra_outputs,
            per_state=quantiles if settings.dueling else 0,
            noisy=settings.noisy,
            batch_norm=settings.batch_norm,
        )
        self.history = settings.history
        self.eval()

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The Q-values, with the shape (batch, actions)."""
        return self.quantiles(frames, previous_actions, masks).mean(dim=2)

    def quantiles(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The quantiles of each action's return, with the shape (batch, actions, quantiles)."""
        per_action, value = self.body(frames, previous_actions)
        return dueling(per_action, value, masks)

    def player(self, reward_scale: float = 1.0) -> Player:
        """The greedy player, who shows its Q-values in the reward's own units."""
        return GreedyPlayer(
            self, self.history, "Q-value", lambda *inputs: self(*inputs) * reward_scale
        )


def dueling(advantages: Tensor, value: Tensor | None, masks: Tensor | None) -> Tensor:
    """Q = V + A - mean(A). Illegal actions are never trained, so they stay out of the mean."""
    if value is None:
        return advantages
    if masks is None:
        mean = advantages.mean(dim=1)
    else:
        shares = masks / masks.sum(dim=1, keepdim=True).clamp(min=1)
        mean = (advantages * shares[..., None]).sum(dim=1)
    return advantages + (value - mean)[:, None]


def best_actions(values: Tensor, masks: Tensor | None) -> Tensor:
    """The legal action with the highest value in each row of (batch, actions)."""
    if masks is not None:
        values = values.masked_fill(~masks, -torch.inf)
    return values.argmax(dim=1)


def at_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """Pick each row's action, from (batch, actions, quantiles) to (batch, quantiles)."""
    return quantiles.take_along_dim(actions[:, None, None], dim=1)[:, 0]


class Losses(NamedTuple):
    losses: Tensor  # (batch,): each sample's loss, before its importance weight
    errors: Tensor  # (batch,): the TD errors, from which the samples' new priorities come


class Dqn(Learner):
    """Learns each action's value from replayed steps, and plays the action of the highest value.

    `td_target`, `loss` and `td_loss` are pure: they read only their arguments, which are networks,
    tensors and frozen settings. To change one part of the algorithm, override it in a subclass.
    """

    Settings = DqnSettings
    Network: type[QNetwork] = QNetwork
    settings: DqnSettings

    def __init__(self, task: Task, settings: DqnSettings, label_type: np.dtype = NO_LABELS) -> None:
        super().__init__(task, settings)
        self.history, self.updates = settings.history, 0
        _, self.sampling_key, self.noise_key, _, exploring_key = split(task.key, 5)
        self.reward_limit = 1 if settings.clip_reward else np.inf
        capacity = settings.replay_size
        if settings.replay_gigabytes:
            frame_bytes = task.observation_space.low.nbytes
            capacity = min(capacity, int(1e9 * settings.replay_gigabytes / frame_bytes))
        alpha = settings.alpha if settings.prioritized else 0.0
        self.replay = Replay(
            task, capacity, self.history, settings.n_step, alpha, label_type, self.reward_limit
        )
        network = self.Network(task, settings)
        self.online = on_best_device(network, task, self.history, settings.batch_size)
        self.target = Target(self.online)
        self.optimizer = Optimizer(
            self.online, settings.muon, settings.clip_gradient_norm, settings.clip_gradient_value
        )
        self.precision = partial(precision, self.target.weights.device, settings.bfloat16)
        self.reward_scale, self.meter = RewardScale(task.envs), Meter("loss")
        self.exploration = ExtendedExploration(exploring_key, task.envs, settings.roam_after)
        # `compiled` is a faster copy of `learn` and of greedy play, or None if torch must do both.
        self.compiled, self.update_description = compiled_update(self)

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, np.ndarray | None]:
        """Choose epsilon-greedy actions. A subclass may return labels to store beside them."""
        if turn.masks is None:
            turn = turn._replace(masks=legal_actions(None, len(turn.keys), self.task.action_count))
        self.draw_noise(2 * clock.steps)  # Acting uses the even counters, and updates the odd ones.
        with self.precision():
            greedy = (self.compiled or self.online.player()).act(turn)
        epsilon, keys = self.settings.epsilon.at(clock), turn.keys
        if self.exploration.is_active(clock.steps):
            epsilon, keys = 1.0, self.exploration.repeating_keys(clock.steps)
        return explore(greedy, turn.masks, keys, epsilon, self.settings.explore_idle), None

    @flushing_denormals()
    def observe(self, transition: Transition, extras: np.ndarray | None, clock: Clock) -> None:
        """Store the step. Then sample and learn, once for every `update_every` steps."""
        settings, gamma = self.settings, self.discount(clock)
        self.replay.add(transition, labels=extras)
        self.exploration.observe(transition)
        if settings.scale_rewards:
            self.reward_scale.observe(transition, gamma, self.reward_limit)
        beta, learning_rate = settings.beta.at(clock), settings.learning_rate.at(clock)
        unrecorded = []
        while self.updates < (clock.steps - settings.warmup) // settings.update_every:
            self.updates += 1
            self.draw_noise(2 * self.updates + 1)
            batch = self.sample(self.replay, gamma, beta, self.updates)
            loss, errors = (self.compiled or self).learn(batch, learning_rate, self.tau(clock))
            if self.target.weights.is_cpu:
                self.record(batch.slots, loss, errors)
            else:  # Reading a result would wait for the GPU, so it first gets all of the updates.
                unrecorded.append((batch.slots, loss, errors))
        for slots, loss, errors in unrecorded:
            self.record(slots, loss, errors)

    def sample(self, replay: Replay, gamma: float, beta: float, draw: int) -> Batch[np.ndarray]:
        """Draw batch number `draw`, with its n-step returns divided by the reward scale."""
        batch = replay.sample(self.settings.batch_size, gamma, beta, self.sampling_key, draw)
        if self.settings.scale_rewards:
            batch.returns[:] /= self.reward_scale.value
        return batch

    @staticmethod
    @torch.no_grad()
    def td_target(
        online: QNetwork, target: QNetwork, batch: Batch[Tensor], settings: DqnSettings
    ) -> Tensor:
        """The return plus the discounted value of the best next action, as (batch, quantiles)."""
        quantiles = target.quantiles(*batch.next_inputs)
        values = online(*batch.next_inputs) if settings.double else quantiles.mean(dim=2)
        best = best_actions(values, batch.next_inputs.masks)
        return batch.returns[:, None] + batch.discounts[:, None] * at_actions(quantiles, best)

    @classmethod
    def loss(
        cls, online: QNetwork, batch: Batch[Tensor], targets: Tensor, settings: DqnSettings
    ) -> Losses:
        """Compare the values of the actions that were taken with their TD targets."""
        predicted = at_actions(online.quantiles(*batch.inputs), batch.actions)
        return Losses(cls.td_loss(predicted, targets, settings), (targets - predicted).mean(dim=1))

    @staticmethod
    def td_loss(predicted: Tensor, targets: Tensor, settings: DqnSettings) -> Tensor:
        """The loss of each sample, from predictions and targets of the shape (batch, quantiles)."""
        count = predicted.shape[1]
        if count == 1:
            distance = functional.huber_loss if settings.clip_error else functional.mse_loss
            return distance(predicted, targets, reduction="none")[:, 0]
        # Quantile regression (Dabney et al., 2018) compares each prediction with each target.
        predicted, targets = torch.broadcast_tensors(predicted[:, :, None], targets[:, None, :])
        levels = (torch.arange(count, device=predicted.device)[:, None] + 0.5) / count
        weights = torch.where(targets < predicted, 1 - levels, levels)
        distances = functional.huber_loss(predicted, targets, reduction="none")
        return (weights * distances).mean(dim=(1, 2))

    def learn(
        self, arrays: Batch[np.ndarray], learning_rate: float, tau: float
    ) -> tuple[Tensor, Tensor]:
        """Take one gradient step, and move the target network. Return the loss and TD errors."""
        batch: Batch[Tensor] = tensors_for(self.online, arrays)
        with self.precision():
            if arrays.discounts.any():
                targets = self.td_target(self.online, self.target.network, batch, self.settings)
            else:  # Nothing is bootstrapped, as at gamma = 0, so the networks need not run.
                targets = batch.returns[:, None]
            with training_mode(self.online, derive(self.noise_key, self.updates)):
                losses, errors = self.loss(self.online, batch, targets, self.settings)
        loss = (losses * batch.weights).mean()

        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step(learning_rate)
        if tau:
            self.target.follow(self.optimizer.weights, tau)
        return loss.detach(), errors.detach()

    def tau(self, clock: Clock) -> float:
        """How far the target network moves toward the online network in this update.

        With hard copies, it is 1 at the first update from each multiple of `target_every` steps.
        """
        settings = self.settings
        if not settings.target_every:
            return settings.tau.at(clock)
        step = settings.warmup + self.updates * settings.update_every
        return 1.0 if step % settings.target_every < settings.update_every else 0.0

    def record(self, slots: np.ndarray, loss: Tensor | float, errors: Tensor | np.ndarray) -> None:
        """Log an update's loss, and give its samples their new priorities."""
        self.meter.add(float(loss))
        if not isinstance(errors, np.ndarray):
            errors = errors.cpu().numpy()
        self.replay.reprioritize(slots, errors)

    def draw_noise(self, counter: int | None) -> None:
        """Give the noisy layers the noise that follows from `counter`, or turn it off for None."""
        if not self.settings.noisy:
            return
        generator = None
        if counter is not None:
            generator = torch.Generator().manual_seed(int(derive(self.noise_key, counter)))
        for layer in (*self.online.modules(), *self.target.network.modules()):
            if isinstance(layer, NoisyLinear):
                layer.draw_noise(generator)

    # The rest is for the run: its log, its policy file and its checkpoint.

    def discount(self, clock: Clock) -> float:
        return self.settings.gamma.at(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        return {**self.meter.take(), "epsilon": self.settings.epsilon.at(clock)}

    def describe(self) -> list[str]:
        parts = ("double", "dueling", "prioritized", "noisy", "quantiles")
        return [describe_switches(self.settings, *parts), self.update_description]

    @property
    def playing_network(self) -> QNetwork:
        """The network that is validated and saved."""
        return self.target.network if self.settings.play_target else self.online

    def policy(self) -> Player:
        self.draw_noise(None)
        return self.playing_network.player(self.reward_scale.value)

    @classmethod
    def load_policy(cls, task: Task, settings: DqnSettings, weights: Arrays) -> Player:
        network = cls.Network(task, settings)
        import_weights(network, part(weights, "q"))
        return network.player(float(weights["reward_scale"]))

    def weights(self) -> Arrays:
        scale = np.array(self.reward_scale.value)
        return {**nest(q=export_weights(self.playing_network)), "reward_scale": scale}

    def adopt(self, weights: Arrays) -> None:
        for network in (self.online, self.target.network):
            import_weights(network, part(weights, "q"))
        if self.settings.scale_rewards:
            self.reward_scale.assume(float(weights["reward_scale"]))

    def state(self) -> Arrays:
        return {
            "updates": np.array(self.updates),
            "losses": self.meter.sums_and_count,
            **network_state(self.target.network, self.target.weights, "target"),
            **nest(
                online=self.optimizer.state(),
                replay=self.replay.state(),
                reward_scale=self.reward_scale.state(),
                roaming=self.exploration.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.updates = int(state["updates"])
        self.meter.sums_and_count[:] = state["losses"]
        restore_network(self.target.network, self.target.weights, "target", state)
        self.optimizer.restore(part(state, "online"))
        self.replay.restore(part(state, "replay"))
        self.reward_scale.restore(part(state, "reward_scale"))
        self.exploration.restore(part(state, "roaming"))
