"""Any game as a Gymnasium environment, single or vector."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from reward_schemes import Events
from rlgames.core.errors import UserError
from rlgames.core.reward_events import RewardEvents
from rlgames.games import all_games
from rlgames.runs.config import require_known_keys, validated
from rlgames.runs.rewards import brought_reward, choose_reward

Info = dict[str, Any]
RENDER_MODES = ["rgb_array", "human"]


def _seeds(random: np.random.Generator, count: int) -> np.ndarray:
    return random.integers(2**64, size=count, dtype=np.uint64)


class _Games:
    """What the two kinds of environment share: a batch of games, their reward and their picture."""

    def __init__(
        self,
        name: str,
        reward: Any,
        gamma: float,
        render_mode: str | None,
        options: dict[str, Any],
    ) -> None:
        game: Any = all_games()[name]
        self.game = game
        require_known_keys(options, list(self.game.options.model_fields))
        if render_mode not in (None, *RENDER_MODES):
            raise UserError(f"render_mode cannot be {render_mode!r}: choose from {RENDER_MODES}")
        self.options = validated(self.game.options, options)
        self.reward = choose_reward(self.game, self.options, brought_reward(reward or ()))
        self.gamma, self.render_mode = gamma, render_mode
        self.simulator = self.game.simulator(self.options)
        self.view = self.game.view(self.options) if render_mode else None
        self.reward_events = RewardEvents(self.simulator, self.reward)
        self.state: np.ndarray = np.empty(0)
        self.histories: np.ndarray = np.empty(0)
        self.sums: np.ndarray = np.empty(0)  # of each game's events, over its episode so far
        self._clock: Any = None
        self._window: Any = None

    def start(self, seeds: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Begin new episodes in all the games, or else in those `rows`."""
        state, histories = self.simulator.start(seeds), self.reward_events.start(len(seeds))
        sums = np.zeros(len(seeds), self.reward_events.event_type)
        if rows is None:
            self.state, self.histories, self.sums = state, histories, sums
        else:
            self.state[rows], self.histories[rows], self.sums[rows] = state, histories, sums

    def require_reset(self) -> None:
        if not len(self.state):
            raise gymnasium.error.ResetNeeded("no episode has begun; call reset()")

    def step(self, actions: Any, rows: Any = slice(None)) -> tuple[Events, np.ndarray]:
        """Take an action in each of the games in `rows`."""
        state, actions = self.state[rows], np.reshape(actions, -1)
        if self.reward_events.adds_any:
            events = self.reward_events.step(state, actions, self.histories[rows], self.sums[rows])
            for name in events.dtype.names or ():
                self.sums[name][rows] += events[name]
        else:
            events = self.simulator.step(state, actions)
        if not isinstance(rows, slice):  # Only a slice is a view of the games themselves.
            self.state[rows] = state
        return events, self.reward(events, self.gamma)

    def picture(self, row: int) -> np.ndarray | None:
        """One game's frame as an array; in the mode `human`, it goes to a window instead."""
        if self.view is None:
            return None
        self.require_reset()
        from rlgames.drawing import canvas  # noqa: I001 (before pygame, to silence it)
        from rlgames.media import window
        from rlgames.drawing.view import Scene
        import pygame

        state = self.state[row : row + 1]
        scene = Scene(state[0], self.simulator.observe(state).observations)
        surface = canvas.new_frame(self.view.size)
        self.view.draw(surface, scene)
        if self.render_mode == "rgb_array":
            return canvas.pixels(surface)
        if self._clock is None:
            self._window = window.open_display(self.view.size, self.game.title)
            self._clock = pygame.time.Clock()
        pygame.event.pump()
        self._window.blit(surface, (0, 0))
        pygame.display.flip()
        self._clock.tick(self.game.steps_per_second)
        return None

    def close(self) -> None:
        self.simulator.close()
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None


class GameEnv(gymnasium.Env):
    """One of our games as a Gymnasium environment. `gymnasium.make` builds it.

    `gamma` is the learner's discount for each step, which only a reward with a potential needs.
    Other keywords are settings of the game.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        reward: Any = None,
        gamma: float = 0.99,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._games = _Games(game, reward, gamma, render_mode, options)
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": self._games.game.steps_per_second}
        self.observation_space = self._games.simulator.observation_space
        self.action_space = Discrete(self._games.simulator.action_count)
        self._over = True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._games.start(_seeds(self.np_random, 1))
        self._over = False
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        self._games.require_reset()
        if self._over:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        (events,), rewards = self._games.step(action)
        observation, info = self._observe()
        info["events"] = {name: float(events[name]) for name in self._games.game.rewards.events}
        terminated, truncated = bool(events["terminated"]), bool(events["truncated"])
        self._over = terminated or truncated
        return observation, float(rewards[0]), terminated, truncated, info

    def _observe(self) -> tuple[np.ndarray, Info]:
        observations, masks = self._games.simulator.observe(self._games.state)
        self._mask = masks[0]
        if self.render_mode == "human":
            self.render()
        return observations[0], {"action_mask": self._mask.astype(np.int8)}

    def action_masks(self) -> np.ndarray:
        """Which actions are legal now, as sb3-contrib's MaskablePPO asks for them."""
        self._games.require_reset()
        return self._mask.copy()

    def render(self) -> Any:
        return self._games.picture(0)

    def close(self) -> None:
        self._games.close()


class GameVectorEnv(VectorEnv):
    """All games in one compiled batch. One that ended restarts on its next step."""

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": RENDER_MODES,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        game: str,
        num_envs: int = 1,
        reward: Any = None,
        gamma: float = 0.99,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        # As in `gymnasium.make`, -1 too means no limit.
        self._most_steps = np.inf if max_episode_steps in (None, -1) else max_episode_steps or 0
        if not (isinstance(self._most_steps, int | float | np.integer) and self._most_steps >= 1):
            raise UserError(f"max_episode_steps cannot be {max_episode_steps!r}: give 1 or more")
        self._games = _Games(game, reward, gamma, render_mode, options)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = {**self.metadata, "render_fps": self._games.game.steps_per_second}
        self.single_observation_space = self._games.simulator.observation_space
        self.single_action_space = Discrete(self._games.simulator.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._over, self._steps = np.zeros(num_envs, bool), np.zeros(num_envs, np.int64)
        self._own_random: dict[int, np.random.Generator] = {}  # It holds the games seeded singly.

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """With a seed for each game, each plays the episodes of a single environment."""
        chosen = (options or {}).get("reset_mask")
        rows = np.ones(self.num_envs, bool) if chosen is None else chosen
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            self._own_random = {row: own for row, own in self._own_random.items() if not rows[row]}
        elif seed is not None:
            if len(seed) != self.num_envs:
                raise UserError(f"give one seed, or {self.num_envs}, and not {len(seed)}")
            for row, own in enumerate(seed):
                if rows[row] and own is not None:
                    self._own_random[row] = seeding.np_random(int(own))[0]
        if chosen is not None:
            self._games.require_reset()
        self._games.start(self._next_seeds(rows), chosen)
        return self._observe()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        games, playing = self._games, ~self._over
        games.require_reset()
        if playing.all():
            events, rewards = games.step(actions)
        else:
            events = np.zeros(self.num_envs, games.reward_events.event_type)
            rewards = np.zeros(self.num_envs)
            if playing.any():
                events[playing], rewards[playing] = games.step(
                    np.asarray(actions)[playing], playing
                )
            games.start(self._next_seeds(~playing), ~playing)
        self._steps += playing
        terminated = events["terminated"] > 0
        truncated = (events["truncated"] > 0) | (self._steps >= self._most_steps)
        self._over = terminated | truncated
        observations, info = self._observe()
        info["events"], info["_events"] = {}, playing
        for name in games.game.rewards.events:
            info["events"] |= {name: events[name], f"_{name}": playing}
        return observations, rewards, terminated, truncated, info

    def _next_seeds(self, rows: np.ndarray) -> np.ndarray:
        """Count these games as begun, and draw the seeds of their episodes."""
        self._over[rows], self._steps[rows] = False, 0
        if not self._own_random:
            return _seeds(self.np_random, int(rows.sum()))
        randoms = [
            self._own_random.get(row, self.np_random) for row in np.flatnonzero(rows).tolist()
        ]
        return np.concatenate([_seeds(random, 1) for random in randoms])

    def _observe(self) -> tuple[np.ndarray, Info]:
        observations, self._masks = self._games.simulator.observe(self._games.state)
        if self.render_mode == "human":
            self.render()
        present = np.ones(self.num_envs, bool)
        return observations, {"action_mask": self._masks.astype(np.int8), "_action_mask": present}

    def action_masks(self) -> np.ndarray:
        """Which actions are legal now, as sb3-contrib's MaskablePPO asks for them."""
        self._games.require_reset()
        return self._masks.copy()

    def render(self) -> Any:
        """A frame for each game; a window shows the first game only."""
        if self.render_mode == "rgb_array":
            return tuple(self._games.picture(row) for row in range(self.num_envs))
        return self._games.picture(0)

    def close_extras(self, **kwargs: Any) -> None:
        self._games.close()
