"""A user's network trains in training mode, and none of its buffers is lost."""

import numpy as np
import pytest
import torch
from torch import nn

from rlgames.core.outside import outside
from rlgames.core.storage import read_arrays, write_arrays
from rlgames.games import find_game
from rlgames.runs.layers import resolve
from rlgames.runs.policy_file import SavedPolicy, save_policy
from support import tiny, trainer_of

_DQN = {"warmup": 20, "replay_size": 160, "update_every": 8}
_SEARCH = {"training_simulations": 2, "search_share": 1, "search_update_every": 16}
AGENTS = {
    "dqn": ("banana", _DQN),
    "labelled": ("minesweeper", _DQN),
    "ppo": ("pvz", {"rollout_steps": 7}),
    "mcts-ddqn": ("pvz", {**_DQN, **_SEARCH}),
}


class Tracking(nn.Module):
    """In training it is noisy, and it updates buffers of many kinds, some by assignment."""

    def __init__(self, shape, outputs):
        super().__init__()
        self.linear = nn.Linear(int(np.prod(shape)), outputs)
        self.register_buffer("passes", torch.tensor(0))
        self.register_buffer("trained", torch.tensor(False))
        self.register_buffer("centre", torch.zeros(self.linear.in_features))
        self.register_buffer("running_size", torch.ones(1))
        self.register_buffer("coarse", torch.zeros(1, dtype=torch.bfloat16))
        self.register_buffer("sizes", torch.zeros(0), persistent=False)
        self.register_buffer("floor", torch.tensor(-torch.inf), persistent=False)

    def forward(self, frames):
        inputs = frames.flatten(1)
        assert self.training == torch.is_grad_enabled()
        if self.training:
            self.passes += 1
            self.trained.fill_(True)
            self.centre = self.centre.lerp(inputs.mean(dim=0), 0.1)
            self.running_size.add_(0.01)
            self.coarse += 1
            self.sizes = torch.cat([self.sizes, inputs.norm()[None]])
            inputs = inputs + 0.1 * torch.randn_like(inputs)
        return self.linear(inputs - self.centre).maximum(self.floor)


def config_of(agent, **changes):
    game, settings = AGENTS[agent]
    common = {"agent": agent, "network": outside(Tracking), "envs": 4, "batch_size": 8}
    return resolve(find_game(game), common, settings, {"bfloat16": False, **changes})


def buffers_of(network):
    (module,) = (each for each in network.modules() if isinstance(each, Tracking))
    return {name: buffer.tolist() for name, buffer in module.named_buffers()}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_policy_file_has_what_training_put_in_the_buffers(agent, tmp_path):
    config = config_of(agent)
    trainer = trainer_of(config, 120)
    save_policy(tmp_path / "p.safetensors", config, trainer.learner.weights(), 120)
    loaded = SavedPolicy.read(tmp_path / "p.safetensors", code=config.code).player()
    live, saved = (buffers_of(each.preference_network()) for each in (trainer.policy(), loaded))
    assert live["passes"] > 0
    assert saved == {**live, "sizes": []}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_resumed_run_equals_one_in_one_go(agent, tmp_path):
    whole, resumed = trainer_of(config_of(agent), 160), trainer_of(config_of(agent))
    write_arrays(tmp_path / "state", "checkpoint", {}, trainer_of(config_of(agent), 80).state())
    resumed.restore(read_arrays(tmp_path / "state", "checkpoint")[1])
    while resumed.clock.steps < 160:
        resumed.step()
    np.testing.assert_equal(resumed.learner.state(), whole.learner.state())
    ours, theirs = (buffers_of(each.policy().preference_network()) for each in (resumed, whole))
    assert ours == theirs
    assert len(ours["sizes"]) == ours["passes"] > 0


def test_a_hard_copy_gives_the_target_network_every_buffer():
    dqn = trainer_of(config_of("dqn", target_every=8), 120).learner
    assert buffers_of(dqn.target.network) == buffers_of(dqn.online)
    assert buffers_of(dqn.online)["passes"] == dqn.updates == 12


def test_a_soft_update_averages_floats_and_copies_the_rest():
    dqn = trainer_of(config_of("dqn", tau=0.25), 28).learner
    online, target = buffers_of(dqn.online), buffers_of(dqn.target.network)
    assert target["centre"] == pytest.approx(0.25 * np.array(online["centre"]))
    assert (target["passes"], target["trained"], target["floor"]) == (1, True, -np.inf)


def test_a_checkpoint_that_lacks_buffers_resumes():
    """Up to 0.3.0, buffers named running_* followed the parameters, and no other was saved."""
    trained, resumed = (trainer_of(config_of("dqn"), steps) for steps in (80, 0))
    state = {name: array for name, array in trained.state().items() if "_buffers." not in name}
    for name, size in (("learner.online.weights", 3), ("learner.target", 5)):
        state[name] = np.append(state[name], np.float32(size))
    resumed.restore(state)
    dqn = resumed.learner
    assert torch.equal(dqn.optimizer.weights, trained.learner.optimizer.weights)
    assert [buffers_of(n)["running_size"] for n in (dqn.online, dqn.target.network)] == [[3], [5]]
    while resumed.clock.steps < 96:
        resumed.step()
    assert buffers_of(dqn.online)["passes"] == 2


def test_imitation_learns_in_training_mode():
    trainer, modes = trainer_of(tiny("imitation")), set()
    trainer.learner.student.body.stem.register_forward_hook(
        lambda layer, *_: modes.add((layer.training, torch.is_grad_enabled()))
    )
    while trainer.clock.steps < 40:
        trainer.step()
    assert modes == {(True, True), (False, False)}
