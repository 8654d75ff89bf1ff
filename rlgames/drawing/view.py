"""What a game provides so that it can be watched and played."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from pygame import Surface
from pygame.event import Event

from rlgames.core.frames import NO_ACTION
from rlgames.core.kernels import Record
from rlgames.core.player import Player, Turn


class Scene(NamedTuple):
    """One frame's worth of one game."""

    state: Record
    frames: np.ndarray  # what the player saw at its decision: (history, *observation shape)
    player: str = ""
    action: int | None = None
    values: np.ndarray | None = None  # of each action, NaN where illegal; None without overlay
    value_name: str = ""
    over: bool = False
    step: int = 0
    value: float | None = None  # the player's, of the position
    paid: Mapping[str, float] = {}  # by this step, term by term


class View(ABC):
    size: tuple[int, int]
    fps = 30
    video_seconds = 30.0
    overlay_by_default = True
    thinking_frames = 0  # for which an agent's choice is shown before it takes effect

    @abstractmethod
    def draw(self, surface: Surface, scene: Scene) -> None: ...

    def canvas_size(self, overlay: bool) -> tuple[int, int]:
        return self.size

    def moments(self, before: np.ndarray, action: int, after: np.ndarray) -> Iterable[Record]:
        """The state for each frame of one step. Each array has one row; `before` may change."""
        return [after[0]]


class Controls(Player):
    """A person as a player. While it returns NO_ACTION, the game waits."""

    instructions: str
    settings: Mapping[str, Any] = {}  # of the game, under which a person plays
    pending = NO_ACTION
    default = NO_ACTION  # the action when the person has chosen none

    @abstractmethod
    def handle(self, event: Event, scene: Scene) -> None: ...

    def act(self, turn: Turn) -> np.ndarray:
        action = self.default if self.pending == NO_ACTION else self.pending
        self.pending = NO_ACTION
        return np.array([action])

    def reset(self) -> None:
        """A new episode begins."""
        self.pending = NO_ACTION

    def draw(self, surface: Surface, scene: Scene) -> None:
        """Add what belongs to the person rather than the game, such as a cursor."""
