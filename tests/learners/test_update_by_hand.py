"""The update by hand equals the torch one, and never stands in for code that was changed."""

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
from rlgames.learners.by_hand.originals import DIGESTS, code_digest
from rlgames.nn.networks import DenseNetwork
from rlgames.runs.layers import resolve
from support import tiny, trainer_of


def test_the_torch_code_is_what_the_update_by_hand_was_written_against():
    sources = {name: inspect.getsource(importlib.import_module(name)) for name in DIGESTS}
    found = {name: code_digest(source) for name, source in sources.items()}
    changed = {name: digest for name, digest in found.items() if digest != DIGESTS[name]}
    assert not changed, (
        "No run now uses the update by hand. Make it match the change, "
        f"then put these digests in rlgames/learners/by_hand/originals.py: {changed}"
    )


def small(**changes):
    return tiny("banana", trunk=[40], stream=[32], layer_norm=False, threads=1, **changes)


@pytest.mark.parametrize("preset", ["report", "sprint", "default"])
def test_only_the_smallest_networks_use_it(preset):
    config = resolve(find_game("banana"), {"preset": preset, "replay_size": 5000})
    assert bool(trainer_of(config).learner.by_hand) == (preset != "default")


@pytest.mark.parametrize("switch", [None, "double", "dueling", "clip_error"])
def test_it_equals_torchs_update(switch):
    off = {switch: False} if switch else {}
    settings = {"clip_error": True, "batch_size": 32, "learning_rate": 1e-4, "tau": 0.1, **off}
    trainer, random = trainer_of(small(**settings), 100), np.random.default_rng(0)
    ours, theirs = trainer.learner, trainer_of(small(**settings, compiled=False)).learner
    theirs.restore(ours.state())
    draws = range(ours.updates + 1, ours.updates + 11)
    samples = ours.sample(ours.replay, 0.9, 0.5, draws)
    masks, next_masks = random.random((2, 320, 4)) < 0.6
    masks[np.arange(320), samples.actions] = True
    samples = samples._replace(
        inputs=samples.inputs._replace(masks=masks),
        next_inputs=samples.next_inputs._replace(masks=next_masks),
        returns=2 * random.normal(size=320).astype(np.float32),
    )
    ours.by_hand.job(samples, draws, trainer.clock)()
    theirs.learn(samples, trainer.clock)
    expected = theirs.state()
    for name, array in ours.state().items():
        assert array == pytest.approx(expected[name], abs=2e-5), name


def outcome(**changes):
    """Whether a short run uses the update by hand, and the weights that it ends with."""
    learner = trainer_of(small(**changes), 200).learner
    return bool(learner.by_hand), learner.optimizer.weights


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


STEP = "        return self.optimizer.gradient(loss), loss, errors\n"
COUNT = "            self.updates += 1\n"
LATE_EDITS = {
    "a term that starts late": (
        STEP,
        "        loss = loss + (self.updates > 5) * next(self.online.parameters()).sum()\n" + STEP,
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
    by_hand, after = outcome()
    assert not by_hand
    assert not torch.allclose(before, after, rtol=0, atol=1e-4)


def test_comments_and_docstrings_keep_it(edit):
    edit(STEP, f'\n        # A note.\n        """And\n another."""\n{STEP[:-1]}  # One more.\n')
    assert outcome()[0]


def test_a_method_that_is_replaced_in_a_notebook_runs(monkeypatch):
    _, before = outcome()
    learn = dqn.Dqn.learn

    def stop_early(self, samples, clock):
        if self.updates < 5:
            learn(self, samples, clock)

    monkeypatch.setattr(dqn.Dqn, "learn", stop_early)
    assert not torch.allclose(before, outcome()[1], rtol=0, atol=1e-4)


def test_what_a_subclass_changes_after_it_is_built_runs():
    class Clipped(dqn.Dqn):
        def __init__(self, task, settings):
            super().__init__(task, settings)
            self.optimizer.clip_value = 1e-9

    assert torch.equal(outcome(agent=outside(Clipped))[1], outcome(clip_gradient_value=1e-9)[1])


def test_a_network_that_its_game_has_altered_does_without_it(monkeypatch):
    def frozen(_, options, architecture, spec):
        network = DenseNetwork(spec, np.ones(37), 4, [8], [8])
        network.trunk.requires_grad_(False)
        return network

    monkeypatch.setattr("rlgames.games.banana.Banana.network", frozen)
    assert not outcome(memory=False)[0]
