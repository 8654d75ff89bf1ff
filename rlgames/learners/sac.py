"""Soft actor-critic (Haarnoja et al., 2018), for continuous actions.

From top to bottom: the networks, then act, store, sample, target, the two losses and the step.
In this file, each entry of an action lies between -1 and 1. `within_bounds` gives the game's units.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Generic, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from rlgames.core.actions import within_bounds
from rlgames.core.frames import Array, Inputs
from rlgames.core.learner import Learner, Task, Transition
from rlgames.core.player import Player, Turn
from rlgames.core.randomness import derive, generator, normal_rows, split
from rlgames.core.schedule import Clock
from rlgames.core.storage import Arrays, nest, part
from rlgames.learners.background import BATCHES_AHEAD, Background
from rlgames.learners.exploration import ActionNoise
from rlgames.learners.meter import Meter
from rlgames.learners.observation_statistics import ObservationStatistics
from rlgames.learners.reward_scale import RewardScale
from rlgames.learners.settings import SacSettings
from rlgames.nn.compiler import Compiled, Forward
from rlgames.nn.distributions import Gaussian
from rlgames.nn.hardware import on_best_device, tensors_for
from rlgames.nn.optimizer import Optimizer
from rlgames.nn.parameters import (
    export_weights,
    import_weights,
    network_state,
    restore_network,
    seeded,
    training_mode,
)
from rlgames.nn.replay import Replay, replay_capacity, split_rows
from rlgames.nn.target import Target

LOWEST_LOG_SPREAD, HIGHEST_LOG_SPREAD = -5.0, 1.0
LARGEST_VALUE = 20  # The reward is scaled so that no discounted sum of it so far exceeds this.


def compress(values: Tensor) -> Tensor:
    """The scale on which the critics learn: linear for gains, and about the square root for losses.

    Otherwise one large cost for a fall drowns the small pay for each step, and a robot learns only
    to stand still. Pohlen et al. (2018) compress gains too, but that makes a robot timid.
    """
    return values / ((1 - values.clamp(max=0)).sqrt() + 1)


def expand(compressed: Tensor) -> Tensor:
    """The inverse of `compress`."""
    return compressed * (2 - compressed.clamp(max=0))


def dense_layers(widths: Sequence[int], outputs: int, normalized: bool) -> nn.Sequential:
    """Hidden layers, where the first width is that of the input, and then an output layer."""
    layers = nn.Sequential()
    for inputs, units in pairwise(widths):
        layers.append(nn.Linear(inputs, units))
        if normalized:
            layers.append(nn.LayerNorm(units, elementwise_affine=False))
        layers.append(nn.ReLU())
    return layers.append(nn.Linear(widths[-1], outputs))


class Actor(nn.Module):
    """The policy: a Gaussian whose samples tanh squashes to between -1 and 1."""

    def __init__(self, task: Task, settings: SacSettings, key: np.uint64) -> None:
        super().__init__()
        body_key, layers_key = split(key, 2)
        self.body = task.network(body_key, history=settings.history, per_action=0, role="policy")
        widths = [self.body.feature_size, *settings.hidden]
        with seeded(layers_key):
            self.layers = dense_layers(widths, 2 * task.action_count, normalized=False)
        self.log_entropy_weight = nn.Parameter(torch.tensor([math.log(settings.entropy_weight)]))
        self.compiled_choose = Forward(self.choose, self, settings.compiled)
        self.eval()

    def gaussian(self, frames: Tensor, previous_actions: Tensor) -> Gaussian:
        outputs = self.layers(self.body.features(frames, previous_actions))
        means, log_spreads = outputs.chunk(2, dim=1)
        span = HIGHEST_LOG_SPREAD - LOWEST_LOG_SPREAD
        # With this shift, an untrained policy has a spread of 1, so its actions are near uniform.
        shift = math.log(-LOWEST_LOG_SPREAD / HIGHEST_LOG_SPREAD)
        return Gaussian(means, LOWEST_LOG_SPREAD + span * (log_spreads + shift).sigmoid())

    def sample(self, inputs: Inputs[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions that are a differentiable function of the noise, and their log-probabilities."""
        gaussian = self.gaussian(inputs.frames, inputs.previous_actions)
        draws = gaussian.sample(noise)
        # Squashing crowds actions together near the bounds, which raises their density. This is
        # the logarithm of tanh's slope, in a form that stays exact far from 0.
        log_slopes = 2 * (math.log(2) - draws.abs() - (1 + (-2 * draws.abs()).exp()).log())
        return draws.tanh(), gaussian.log_probability_of_noise(noise) - log_slopes.sum(dim=1)

    def choose(self, frames: Tensor, previous_actions: Tensor, noise: Tensor) -> tuple[Tensor]:
        return (self.gaussian(frames, previous_actions).sample(noise).tanh(),)

    def forward(self, frames: Tensor, previous_actions: Tensor, masks: Tensor | None) -> Tensor:
        """The action without noise, as (batch, entries). This is what `export` writes."""
        return self.gaussian(frames, previous_actions).mode().tanh()


class Critics(nn.Module):
    """Two estimates of compressed Q(s, a). A target takes the lower, as the actor seeks excess."""

    def __init__(self, task: Task, settings: SacSettings, key: np.uint64) -> None:
        super().__init__()
        body_key, layers_key = split(key, 2)
        self.body = task.network(body_key, history=settings.history, per_action=0)
        widths = [self.body.feature_size + task.action_count, *settings.hidden]
        with seeded(layers_key):
            self.first = dense_layers(widths, 1, normalized=True)
            self.second = dense_layers(widths, 1, normalized=True)
        self.eval()

    def forward(self, inputs: Inputs[Tensor], actions: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body.features(inputs.frames, inputs.previous_actions)
        both = torch.cat([features, actions], dim=1)
        return self.first(both)[:, 0], self.second(both)[:, 0]


class Batch(NamedTuple, Generic[Array]):
    """Steps from replay. Each array has a row for each step."""

    inputs: Inputs[Array]
    actions: Array
    targets: Array  # for the critics' values of those actions
    noise: Array  # from which the actor's loss draws its own actions


class Sac(Learner):
    """Learns the value of actions from replayed steps, and a policy that seeks value and entropy.

    The updates that are due after a step run in the background. Meanwhile `acting`, a copy of the
    actor from before those updates, plays the next step and helps to work out the next targets.

    To change one part of the algorithm, override `td_target`, `critic_loss` or `actor_loss`.
    """

    Settings = SacSettings
    action_spaces = (Box,)
    settings: SacSettings

    def __init__(self, task: Task, settings: SacSettings) -> None:
        super().__init__(task, settings)
        self.history = settings.history
        self.sampled = self.updates = 0  # These count the batches drawn, and those learned from.
        actor_key, critics_key, self.sampling_key, self.noise_key, acting_key = split(task.key, 5)
        actor = Actor(task, settings, actor_key)
        self.actor = on_best_device(actor, task, self.history, settings.batch_size)
        self.critics = Critics(task, settings, critics_key).to(actor.log_entropy_weight.device)
        self.acting, self.target = Target(self.actor), Target(self.critics)
        self.actor_optimizer, self.critics_optimizer = Optimizer(actor), Optimizer(self.critics)
        self.replay = Replay(
            task,
            capacity=replay_capacity(task, settings.replay_size, settings.replay_gigabytes),
            history=self.history,
            n_step=settings.n_step,
            label_type=np.dtype((np.float32, (task.action_count,))),  # for the actions
        )
        self.noise = ActionNoise(acting_key, task.envs, task.action_count)
        self.reward_scale = RewardScale(task.envs, LARGEST_VALUE)
        self.observation_statistics = ObservationStatistics(
            self.actor, self.critics, self.acting.network, self.target.network
        )
        self.critics_meter, self.actor_meter = Meter("loss"), Meter("entropy")
        self.background = Background(settings.compiled)
        compiled = partial(
            Compiled, network=actor, enabled=settings.compiled, threads=self.background.threads
        )
        self.compiled_targets = compiled(self.targets, threads=1)
        self.compiled_critics_gradient = compiled(self.critics_gradient, title="The update")
        self.compiled_actor_gradient = compiled(self.actor_gradient)

    def act(self, turn: Turn, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        """Draw actions from the policy. Return them in the game's units, and as replay stores."""
        noise = self.noise.at(clock.steps, self.settings.drifting_noise.at(clock))
        (actions,) = self.acting.network.compiled_choose(turn.frames, turn.previous_actions, noise)
        return within_bounds(self.task.action_space, actions), actions

    def observe(self, transition: Transition, extras: np.ndarray, clock: Clock) -> None:
        """Store the step. Then sample and learn, once for every `update_every` steps."""
        settings, gamma = self.settings, self.discount(clock)
        self.replay.add(transition, labels=extras)
        self.noise.observe(transition)
        self.reward_scale.observe(transition, gamma)
        self.observation_statistics.observe(transition.observations)
        if self.observation_statistics.is_due:
            self.background.wait()
            self.observation_statistics.apply()
        due = (clock.steps - settings.warmup) // settings.update_every
        while self.sampled < due:
            draws = range(self.sampled + 1, min(self.sampled + BATCHES_AHEAD, due) + 1)
            self.sampled = draws[-1]
            batches = split_rows(self.sample(gamma, draws), len(draws))

            # Up to here, the previous updates may still have been running.
            self.background.wait()
            overlaps = self.is_self_contained
            tau = 1 - (1 - settings.tau) ** len(draws)
            self.target.follow(self.critics_optimizer.weights, tau, with_buffers=not overlaps)
            self.acting.follow(self.actor_optimizer.weights, 1.0, with_buffers=not overlaps)
            self.background.start(partial(self.learn, batches, clock), overlaps)

    def sample(self, gamma: float, draws: range) -> Batch[np.ndarray]:
        """The batches with these numbers as one, with their targets."""
        steps = self.replay.sample(self.settings.batch_size, gamma, 0.0, self.sampling_key, draws)
        random = generator(self.noise_key, draws.start)
        noise, next_noise = random.standard_normal((2, *steps.labels.shape), np.float32)
        returns = steps.returns / np.float32(self.reward_scale.value)
        next_inputs = steps.next_inputs._replace(masks=None)
        (targets,) = self.compiled_targets(returns, steps.discounts, next_inputs, next_noise)
        return Batch(steps.inputs._replace(masks=None), steps.labels, targets.cpu().numpy(), noise)

    @staticmethod
    @torch.no_grad()
    def td_target(
        actor: Actor,
        target: Critics,
        returns: Tensor,
        discounts: Tensor,
        next_inputs: Inputs[Tensor],
        noise: Tensor,
    ) -> Tensor:
        """The return, plus the discounted value and entropy of the policy's next action."""
        actions, log_probabilities = actor.sample(next_inputs, noise)
        entropy_bonus = -actor.log_entropy_weight.exp() * log_probabilities
        values = torch.minimum(*target(next_inputs, actions)) + entropy_bonus
        return compress(returns + discounts * expand(values))

    @staticmethod
    def critic_loss(critics: Critics, batch: Batch[Tensor]) -> Tensor:
        """Both critics' squared errors on the actions that were taken."""
        first, second = critics(batch.inputs, batch.actions)
        loss = functional.mse_loss
        return loss(first, batch.targets) + loss(second, batch.targets)

    @staticmethod
    def actor_loss(
        actor: Actor, critics: Critics, batch: Batch[Tensor], wanted_entropy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss of the policy and of its entropy's weight, and that entropy."""
        actions, log_probabilities = actor.sample(batch.inputs, batch.noise)
        first, second = critics(batch.inputs, actions)
        entropy, log_weight = -log_probabilities.mean(), actor.log_entropy_weight[0]
        policy_loss = -(first + second).mean() / 2 - log_weight.detach().exp() * entropy
        # The weight falls while the policy has more entropy than is wanted, and rises otherwise.
        weight_loss = log_weight * (entropy.detach() - wanted_entropy)
        return policy_loss + weight_loss, entropy

    def targets(
        self, returns: Tensor, discounts: Tensor, next_inputs: Inputs[Tensor], noise: Tensor
    ) -> tuple[Tensor]:
        networks = self.acting.network, self.target.network
        return (self.td_target(*networks, returns, discounts, next_inputs, noise),)

    def critics_gradient(self, batch: Batch[Tensor]) -> tuple[Tensor, Tensor]:
        with training_mode(self.critics):
            loss = self.critic_loss(self.critics, batch)
        return self.critics_optimizer.gradient(loss), loss

    def actor_gradient(self, batch: Batch[Tensor], wanted_entropy: Tensor) -> tuple[Tensor, Tensor]:
        with training_mode(self.actor):
            loss, entropy = self.actor_loss(self.actor, self.critics, batch, wanted_entropy)
        return self.actor_optimizer.gradient(loss), entropy

    def learn(self, batches: list[Batch[np.ndarray]], clock: Clock) -> None:
        """Take a step of the critics on each batch, and one of the actor on every few."""
        settings, learning_rate = self.settings, self.settings.learning_rate.at(clock)
        # This is the entropy of a Gaussian with that spread in each entry.
        variance = settings.action_spread.at(clock) ** 2
        wanted = self.task.action_count * math.log(2 * math.pi * math.e * variance) / 2
        for batch in batches:
            self.updates += 1
            key = derive(self.noise_key, self.updates)
            gradient, loss = self.compiled_critics_gradient(batch, key=key)
            self.critics_optimizer.step(gradient, learning_rate)
            self.critics_meter.add(float(loss))
            if (self.updates - 1) % settings.actor_every == 0:
                gradient, entropy = self.compiled_actor_gradient(
                    batch, np.array(wanted, np.float32), key=key
                )
                self.actor_optimizer.step(gradient, learning_rate)
                self.actor_meter.add(float(entropy))

    @property
    def is_self_contained(self) -> bool:
        """Whether updates are known to change no buffer, and to share nothing with acting."""
        return self.compiled_critics_gradient.is_pure and self.compiled_actor_gradient.is_pure

    # The rest is for the run: its log, its policy file and its checkpoint.

    def discount(self, clock: Clock) -> float:
        return self.settings.gamma.at(clock)

    def statistics(self, clock: Clock) -> dict[str, float]:
        self.background.wait()
        weight = {"entropy_weight": math.exp(self.actor.log_entropy_weight.item())}
        return self.critics_meter.take() | self.actor_meter.take() | weight

    def policy(self) -> Player:
        self.background.wait()
        return SacPlayer(self.task, self.history, self.actor, self.critics, self.reward_scale.value)

    def weights(self) -> Arrays:
        self.background.wait()
        networks = nest(actor=export_weights(self.actor), critics=export_weights(self.critics))
        return {**networks, "reward_scale": np.array(self.reward_scale.value)}

    def adopt(self, weights: Arrays) -> None:
        self.background.wait()
        for actor in (self.actor, self.acting.network):
            import_weights(actor, part(weights, "actor"))
        for critics in (self.critics, self.target.network):
            import_weights(critics, part(weights, "critics"))
        self.reward_scale.assume(float(weights["reward_scale"]))
        self.observation_statistics.assume()

    @classmethod
    def load_policy(cls, task: Task, settings: SacSettings, weights: Arrays) -> Player:
        actor, critics = Actor(task, settings, task.key), Critics(task, settings, task.key)
        import_weights(actor, part(weights, "actor"))
        import_weights(critics, part(weights, "critics"))
        return SacPlayer(task, settings.history, actor, critics, float(weights["reward_scale"]))

    def state(self) -> Arrays:
        self.background.wait()
        return {
            "updates": np.array(self.updates),
            "paid_steps": np.array(self.noise.paid_steps),
            "losses": self.critics_meter.sums_and_count,
            "entropies": self.actor_meter.sums_and_count,
            **network_state(self.acting.network, self.acting.weights, "acting"),
            **network_state(self.target.network, self.target.weights, "target"),
            **nest(
                actor=self.actor_optimizer.state(),
                critics=self.critics_optimizer.state(),
                replay=self.replay.state(),
                reward_scale=self.reward_scale.state(),
                observations=self.observation_statistics.state(),
            ),
        }

    def restore(self, state: Arrays) -> None:
        self.background.wait()
        self.sampled = self.updates = int(state["updates"])
        self.noise.paid_steps = int(state["paid_steps"])
        self.critics_meter.sums_and_count[:] = state["losses"]
        self.actor_meter.sums_and_count[:] = state["entropies"]
        restore_network(self.acting.network, self.acting.weights, "acting", state)
        restore_network(self.target.network, self.target.weights, "target", state)
        self.actor_optimizer.restore(part(state, "actor"))
        self.critics_optimizer.restore(part(state, "critics"))
        self.replay.restore(part(state, "replay"))
        self.reward_scale.restore(part(state, "reward_scale"))
        self.observation_statistics.restore(part(state, "observations"))


class SacPlayer(Player):
    """Takes the policy's action without noise."""

    def __init__(
        self, task: Task, history: int, actor: Actor, critics: Critics, reward_scale: float
    ) -> None:
        self.task, self.history, self.reward_scale = task, history, reward_scale
        self.actor, self.critics = actor, critics

    @property
    def can_sample(self) -> bool:
        return True

    def act(self, turn: Turn) -> np.ndarray:
        return self._play(turn, np.zeros((len(turn.frames), self.task.action_count), np.float32))

    def sample(self, turn: Turn) -> np.ndarray:
        return self._play(turn, normal_rows(turn.keys, self.task.action_count))

    def _play(self, turn: Turn, noise: np.ndarray) -> np.ndarray:
        (actions,) = self.actor.compiled_choose(turn.frames, turn.previous_actions, noise)
        return within_bounds(self.task.action_space, actions)

    @torch.inference_mode()
    def state_values(self, turn: Turn) -> np.ndarray:
        inputs = tensors_for(self.actor, turn.inputs)
        values = torch.minimum(*self.critics(inputs, self.actor(*inputs)))
        return self.reward_scale * expand(values).cpu().numpy()

    def preference_network(self) -> nn.Module:
        return self.actor
