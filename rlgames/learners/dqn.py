"""Deep Q-learning (Mnih et al., 2015), with each part of Rainbow as a setting.

From top to bottom: the network, then act, store, sample, target, loss and step.
`Compiled` records `gradient` as it is written here, and runs that record in ONNX Runtime. Only the
smallest networks take a shortcut, in `by_hand/`, and only while this file's code is unchanged. So
an edit here always takes effect. `--set compiled=false` runs it line by line, as for a debugger.
"""

from collections.abc import Callable, Iterable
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
from rlgames.learners.background import BATCHES_AHEAD, Background
from rlgames.learners.by_hand.update import UpdateByHand, is_covered
from rlgames.learners.exploration import ExtendedExploration
from rlgames.learners.meter import Meter
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import DqnSettings, describe_switches
from rlgames.nn.compiler import Compiled, has_convolutions
from rlgames.nn.greedy import GreedyPlayer, Head
from rlgames.nn.hardware import on_best_device, precision
from rlgames.nn.networks import NoisyLinear
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import (
    export_weights,
    import_weights,
    network_state,
    restore_network,
    training_mode,
)
from rlgames.nn.prepared_replay import PreparedReplay
from rlgames.nn.replay import NO_LABELS, Batch, Replay, replay_capacity, split_rows
from rlgames.nn.target import Target


class QNetwork(Head):
    """The DQN's head on a game's network, which reads that network's outputs as Q-values."""

    def __init__(self, task: Task, settings: DqnSettings, extra_outputs: int = 0) -> None:
        quantiles = max(1, settings.quantiles)  # A single quantile is the plain Q-value.
        body = task.network(
            split(task.key, 1)[0],
            history=settings.history,
            per_action=quantiles + extra_outputs,
            per_state=quantiles if settings.dueling else 0,
            noisy=settings.noisy,
            batch_norm=settings.batch_norm,
        )
        super().__init__(body, settings.compiled)
        self.history = settings.history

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
    return quantiles.gather(1, actions[:, None, None].expand(-1, 1, quantiles.shape[2]))[:, 0]


class Losses(NamedTuple):
    losses: Tensor  # (batch,): each sample's loss, before its importance weight
    errors: Tensor  # (batch,): the TD errors, from which the samples' new priorities come


class Dqn(Learner):
    """Learns each action's value from replayed steps, and plays the action of the highest value.

    The updates that are due after a step run in the background while the next step is played. So
    the games are played by `actor`, a copy of the online network from before those updates.

    To change one part of the algorithm, override `td_target`, `loss` or `td_loss` in a subclass.
    """

    Settings = DqnSettings
    Network: type[QNetwork] = QNetwork
    settings: DqnSettings
    # A class says this for itself alone, since a subclass's `act` might read the online network.
    acts_during_updates = True

    def __init__(self, task: Task, settings: DqnSettings, label_type: np.dtype = NO_LABELS) -> None:
        super().__init__(task, settings)
        self.history = settings.history
        self.sampled = self.updates = 0  # These count the batches drawn, and those learned from.
        _, self.sampling_key, self.noise_key, _, exploring_key = split(task.key, 5)
        self.reward_limit = 1 if settings.clip_reward else np.inf
        network = self.Network(task, settings)
        self.replay = self.new_replay(network.body.prepare, label_type)
        self.online = on_best_device(network, task, self.history, settings.batch_size)
        self.target, self.actor = Target(self.online), Target(self.online)
        self.may_overlap = settings.compiled and vars(type(self)).get("acts_during_updates", False)
        # Convolutions take far longer than the games, so they are better off with every thread.
        self.background = Background(self.may_overlap and not has_convolutions(self.online))
        self.optimizer = Optimizer(
            self.online, settings.muon, settings.clip_gradient_norm, settings.clip_gradient_value
        )
        self.precision = partial(precision, self.target.weights.device, settings.bfloat16)
        self.reward_scale, self.meter = RewardScale(task.envs), Meter("loss")
        self.exploration = ExtendedExploration(exploring_key, task.envs, settings.roam_after)
        self.compiled_gradient = Compiled(
            self.gradient,
            self.online,
            settings.compiled,
            self.precision,
            self.background.threads,
            "The update",
        )
        self.by_hand = UpdateByHand(self) if is_covered(self) else None
        # These are the slots and TD errors of the latest updates, until replay is told of them.
        self.new_errors = np.zeros(0, np.int64), np.zeros(0, np.float32)

    def new_replay(
        self, prepare: Callable[[np.ndarray], np.ndarray], label_type: np.dtype
    ) -> Replay:
        """If the network reduces a stack to less than one frame, replay stores that instead."""
        task, settings, frame = self.task, self.settings, self.task.observation_space.low
        stack = np.zeros((1, self.history, *frame.shape), frame.dtype)
        is_reduced = prepare(stack).nbytes < frame.nbytes
        make = partial(PreparedReplay, prepare) if is_reduced else Replay
        return make(
            task,
            capacity=replay_capacity(task, settings.replay_size, settings.replay_gigabytes),
            history=self.history,
            n_step=settings.n_step,
            alpha=settings.alpha if settings.prioritized else 0.0,
            label_type=label_type,
            reward_limit=self.reward_limit,
        )

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, np.ndarray | None]:
        """Choose epsilon-greedy actions. A subclass may return labels to store beside them."""
        # Acting draws its noise from the even counters, and updates from the odd ones.
        self.draw_noise(2 * clock.steps, self.actor.network)
        with self.precision():
            greedy = self.actor.network.player().act(turn)
        masks = legal_actions(turn.masks, len(greedy), self.task.action_count)
        epsilon, keys = self.settings.epsilon.at(clock), turn.keys
        if self.exploration.is_active(clock.steps):
            epsilon, keys = 1.0, self.exploration.repeating_keys(clock.steps)
        return explore(greedy, masks, keys, epsilon, self.settings.explore_idle), None

    def observe(self, transition: Transition, extras: np.ndarray | None, clock: Clock) -> None:
        """Store the step. Then sample and learn, once for every `update_every` steps."""
        settings, gamma = self.settings, self.discount(clock)
        self.replay.add(transition, labels=extras)
        self.exploration.observe(transition)
        if settings.scale_rewards:
            self.reward_scale.observe(transition, gamma, self.reward_limit)
        due = (clock.steps - settings.warmup) // settings.update_every
        while self.sampled < due:
            draws = range(self.sampled + 1, min(self.sampled + BATCHES_AHEAD, due) + 1)
            self.sampled = draws[-1]
            samples = self.sample(self.replay, gamma, settings.beta.at(clock), draws)
            job: Callable[[], None] = partial(self.learn, samples, clock)
            if self.by_hand:
                job = self.by_hand.job(samples, draws, clock)

            # Up to here, the previous updates may still have been running.
            self.background.wait()
            slots, errors = self.new_errors
            self.actor.follow(self.optimizer.weights, 1.0, not self.is_self_contained)
            self.background.start(job, self.is_self_contained)
            self.replay.reprioritize(slots, errors)

    def sample(self, replay: Replay, gamma: float, beta: float, draws: range) -> Batch[np.ndarray]:
        """The batches with these numbers as one, with returns divided by the reward scale."""
        size = self.settings.batch_size
        samples = replay.sample(size, gamma, beta, self.sampling_key, draws)
        if self.settings.scale_rewards:
            samples.returns[:] /= self.reward_scale.value
        inputs, next_inputs = map(self.online.prepared, (samples.inputs, samples.next_inputs))
        return samples._replace(inputs=inputs, next_inputs=next_inputs)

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

    def gradient(self, batch: Batch[Tensor], bootstraps: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The gradient of the batch's loss, that loss, and each sample's TD error.

        At gamma = 0 nothing `bootstraps`, so the targets need no network.
        """
        if bootstraps:
            targets = self.td_target(self.online, self.target.network, batch, self.settings)
        else:
            targets = batch.returns[:, None]
        with training_mode(self.online):
            losses, errors = self.loss(self.online, batch, targets, self.settings)
        loss = (losses * batch.weights).mean()
        return self.optimizer.gradient(loss), loss, errors

    def learn(self, samples: Batch[np.ndarray], clock: Clock) -> None:
        """Take a gradient step on each batch of the samples, and move the target network."""
        settings, losses, all_errors = self.settings, [], []
        learning_rate, bootstraps = settings.learning_rate.at(clock), self.discount(clock) > 0
        for batch in split_rows(samples, len(samples.slots) // settings.batch_size):
            self.updates += 1
            self.draw_noise(2 * self.updates + 1, self.online, self.target.network)
            key = derive(self.noise_key, self.updates)
            gradient, loss, errors = self.compiled_gradient(batch, bootstraps, key=key)
            self.optimizer.step(gradient, learning_rate)
            if tau := self.tau(self.updates, clock):
                self.target.follow(self.optimizer.weights, tau, not self.is_self_contained)
            losses.append(loss)
            all_errors.append(errors)
        # Reading a result waits for a GPU, so that comes after all of the updates.
        self.record(samples.slots, map(float, losses), torch.cat(all_errors).cpu().numpy())

    def record(self, slots: np.ndarray, losses: Iterable[float], errors: np.ndarray) -> None:
        """Log the losses, and keep the errors from which the samples get their new priorities."""
        for loss in losses:
            self.meter.add(loss)
        self.new_errors = slots, errors

    @property
    def is_self_contained(self) -> bool:
        """Whether updates are known to change no buffer, and to share nothing with acting."""
        return self.may_overlap and (bool(self.by_hand) or self.compiled_gradient.is_pure)

    def tau(self, update: int, clock: Clock) -> float:
        """How far the target network moves toward the online network in this update.

        With hard copies, it is 1 at the first update from each multiple of `target_every` steps.
        """
        settings = self.settings
        if not settings.target_every:
            return settings.tau.at(clock)
        step = settings.warmup + update * settings.update_every
        return 1.0 if step % settings.target_every < settings.update_every else 0.0

    def draw_noise(self, counter: int | None, *networks: QNetwork) -> None:
        """Give the noisy layers the noise that follows from `counter`, or turn it off for None."""
        if not self.settings.noisy:
            return
        generator = None
        if counter is not None:
            generator = torch.Generator().manual_seed(int(derive(self.noise_key, counter)))
        for layer in nn.ModuleList(networks).modules():
            if isinstance(layer, NoisyLinear):
                layer.draw_noise(generator)

    # The rest is for the run: its log, its policy file and its checkpoint.

    def discount(self, clock: Clock) -> float:
        return self.settings.gamma.at(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        self.background.wait()
        return {**self.meter.take(), "epsilon": self.settings.epsilon.at(clock)}

    def describe(self) -> list[str]:
        parts = ("double", "dueling", "prioritized", "noisy", "quantiles")
        lines = [describe_switches(self.settings, *parts)]
        if self.by_hand:
            lines.append("The update runs in numba, as a copy of the one in dqn.py.")
        return lines

    @property
    def playing_network(self) -> QNetwork:
        """The network that is validated and saved."""
        self.background.wait()
        return self.target.network if self.settings.play_target else self.online

    def policy(self) -> Player:
        self.draw_noise(None, self.playing_network)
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
        self.background.wait()
        for network in (self.online, self.target.network, self.actor.network):
            import_weights(network, part(weights, "q"))
        if self.settings.scale_rewards:
            self.reward_scale.assume(float(weights["reward_scale"]))

    def state(self) -> Arrays:
        self.background.wait()
        return {
            "updates": np.array(self.updates),
            "new_error_slots": self.new_errors[0],
            "new_errors": self.new_errors[1],
            **network_state(self.actor.network, self.actor.weights, "actor"),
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
        self.background.wait()
        self.sampled = self.updates = int(state["updates"])
        self.new_errors = state["new_error_slots"], state["new_errors"]
        restore_network(self.actor.network, self.actor.weights, "actor", state)
        self.meter.sums_and_count[:] = state["losses"]
        restore_network(self.target.network, self.target.weights, "target", state)
        self.optimizer.restore(part(state, "online"))
        self.replay.restore(part(state, "replay"))
        self.reward_scale.restore(part(state, "reward_scale"))
        self.exploration.restore(part(state, "roaming"))
