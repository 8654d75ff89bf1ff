"""A Q-network that someone else saved with `torch.save`, as in Udacity's course.

A state dict records neither how its layers are joined nor the activations between them, so these
are worked out. `files.py` finds the networks in a file, and `layers.py` groups each one's tensors
into layers. `wiring.py` lists the ways in which those could be joined, `network.py` builds one of
them, and `choice.py` tries the candidates in play. A file that `export` wrote needs none of that,
and is read by `exported.py`.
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
    # These are imported late because they bring torch, which is slow to load.
    from rlgames.foreign.state_dict.choice import best_reading
    from rlgames.foreign.state_dict.exported import read_exported
    from rlgames.foreign.state_dict.files import content_of, networks_in

    content = content_of(path)
    if exported := read_exported(path, content, simulator):
        return exported
    networks = networks_in(path, content, reading.weights_key)
    return best_reading(path, networks, simulator, score, reading)
