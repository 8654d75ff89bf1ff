import copy

import numpy as np
import pytest
import torch

from rlgames.core.storage import read_arrays, write_arrays
from rlgames.games import find_game
from rlgames.learners import dqn as learner
from rlgames.learners import update
from rlgames.learners.update import TorchUpdate
from rlgames.nn.hardware import choose_device
from rlgames.runs.config import Config
from rlgames.runs.layers import amend, resolve
from rlgames.runs.loop import train
from support import batch_of, tiny, trainer_of


@pytest.mark.parametrize("name", ["rainbow", "minesweeper", "odds", "flappy", "pvz", "puct"])
def test_an_update_reads_nothing_back_from_its_device(name, monkeypatch):
    """The meta device holds no numbers: reading one fails, as does mixing in a CPU tensor."""
    config = tiny(name, search_share=1) if name in ("pvz", "puct") else tiny(name)
    config = amend(config, {"clip_gradient_norm": 1, "clip_gradient_value": 1})
    filled = trainer_of(config, 16).learner
    monkeypatch.setattr(learner, "choose_device", lambda *_: torch.device("meta"))
    remote = trainer_of(config).learner
    if hasattr(remote, "ddqn"):
        remote.buffer = filled.buffer
        assert remote._update(1e-3).is_meta
        remote, filled = remote.ddqn, filled.ddqn
    remote._draw_noise(1)
    outcome = remote.update.learn(filled.sample(filled.replay, 0.9, 0.5, 0), 1e-3, 0.1)
    assert outcome.errors.shape == (8,)
    with pytest.raises(RuntimeError, match="meta"):
        outcome.fetch()


def test_off_the_host_priorities_wait_for_the_last_update_of_a_step(monkeypatch):
    trainer, calls = trainer_of(tiny("banana", update_every=2), 40), []
    dqn, learn = trainer.learner, trainer.learner.update.learn
    monkeypatch.setattr(dqn.update, "learn", lambda *a: calls.append("learn") or learn(*a))
    monkeypatch.setattr(dqn.replay, "reprioritize", lambda *_: calls.append("read"))
    trainer.step()
    dqn.update.on_host = False
    trainer.step()
    assert calls == ["learn", "read", "learn", "read", "learn", "learn", "read", "read"]


@pytest.mark.parametrize(
    ("game", "preset", "device"),
    [
        ("banana", "default", "cpu"),
        ("banana", "report", "cpu"),
        ("minesweeper", "report", "cpu"),
        ("minesweeper", "default", "cuda"),
        ("flappy", "default", "cuda"),
        ("pvz", "default", "cuda"),
    ],
)
def test_auto_takes_a_gpu_for_large_updates_only(game, preset, device, monkeypatch):
    chosen = []

    def on_a_machine_with_a_gpu(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr("rlgames.nn.hardware._try_gpu", lambda: None)
            chosen.append(choose_device(*arguments).type)
        return torch.device("cpu")

    monkeypatch.setattr(learner, "choose_device", on_a_machine_with_a_gpu)
    trainer_of(resolve(find_game(game), {"preset": preset, "replay_size": 5000}))
    assert chosen == [device]


def test_a_run_of_a_gpu_evaluates_and_resumes_on_a_cpu(cli, refused, tmp_path, monkeypatch):
    """Its arrays are plain either way, so only its settings tell where it was made."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    folder = train(tiny("minesweeper", steps=40), tmp_path / "run").folder
    header, state = read_arrays(folder.checkpoint, "checkpoint")
    header["config"]["device"] = "cuda"
    write_arrays(folder.checkpoint, "checkpoint", header, state)
    folder.write_config(Config.from_table(header["config"]))
    assert cli("evaluate minesweeper run --episodes 5").status == 0
    assert "--device cpu" in refused("train minesweeper --resume run --steps 80")
    assert "80 steps" in cli("train minesweeper --resume run --steps 80 --device cpu").out


@pytest.mark.parametrize("name", ["minesweeper", "flappy", "pvz"])
def test_bfloat16_gives_nearly_the_gradient_of_float32(name, monkeypatch):
    config = tiny(name, muon=0)
    dqn = trainer_of(config, 16)
    dqn.learner = getattr(dqn.learner, "ddqn", dqn.learner)
    settings, gradients = amend(config, {"bfloat16": True}).learner, []
    for supported in (False, True):
        monkeypatch.setattr(update, "has_bfloat16", lambda _, answer=supported: answer)
        step = TorchUpdate(copy.deepcopy(dqn.learner.update.online), settings)
        assert step.learn(batch_of(dqn), 1e-3, 0).fetch()[1].dtype == np.float32
        gradients.append(step.optimizer.gradient)
    full, reduced = gradients
    assert 0 < (full - reduced).norm() < 0.1 * full.norm()
