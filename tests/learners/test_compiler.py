"""A compiled function gives torch's results, and runs in torch whenever its graph might not."""

import copy
import gc
import logging
import pickle
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from rlgames.nn.compiler import Compiled, Forward, onnx_file, session
from rlgames.nn.hardware import tensors_for
from rlgames.nn.optimizer import Optimizer
from support import batch_of, tiny, trainer_of


class Layer(nn.Module):
    """A dense layer of 12 units, and then any function."""

    def __init__(self, function):
        super().__init__()
        self.linear, self.function = nn.Linear(6, 12), function

    def forward(self, inputs):
        return self.function(self.linear(inputs))


def gradient_of(network):
    optimizer = Optimizer(network)

    def gradient(inputs):
        outputs = network(inputs)
        loss = (outputs.float().flatten().cumsum(0).tanh()).sum()
        return optimizer.gradient(loss), outputs

    return gradient


def batch(seed, rows=5):
    return np.random.default_rng(seed).normal(size=(rows, 6)).astype(np.float32)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, theirs.detach(), rtol=1e-4, atol=2e-5)


def attention(values):
    tokens = values.unflatten(1, (3, 4))
    return (tokens @ tokens.transpose(1, 2) / np.sqrt(4)).softmax(-1) @ tokens


TRANSLATED = {
    **{
        layer.__name__: layer
        for layer in (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.SiLU, nn.GELU, nn.ELU, nn.LeakyReLU)
    },
    "Softplus": nn.Softplus,
    "ReLU in place": lambda: nn.ReLU(inplace=True),
    "LayerNorm": lambda: nn.LayerNorm(12),
    "RMSNorm": lambda: nn.RMSNorm(12),
    "attention": lambda: attention,
    "gate": lambda: functional.glu,
    "slices": lambda: lambda x: torch.stack([x[:, 0], x[:, -1], x[:, 2:9].amin(1)], dim=1),
    "maximum": lambda: lambda x: x.max(dim=1).values + x.max() + x.clamp(-0.2, 0.3).sum(1),
    "axes": lambda: lambda x: x.view(5, 1, 3, 4).permute(3, 1, 0, 2).mean((0, 1), keepdim=True),
    "choice": lambda: lambda x: x.where(x > 0.1, x.abs().sqrt()).masked_fill(x < -0.5, 2),
    "own choice": lambda: lambda x: x.log_softmax(1).gather(1, x.argmax(1, keepdim=True)),
    "unit length": lambda: functional.normalize,
    "losses": lambda: (
        lambda x: (
            functional.huber_loss(x[:, :6], x[:, 6:], delta=0.5)
            + functional.mse_loss(x[:, :6], x[:, 6:], reduction="sum")
            + functional.binary_cross_entropy_with_logits(x, (x > 0).float())
        )
    ),
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_the_graph_gives_torchs_gradient_on_later_batches_and_weights(name, caplog):
    torch.manual_seed(0)
    network = Layer(TRANSLATED[name]())
    gradient = gradient_of(network)
    compiled = Compiled(gradient, network, title="It")
    with caplog.at_level(logging.INFO):
        for seed in range(4):
            assert_same(compiled(batch(seed)), gradient(torch.from_numpy(batch(seed))))
            network.linear.weight.data += 0.1
    assert caplog.messages == ["It runs in ONNX Runtime, and is checked against torch."]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("banana", {"clip_gradient_norm": 0.01, "clip_gradient_value": 0.01}),
        ("rainbow", {"batch_norm": False}),
        ("flappy", {}),
        ("flappy", {"agent": "labelled"}),
        ("pvz", {"bfloat16": False}),
        ("pvz", {"bfloat16": False, "network": "report", "anchor": "td-target"}),
        ("ppo", {"bfloat16": False}),
    ],
)
def test_each_learners_graph_from_its_first_update_holds_later(name, changes):
    changes |= {"search_share": 1} if name == "pvz" else {}
    trainer = trainer_of(tiny(name, **changes), 80)
    learner = trainer.learner
    if name == "ppo":
        calls = [(learner, next(learner.minibatches()), np.array(0.3, np.float32))]
    elif name == "pvz":
        searched, played = (
            learner.ddqn.sample(replay, 0.9, 0.5, range(1))
            for replay in (learner.buffer, learner.ddqn.replay)
        )
        calls = [(learner, searched), (learner.ddqn, played, True)]
    else:
        calls = [(learner, batch_of(trainer), True)]
    for owner, *arguments in calls:
        compiled = owner.compiled_gradient
        expected = owner.gradient(*tensors_for(compiled.network, tuple(arguments)))
        assert_same(compiled(*arguments), expected)
        assert not compiled.uses_torch


class Counting(nn.Module):
    calls = 0

    def forward(self, values):
        self.calls += 1
        return values * (self.calls > 3)


class CountingInItsClass(nn.Module):
    def __init__(self):
        super().__init__()
        CountingInItsClass.calls = 0

    def forward(self, values):
        type(self).calls += 1
        return values * (type(self).calls > 3)


def counting_in_a_list():
    seen = []
    return lambda values: seen.append(None) or values * (len(seen) > 3)


def counting_in_a_closure():
    calls = 0

    def scaled(values):
        nonlocal calls
        calls += 1
        return values * (calls > 3)

    return scaled


def counting_in_a_helper():
    numbers = iter(range(100))

    def weight():
        return next(numbers) > 2

    return lambda values: values * weight()


def overwriting(values):
    values = values.clone()
    values[:, 0] = 1
    return values


UNTRACEABLE = {
    "counter": (Counting, "reads `calls`"),
    "class's counter": (CountingInItsClass, "reads `calls`"),
    "list": (counting_in_a_list, "reads `seen`"),
    "closure": (counting_in_a_closure, "reads `calls`"),
    "helper": (counting_in_a_helper, "reads `numbers`"),
    "chance": (lambda: lambda x: x * (random.random() < 0.6), "reads `random`"),
    "dropout": (nn.Dropout, "draws random numbers"),
    "batch norm": (lambda: nn.BatchNorm1d(12), "changes a tensor"),
    "branch": (lambda: lambda x: x if x[0, 0] > 0 else -x, "values decide"),
    "NumPy": (lambda: lambda x: x * torch.tensor(x.detach().numpy()), "outside torch"),
    "assignment": (lambda: overwriting, "not translated"),
    "convolution": (lambda: nn.Conv1d(5, 2, 3), "has convolutions"),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_what_a_graph_cannot_hold_runs_in_torch_and_says_why(name, caplog):
    (make, reason), results = UNTRACEABLE[name], []
    for enabled in (True, False):
        torch.manual_seed(0)
        random.seed(0)
        network = Layer(make())
        compiled = Compiled(gradient_of(network), network, enabled, title="It")
        with caplog.at_level(logging.INFO):
            results.append([compiled(batch(n), key=np.uint64(n))[0] for n in range(8)])
    assert_same(*results)
    assert reason in caplog.messages[-1]


def test_code_that_a_garbage_collection_runs_is_not_taken_for_the_functions():
    phases, thresholds = [], gc.get_threshold()
    network = Layer(torch.tanh)
    compiled = Compiled(gradient_of(network), network)
    gc.callbacks.append(lambda phase, _: phases.append(phase))  # JAX has such a callback.
    gc.set_threshold(50)
    try:
        compiled(batch(0))
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
    assert phases
    assert not compiled.uses_torch


SETTINGS = {"scale": 1.0}


def test_a_value_that_is_changed_from_outside_takes_effect_at_once(monkeypatch):
    network = Layer(lambda values: values * SETTINGS["scale"])
    compiled = Compiled(gradient_of(network), network)
    before = [compiled(batch(0))[1] for _ in range(5)][-1]
    assert not compiled.uses_torch
    monkeypatch.setitem(SETTINGS, "scale", 1.001)
    torch.testing.assert_close(compiled(batch(0))[1], before * 1.001)


def test_a_wrong_translation_is_caught_before_its_result_is_used(monkeypatch, caplog):
    from rlgames.nn.compiler.operators import OPERATORS

    monkeypatch.setitem(OPERATORS, "tanh", OPERATORS["sigmoid"])
    network = Layer(nn.Tanh())
    gradient = gradient_of(network)
    with caplog.at_level(logging.INFO):
        found = Compiled(gradient, network, title="It")(batch(0))
    assert_same(found, gradient(torch.from_numpy(batch(0))))
    assert "gave other results" in caplog.text


@pytest.mark.parametrize(("wrong_calls", "gives_up"), [({6}, False), ({6, 7}, True)])
def test_a_later_check_must_fail_twice_in_a_row(monkeypatch, wrong_calls, gives_up):
    monkeypatch.setattr("rlgames.nn.compiler.compiled.CHECK_EVERY", 4)
    network, run = Layer(nn.Tanh()), session.Session.run
    compiled = Compiled(gradient_of(network), network)
    for call in range(1, 12):
        error = call in wrong_calls
        monkeypatch.setattr(session.Session, "run", lambda s, e=error: [x + e for x in run(s)])
        compiled(batch(0))
    assert compiled.uses_torch == gives_up


def test_our_models_pass_onnxs_own_check(monkeypatch):
    onnx, models = pytest.importorskip("onnx"), []
    monkeypatch.setattr(
        session, "serialize", lambda nodes: models.append(onnx_file.serialize(nodes)) or models[-1]
    )
    trainer_of(tiny("ppo", bfloat16=False), 28)
    assert len(models) > 2
    for model in models:
        onnx.checker.check_model(model, full_check=True)


class Playing(Layer):
    def __init__(self):
        super().__init__(nn.Tanh())
        self.play = Forward(self.outputs, self)

    def outputs(self, inputs):
        return (self(inputs),)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_forward_pass_takes_any_batch_and_a_copy_reads_its_own_weights(duplicate):
    network = Playing()
    network.play(batch(0, 3))
    other = duplicate(network)
    other.linear.bias.data += 1
    for rows in (1, 3, 4, 600):
        for each in (network, other):
            expected = each(torch.from_numpy(batch(rows, rows))).detach().numpy()
            assert each.play(batch(rows, rows))[0] == pytest.approx(expected, abs=1e-5)
    assert not other.play.compiled.uses_torch
