"""Proximal policy optimization (Schulman et al., 2017), for every kind of action.

From top to bottom: act, store, advantages, loss and step.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Generic, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch import Tensor, nn
from torch.nn import functional

from rlgames.core.frames import Array, FrameStack, Inputs
from rlgames.core.learner import Learner, Task, Transition
from rlgames.core.player import Player, Turn
from rlgames.core.randomness import derive, generator, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.actor_critic import ActorCritic
from rlgames.learners.meter import Meter
from rlgames.learners.observation_statistics import ObservationStatistics
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import PpoSettings
from rlgames.nn.compiler import Compiled
from rlgames.nn.hardware import (
    flushing_denormals,
    on_best_device,
    precision,
    require_memory,
)
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, training_mode
from rlgames.nn.policy_heads import CategoricalHead


class RolloutBuffer(NamedTuple):
    """The steps since the last update. Each array's shape begins with (rollout_steps, envs)."""

    frames: np.ndarray  # as the network has prepared them
    previous_actions: np.ndarray
    masks: np.ndarray
    actions: np.ndarray  # as the policy drew them
    log_probabilities: np.ndarray  # of the actions, under the policy that chose them
    values: np.ndarray  # the critic's estimate before each step
    rewards: np.ndarray
    discounts: np.ndarray  # of what follows each step; 0 if the game ended
    continues: np.ndarray  # whether the next row belongs to the same episode
    final_values: np.ndarray  # the critic's estimate after the step, where it does not

    @classmethod
    def empty(cls, task: Task, settings: PpoSettings, network: ActorCritic) -> "RolloutBuffer":
        space, history = task.observation_space, settings.history
        (stack,) = network.body.prepare(np.zeros((1, history, *space.shape), space.dtype))
        types = dict.fromkeys(cls._fields, np.dtype(np.float32)) | {
            "frames": np.dtype((stack.dtype, stack.shape)),
            "previous_actions": np.dtype((np.int64, (history,))),
            "masks": np.dtype((np.bool_, (task.action_count,))),
            "actions": network.head.action_type,
            "continues": np.dtype(np.bool_),
        }
        shape = settings.rollout_steps, task.envs
        size = math.prod(shape) * sum(each.itemsize for each in types.values())
        require_memory(size, "the rollout", "rollout_steps")
        return cls(**{name: np.zeros(shape, each) for name, each in types.items()})


class Minibatch(NamedTuple, Generic[Array]):
    """Steps from a rollout. Each array has a row for each step."""

    inputs: Inputs[Array]
    actions: Array
    log_probabilities: Array  # of the actions, under the policy that chose them
    advantages: Array  # standardised over the whole rollout
    returns: Array  # the critic's targets


class Losses(NamedTuple):
    """The loss to minimise, and other means over the minibatch. All are columns of the log."""

    loss: Tensor
    entropy: Tensor
    value_loss: Tensor
    approx_kl: Tensor  # an estimate of how far the policy has moved from the one that played
    clip_fraction: Tensor  # the share of the steps whose probability ratio was clipped


class Ppo(Learner):
    """Plays a few steps of every game, improves its policy on those steps, and discards them.

    `loss` is pure: it reads only its arguments, which are a network, tensors and frozen settings.
    To change one part of the algorithm, override it in a subclass.
    """

    Settings = PpoSettings
    action_spaces = (Discrete, MultiDiscrete, Box)
    settings: PpoSettings

    def __init__(self, task: Task, settings: PpoSettings) -> None:
        super().__init__(task, settings)
        self.history = settings.history
        weights_key, self.shuffling_key, self.dropout_key = split(task.key, 3)
        network = ActorCritic(task, weights_key, self.history, settings.compiled)
        self.network = on_best_device(network, task, self.history, settings.batch_size)
        self.optimizer = Optimizer(self.network, settings.muon, settings.clip_gradient_norm)
        self.precision = partial(precision, self.optimizer.weights.device, settings.bfloat16)
        self.reward_scale, self.meter = RewardScale(task.envs), Meter(*Losses._fields)
        self.buffer = RolloutBuffer.empty(task, settings, network)
        self.filled = 0  # The buffer holds this many rows.
        self.rollouts = 0  # This many full buffers have been learned from.
        self.observation_statistics = ObservationStatistics(network)
        self.compiled_gradient = Compiled(
            self.gradient,
            self.network,
            settings.compiled,
            self.precision,
            threads=torch.get_num_threads(),
            title="The update",
        )

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, FrameStack]:
        """Draw each action from the policy, and store what is known before the step."""
        buffer, row, inputs = self.buffer, self.filled, self.network.prepared(turn.inputs)
        with self.precision():
            actions, log_probabilities, values = self.network.choose(inputs, turn.keys)
        buffer.frames[row], buffer.previous_actions[row] = inputs.frames, turn.previous_actions
        buffer.masks[row] = True if turn.masks is None else turn.masks
        buffer.actions[row], buffer.log_probabilities[row] = actions, log_probabilities
        buffer.values[row] = values
        stack = FrameStack(turn.frames.copy(), turn.previous_actions.copy())
        return self.network.head.played(actions), stack

    def observe(self, transition: Transition, extras: FrameStack, clock: Clock) -> None:
        """Store the step's outcome. When the buffer is full, learn from it and begin again."""
        buffer, row, events = self.buffer, self.filled, transition.events
        gamma, full = self.discount(clock), row + 1 == self.settings.rollout_steps
        if self.settings.scale_rewards:
            self.reward_scale.observe(transition, gamma)
        if self.settings.follow_observations:
            self.observation_statistics.observe(transition.observations)
        terminated, truncated = events["terminated"] > 0, events["truncated"] > 0
        buffer.rewards[row] = transition.rewards
        buffer.discounts[row] = np.where(terminated, 0, gamma ** events["elapsed"])
        buffer.continues[row] = False if full else ~(terminated | truncated)

        # An external game starts new episodes when a run resumes. The old ones then stop with no
        # final observation, so the value before their last step stands in for the one after it.
        buffer.final_values[row] = buffer.values[row]
        if row:
            buffer.continues[row - 1] &= ~transition.first

        # Where a time limit or the buffer's end cuts an episode short, the critic values the rest.
        cut = ~buffer.continues[row] & ~terminated
        if cut.any():
            stack = FrameStack(extras.frames[cut], extras.previous_actions[cut])
            stack.push(transition.actions[cut], transition.next_observations[cut])
            with self.precision():
                *_, buffer.final_values[row, cut] = self.network.choose(Inputs(*stack, None), None)

        self.filled = 0 if full else row + 1
        if full:
            self.learn(clock)
            # Within a rollout, new statistics would change the policy that is being measured.
            if self.observation_statistics.is_due:
                self.observation_statistics.apply()

    def advantages(self) -> np.ndarray:
        """Generalized advantage estimates (Schulman et al., 2016), as (rollout_steps, envs)."""
        buffer = self.buffer
        following = np.roll(buffer.values, -1, axis=0)
        next_values = np.where(buffer.continues, following, buffer.final_values)
        rewards = buffer.rewards / self.reward_scale.value
        advantages = rewards + buffer.discounts * next_values - buffer.values
        decays = np.where(buffer.continues, self.settings.gae_lambda * buffer.discounts, 0)
        for row in reversed(range(len(advantages) - 1)):
            advantages[row] += decays[row] * advantages[row + 1]
        return advantages

    @staticmethod
    def loss(
        network: ActorCritic, batch: Minibatch[Tensor], entropy_bonus: Tensor, settings: PpoSettings
    ) -> Losses:
        """The clipped objective, plus the critic's squared error, minus a bonus for entropy.

        `entropy_bonus` is a tensor because it follows a schedule, while `settings` never change.
        """
        policy, values = network.predict(*batch.inputs)
        log_ratio = policy.log_probability(batch.actions) - batch.log_probabilities
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
        value_loss = functional.mse_loss(values, batch.returns)
        entropy = policy.entropy().mean()
        return Losses(
            loss=policy_loss + settings.value_weight * value_loss - entropy_bonus * entropy,
            entropy=entropy,
            value_loss=value_loss,
            approx_kl=(ratio - 1 - log_ratio).mean(),
            clip_fraction=(ratio != clipped).float().mean(),
        )

    def minibatches(self) -> Iterator[Minibatch[np.ndarray]]:
        """Go through the buffer `epochs` times, in a new random order each time."""
        buffer, advantages = self.buffer, self.advantages()
        returns = advantages + buffer.values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        random = generator(self.shuffling_key, self.rollouts)
        count = max(1, advantages.size // self.settings.batch_size)
        inputs = [*map(_by_step, (buffer.frames, buffer.previous_actions, buffer.masks))]
        others = [*map(_by_step, (buffer.actions, buffer.log_probabilities, advantages, returns))]
        for _ in range(self.settings.epochs):
            for steps in np.array_split(random.permutation(advantages.size), count):
                chosen = self.network.prepared(Inputs(*(each.take(steps, 0) for each in inputs)))
                yield Minibatch(chosen, *(each[steps] for each in others))

    def gradient(self, batch: Minibatch[Tensor], entropy_bonus: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the minibatch's loss, and its `Losses` as one tensor."""
        with training_mode(self.network):
            losses = self.loss(self.network, batch, entropy_bonus, self.settings)
        return self.optimizer.gradient(losses.loss), torch.stack(losses)

    @flushing_denormals()
    def learn(self, clock: Clock) -> None:
        """Take a gradient step on each minibatch."""
        self.rollouts += 1
        learning_rate, logged = self.settings.learning_rate.at(clock), []
        entropy_bonus = np.array(self.settings.entropy_bonus.at(clock), np.float32)
        for number, batch in enumerate(self.minibatches()):
            key = derive(np.uint64(derive(self.dropout_key, self.rollouts)), number)
            gradient, losses = self.compiled_gradient(batch, entropy_bonus, key=key)
            self.optimizer.step(gradient, learning_rate)
            logged.append(losses)
        self.meter.add(*torch.stack(logged).mean(dim=0).tolist())

    # The rest is for the run: its log, its policy file and its checkpoint.

    def discount(self, clock: Clock) -> float:
        return self.settings.gamma.at(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        return self.meter.take()

    def policy(self) -> Player:
        return PpoPlayer(self.network, self.history, self.reward_scale.value)

    def weights(self) -> Arrays:
        scale = np.array(self.reward_scale.value)
        return {**nest(network=export_weights(self.network)), "reward_scale": scale}

    def adopt(self, weights: Arrays) -> None:
        import_weights(self.network, part(weights, "network"))
        if self.settings.scale_rewards:
            self.reward_scale.assume(float(weights["reward_scale"]))
        self.observation_statistics.assume()

    def state(self) -> Arrays:
        filled = {name: array[: self.filled] for name, array in self.buffer._asdict().items()}
        return {
            "counts": np.array([self.filled, self.rollouts]),
            "meter": self.meter.sums_and_count,
            **nest(
                optimizer=self.optimizer.state(),
                rollout=filled,
                reward_scale=self.reward_scale.state(),
                observations=self.observation_statistics.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.filled, self.rollouts = state["counts"].tolist()
        self.meter.sums_and_count[:] = state["meter"]
        self.optimizer.restore(part(state, "optimizer"))
        self.reward_scale.restore(part(state, "reward_scale"))
        if self.settings.follow_observations:
            self.observation_statistics.restore(part(state, "observations"))
        for name, array in part(state, "rollout").items():
            if name == "frames":  # Up to format 2, a checkpoint had them unprepared.
                array = self.network.body.prepare(_by_step(array))
                array = array.reshape(self.buffer.frames[: self.filled].shape)
            getattr(self.buffer, name)[: self.filled] = array


def _by_step(array: np.ndarray) -> np.ndarray:
    """Merge the first two axes, which are the rollout's steps and its games."""
    return array.reshape(-1, *array.shape[2:])


class PpoPlayer(Player):
    """Takes the policy's likeliest action."""

    value_name = "probability"

    def __init__(self, network: ActorCritic, history: int, reward_scale: float) -> None:
        self.network, self.history, self.reward_scale = network, history, reward_scale

    def act(self, turn: Turn) -> np.ndarray:
        actions, *_ = self.network.choose(turn.inputs, None)
        return self.network.head.played(actions)

    def sample(self, turn: Turn) -> np.ndarray:
        actions, *_ = self.network.choose(turn.inputs, turn.keys)
        return self.network.head.played(actions)

    def values(self, turn: Turn) -> np.ndarray | None:
        if not isinstance(self.network.head, CategoricalHead):
            return None
        probabilities, _ = self.network.evaluate(turn.inputs)
        return probabilities

    def state_values(self, turn: Turn) -> np.ndarray:
        *_, values = self.network.choose(turn.inputs, None)
        return self.reward_scale * values

    def preference_network(self) -> nn.Module:
        return self.network
