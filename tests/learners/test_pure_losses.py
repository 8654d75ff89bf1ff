"""Each loss is a function of its tensors, so a graph traced early in a run holds later in it."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from rlgames.nn.hardware import tensors_for
from support import batch_of, tiny, trainer_of


def dqn(trainer):
    learner = trainer.learner
    kind, online, settings = type(learner), learner.online, learner.settings

    def loss(batch):
        targets = kind.td_target(online, learner.target.network, batch, settings)
        return kind.loss(online, batch, targets, settings).losses

    return loss, [tensors_for(online, batch_of(trainer, learner.updates))]


def ppo(trainer):
    learner = trainer.learner

    def loss(batch, entropy_bonus):
        return type(learner).loss(learner.network, batch, entropy_bonus, learner.settings).loss

    batch = tensors_for(learner.network, next(learner.minibatches()))
    return loss, [batch, torch.tensor(trainer.clock.progress)]


def hybrid(trainer):
    learner, ddqn = trainer.learner, trainer.learner.ddqn
    networks = learner.network, ddqn.online, ddqn.target.network
    batch = tensors_for(learner.network, ddqn.sample(learner.buffer, 0.9, 0, learner.updates))
    return lambda batch: type(learner).loss(*networks, batch, learner.settings), [batch]


@pytest.mark.parametrize(
    ("name", "changes", "parts_of"),
    [
        ("banana", {}, dqn),
        ("rainbow", {}, dqn),
        ("minesweeper", {"agent": "labelled"}, dqn),
        ("odds", {}, dqn),
        ("ppo", {}, ppo),
        ("pvz", {"anchor": "td-target", "search_share": 1}, hybrid),
    ],
)
def test_a_traced_loss_still_holds_for_later_weights_and_batches(name, changes, parts_of):
    trainer = trainer_of(tiny(name, **changes), 40)
    loss, arguments = parts_of(trainer)
    graph, first = make_fx(loss)(*arguments), loss(*arguments)
    while trainer.clock.steps < 120:
        trainer.step()
    loss, arguments = parts_of(trainer)
    assert not torch.allclose(loss(*arguments), first)
    assert torch.allclose(graph(*arguments), loss(*arguments), atol=1e-6)
