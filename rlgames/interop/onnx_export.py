"""A player's network as an ONNX model, which is checked against the player before it is kept."""

import contextlib
import io
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from torch import Tensor, nn

from rlgames.core.actions import part_sizes
from rlgames.core.errors import UserError, import_extra
from rlgames.interop.checking import require_same_actions, sample_positions
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file

INPUTS, OUTPUTS = ("observations", "previous_actions", "masks"), ("actions", "preferences")


class _Chooser(nn.Module):
    """Adds the choice of the best legal action to a network, for each part of an action."""

    def __init__(self, network: nn.Module, space: Discrete | MultiDiscrete) -> None:
        super().__init__()
        self.network, self.sizes, self.has_parts = network, part_sizes(space), bool(space.shape)

    def forward(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        preferences = self.network(frames, previous_actions, masks).masked_fill(~masks, -torch.inf)
        best = [part.argmax(dim=1) for part in preferences.split(self.sizes, dim=1)]
        return torch.stack(best, dim=1) if self.has_parts else best[0], preferences


class _Scaler(nn.Module):
    """Adds the step from a network's actions, between -1 and 1, to those of the game."""

    def __init__(self, network: nn.Module, space: Box) -> None:
        super().__init__()
        self.network, self.dtype = network, torch.from_numpy(space.low).dtype
        self.low, self.high = (torch.tensor(ends).double() for ends in (space.low, space.high))

    def forward(
        self, frames: Tensor, previous_actions: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        unit_actions = self.network(frames, previous_actions, masks)
        actions = self.low + (self.high - self.low) * (unit_actions.double() + 1) / 2
        if not self.dtype.is_floating_point:
            actions = actions.round()
        return actions.maximum(self.low).minimum(self.high).to(self.dtype), unit_actions


def export(lineup: Lineup, path: Path) -> int:
    """Write the lineup's first player, and return the number of positions checked."""
    named = lineup.players[0]
    network = named.player.preference_network()
    if network is None:
        raise UserError(f"{named.name} has no network to export")
    # onnxruntime starts its telemetry as it is imported, and onnxscript may import it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import_extra("onnxscript", "onnx")
    runtime = import_extra("onnxruntime", "onnx")
    with output_file(path, ".onnx") as draft:
        turn = sample_positions(lineup)
        inputs = (turn.frames, turn.previous_actions, turn.masks)
        example = tuple(torch.from_numpy(each[:3]) for each in inputs)
        space: Any = turn.action_space
        model = _Scaler(network, space) if isinstance(space, Box) else _Chooser(network, space)
        _write(model.eval(), example, draft)
        session = runtime.InferenceSession(str(draft), providers=["CPUExecutionProvider"])
        actions, preferences = session.run(None, dict(zip(INPUTS, inputs, strict=True)))
        require_same_actions("the ONNX model", turn, preferences, actions, named.player.act(turn))
    return len(actions)


def _write(model: nn.Module, example: tuple[Tensor, ...], path: Path) -> None:
    """Export for a batch of any size, without the exporter's own messages."""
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
