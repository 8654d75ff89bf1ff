"""What a game may have besides the members of `Game`. It need not inherit from any of these."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from rlgames.core.settings import Settings

if TYPE_CHECKING:
    from rlgames.core.memory import Memory
    from rlgames.core.player import Player
    from rlgames.drawing.view import Controls, View
    from rlgames.nn.networks import Network, NetworkSpec


@runtime_checkable
class HasView(Protocol):
    """It can be watched."""

    def view(self, options: Any) -> View: ...


@runtime_checkable
class HasControls(Protocol):
    """A person can play it."""

    def controls(self, options: Any) -> Controls: ...


@runtime_checkable
class HasNetwork(Protocol):
    """Without it, a game gets the default network."""

    architecture: type[Settings]

    def network(self, options: Any, architecture: Any, spec: NetworkSpec) -> Network: ...


@runtime_checkable
class HasMemory(HasNetwork, Protocol):
    def memory(self, architecture: Any) -> Memory:
        """What its network is told besides each observation."""


@runtime_checkable
class HasPresets(Protocol):
    """Without it, a game gets the default presets."""

    presets: Path


@runtime_checkable
class HasVariants(Protocol):
    def variants(self, options: Any) -> list[str]:
        """The variants of each preset that suit these options. A later one overrides an earlier."""


@runtime_checkable
class HasPlayers(Protocol):
    players: Mapping[str, str]  # reference players, explained; the strongest last

    def player(self, name: str, options: Any) -> Player: ...


@runtime_checkable
class HasProbes(HasPlayers, Protocol):
    probes: Mapping[str, str]  # further players, who play badly on purpose to test a reward


@runtime_checkable
class HasPretrained(Protocol):
    def pretrained(self, options: Any) -> Path:
        """The bundled policy that suits these options."""


@runtime_checkable
class HasRivals(Protocol):
    rivals: Mapping[Path, str]  # bundled policies, explained, that play well in other styles


@runtime_checkable
class HasGymnasiumId(Protocol):
    gymnasium_id: str
    steps_per_second: int  # the pace at which Gymnasium shows it
