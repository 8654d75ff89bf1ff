"""Proximal policy optimization (Schulman et al., 2017), with masks for illegal actions.

From top to bottom: act, store, advantages, loss and step.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlgames.core.frames import FrameStack
from rlgames.core.learner import Learner, Task, Transition
from rlgames.core.player import Player, Turn, sample
from rlgames.core.randomness import derive, generator, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.meter import Meter
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import PpoSettings
from rlgames.nn.greedy import GreedyPlayer, on_best_device, tensors_for
from rlgames.nn.hardware import flushing_denormals, precision
from rlgames.nn.networks import ActorCritic
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import export_weights, import_weights, training_mode
from rlgames.nn.replay import require_memory

INPUTS = ("frames", "previous_actions", "masks")


class PpoPlayer(GreedyPlayer):
    """Takes the likeliest action."""

    def __init__(self, network: ActorCritic, history: int, reward_scale: float) -> None:
        super().__init__(network, history, "probability", lambda *x: network(*x).softmax(dim=1))
        self.predict, self.reward_scale = network.predict, reward_scale

    @torch.inference_mode()
    def state_values(self, turn: Turn) -> np.ndarray:
        values = self.predict(*tensors_for(self.network, turn[:3]))[1]
        return self.reward_scale * values.cpu().numpy()


class Ppo(Learner):
    Settings = PpoSettings
    settings: PpoSettings

    def __init__(self, task: Task, settings: PpoSettings) -> None:
        super().__init__(task, settings)
        self.history, space = settings.history, task.observation_space
        weights_key, self.shuffling_key, self.dropout_key = split(task.key, 3)
        body = task.network(weights_key, history=self.history, per_state=1, role="policy")
        self.network = on_best_device(ActorCritic(body), task, self.history, settings.batch_size)
        self.optimizer = Optimizer(self.network, settings.muon, settings.clip_gradient_norm)
        self.precision = partial(precision, self.optimizer.weights.device, settings.bfloat16)
        self.reward_scale = RewardScale(task.envs)
        self.meter = Meter("loss", "entropy", "value_loss", "approx_kl", "clip_fraction")

        # The rollout being collected: each array is (rollout_steps, envs, ...).
        numbers = ("log_probabilities", "values", "rewards", "discounts", "final_values")
        columns = {
            "frames": np.dtype((space.dtype, (self.history, *space.shape))),
            "previous_actions": np.dtype((np.int64, (self.history,))),
            "masks": np.dtype((np.bool_, (task.action_count,))),
            "actions": np.dtype(np.int64),
            "continues": np.dtype(np.bool_),  # whether the next row is of the same episode
            **dict.fromkeys(numbers, np.dtype(np.float32)),
        }
        shape = settings.rollout_steps, task.envs
        size = shape[0] * shape[1] * sum(column.itemsize for column in columns.values())
        require_memory(size, "the rollout", "rollout_steps")
        self.rollout = {name: np.zeros(shape, column) for name, column in columns.items()}
        self.filled = self.rollouts = 0

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, Arrays]:
        """Draw each action from the policy."""
        log_probabilities, values = self.predict(*turn[:3])
        actions = sample(np.exp(log_probabilities), turn.keys)
        extras = {name: getattr(turn, name).copy() for name in INPUTS}
        extras["log_probabilities"] = log_probabilities[np.arange(len(actions)), actions]
        return actions, {**extras, "values": values}

    @torch.inference_mode()
    def predict(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self.precision():
            logits, values = self.network.predict(*tensors_for(self.network, inputs))
        return logits.log_softmax(dim=1).cpu().numpy(), values.cpu().numpy()

    def observe(self, transition: Transition, extras: Arrays, clock: Clock) -> None:
        """Store the step. When the rollout is full, learn from it and begin the next."""
        rollout, row, events = self.rollout, self.filled, transition.events
        gamma, full = self.discount(clock), row + 1 == self.settings.rollout_steps
        if self.settings.scale_rewards:
            self.reward_scale.observe(transition, gamma)
        stored = {**extras, "actions": transition.actions, "rewards": transition.rewards}
        stored["discounts"] = gamma ** events["elapsed"] * (1 - events["terminated"])
        stored["continues"] = (events["terminated"] + events["truncated"] == 0) & (not full)
        for name, values in stored.items():
            rollout[name][row] = values

        # Where a time limit or the rollout's end cuts an episode, the critic values the rest.
        cut = ~stored["continues"] & (events["terminated"] == 0)
        rollout["final_values"][row] = extras["values"]  # also serves an episode that is abandoned
        if cut.any():
            stack = FrameStack(extras["frames"][cut], extras["previous_actions"][cut])
            stack.push(transition.actions[cut], transition.next_observations[cut])
            rollout["final_values"][row, cut] = self.predict(*stack, transition.next_masks[cut])[1]
        if row:
            rollout["continues"][row - 1] &= ~transition.first

        self.filled = 0 if full else row + 1
        if full:
            self.learn(clock)

    def advantages(self) -> np.ndarray:
        """Generalized advantage estimation (Schulman et al., 2016): (rollout_steps, envs)."""
        rollout = self.rollout
        values, continues, discounts = rollout["values"], rollout["continues"], rollout["discounts"]
        next_values = np.where(continues, np.roll(values, -1, axis=0), rollout["final_values"])
        advantages = rollout["rewards"] / self.reward_scale.value + discounts * next_values - values
        decays = self.settings.gae_lambda * discounts * continues
        for row in reversed(range(len(advantages) - 1)):
            advantages[row] += decays[row] * advantages[row + 1]
        return advantages

    def loss(self, batch: dict[str, Tensor], entropy_bonus: float) -> Tensor:
        """The loss, followed by the other statistics of the meter."""
        settings = self.settings
        logits, values = self.network.predict(*(batch[name] for name in INPUTS))
        log_probabilities = logits.log_softmax(dim=1)
        chosen = log_probabilities.take_along_dim(batch["actions"][:, None], dim=1)[:, 0]
        log_ratio = chosen - batch["log_probabilities"]
        ratio, advantages = log_ratio.exp(), batch["advantages"]
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = functional.mse_loss(values, batch["returns"])
        entropy = -(logits.softmax(dim=1) * log_probabilities).sum(dim=1).mean()
        loss = policy_loss + settings.value_weight * value_loss - entropy_bonus * entropy
        approx_kl, clip_fraction = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
        return torch.stack([loss, entropy, value_loss, approx_kl, clip_fraction])

    @flushing_denormals()
    def learn(self, clock: Clock) -> None:
        """A few passes over the rollout, each in shuffled minibatches."""
        settings, advantages = self.settings, self.advantages()
        columns = {name: self.rollout[name] for name in (*INPUTS, "actions", "log_probabilities")}
        columns["returns"] = advantages + self.rollout["values"]
        columns["advantages"] = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        samples = {name: array.reshape(-1, *array.shape[2:]) for name, array in columns.items()}
        self.rollouts += 1
        random, outcomes = generator(self.shuffling_key, self.rollouts), []
        with training_mode(self.network, derive(self.dropout_key, self.rollouts)):
            for _ in range(settings.epochs):
                order = random.permutation(advantages.size)
                for rows in np.array_split(order, max(1, len(order) // settings.batch_size)):
                    tensors = tensors_for(self.network, (each[rows] for each in samples.values()))
                    batch = dict(zip(samples, tensors, strict=True))
                    with self.precision():
                        outcome = self.loss(batch, settings.entropy_bonus.at(clock))
                    self.optimizer.descend(outcome[0], settings.learning_rate.at(clock))
                    outcomes.append(outcome.detach())
        self.meter.add(*torch.stack(outcomes).mean(dim=0).tolist())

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

    def state(self) -> Arrays:
        return {
            "counts": np.array([self.filled, self.rollouts]),
            "meter": self.meter.sums_and_count,
            **nest(
                optimizer=self.optimizer.state(),
                rollout={name: array[: self.filled] for name, array in self.rollout.items()},
                reward_scale=self.reward_scale.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.filled, self.rollouts = state["counts"].tolist()
        self.meter.sums_and_count[:] = state["meter"]
        self.optimizer.restore(part(state, "optimizer"))
        self.reward_scale.restore(part(state, "reward_scale"))
        for name, array in part(state, "rollout").items():
            self.rollout[name][: self.filled] = array
