"""SBX's algorithms with our networks, which are written again in flax.

JAX compiles anew for each network and optimizer object. So models share these objects, and what
one model compiled in its warm-up serves the others.
"""

import os
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil
import sbx
import torch
from flax import linen as nn
from flax.training.train_state import TrainState
from sbx.common.type_aliases import RLTrainState
from sbx.dqn.policies import DQNPolicy
from sbx.ppo.policies import PPOPolicy, tfd

from rlgames.games.pvz.observation import GLOBALS, LANE_SIZE
from rlgames.games.pvz.pieces import COLUMNS, PLANT_KINDS, ROWS

# SBX waits for each result at once, so handing the work to another thread only delays it.
jax.config.update("jax_cpu_enable_async_dispatch", False)

CORES = range(os.cpu_count())
PLAY_BATCH = 16
FIRST_STATES = {}  # Each later SAC takes its functions from the first one of the same shape.
# These are the distribution of torch's first weights, and SB3's for the last layer of a policy.
LIKE_TORCH = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
NEARLY_ZERO = nn.initializers.orthogonal(0.01)


def linear(inputs, width, first_weights=LIKE_TORCH):
    return nn.Dense(width, kernel_init=first_weights)(inputs)


def hidden(inputs, widths, layer_norm=False):
    for place, width in enumerate(widths):
        inputs = linear(inputs, width)
        if layer_norm and place == 0:
            inputs = nn.LayerNorm(epsilon=1e-5)(inputs)
        inputs = nn.relu(inputs)
    return inputs


def dense(inputs, layout, last_weights):
    """Two functions, which add the layers for the actions and those for the state's value."""
    features = hidden(inputs, layout.trunk, layout.layer_norm)
    return (
        lambda: linear(hidden(features, layout.stream), layout.actions, last_weights),
        lambda: linear(hidden(features, layout.stream), 1),
    )


def lanes(inputs, layout, last_weights):
    """The same for the lane network of Plants vs. Zombies."""
    batch, units, lawn = len(inputs), layout.lane_units, ROWS * LANE_SIZE
    overall = inputs[:, lawn : lawn + GLOBALS]
    each = [inputs[:, :lawn].reshape(-1, LANE_SIZE), overall.repeat(ROWS, axis=0)]
    each = hidden(jnp.hstack(each), [units, units], layer_norm=True).reshape(batch, ROWS, units)
    summary = hidden(jnp.hstack([each.mean(axis=1), each.max(axis=1), overall]), [units])

    def per_action():
        mixed = nn.relu(linear(each, units) + linear(summary, units)[:, None])
        plantings = linear(mixed, (PLANT_KINDS - 1) * COLUMNS, last_weights)
        plantings = plantings.reshape(batch, ROWS, -1, COLUMNS).swapaxes(1, 2)
        return jnp.hstack([linear(summary, 1, last_weights), plantings.reshape(batch, -1)])

    return per_action, lambda: linear(hidden(summary, [units]), 1)


def heads(inputs, layout, last_weights=LIKE_TORCH):
    return (lanes if layout.lane_units else dense)(inputs, layout, last_weights)


class QValues(nn.Module):
    layout: tuple

    @nn.compact
    def __call__(self, inputs):
        per_action, state_value = heads(inputs, self.layout)
        values = per_action()
        if self.layout.has_value:
            values = values - values.mean(axis=1, keepdims=True) + state_value()
        if self.layout.lane_units:
            # An illegal planting does nothing, so it is worth what waiting is.
            values = jnp.where(inputs[:, -self.layout.actions :] > 0, values, values[:, :1])
        return values


class Actor(nn.Module):
    layout: tuple

    @nn.compact
    def __call__(self, inputs):
        per_action, _ = heads(inputs, self.layout, NEARLY_ZERO)
        logits = per_action()
        if self.layout.lane_units:
            logits = jnp.where(inputs[:, -self.layout.actions :] > 0, logits, -1e8)
        return tfd.Categorical(logits=logits)


class Critic(nn.Module):
    """SBX's PPO updates its actor and critic apart, so they cannot share a trunk as ours do."""

    layout: tuple

    @nn.compact
    def __call__(self, inputs):
        _, state_value = heads(inputs, self.layout)
        return state_value()


@cache
def compiled(kind, layout):
    network = kind(layout)
    network.apply = jax.jit(network.apply)
    return network


@cache
def adam(eps, max_grad_norm=None):
    optimizer = optax.inject_hyperparams(optax.adam)(learning_rate=0.0, eps=eps)
    if max_grad_norm is None:
        return optimizer
    return optax.chain(optax.clip_by_global_norm(max_grad_norm), optimizer)


class QPolicy(DQNPolicy):
    def __init__(self, *arguments, layout):
        super().__init__(*arguments)
        self.qf, self.example = compiled(QValues, layout), jnp.zeros((1, layout.inputs))

    def build(self, key, lr_schedule):
        weights = self.qf.init(key, self.example)
        self.qf_state = RLTrainState.create(
            apply_fn=self.qf.apply, params=weights, target_params=weights, tx=adam(1e-8)
        )
        return key


class PpoPolicy(PPOPolicy):
    def __init__(self, *arguments, layout):
        super().__init__(*arguments)
        self.actor, self.vf = compiled(Actor, layout), compiled(Critic, layout)
        self.example = np.zeros((1, layout.inputs), np.float32)

    def build(self, key, lr_schedule, max_grad_norm):
        def state(network, key):
            weights = network.init(key, self.example)
            return TrainState.create(
                apply_fn=network.apply, params=weights, tx=adam(1e-5, max_grad_norm)
            )

        key, self.key, actor_key, critic_key = jax.random.split(key, 4)
        self.actor_state, self.vf_state = state(self.actor, actor_key), state(self.vf, critic_key)
        # The first time limit asks for the value of a single state, long after any warm-up.
        self.vf.apply(self.vf_state.params, self.example).flatten()
        return key


class ScheduledDqn(sbx.DQN):
    """SBX's own DQN keeps its first learning rate. This one follows the schedule, as SB3's does."""

    def train(self, batch_size, gradient_steps):
        rate = np.float32(self.lr_schedule(self._current_progress_remaining))
        self._update_learning_rate(self.policy.qf_state.opt_state, rate)
        super().train(batch_size, gradient_steps)


def dqn(games, layout, **settings):
    return ScheduledDqn(QPolicy, games, policy_kwargs={"layout": layout}, **settings)


def ppo(games, layout, **settings):
    return sbx.PPO(PpoPolicy, games, policy_kwargs={"layout": layout}, **settings)


def sac(games, hidden, layer_norm, critics, **settings):
    """With the library's own networks, which are as ours are."""
    policy = {"net_arch": hidden, "layer_norm": layer_norm, "n_critics": critics}
    model = sbx.SAC("MlpPolicy", games, policy_kwargs=policy, learning_rate=1e-3, **settings)
    shape = repr((policy, games.observation_space.shape))
    for owner, name in ((model.policy, "actor"), (model.policy, "qf"), (model, "ent_coef")):
        state = getattr(owner, f"{name}_state")
        first = FIRST_STATES.setdefault((shape, name), state)
        setattr(owner, f"{name}_state", state.replace(apply_fn=first.apply_fn, tx=first.tx))
    return model


def stock_dqn(config, games, **settings):
    """With the library's own network, whose two hidden layers are as wide as our first."""
    policy = {"net_arch": [*config.architecture.trunk]}
    return sbx.DQN("MlpPolicy", games, policy_kwargs=policy, **settings)


def greedy(model, inputs, play_target):
    """The batch is padded, or each size would be compiled as a check's games end one by one."""
    padded = np.pad(inputs, [(0, -len(inputs) % PLAY_BATCH), (0, 0)])
    if play_target:
        values = model.qf.apply(model.policy.qf_state.target_params, padded)
        return np.asarray(values).argmax(axis=1)[: len(inputs)]
    actions = np.asarray(model.policy._predict(padded, deterministic=True))[: len(inputs)]
    return model.policy.unscale_action(actions) if actions.ndim == 2 else actions


def use_cores(count):
    """JAX has no setting for its threads, so on Linux they are confined to this many cores."""
    torch.set_num_threads(1)  # SBX keeps its samples in torch.
    if hasattr(os, "sched_setaffinity"):
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, CORES[-count:])
