import pytest
import torch

from rlgames.core.schedule import Clock
from rlgames.core.storage import read_arrays, write_arrays
from rlgames.games import find_game
from rlgames.nn import hardware
from rlgames.nn.hardware import choose_device
from rlgames.runs.config import Config
from rlgames.runs.layers import amend, resolve
from rlgames.runs.loop import train
from support import batch_of, tiny, trainer_of


@pytest.mark.parametrize(
    "name", ["rainbow", "minesweeper", "odds", "flappy", "convolutions", "pvz", "puct"]
)
def test_an_update_reads_nothing_back_from_its_device(name, monkeypatch):
    """The meta device holds no numbers: reading one fails, as does mixing in a CPU tensor."""
    config = tiny(name, search_share=1) if name in ("pvz", "puct") else tiny(name)
    config = amend(config, {"clip_gradient_norm": 1, "clip_gradient_value": 1})
    filled = trainer_of(config, 16).learner
    monkeypatch.setattr(hardware, "choose_device", lambda *_: torch.device("meta"))
    remote = trainer_of(config).learner
    if hasattr(remote, "ddqn"):
        remote.buffer = filled.buffer
        assert remote.learn(1e-3).is_meta
        remote, filled = remote.ddqn, filled.ddqn
    # Only after its last update does the learner ask for any number.
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta"):
        remote.learn(filled.sample(filled.replay, 0.9, 0.5, range(3)), Clock())
    assert remote.updates == 3


@pytest.mark.parametrize(
    ("game", "preset", "device"),
    [
        ("banana", "default", "cpu"),
        ("banana", "report", "cpu"),
        ("minesweeper", "report", "cpu"),
        ("minesweeper", "default", "cuda"),
        ("flappy", "default", "cpu"),
        ("flappy", "best", "cuda"),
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

    monkeypatch.setattr(hardware, "choose_device", on_a_machine_with_a_gpu)
    trainer_of(resolve(find_game(game), {"preset": preset, "replay_size": 5000}))
    assert chosen == [device]


def test_a_run_of_a_gpu_evaluates_and_resumes_on_a_cpu(cli, refused, tmp_path, monkeypatch):
    """Its arrays are plain either way, so only its settings tell where it was made."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    folder = train(tiny("minesweeper", steps=40), tmp_path / "run").folder
    header, state = read_arrays(folder.checkpoint, "checkpoint")
    header["config"]["device"] = "cuda"
    write_arrays(folder.checkpoint, "checkpoint", header, state)
    folder.write_config(Config.from_table(find_game("minesweeper"), header["config"]))
    assert cli("evaluate minesweeper run --episodes 5").status == 0
    assert "--device cpu" in refused("train minesweeper --resume run --steps 80")
    assert "80 steps" in cli("train minesweeper --resume run --steps 80 --device cpu").out


@pytest.mark.parametrize("name", ["minesweeper", "convolutions", "pvz"])
def test_bfloat16_gives_nearly_the_gradient_of_float32(name, monkeypatch):
    config, gradients = tiny(name, muon=0, bfloat16=True), []
    for supported in (False, True):
        monkeypatch.setattr(hardware, "has_bfloat16", lambda _, answer=supported: answer)
        trainer = trainer_of(config, 16)
        trainer.learner = dqn = getattr(trainer.learner, "ddqn", trainer.learner)
        gradient, _, errors = dqn.compiled_gradient(batch_of(trainer), True)
        assert errors.dtype == torch.float32
        gradients.append(gradient)
    full, reduced = gradients
    assert 0 < (full - reduced).norm() < 0.1 * full.norm()
