"""Our batched games as a Stable-Baselines3 environment, with the inputs that our networks get."""

import random

import numpy as np
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.vec_env import VecEnv

from rlgames.core.frames import action_numbers
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.games.flappy.centring import CentredView
from rlgames.runs.tasks import learner_and_task


class Inputs:
    """Turns stacks of frames into the vectors that the first layer of our network reads.

    The mask of legal actions follows, if the game has one. Neither library's DQN takes masks, nor
    does SBX's PPO, so the peers' networks apply it themselves.
    """

    def __init__(self, config, simulator):
        _, task = learner_and_task(config, simulator)
        self.memory, self.actions = task.memory, np.arange(simulator.action_count)
        self.has_masks = simulator.has_masks
        self.view = CentredView() if config.game.name == "flappy" else None
        self.mean, self.scale = np.float32(0), np.float32(1)
        if config.game.name == "banana" and not config.network:
            self.scale = task.network(task.key).scale.numpy()
        if config.game.name == "gym" and isinstance(simulator.action_space, Discrete):
            encoder = task.network(task.key).encoder
            self.mean, self.scale = encoder.running_mean.numpy(), encoder.running_scale.numpy()

    def __call__(self, frames, previous_actions, masks):
        if self.view:
            parts = [self.view.precomputed(frames)]
        else:
            parts = [(frames - self.mean) * self.scale]
        if previous_actions.shape[1] > 1:
            parts.append(previous_actions[:, 1:, None] == self.actions)
        if self.has_masks:
            parts.append(masks)
        rows = [part.reshape(len(frames), -1) for part in parts]
        return np.concatenate(rows, axis=1, dtype=np.float32)


class Moves(Discrete):
    """Actions of which a share of the random ones is action 0, as with our `explore_idle`."""

    def __init__(self, count, idle):
        super().__init__(count)
        self.count, self.idle = count, idle

    def sample(self):
        return 0 if random.random() < self.idle else random.randrange(self.count)


class Games(VecEnv):
    """The rollout that our own trainer steps, so that the games cost both sides the same."""

    def __init__(self, config, envs, gamma=1.0, explore_idle=0.0):
        simulator = config.game.simulator(config.options)
        self.inputs, self.gamma, self.render_mode = Inputs(config, simulator), gamma, None
        self.rollout = Rollout(
            simulator.for_training(),
            config.reward,
            Stream.TRAINING,
            config.run.seed,
            envs,
            config.learner.history,
            memory=self.inputs.memory,
        )
        space = Box(-np.inf, np.inf, self.reset().shape[1:], np.float32)
        actions = simulator.action_space
        if isinstance(actions, Discrete):
            actions = Moves(simulator.action_count, explore_idle)
        super().__init__(envs, space, actions)

    def reset(self):
        rows = self.rollout.rows
        return self.inputs(rows.frames, rows.previous_actions, rows.masks)

    def step_async(self, actions):
        self.actions = actions.astype(self.action_space.dtype)

    def step_wait(self):
        rows = self.rollout.rows
        frames, previous_actions = rows.frames[:, 1:].copy(), rows.previous_actions[:, 1:].copy()
        step = self.rollout.step(self.actions, self.gamma).transition
        terminated = step.events["terminated"] > 0
        done = terminated | (step.events["truncated"] > 0)
        infos = [{} for _ in range(self.num_envs)]
        # A learner reads an episode's last observation only if a time limit cut it short.
        if len(cut := np.flatnonzero(done & ~terminated)):
            last = self.inputs(
                np.concatenate([frames[cut], step.next_observations[cut, None]], axis=1),
                np.concatenate(
                    [previous_actions[cut], action_numbers(self.actions)[cut, None]], axis=1
                ),
                step.next_masks[cut],
            )
            for row, inputs in zip(cut, last, strict=True):
                infos[row] = {"terminal_observation": inputs, "TimeLimit.truncated": True}
        return self.reset(), step.rewards.astype(np.float32), done, infos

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
