"""Deep Q-learning (Mnih et al., 2015), with each part of Rainbow as a setting.

From top to bottom: the network, then act, store, sample, target, loss and step.
An edit here always takes effect: the compiled copy is used only while this code is unchanged.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlgames.core.learner import Learner, Task, Transition
from rlgames.core.player import Player, Turn, explore
from rlgames.core.randomness import derive, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.compiled.check import accelerate
from rlgames.learners.meter import Meter
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.roaming import Roaming
from rlgames.learners.settings import DqnSettings, switches
from rlgames.nn.greedy import GreedyPlayer, on_best_device, tensors_for
from rlgames.nn.hardware import flushing_denormals, precision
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
    """The game's network, read as Q-values. Its inputs are frames, previous actions and masks."""

    def __init__(self, task: Task, settings: DqnSettings, extra_outputs: int = 0) -> None:
        super().__init__()
        self.count = max(1, settings.quantiles)  # a single quantile is the plain Q-value
        self.body = task.network(
            split(task.key, 1)[0],
            history=settings.history,
            per_action=self.count + extra_outputs,
            per_state=self.count * settings.dueling,
            noisy=settings.noisy,
            batch_norm=settings.batch_norm,
        )
        self.history = settings.history
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        """(batch, actions)"""
        return self.quantiles(*inputs).mean(dim=2)

    def quantiles(self, frames: Tensor, previous_actions: Tensor, masks: Tensor) -> Tensor:
        """(batch, actions, quantiles)"""
        per_action, value = self.body(frames, previous_actions)
        return dueling(per_action, value, masks)

    def player(self, scale: float = 1.0) -> Player:
        return GreedyPlayer(self, self.history, "Q-value", lambda *inputs: self(*inputs) * scale)


def dueling(advantages: Tensor, value: Tensor | None, masks: Tensor) -> Tensor:
    """Q = V + A - mean(A). Illegal actions are never trained, so they stay out of the mean."""
    if value is None:
        return advantages
    shares = masks / masks.sum(dim=1, keepdim=True).clamp(min=1)
    return advantages + (value - (advantages * shares[..., None]).sum(dim=1))[:, None]


def at_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """(batch, actions, quantiles) to (batch, quantiles)."""
    return quantiles.take_along_dim(actions[:, None, None], dim=1)[:, 0]


class Dqn(Learner):
    Settings = DqnSettings
    Network: type[QNetwork] = QNetwork
    settings: DqnSettings

    def __init__(self, task: Task, settings: DqnSettings, label_type: np.dtype = NO_LABELS) -> None:
        super().__init__(task, settings)
        self.history, self.updates = settings.history, 0
        _, self.sampling_key, self.noise_key = split(task.key, 3)
        self.reward_limit = 1 if settings.clip_reward else np.inf
        alpha = settings.alpha if settings.prioritized else 0.0
        fitting = 1e9 * settings.replay_gigabytes / task.observation_space.low.nbytes
        sizes = int(min(settings.replay_size, fitting or np.inf)), self.history, settings.n_step
        self.replay = Replay(task, *sizes, alpha, label_type, self.reward_limit)
        network = self.Network(task, settings)
        self.online = on_best_device(network, task, self.history, settings.batch_size)
        self.target = Target(self.online)
        self.optimizer = Optimizer(
            self.online, settings.muon, settings.clip_gradient_norm, settings.clip_gradient_value
        )
        self.precision = partial(precision, self.target.weights.device, settings.bfloat16)
        self.reward_scale, self.meter = RewardScale(task.envs), Meter("loss")
        self.roaming = Roaming(split(task.key, 5)[-1], task.envs, settings.roam_after)
        self.compiled, self.update_in_use = accelerate(self)

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Any]:
        """Epsilon-greedy."""
        self.draw_noise(2 * clock.steps)
        with self.precision():
            greedy = (self.compiled or self.online.player()).act(turn)
        epsilon, keys = self.settings.epsilon.at(clock), turn.keys
        if self.roaming.is_due(clock.steps):
            epsilon, keys = 1.0, self.roaming.held_keys(clock.steps)
        return explore(greedy, turn.masks, keys, epsilon, self.settings.explore_idle), None

    @flushing_denormals()
    def observe(self, transition: Transition, extras: Any, clock: Clock) -> None:
        """Store the step. Then sample and learn, once for every `update_every` steps."""
        settings, gamma = self.settings, self.discount(clock)
        self.replay.add(transition, labels=extras)
        self.roaming.observe(transition)
        if settings.scale_rewards:
            self.reward_scale.observe(transition, gamma, self.reward_limit)
        outcomes, beta, rate = [], settings.beta.at(clock), settings.learning_rate.at(clock)
        while self.updates < (clock.steps - settings.warmup) // settings.update_every:
            self.updates += 1
            self.draw_noise(2 * self.updates + 1)
            batch = self.sample(self.replay, gamma, beta, self.updates)
            loss, errors = (self.compiled or self).learn(batch, rate, self.tau(clock))
            outcomes.append((batch.slots, loss, errors))
            if self.target.weights.is_cpu:  # a GPU first gets all of this step's updates
                self.record(*outcomes.pop())
        for outcome in outcomes:
            self.record(*outcome)

    def sample(self, replay: Replay, gamma: float, beta: float, draw: int) -> Batch:
        """A batch whose n-step returns are in the network's units."""
        batch = replay.sample(self.settings.batch_size, gamma, beta, self.sampling_key, draw)
        if self.settings.scale_rewards:
            batch.returns[:] /= self.reward_scale.value
        return batch

    @torch.no_grad()
    def td_target(self, batch: Any) -> Tensor:
        """The return, plus the discounted value of the best legal action: (batch, quantiles)."""
        following = batch.next_frames, batch.next_previous_actions, batch.next_masks
        values = self.target.network.quantiles(*following)
        preferences = self.online(*following) if self.settings.double else values.mean(dim=2)
        best = preferences.masked_fill(~batch.next_masks, -torch.inf).argmax(dim=1)
        return batch.returns[:, None] + batch.discounts[:, None] * at_actions(values, best)

    def loss(self, batch: Any, target: Tensor) -> tuple[Tensor, Tensor]:
        """Each sample's loss, and the TD error from which its priority comes."""
        quantiles = self.online.quantiles(batch.frames, batch.previous_actions, batch.masks)
        predicted = at_actions(quantiles, batch.actions)
        return self.td_loss(predicted, target), (target - predicted).mean(dim=1)

    def td_loss(self, predicted: Tensor, target: Tensor) -> Tensor:
        """From two (batch, quantiles) to (batch,)."""
        count = predicted.shape[1]
        if count == 1:
            distance = functional.huber_loss if self.settings.clip_error else functional.mse_loss
            return distance(predicted, target, reduction="none")[:, 0]
        # Quantile regression (Dabney et al., 2018): each predicted quantile meets each target one.
        predicted, target = torch.broadcast_tensors(predicted[:, :, None], target[:, None, :])
        levels = (torch.arange(count, device=predicted.device)[:, None] + 0.5) / count
        tilt = torch.where(target < predicted, 1 - levels, levels)
        return (tilt * functional.huber_loss(predicted, target, reduction="none")).mean(dim=(1, 2))

    def learn(self, arrays: Batch, learning_rate: float, tau: float) -> tuple[Any, Any]:
        """One gradient step; then the target network moves by `tau`. Gives the loss and errors."""
        batch: Any = Batch._make(tensors_for(self.online, arrays))
        with self.precision():
            target = self.td_target(batch) if arrays.discounts.any() else batch.returns[:, None]
            with training_mode(self.online, derive(self.noise_key, self.updates)):
                losses, errors = self.loss(batch, target)
        loss = (losses * batch.weights).mean()
        self.optimizer.descend(loss, learning_rate)
        if tau:
            self.target.follow(self.optimizer.weights, tau)
        return loss.detach(), errors.detach()

    def tau(self, clock: Clock) -> float:
        """For hard copies: 1 at the first update from each multiple of `target_every`, else 0."""
        settings = self.settings
        if not settings.target_every:
            return settings.tau.at(clock)
        step = settings.warmup + self.updates * settings.update_every
        return float(step % settings.target_every < settings.update_every)

    def record(self, slots: np.ndarray, loss: Any, errors: Any) -> None:
        self.meter.add(float(loss))
        self.replay.reprioritize(slots, errors.cpu().numpy() if torch.is_tensor(errors) else errors)

    def draw_noise(self, counter: int | None) -> None:
        """Fresh noise for the noisy layers, or none."""
        if self.settings.noisy:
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
        return [switches(self.settings, *parts), self.update_in_use]

    @property
    def playing(self) -> QNetwork:
        return self.target.network if self.settings.play_target else self.online

    def policy(self) -> Player:
        self.draw_noise(None)
        return self.playing.player(self.reward_scale.value)

    @classmethod
    def load_policy(cls, task: Task, settings: DqnSettings, weights: Arrays) -> Player:
        network = cls.Network(task, settings)
        import_weights(network, part(weights, "q"))
        return network.player(float(weights["reward_scale"]))

    def weights(self) -> Arrays:
        scale = np.array(self.reward_scale.value)
        return {**nest(q=export_weights(self.playing)), "reward_scale": scale}

    def adopt(self, weights: Arrays) -> None:
        for network in (self.online, self.target.network):
            import_weights(network, part(weights, "q"))
        if self.settings.scale_rewards:
            self.reward_scale.assume(float(weights["reward_scale"]))

    def state(self) -> Arrays:
        return {
            "updates": np.array(self.updates),
            **network_state(self.target.network, self.target.weights, "target"),
            "losses": self.meter.sums_and_count,
            **nest(
                online=self.optimizer.state(),
                replay=self.replay.state(),
                reward_scale=self.reward_scale.state(),
                roaming=self.roaming.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.updates = int(state["updates"])
        restore_network(self.target.network, self.target.weights, "target", state)
        self.meter.sums_and_count[:] = state["losses"]
        self.optimizer.restore(part(state, "online"))
        self.replay.restore(part(state, "replay"))
        self.reward_scale.restore(part(state, "reward_scale"))
        self.roaming.restore(part(state, "roaming"))
