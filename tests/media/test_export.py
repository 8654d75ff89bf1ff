from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rlgames
from rlgames.api.media import export
from rlgames.games import find_game
from rlgames.runs.lineup import line_up
from support import rollout_of, simulator_of

BRIEF = {"steps": 64, "envs": 4, "validation_episodes": 1}


@pytest.fixture(autouse=True)
def short_final_tests(monkeypatch):
    monkeypatch.setattr(type(find_game("banana")), "evaluation_episodes", lambda *_: 2)


@pytest.mark.parametrize("name", ["dqn", "rainbow", "ppo"])
def test_a_state_dict_is_read_back_as_the_run_plays(cli, trained, name):
    settings = {
        "dqn": {"double": True, "dueling": True, "replay_size": 500},
        "ppo": {"rollout_steps": 8, "batch_size": 8},
    }
    if name in settings:
        run = rlgames.train("banana", agent=name, memory=False, **settings[name], **BRIEF).path
    else:
        run = trained(name)
    assert "same actions" in cli("export banana", run, "-o p.pth").out
    ours, read = (e.player for e in line_up(find_game("banana"), [run, "p.pth"], {}).players)
    rollout = rollout_of(simulator_of("banana"), 8, ours.history)
    for _ in range(12):
        turn = rollout.turn()
        values = read.values(turn)
        values = torch.tensor(values).softmax(dim=1).numpy() if name == "ppo" else values
        assert values == pytest.approx(ours.values(turn), abs=1e-4)
        rollout.step(np.arange(8) * (1 + rollout.rows.steps) % 4)


def test_the_reports_recipe_loads_into_the_courses_network():
    run = rlgames.train("banana", preset="report", replay_size=500, **BRIEF)
    sizes = {"fc1": (37, 64), "fc2": (64, 128), "fc3": (128, 4)}
    network = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
    network.load_state_dict(torch.load(export("banana", run, "c.pth"), weights_only=True))
    turn = rollout_of(simulator_of("banana"), 8).turn()
    hidden = network.fc2(network.fc1(torch.tensor(turn.observations)).relu()).relu()
    expected = rlgames.load_policy(run).player.values(turn)
    assert network.fc3(hidden).detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_a_users_network_loads_into_its_class_and_is_not_guessed_at(refused):
    def mine(shape, outputs):
        inputs = int(np.prod(shape))
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))

    run = rlgames.train("banana", network=mine, replay_size=500, **BRIEF)
    mine((2, 37), 4).load_state_dict(torch.load(export("banana", run, "m.pth"), weights_only=True))
    assert "name the run" in refused("evaluate banana m.pth")


def test_a_file_is_refused_in_another_game(cli, refused, trained):
    cli("export banana", trained("rainbow"), "-o b.pth")
    cli("export flappy pretrained -o f.pth")
    assert "another game" in refused("evaluate minesweeper b.pth")
    assert "name the run" in refused("evaluate flappy f.pth")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("banana scripted -o old.pth", "no run with a network"),
        ("minesweeper pretrained -o old.pth", "no run with a network"),
        ("flappy pretrained -o old.bin", ".onnx or .pth"),
    ],
)
def test_mistakes_leave_an_old_file_alone(refused, words, cause):
    Path("old.pth").write_text("old")
    assert cause in refused("export", words)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old.pth": "old"}
