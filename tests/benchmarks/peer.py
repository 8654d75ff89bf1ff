"""Stable-Baselines3 on our batched simulators, with the inputs that our own networks get."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.schedule import Clock
from rlgames.nn.hardware import use_threads


def encode(config, frames, previous_actions):
    if config.game.name == "flappy":
        return frames.copy()
    if config.game.name == "pvz":
        return frames[:, -1].astype(np.float32)
    scaled = frames.copy()
    scaled[..., -2:] *= config.architecture.velocity_scale
    moves = previous_actions[:, 1:, None] == np.arange(4)
    return np.hstack([part.reshape(len(frames), -1) for part in (scaled, moves)], dtype=np.float32)


class Games(VecEnv):
    """The rollout that our own trainer steps, so that the games cost both sides the same."""

    def __init__(self, config, envs):
        self.config, self.render_mode = config, None
        simulator, history = config.game.simulator(config.options), config.learner.history
        self.rollout = Rollout(
            simulator, config.reward, Stream.TRAINING, config.run.seed, envs, history
        )
        example = self.reset()[0]
        limits = (0, 255) if example.dtype == np.uint8 else (-np.inf, np.inf)
        space = Box(*limits, example.shape, example.dtype)
        super().__init__(envs, space, Discrete(simulator.action_count))

    def reset(self):
        return encode(self.config, self.rollout.rows.frames, self.rollout.rows.previous_actions)

    def step_async(self, actions):
        self.actions = actions.astype(np.int64)

    def step_wait(self):
        frames, previous_actions = (array[:, 1:].copy() for array in self.rollout.turn()[:2])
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
    """Its DQN under each of our settings that it has. Its target update is soft, as ours is."""
    ours, envs, sizes = config.learner, config.run.envs, config.architecture
    pixels = config.game.name == "flappy"
    use_threads(config.run.threads)
    network = (
        {"features_extractor_kwargs": {"features_dim": sizes.units}}
        if pixels
        else {"net_arch": [*sizes.trunk, *sizes.stream]}
    )
    model = DQN(
        "CnnPolicy" if pixels else "MlpPolicy",
        Games(config, envs),
        buffer_size=ours.replay_size,
        learning_starts=ours.warmup,
        batch_size=ours.batch_size,
        train_freq=max(1, ours.update_every // envs),
        gradient_steps=max(1, envs // ours.update_every),
        target_update_interval=max(envs, ours.update_every),
        tau=1 - (1 - ours.tau.start) ** max(1, envs // ours.update_every),
        gamma=step_discount(config),
        n_steps=ours.n_step,
        policy_kwargs={**network, "optimizer_kwargs": {"fused": True}},
        seed=config.run.seed,
        device="cpu",
    )
    model.lr_schedule = lambda _: ours.learning_rate.at(Clock(model.num_timesteps))
    model.exploration_schedule = lambda _: ours.epsilon.at(Clock(model.num_timesteps))
    return Peer(config, model)


def ppo(config, envs, threads, network, **settings):
    use_threads(threads)
    games, gamma = Games(config, envs), step_discount(config)
    masked = games.rollout.simulator.has_masks
    if config.learner.scale_rewards:
        games = VecNormalize(games, norm_obs=False, gamma=gamma)
    model = (MaskablePPO if masked else PPO)(
        "CnnPolicy" if config.game.name == "flappy" else "MlpPolicy",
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
