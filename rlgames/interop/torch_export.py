"""A player's network as a state dict, which plain torch can load.

A dense network is rewritten as one chain of linear layers. Its input's scale, batch norms,
quantiles and dueling streams are all linear maps, so they fold into the layers beside them.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from rlgames.core.errors import UserError
from rlgames.foreign.state_dict.exported import PlainPlayer, marked
from rlgames.interop.checking import require_same_actions, sample_positions
from rlgames.learners.actor_critic import ActorCritic
from rlgames.learners.dqn import QNetwork
from rlgames.nn.networks import DenseNetwork, UsersNetwork
from rlgames.runs.lineup import Lineup
from rlgames.runs.outputs import output_file

Affine = tuple[Tensor, Tensor]  # This is a linear layer's weight and bias.
FOLDABLE = (nn.Sequential, nn.Linear, nn.ReLU, nn.LayerNorm, nn.BatchNorm1d, DenseNetwork)


def export(lineup: Lineup, path: Path) -> int:
    """Write the lineup's first player, and return the number of positions checked.

    That is 0 if the network is no plain chain, and its weights are written as they are.
    """
    named = lineup.players[0]
    network: Any = named.player.preference_network()
    if named.saved is None or network is None:
        raise UserError(f"{named.name} is no run with a network to export")
    body = getattr(network, "body", network)
    with closing(lineup.game.simulator(named.options)) as simulator:
        if not isinstance(simulator.action_space, Discrete):
            raise UserError("a .pth file is for numbered actions; give a name that ends in .onnx")
    with output_file(path, path.suffix.lower()) as draft, draft.open("wb") as file:
        if type(network) in (QNetwork, ActorCritic) and _is_foldable(body):
            is_q = type(network) is QNetwork
            scale = float(named.saved.weights["reward_scale"]) if is_q else 1.0
            name = "Q-value" if is_q else "logit"
            state = marked(_chain(body, scale, dueling=is_q), True, name)
            torch.save(state, file)
            return _check(lineup, state)
        module = body.module if isinstance(body, UsersNetwork) else body
        torch.save(marked(module.state_dict(), plain=False), file)
    return 0


def _is_foldable(body: nn.Module) -> bool:
    return type(body) is DenseNetwork and all(isinstance(m, FOLDABLE) for m in body.modules())


@torch.no_grad()
def _chain(body: DenseNetwork, scale: float, dueling: bool) -> dict[str, Tensor]:
    """The state dict of one chain of linear layers that computes what `body` and its head do."""
    layers = _folded([*body.trunk, *body.action_stream])
    if dueling and body.state_stream:
        values, shared = _folded([*body.trunk, *body.state_stream]), _linear_count(body.trunk)
        for depth in range(shared, len(layers)):
            (weight, bias), (other, others_bias) = layers[depth], values[depth]
            # The streams start from the same features, and then run side by side.
            both = (
                torch.cat([weight, other]) if depth == shared else torch.block_diag(weight, other)
            )
            layers[depth] = both, torch.cat([bias, others_bias])
    # The head folds into the last layer, and the scale of the observations into the first.
    weight, bias = layers[-1]
    head = scale * _head(body.actions, len(bias), dueling and bool(body.state_stream))
    layers[-1] = head @ weight, head @ bias
    weight, _ = layers[0]
    history = (weight.shape[1] + body.actions) // (len(body.scale) + body.actions)
    weight[:, : history * len(body.scale)] *= body.scale.repeat(history)

    state: dict[str, Tensor] = {}
    for number, (weight, bias) in enumerate(layers, 1):
        state |= {f"fc{number}.weight": weight.float(), f"fc{number}.bias": bias.float()}
        for norm in body.trunk if number == 1 else ():
            if isinstance(norm, nn.LayerNorm):
                state |= {"norm1.weight": norm.weight, "norm1.bias": norm.bias}
    return state


def _linear_count(modules: Iterable[nn.Module]) -> int:
    return sum(isinstance(module, nn.Linear) for module in modules)


def _folded(modules: list[Any]) -> list[Affine]:
    """The linear layers, each with the batch norm before it. Noisy ones give their means."""
    layers = []
    for before, layer in zip([None, *modules], modules, strict=False):
        if isinstance(layer, nn.Linear):
            weight, bias = layer.weight.double(), layer.bias.double()
            if isinstance(before, nn.BatchNorm1d):
                norm: Any = before
                gain = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
                weight, bias = weight * gain, bias + weight @ (norm.bias - gain * norm.running_mean)
            layers.append((weight, bias))
    return layers


def _head(actions: int, outputs: int, dueling: bool) -> Tensor:
    """The matrix from the streams' outputs to Q = V + A - mean(A), or A, averaging quantiles."""
    head = torch.eye(actions, dtype=torch.float64)
    if dueling:
        head = torch.cat([head - 1 / actions, torch.ones(actions, 1)], dim=1)
    quantiles = outputs // head.shape[1]
    return head.repeat_interleave(quantiles, dim=1) / quantiles


def _check(lineup: Lineup, state: dict[str, Tensor]) -> int:
    """Refuse a state dict that plays unlike the player. Return the number of positions checked."""
    named = lineup.players[0]
    turn = sample_positions(lineup)
    sizes = turn.observations[0].size, turn.masks.shape[1]
    plain = PlainPlayer(state, *sizes, value_name="")
    own_actions = named.player.act(turn)
    require_same_actions("the state dict", turn, plain.values(turn), plain.act(turn), own_actions)
    return len(own_actions)
