"""A peer: a model of Stable-Baselines3 or SBX, built from its settings in `peers.toml`."""

import time
from importlib import import_module
from typing import NamedTuple

from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from peer_games import Games
from rlgames.core.player import Player
from rlgames.core.schedule import Clock
from rlgames.nn.hardware import flushing_denormals

CORE_TRIAL_SECONDS = 0.3


class Layout(NamedTuple):
    """The shape of one of our networks, from which each library builds its own."""

    inputs: int
    actions: int
    has_value: bool  # whether it has a stream for the state, as a critic or for dueling
    trunk: tuple[int, ...] = ()
    stream: tuple[int, ...] = ()
    layer_norm: bool = False
    lane_units: int = 0  # the width of the lane network, which replaces the dense one
    bfloat16: bool = False  # for the lane network in torch


def layout_of(config, games, has_value, bfloat16=False):
    sizes = config.architecture
    ends = games.observation_space.shape[0], int(games.action_space.n), has_value
    if config.game.name == "pvz":
        return Layout(*ends, lane_units=sizes.units, bfloat16=bfloat16)
    if config.game.name == "flappy":
        return Layout(*ends, (sizes.units,) * 3, (), sizes.layer_norm)
    return Layout(*ends, tuple(sizes.trunk), tuple(sizes.stream), sizes.layer_norm)


class Peer(Player):
    """A model that trains on request, and plays greedily in our own evaluation."""

    def __init__(self, library, model, play_target=False):
        self.library, self.model, self.play_target = library, model, play_target
        games = model.env.unwrapped
        self.inputs, self.memory = games.inputs, games.inputs.memory
        self.history = games.rollout.history
        model.set_logger(Logger(None, []))

    @property
    def steps(self):
        return self.model.num_timesteps

    def train_to(self, steps):
        with flushing_denormals():  # Our learners train in this way too.
            self.model.learn(steps - self.steps, reset_num_timesteps=False, log_interval=None)

    def warm_up(self):
        """JAX compiles the first update apart from later ones, and moves only when greedy."""
        self.train_to(getattr(self.model, "learning_starts", 0) + 1)
        for _ in range(2):
            self.model.predict(self.model.env.unwrapped.reset(), deterministic=True)
            self.train_to(self.steps + 1)

    def choose_cores(self):
        """Train on one core and on two in turns, and go on with whichever is faster."""
        rates = []
        for cores in (1, 2, 1, 2):
            self.library.use_cores(cores)
            began, before = time.perf_counter(), self.steps
            while (seconds := time.perf_counter() - began) < CORE_TRIAL_SECONDS:
                self.train_to(self.steps + 1024)
            rates.append(((self.steps - before) / seconds, cores))
        _, cores = max(rates)
        self.library.use_cores(cores)
        return cores

    def policy(self):
        return self

    def act(self, turn):
        inputs = self.inputs(turn.frames, turn.previous_actions, turn.masks)
        return self.library.greedy(self.model, inputs, self.play_target)


def tuned(
    config,
    library,
    algorithm,
    envs,
    gamma,
    learning_rate,
    decay_steps=None,
    scale_rewards=False,
    explore_idle=0.0,
    play_target=False,
    **settings,
):
    """The peer of a race. `peers.toml` explains the settings."""
    library = import_module(f"peer_{library}")
    games, discount = Games(config, envs, gamma, explore_idle), step_discount(config, gamma)
    if scale_rewards:
        games = VecNormalize(games, norm_obs=False, gamma=discount)
    settings |= {"gamma": discount, "seed": config.run.seed, "device": "cpu"}
    model = {"dqn": _dqn, "ppo": _ppo, "sac": _sac}[algorithm](config, library, games, **settings)
    if decay_steps:
        model.lr_schedule = _falling(model, learning_rate, learning_rate / 10, decay_steps)
    else:
        model.lr_schedule = lambda _: learning_rate
    return Peer(library, model, play_target)


def _dqn(
    config,
    library,
    games,
    update_every,
    train_freq,
    epsilon_start,
    epsilon_end,
    epsilon_steps,
    dueling=False,
    bfloat16=False,
    **settings,
):
    burst = games.num_envs * train_freq
    settings = {"target_update_interval": burst, **settings}
    model = library.dqn(
        games,
        layout_of(config, games, dueling, bfloat16),
        train_freq=train_freq,
        gradient_steps=max(1, burst // update_every),
        **settings,
    )
    model.exploration_schedule = _falling(model, epsilon_start, epsilon_end, epsilon_steps)
    return model


def _ppo(config, library, games, n_steps, batch_size, bfloat16=False, **settings):
    layout = layout_of(config, games, True, bfloat16)
    batch_size = min(batch_size, n_steps * games.num_envs)
    return library.ppo(games, layout, n_steps=n_steps, batch_size=batch_size, **settings)


def _sac(config, library, games, update_every, **settings):
    train_freq = max(1, update_every // games.num_envs)
    gradient_steps = max(1, games.num_envs // update_every)
    return library.sac(games, train_freq=train_freq, gradient_steps=gradient_steps, **settings)


def rltools(config, library, algorithm, **settings):
    return import_module(f"peer_{library}").RlTools(config, settings)


def _falling(model, start, end, steps):
    """A linear schedule by steps. The libraries' own would start over after each check."""
    return lambda _: end + (start - end) * max(0.0, 1 - model.num_timesteps / steps)


def like_ours(config, library):
    """A DQN under each of our settings that it has. Its target update is soft, as ours is."""
    library, ours, envs = import_module(f"peer_{library}"), config.learner, config.run.envs
    updates = max(1, envs // ours.update_every)
    model = library.stock_dqn(
        config,
        Games(config, envs),
        learning_rate=ours.learning_rate.start,
        buffer_size=ours.replay_size,
        learning_starts=ours.warmup,
        batch_size=ours.batch_size,
        train_freq=max(1, ours.update_every // envs),
        gradient_steps=updates,
        target_update_interval=max(envs, ours.update_every),
        tau=1 - (1 - ours.tau.start) ** updates,
        gamma=step_discount(config, ours.gamma.end),
        n_steps=ours.n_step,
        seed=config.run.seed,
        device="cpu",
    )
    model.exploration_schedule = lambda _: ours.epsilon.at(
        Clock(model.num_timesteps, model._episode_num)
    )
    return Peer(library, model)


def step_discount(config, gamma):
    """Our gamma is for a frame or a tick, and a peer's is for a decision."""
    options = config.options.model_dump()
    return gamma ** options.get("frames_per_decision", options.get("decision_ticks", 1))
