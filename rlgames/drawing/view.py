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

SHARES = (0.0, 1.0)


def are_shares(value_name: str) -> bool:
    """Whether values of this name lie between 0 and 1."""
    return value_name.startswith(("chance", "probability", "preference"))


class Ledger(NamedTuple):
    """What an episode has paid so far."""

    last: Mapping[str, float] = {}  # by term, on the latest step
    total: Mapping[str, float] = {}
    recent: tuple[float, ...] = ()  # the rewards of the latest steps


class Scene(NamedTuple):
    """One frame's worth of one game."""

    state: Record
    frames: np.ndarray  # what the player saw at its decision: (history, *observation shape)
    player: str = ""
    action: Any = None  # a number, or an array if it has several entries; None before a choice
    values: np.ndarray | None = None  # of each action, NaN where illegal; None without overlay
    value_name: str = ""
    over: bool = False
    scale: tuple[float, float] = SHARES  # of a heat map of `values`, through the whole episode
    episode: int = 0
    step: int = 0  # how many are complete
    seconds: float = 0.0  # on screen since the first action, at normal speed
    best: float | None = None  # the highest score so far; None where one episode is shown alone
    ledger: Ledger = Ledger()
    marks: frozenset[int] = frozenset()  # actions that a person has marked, such as by flags


class View(ABC):
    size: tuple[int, int]
    fps = 30
    video_seconds = 30.0
    overlay_by_default = True
    has_heat_map = False  # and so needs `Scene.scale`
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

    def annotate(self, scene: Scene) -> Scene:
        """The scene with the person's marks and hints, for the view to draw."""
        return scene

    def draw(self, surface: Surface, scene: Scene) -> None:
        """Add what belongs to the person rather than the game, such as a cursor."""
