"""Stable-Baselines3 and SBX on our batched simulators, with the inputs that our networks get."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rlgames.core.memory import NO_MEMORY
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.schedule import Clock
from rlgames.games.flappy.centring import CentredView
from rlgames.games.pvz.network import LaneNetwork
from rlgames.nn.hardware import use_threads
from rlgames.nn.networks import NetworkSpec


def encode(config, frames, previous_actions):
    if config.game.name == "pvz":
        return frames[:, -1].astype(np.float32)
    if config.game.name == "flappy":
        scaled, actions = CentredView().compiled(frames), 2
    else:
        scaled, actions = frames.copy(), 4
        scaled[..., 35:37] *= config.architecture.velocity_scale
    moves = previous_actions[:, 1:, None] == np.arange(actions)
    return np.hstack([part.reshape(len(frames), -1) for part in (scaled, moves)], dtype=np.float32)


def memory_of(config):
    return config.game.memory(config.architecture) if config.game.name == "banana" else NO_MEMORY


class Games(VecEnv):
    """The rollout that our own trainer steps, so that the games cost both sides the same."""

    def __init__(self, config, envs):
        self.config, self.render_mode = config, None
        simulator, history = config.game.simulator(config.options), config.learner.history
        self.rollout = Rollout(
            simulator.for_training(),
            config.reward,
            Stream.TRAINING,
            config.run.seed,
            envs,
            history,
            memory=memory_of(config),
        )
        example = self.reset()[0]
        space = Box(-np.inf, np.inf, example.shape, example.dtype)
        super().__init__(envs, space, Discrete(simulator.action_count))

    def reset(self):
        return encode(self.config, self.rollout.rows.frames, self.rollout.rows.previous_actions)

    def step_async(self, actions):
        self.actions = actions.astype(np.int64)

    def step_wait(self):
        turn = self.rollout.turn()
        frames, previous_actions = turn.frames[:, 1:].copy(), turn.previous_actions[:, 1:].copy()
        step = self.rollout.step(self.actions).transition
        done = step.events["terminated"] + step.events["truncated"] > 0
        infos = [{} for _ in done]
        for row in np.flatnonzero(done):
            last_frames = np.concatenate([frames[row], step.next_observations[row][None]])
            last_previous_actions = np.append(previous_actions[row], self.actions[row])
            (last,) = encode(self.config, last_frames[None], last_previous_actions[None])
            infos[row] = {
                "terminal_observation": last,
                "TimeLimit.truncated": not step.events["terminated"][row],
            }
        return self.reset(), step.rewards.astype(np.float32), done, infos

    def action_masks(self):
        return self.rollout.rows.masks.copy()

    def env_method(self, method_name, *arguments, indices=None, **options):
        return getattr(self, method_name)()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self, attr_name)]

    def set_attr(self, attr_name, value, indices=None):
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False]

    def close(self):
        self.rollout.simulator.close()


class Peer(Player):
    """A model that trains on request, and plays greedily in our own evaluation."""

    def __init__(self, config, model):
        self.config, self.model, self.history = config, model, config.learner.history
        self.memory = memory_of(config)
        model.set_logger(Logger(None, []))

    @property
    def steps(self):
        return self.model.num_timesteps

    def train_to(self, steps):
        self.model.learn(steps - self.steps, reset_num_timesteps=False, log_interval=None)

    def policy(self):
        return self

    def act(self, turn):
        masks = {"action_masks": turn.masks} if isinstance(self.model, MaskablePPO) else {}
        inputs = encode(self.config, turn.frames, turn.previous_actions)
        return self.model.predict(inputs, deterministic=True, **masks)[0]


def dqn(config):
    ours, sizes = config.learner, config.architecture
    use_threads(config.run.threads)
    widths = [sizes.units] * 3 if config.game.name == "flappy" else [*sizes.trunk, *sizes.stream]
    policy = {"net_arch": widths, "optimizer_kwargs": {"fused": True}}
    model = _like_ours(DQN, config, policy)
    model.lr_schedule = lambda _: ours.learning_rate.at(clock_of(model, config.run.steps))
    return Peer(config, model)


def sbx_dqn(config):
    """Its two hidden layers are equally wide, and its learning rate is constant."""
    import sbx

    policy = {"net_arch": [*config.architecture.trunk]}
    return Peer(config, _like_ours(sbx.DQN, config, policy))


def _like_ours(kind, config, policy_kwargs):
    """A DQN under each of our settings that it has. Its target update is soft, as ours is."""
    ours, envs, budget = config.learner, config.run.envs, config.run.steps
    model = kind(
        "MlpPolicy",
        Games(config, envs),
        learning_rate=ours.learning_rate.start,
        buffer_size=ours.replay_size,
        learning_starts=ours.warmup,
        batch_size=ours.batch_size,
        train_freq=max(1, ours.update_every // envs),
        gradient_steps=max(1, envs // ours.update_every),
        target_update_interval=max(envs, ours.update_every),
        tau=1 - (1 - ours.tau.start) ** max(1, envs // ours.update_every),
        gamma=step_discount(config),
        n_steps=ours.n_step,
        policy_kwargs=policy_kwargs,
        seed=config.run.seed,
        device="cpu",
    )
    model.exploration_schedule = lambda _: ours.epsilon.at(clock_of(model, budget))
    return model


def clock_of(model, budget):
    steps = model.num_timesteps
    return Clock(steps, model._episode_num, steps / budget if budget else 0)


class LanePolicy(MaskableActorCriticPolicy):
    """Our lane network as its actor and critic, through the hook that it has for that."""

    def __init__(self, *arguments, units, **options):
        self.units = units
        super().__init__(*arguments, ortho_init=False, **options)

    def _build_mlp_extractor(self):
        self.mlp_extractor = _Lanes(self.units)

    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = self.value_net = torch.nn.Identity()  # the network has its own heads


class _Lanes(torch.nn.Module):
    latent_dim_pi = latent_dim_vf = 1

    def __init__(self, units):
        super().__init__()
        self.network = LaneNetwork(units, NetworkSpec(per_state=1, role="policy"))

    def forward(self, observations):
        logits, values = self.network(observations[:, None], None)
        return logits[..., 0], values

    def forward_actor(self, observations):
        return self(observations)[0]

    def forward_critic(self, observations):
        return self(observations)[1]


def ppo(config, envs, threads, network, **settings):
    use_threads(threads)
    games, gamma = Games(config, envs), step_discount(config)
    masked = games.rollout.simulator.has_masks
    if config.learner.scale_rewards:
        games = VecNormalize(games, norm_obs=False, gamma=gamma)
    model = (MaskablePPO if masked else PPO)(
        LanePolicy if config.game.name == "pvz" else "MlpPolicy",
        games,
        gamma=gamma,
        policy_kwargs={
            **network,
            "activation_fn": torch.nn.ReLU,
            "optimizer_kwargs": {"fused": True, "eps": 1e-5},
        },
        seed=config.run.seed,
        device="cpu",
        **settings,
    )
    return Peer(config, model)


class ZooPeer(Peer):
    def act(self, turn):
        return self.model.predict(turn.observations, deterministic=True)[0]


def zoo_dqn(config, budget, final_epsilon, share, **settings):
    """Its DQN as the RL Zoo runs it: on one copy of the environment, with raw observations."""
    use_threads(1)
    model = DQN(
        "MlpPolicy",
        config.options.env,
        policy_kwargs={"net_arch": [256, 256], "optimizer_kwargs": {"fused": True}},
        seed=config.run.seed,
        device="cpu",
        **settings,
    )
    model.exploration_schedule = lambda _: np.interp(
        model.num_timesteps, (0, share * budget), (1, final_epsilon)
    )
    return ZooPeer(config, model)


def step_discount(config):
    """Our gamma is per frame or tick, and the peer's per decision."""
    options = config.options.model_dump()
    return config.learner.gamma.end ** options.get(
        "frames_per_decision", options.get("decision_ticks", 1)
    )
