"""All that shared code knows of a game.

`--help` reads this, so a game imports numba, torch and pygame only inside its methods.
"""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from reward_schemes import Catalog
from rlgames.core.metrics import Metric
from rlgames.core.settings import Settings

if TYPE_CHECKING:
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec

Options = TypeVar("Options", bound=Settings)


class Goal(NamedTuple):
    """The game counts as solved once `window` training episodes in a row average `score`."""

    score: float
    window: int


class Game(ABC, Generic[Options]):
    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    gymnasium_id: ClassVar[str]
    rules_version: ClassVar[int]  # raised by any change that alters a seeded episode
    steps_per_second: ClassVar[int]  # the pace at which Gymnasium shows it
    rewards: ClassVar[Catalog]
    options: type[Options]
    architecture: ClassVar[type[Settings]]
    agents: ClassVar[tuple[str, ...]] = ("dqn",)  # the default first
    players: ClassVar[Mapping[str, str]] = {}  # besides `random`, explained; the strongest last
    goal: ClassVar[Goal | None] = None
    reads_state_dicts: ClassVar[bool] = False  # whether others' torch checkpoints may play it
    study_seeds: ClassVar[int] = 3  # the default of comparisons and sweeps
    plotted_pair: ClassVar[tuple[str, str] | None] = None  # two metrics for a run's episodes.png

    @property
    def folder(self) -> Path:
        return Path(inspect.getfile(type(self))).parent

    @property
    def pretrained_folder(self) -> Path:
        """If it exists, the game has the built-in player `pretrained`."""
        return self.folder / "pretrained"

    def pretrained(self, options: Options) -> Path:
        """The bundled policy that suits these options."""
        return self.pretrained_folder / "policy.safetensors"

    @abstractmethod
    def simulator(self, options: Options) -> Simulator: ...

    @abstractmethod
    def network(self, options: Options, architecture: Any, spec: NetworkSpec) -> Network: ...

    @abstractmethod
    def metrics(self, options: Options) -> tuple[Metric, ...]:
        """What evaluation reports. The first is the score, by which players are ranked."""

    @abstractmethod
    def view(self, options: Options) -> View: ...

    @abstractmethod
    def controls(self, options: Options) -> Controls: ...

    def player(self, name: str, options: Options) -> Player:
        """One of `players`."""
        raise NotImplementedError

    def panel(self, options: Options) -> dict[str, Player]:
        """Who plays beside `random` in an audit: idle or quitting, stalling, and competent."""
        return {name: self.player(name, options) for name in self.players}

    def skills(self, options: Options) -> tuple[Metric, ...]:
        """The metrics in which more means better play, the weightiest first."""
        return self.metrics(options)[:1]

    def evaluation_episodes(self, options: Options) -> int:
        return 1000

    def variant(self, options: Options) -> str | None:
        """The variant of each preset that suits these options."""
        return None

    def watched_simulator(self, options: Options, live: bool) -> Simulator:
        """The simulator for a `live` window or a video, where fidelity counts above speed."""
        return self.simulator(options)

    def human_options(self, options: Options) -> Options:
        """The options under which a person plays."""
        return options

    def impossible_events(self, options: Options) -> set[str]:
        """Events that cannot happen under these options, so that their weights do not matter."""
        return set()
