"""A Q-network that someone else saved with `torch.save`, as in Udacity's course.

A state dict records neither wiring nor activations. `files` finds the networks in it, `layers`
and `wiring` work out how each may be joined, and `choice` tries the candidates in play.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rlgames.foreign.state_dict.settings import Reading

if TYPE_CHECKING:
    from rlgames.core.metrics import Metric
    from rlgames.core.player import Player
    from rlgames.core.simulator import Simulator

__all__ = ["Reading", "load_player"]


def load_player(
    path: Path, simulator: Simulator, score: Metric, reading: Reading
) -> tuple[Player, str]:
    """The player, and a sentence that says how the file was read."""
    from rlgames.foreign.state_dict.choice import read  # These two bring torch.
    from rlgames.foreign.state_dict.exported import read_exported

    return read_exported(path, simulator) or read(path, simulator, score, reading)
