"""Stable-Baselines3's algorithms with our networks, through the hooks that it has for that."""

import stable_baselines3 as sb3
import torch
from sb3_contrib import QRDQN
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from rlgames.games.pvz.network import LaneNetwork
from rlgames.nn.networks import NetworkSpec

# This spares PPO a check of its own logits at every step.
torch.distributions.Distribution.set_default_validate_args(False)


class Dense(nn.Module):
    """Gives a number for each action and, if the layout has a value, one for the state."""

    def __init__(self, layout):
        super().__init__()
        spec, widths = NetworkSpec(), [layout.trunk[-1], *layout.stream]
        self.trunk = spec.hidden([layout.inputs, *layout.trunk], layer_norm=layout.layer_norm)
        self.actions = nn.Sequential(*spec.stream(widths, layout.actions))
        self.value = nn.Sequential(*spec.stream(widths, 1)) if layout.has_value else None
        self.action_layers = [self.actions[-1]]

    def forward(self, inputs):
        features = self.trunk(inputs)
        return self.actions(features), self.value(features) if self.value else None


class Lanes(nn.Module):
    """The same for Plants vs. Zombies, whose inputs end with the mask."""

    def __init__(self, layout):
        super().__init__()
        self.layout = layout
        self.network = LaneNetwork(layout.lane_units, NetworkSpec(per_state=int(layout.has_value)))
        self.action_layers = [self.network.plant_stream[-1], self.network.wait_stream[-1]]

    def forward(self, inputs):
        with torch.autocast("cpu", enabled=self.layout.bfloat16):
            per_action, value = self.network(inputs[:, None, : -self.layout.actions], None)
        return per_action[..., 0], value


class QValues(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.layout, self.body = layout, Lanes(layout) if layout.lane_units else Dense(layout)

    def forward(self, inputs):
        values, state_value = self.body(inputs)
        if self.layout.has_value:
            values = values - values.mean(dim=1, keepdim=True) + state_value
        if self.layout.lane_units:
            # An illegal planting does nothing, so it is worth what waiting is.
            values = values.where(inputs[:, -self.layout.actions :] > 0, values[:, :1])
        return values


class LogitsAndValue(nn.Module):
    latent_dim_pi = latent_dim_vf = 1

    def __init__(self, layout):
        super().__init__()
        self.layout, self.body = layout, Lanes(layout) if layout.lane_units else Dense(layout)
        for layer in self.body.action_layers:
            nn.init.orthogonal_(layer.weight, gain=0.01)
            nn.init.zeros_(layer.bias)

    def forward(self, inputs):
        logits, value = self.body(inputs)
        if self.layout.lane_units:
            logits = logits.where(inputs[:, -self.layout.actions :] > 0, -1e8)
        return logits, value

    def forward_actor(self, inputs):
        return self(inputs)[0]

    def forward_critic(self, inputs):
        return self(inputs)[1]


class QPolicy(DQNPolicy):
    def __init__(self, *arguments, build, **options):
        self.build = build
        super().__init__(*arguments, **options)

    def make_q_net(self):
        network = super().make_q_net()
        network.q_net = self.build()
        return network


class PpoPolicy(ActorCriticPolicy):
    def __init__(self, *arguments, layout, **options):
        self.layout = layout
        super().__init__(*arguments, ortho_init=False, **options)

    def _build_mlp_extractor(self):
        self.mlp_extractor = LogitsAndValue(self.layout)

    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = self.value_net = nn.Identity()  # The network has its own heads.


def dqn(games, layout, **settings):
    policy = {"build": lambda: QValues(layout), "optimizer_kwargs": {"fused": True}}
    return sb3.DQN(QPolicy, games, policy_kwargs=policy, **settings)


def ppo(games, layout, **settings):
    policy = {"layout": layout, "optimizer_kwargs": {"fused": True, "eps": 1e-5}}
    return sb3.PPO(PpoPolicy, games, policy_kwargs=policy, **settings)


def stock_dqn(config, games, **settings):
    """With a user's network as it is, or else with the library's own at our widths."""
    policy = {"optimizer_kwargs": {"fused": True}}
    if config.network:
        shape, actions = (1, *games.observation_space.shape), int(games.action_space.n)
        policy["build"] = lambda: config.network.target(shape, actions)
        return sb3.DQN(QPolicy, games, policy_kwargs=policy, **settings)
    policy["net_arch"] = [*config.architecture.trunk, *config.architecture.stream]
    if config.learner.quantiles:
        policy["n_quantiles"] = config.learner.quantiles
        return QRDQN("MlpPolicy", games, policy_kwargs=policy, **settings)
    return sb3.DQN("MlpPolicy", games, policy_kwargs=policy, **settings)


def greedy(model, inputs, play_target):
    network = model.q_net_target if play_target else model.policy
    with torch.no_grad():
        return network._predict(torch.from_numpy(inputs), deterministic=True).numpy()


def use_cores(count):
    torch.set_num_threads(count)
