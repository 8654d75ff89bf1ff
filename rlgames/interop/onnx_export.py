"""A player's network as an ONNX model, which is checked against the player before it is kept."""

import contextlib
import io
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError, import_extra
from rlgames.core.player import ExploringPlayer, Player, Turn
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file

INPUTS, OUTPUTS = ("observations", "previous_actions", "masks"), ("actions", "preferences")
CHECK_GAMES, CHECK_STEPS = 16, 64
TIE = 1e-4  # Preferences this close count as equal, since two runtimes may round differently.


class _Chooser(nn.Module):
    """Adds the choice of the best legal action to a network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        preferences = self.network(frames, previous_actions, masks).masked_fill(~masks, -torch.inf)
        return preferences.argmax(dim=1), preferences


def export(lineup: Lineup, path: Path) -> int:
    """Write the lineup's first player, and return the number of positions checked."""
    named = lineup.players[0]
    network = named.player.preference_network()
    if network is None:
        raise UserError(f"{named.name} has no network to export")
    if path.suffix.lower() != ".onnx":
        raise UserError(f"cannot write {path}: the name should end in .onnx")
    # onnxruntime starts its telemetry as it is imported, and onnxscript may import it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import_extra("onnxscript", "onnx")
    runtime = import_extra("onnxruntime", "onnx")
    with output_file(path, ".onnx") as draft:
        turn = sample_positions(lineup, named.player)
        inputs = (turn.frames, turn.previous_actions, turn.masks)
        _write(
            _Chooser(network).eval(), tuple(torch.from_numpy(each[:3]) for each in inputs), draft
        )
        session = runtime.InferenceSession(str(draft), providers=["CPUExecutionProvider"])
        actions, preferences = session.run(None, dict(zip(INPUTS, inputs, strict=True)))
        rows = np.arange(len(actions))
        ours, theirs = preferences[rows, named.player.act(turn)], preferences[rows, actions]
        if not np.allclose(ours, theirs, TIE, TIE):
            raise UserError(
                "the ONNX model chooses other actions than the player, and was not kept"
            )
    return len(actions)


def sample_positions(lineup: Lineup, player: Player) -> Turn:
    """Positions from the player's own games, with a few random moves for variety."""
    explorer, turns = ExploringPlayer(player, 0.05), []
    with contextlib.closing(lineup.game.simulator(lineup.players[0].options)) as simulator:
        games = min(CHECK_GAMES, simulator.largest_batch)
        rollout = Rollout.of(player, simulator, lineup.reward, Stream.EVALUATION, 0, games)
        for _ in range(CHECK_STEPS):
            turns.append(rollout.turn().select(np.arange(games)))
            rollout.step(explorer.act(turns[-1]))
    return Turn._make(map(np.concatenate, zip(*turns, strict=True)))._replace(plans=None)


def _write(model: nn.Module, example: tuple[Tensor, ...], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = {0: torch.export.Dim("batch")}
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            model,
            example,
            input_names=INPUTS,
            output_names=OUTPUTS,
            dynamic_shapes=[batch] * len(INPUTS),
            dynamo=True,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    program.save(path, external_data=False)
