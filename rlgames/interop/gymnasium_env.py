"""Any game as a Gymnasium environment, single or vector."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from reward_schemes import Events, RewardScheme
from rlgames.core.errors import UserError
from rlgames.games import all_games
from rlgames.runs.config import require_known_keys, validated
from rlgames.runs.rewards import choose_reward

Info = dict[str, Any]
RENDER_MODES = ["rgb_array", "human"]


class _Games:
    """What the two kinds of environment share: a batch of games, their reward and their picture."""

    def __init__(
        self,
        name: str,
        reward: str | RewardScheme | None,
        gamma: float,
        render_mode: str | None,
        options: dict[str, Any],
    ) -> None:
        self.game: Any = all_games()[name]
        require_known_keys(options, list(self.game.options.model_fields))
        if render_mode not in (None, *RENDER_MODES):
            raise UserError(f"render_mode cannot be {render_mode!r}: choose from {RENDER_MODES}")
        self.options = validated(self.game.options, options)
        self.reward = choose_reward(self.game.catalog(self.options), reward or ())
        self.gamma, self.render_mode = gamma, render_mode
        self.simulator = self.game.simulator(self.options)
        self.view = self.game.view(self.options) if render_mode else None
        self.state = np.empty(0)
        self._clock: Any = None

    def start(self, random: np.random.Generator, count: int) -> np.ndarray:
        return self.simulator.start(random.integers(2**64, size=count, dtype=np.uint64))

    def step(self, state: np.ndarray, actions: Any) -> tuple[Events, np.ndarray]:
        events = self.simulator.step(state, np.reshape(actions, -1))
        return events, self.reward(events, self.gamma)

    def picture(self, row: int) -> np.ndarray | None:
        """One game's frame as an array; in the mode `human`, it goes to a window instead."""
        if self.view is None:
            return None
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
            window.open_display(self.view.size, self.game.title)
            self._clock = pygame.time.Clock()
        pygame.event.pump()
        pygame.display.get_surface().blit(surface, (0, 0))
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
    """`gamma` is the client's discount per step, which only a shaping potential needs."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        reward: str | RewardScheme | None = None,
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
        self._games.state, self._over = self._games.start(self.np_random, 1), False
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._over:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        (events,), rewards = self._games.step(self._games.state, action)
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
        reward: str | RewardScheme | None = None,
        gamma: float = 0.99,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._games = _Games(game, reward, gamma, render_mode, options)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = {**self.metadata, "render_fps": self._games.game.steps_per_second}
        self.single_observation_space = self._games.simulator.observation_space
        self.single_action_space = Discrete(self._games.simulator.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._over = np.zeros(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        chosen = (options or {}).get("reset_mask")
        if chosen is None:
            self._games.state = self._games.start(self.np_random, self.num_envs)
            self._over[:] = False
        else:
            self._restart(chosen)
        return self._observe()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        games, playing = self._games, ~self._over
        if playing.all():
            events, rewards = games.step(games.state, actions)
        else:
            events = np.zeros(self.num_envs, games.simulator.event_type)
            rewards = np.zeros(self.num_envs)
            if playing.any():
                state = games.state[playing]
                events[playing], rewards[playing] = games.step(state, np.asarray(actions)[playing])
                games.state[playing] = state
            self._restart(~playing)
        terminated, truncated = events["terminated"] > 0, events["truncated"] > 0
        self._over = terminated | truncated
        observations, info = self._observe()
        info["events"], info["_events"] = {}, playing
        for name in games.game.rewards.events:
            info["events"] |= {name: events[name], f"_{name}": playing}
        return observations, rewards, terminated, truncated, info

    def _restart(self, rows: np.ndarray) -> None:
        self._games.state[rows] = self._games.start(self.np_random, int(rows.sum()))
        self._over[rows] = False

    def _observe(self) -> tuple[np.ndarray, Info]:
        observations, self._masks = self._games.simulator.observe(self._games.state)
        if self.render_mode == "human":
            self.render()
        present = np.ones(self.num_envs, bool)
        return observations, {"action_mask": self._masks.astype(np.int8), "_action_mask": present}

    def action_masks(self) -> np.ndarray:
        return self._masks.copy()

    def render(self) -> Any:
        """A frame for each game; a window shows the first game only."""
        if self.render_mode == "rgb_array":
            return tuple(self._games.picture(row) for row in range(self.num_envs))
        return self._games.picture(0)

    def close_extras(self, **kwargs: Any) -> None:
        self._games.close()
