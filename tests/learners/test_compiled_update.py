"""The compiled update equals the torch one, and never stands in for code that was changed."""

import importlib.util
import inspect
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rlgames import learners
from rlgames.core.outside import outside
from rlgames.games import find_game
from rlgames.learners import dqn
from rlgames.learners.compiled.originals import DIGESTS, code_digest
from rlgames.nn.networks import DenseNetwork
from rlgames.runs.layers import resolve
from support import batch_of, tiny, trainer_of


def test_the_torch_code_is_what_the_compiled_update_was_written_against():
    sources = {name: inspect.getsource(importlib.import_module(name)) for name in DIGESTS}
    found = {name: code_digest(source) for name, source in sources.items()}
    changed = {name: digest for name, digest in found.items() if digest != DIGESTS[name]}
    assert not changed, (
        "Every run now uses the slow update. Make the compiled one match the change, "
        f"then put these digests in rlgames/learners/compiled/originals.py: {changed}"
    )


@pytest.mark.parametrize("game", ["banana", "flappy"])
def test_a_default_run_uses_it(game):
    learner = trainer_of(resolve(find_game(game), {"replay_size": 5000})).learner
    assert "runs compiled" in learner.describe()[-1]


@pytest.mark.parametrize("switch", [None, "double", "dueling", "layer_norm", "clip_error"])
def test_the_compiled_update_equals_torchs(switch):
    off = {switch: False} if switch else {}
    config = tiny("banana", **{"clip_error": True, "batch_size": 32, "learning_rate": 1e-4, **off})
    trainer, random = trainer_of(config, 100), np.random.default_rng(0)
    compiled, reference = trainer.learner, trainer_of(config).learner
    reference.restore(compiled.state())
    for draw in range(10):
        batch = batch_of(trainer, draw)
        batch.inputs.masks[:], batch.next_inputs.masks[:] = random.random((2, 32, 4)) < 0.6
        batch.inputs.masks[np.arange(32), batch.actions] = True
        batch.returns[:] = 2 * random.normal(size=32)
        ours, theirs = (update.learn(batch, 1e-4, 0.1) for update in (compiled.compiled, reference))
        assert ours[0] == pytest.approx(float(theirs[0]), abs=1e-5)
        assert ours[1] == pytest.approx(theirs[1].numpy(), abs=1e-5)
        for name in ("gradient", "weights"):
            pair = (getattr(update.optimizer, name) for update in (compiled, reference))
            assert torch.allclose(*pair, rtol=0, atol=1e-5)
        assert torch.allclose(compiled.target.weights, reference.target.weights, rtol=0, atol=1e-5)
    turn = trainer.rollout.turn()
    assert np.array_equal(compiled.compiled.act(turn), reference.online.player().act(turn))


def test_the_check_leaves_no_trace():
    checked, plain = (trainer_of(tiny("banana", compiled=on)).learner for on in (True, False))
    assert checked.compiled
    assert not plain.compiled
    assert all(np.array_equal(plain.state()[k], v) for k, v in checked.state().items())


def outcome(**changes):
    """What a short run says of its update, and the weights that it ends with."""
    learner = trainer_of(tiny("banana", **changes), 200).learner
    return learner.describe()[-1], learner.optimizer.weights


@pytest.fixture
def edit(monkeypatch, tmp_path):
    """Puts an edited copy of dqn.py in its place."""

    def load(old, new):
        source = inspect.getsource(dqn)
        assert source.count(old) == 1
        Path("dqn.py").write_text(source.replace(old, new), encoding="utf-8")
        spec = importlib.util.spec_from_file_location(dqn.__name__, tmp_path / "dqn.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, dqn.__name__, module)
        monkeypatch.setattr(learners, "dqn", module)
        spec.loader.exec_module(module)

    return load


STEP = "        loss.backward()\n"
COUNT = "            self.updates += 1\n"
LATE_EDITS = {
    "a term ramped in": (
        STEP,
        "        loss = loss + self.updates * sum(p.sum() for p in self.online.parameters())\n"
        + STEP,
    ),
    "clipping from outside the update": (
        COUNT,
        COUNT + "            self.optimizer.clip_value = 1e-9 if self.updates > 5 else 0\n",
    ),
}


@pytest.mark.parametrize("name", LATE_EDITS)
def test_an_edit_that_does_nothing_at_the_first_update_still_runs(edit, name):
    _, before = outcome()
    edit(*LATE_EDITS[name])
    said, after = outcome()
    assert "dqn.py has been changed" in said
    assert not torch.allclose(before, after, rtol=0, atol=1e-4)


def test_comments_and_docstrings_keep_it(edit):
    edit(STEP, f'\n        # A note.\n        """And\n another."""\n{STEP[:-1]}  # One more.\n')
    assert "runs compiled" in outcome()[0]


def test_a_method_that_is_replaced_in_a_notebook_runs(monkeypatch):
    _, before = outcome()
    learn = dqn.Dqn.learn

    def stop_early(self, batch, learning_rate, tau):
        return learn(self, batch, learning_rate if self.updates < 5 else 0.0, tau)

    monkeypatch.setattr(dqn.Dqn, "learn", stop_early)
    assert not torch.allclose(before, outcome()[1], rtol=0, atol=1e-4)


def test_what_a_subclass_changes_after_it_is_built_runs():
    class Clipped(dqn.Dqn):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.optimizer.clip_value = 1e-9

    assert torch.equal(outcome(agent=outside(Clipped))[1], outcome(clip_gradient_value=1e-9)[1])


def test_a_network_that_its_game_has_altered_runs_in_torch(monkeypatch):
    def frozen(_, options, architecture, spec):
        network = DenseNetwork(spec, np.ones(37), 4, [8], [8])
        network.trunk.requires_grad_(False)
        return network

    monkeypatch.setattr("rlgames.games.banana.Banana.network", frozen)
    assert "differs" in outcome(memory=False)[0]
