"""A player's network as an ONNX model, which is checked against the player before it is kept."""

import contextlib
import io
import logging
import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from rlgames.core.errors import UserError, import_extra
from rlgames.interop.checking import require_same_actions, sample_positions
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file

INPUTS, OUTPUTS = ("observations", "previous_actions", "masks"), ("actions", "preferences")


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
    # onnxruntime starts its telemetry as it is imported, and onnxscript may import it.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import_extra("onnxscript", "onnx")
    runtime = import_extra("onnxruntime", "onnx")
    with output_file(path, ".onnx") as draft:
        turn = sample_positions(lineup)
        inputs = (turn.frames, turn.previous_actions, turn.masks)
        example = tuple(torch.from_numpy(each[:3]) for each in inputs)
        _write(_Chooser(network).eval(), example, draft)
        session = runtime.InferenceSession(str(draft), providers=["CPUExecutionProvider"])
        actions, preferences = session.run(None, dict(zip(INPUTS, inputs, strict=True)))
        require_same_actions("the ONNX model", preferences, actions, named.player.act(turn))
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
