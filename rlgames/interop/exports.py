"""Exporting a player, in the format that the file's name asks for."""

from pathlib import Path

from rlgames.core.errors import UserError
from rlgames.interop import onnx_export, torch_export
from rlgames.runs.lineup import Lineup


def export(lineup: Lineup, path: Path) -> str:
    """Write the lineup's first player, and say how the file was checked."""
    if (named := lineup.players[0]).player.memory.size:
        raise UserError(
            f"{named.name} plays from a map that it keeps outside its network, which no such "
            "file can hold; use rlgames.load_policy, or train with --set memory=false"
        )
    if path.suffix.lower() == ".onnx":
        positions = onnx_export.export(lineup, path)
        return f"In onnxruntime it chose the same actions in {positions:,} positions."
    if path.suffix.lower() not in (".pth", ".pt"):
        raise UserError(f"cannot write {path}: the name should end in .onnx or .pth")
    if positions := torch_export.export(lineup, path):
        return f"As a plain chain of layers, it chose the same actions in {positions:,} positions."
    return "It holds the network's own weights, so to play, it needs that network's class."
