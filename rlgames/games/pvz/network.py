"""A network that treats the five lanes alike, and the report's two networks."""

import numpy as np
import torch
from torch import Tensor, nn

from rlgames.games.pvz.observation import GLOBALS, LANE_SIZE, SIZE
from rlgames.games.pvz.options import Architecture
from rlgames.games.pvz.pieces import ACTIONS, COLUMNS, PLANT_KINDS, ROWS
from rlgames.nn.networks import DenseNetwork, Network, NetworkSpec, Outputs

REPORT_WIDTH = 256


def build(architecture: Architecture, spec: NetworkSpec) -> Network:
    """The network that the settings name. The report has one for Q-values and one for search."""
    if architecture.network == "lanes":
        return LaneNetwork(architecture.units, spec)
    if spec.role == "policy":
        return DualNet(spec)
    trunk, stream = [REPORT_WIDTH] * 3, [REPORT_WIDTH, 128]
    return DenseNetwork(spec, np.ones(SIZE), ACTIONS, trunk, stream, activation=nn.SiLU)


class LaneNetwork(Network):
    """One encoder for all lanes, their pooled summary, and one head for each lane's plantings."""

    def __init__(self, units: int, spec: NetworkSpec) -> None:
        super().__init__()
        self.feature_size = units
        lane_size, global_size = spec.history * LANE_SIZE, spec.history * GLOBALS
        self.encoder = spec.hidden([lane_size + global_size, units, units], layer_norm=True)
        self.summary = spec.hidden([2 * units + global_size, units])
        self.from_lane, self.from_summary = nn.Linear(units, units), nn.Linear(units, units)
        plantings = (PLANT_KINDS - 1) * COLUMNS
        self.plant_stream = spec.stream([units], plantings * spec.per_action)
        self.wait_stream = spec.stream([units], spec.per_action)
        self.state_stream = spec.state_stream([units, units])

    def lanes_and_summary(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The features of each lane as (batch, lanes, units), and of the lawn as (batch, units)."""
        lanes, overall = frames.float().split([ROWS * LANE_SIZE, GLOBALS], dim=2)
        lanes = lanes.unflatten(2, (ROWS, -1)).transpose(1, 2).flatten(2)
        overall = overall.flatten(1)
        inputs = torch.cat([lanes, overall[:, None].expand(-1, ROWS, -1)], dim=2)
        lanes = self.encoder(inputs.flatten(0, 1)).unflatten(0, (-1, ROWS))
        summary = self.summary(torch.cat([lanes.mean(dim=1), lanes.amax(dim=1), overall], dim=1))
        return lanes, summary

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        _, summary = self.lanes_and_summary(frames)
        return summary

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        lanes, summary = self.lanes_and_summary(frames)
        lanes = (self.from_lane(lanes) + self.from_summary(summary)[:, None]).relu_()
        plantings = self.plant_stream(lanes).unflatten(2, (PLANT_KINDS - 1, COLUMNS, -1))
        by_kind_row_column = plantings.transpose(1, 2).flatten(1, 3)
        per_action = torch.cat([self.wait_stream(summary)[:, None], by_kind_row_column], dim=1)
        return per_action, self.state_stream(summary) if self.state_stream else None


class DualNet(Network):
    """The report's policy and value network. Its value has no tanh, which saturated there."""

    feature_size = REPORT_WIDTH

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()

        def normed(inputs: int) -> list[nn.Module]:
            return [nn.Linear(inputs, REPORT_WIDTH), nn.LayerNorm(REPORT_WIDTH)]

        self.stem = nn.Sequential(*normed(SIZE), nn.SiLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(*normed(REPORT_WIDTH), nn.SiLU(), *normed(REPORT_WIDTH)) for _ in range(4)
        )
        self.policy = spec.stream([REPORT_WIDTH] * 2, ACTIONS * spec.per_action, nn.SiLU)
        self.value = spec.stream([REPORT_WIDTH, 128], spec.per_state, nn.SiLU)

    def features(self, frames: Tensor, previous_actions: Tensor) -> Tensor:
        features = self.stem(frames[:, -1].float())
        for block in self.blocks:
            features = nn.functional.silu(features + block(features))
        return features

    def forward(self, frames: Tensor, previous_actions: Tensor) -> Outputs:
        features = self.features(frames, previous_actions)
        return self.policy(features).unflatten(1, (ACTIONS, -1)), self.value(features)
