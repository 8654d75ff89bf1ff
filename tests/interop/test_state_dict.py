import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rlgames
from support import rollout_of, simulator_of


def layers(**sizes):
    return nn.ModuleDict({name: nn.Linear(*pair) for name, pair in sizes.items()})


def through(network, names, signal):
    for number, name in enumerate(names.split()):
        signal = network[name](signal.relu() if number else signal)
    return signal


def assert_plays_as(path, network, actions, value=None):
    turn = rollout_of(simulator_of("banana"), 50).turn()
    inputs = torch.from_numpy(turn.observations)
    expected = through(network, actions, inputs)
    if value:
        expected = through(network, value, inputs) + expected - expected.mean(dim=1, keepdim=True)
    values = rlgames.load_policy(path, "banana").player.values(turn)
    assert np.allclose(values, expected.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("sizes", "actions", "value"),
    [
        ({"fc1": (37, 8), "fc2": (8, 8), "fc3": (8, 8), "fc4": (8, 4)}, "fc1 fc2 fc3 fc4", None),
        ({"only": (37, 4)}, "only", None),
        ({"out": (5, 4), "first": (37, 9), "mid": (9, 5)}, "first mid out", None),
        ({"fc1": (37, 8), "fc2": (8, 8), "V": (8, 1), "A": (8, 4)}, "fc1 fc2 A", "fc1 fc2 V"),
        (
            {"fc": (37, 8), "adv1": (8, 8), "fc1_val": (8, 8), "adv2": (8, 4), "fc2_val": (8, 1)},
            "fc adv1 adv2",
            "fc fc1_val fc2_val",
        ),
        (
            {"l1": (37, 8), "l2": (8, 6), "l3": (6, 1), "l4": (8, 6), "l5": (6, 4)},
            "l1 l4 l5",
            "l1 l2 l3",
        ),
    ],
)
def test_chains_and_dueling_networks(sizes, actions, value):
    network = layers(**sizes)
    torch.save(network.state_dict(), "checkpoint.pth")
    assert_plays_as("checkpoint.pth", network, actions, value)


@pytest.mark.parametrize("form", ["under a key", "legacy", "cuda"])
def test_ways_of_saving(form, cli):
    network = layers(fc1=(37, 8), fc2=(8, 4))
    content = network.state_dict()
    if form == "under a key":
        content = {
            "episode": 3,
            "model": content,
            "optimizer": torch.optim.Adam(network.parameters()).state_dict(),
        }
    torch.save(content, "c.pth", _use_new_zipfile_serialization=form != "legacy")
    if form == "cuda":  # the device is a pickled string, so a CPU can write what a GPU would
        with zipfile.ZipFile("c.pth") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        assert b"\x03\0\0\0cpu" in members["c/data.pkl"]
        members["c/data.pkl"] = members["c/data.pkl"].replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")
        with zipfile.ZipFile("c.pth", "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    assert_plays_as("c.pth", network, "fc1 fc2")
    assert "c.pth" in cli("evaluate banana c.pth --episodes 2").out
    assert cli("render-video banana c.pth --seconds 0.2 -o c.mp4").status == 0


PLAIN = layers(fc1=(37, 8), fc2=(8, 4)).state_dict()


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        (layers(a1=(8, 8), a2=(8, 4)).state_dict(), ["from 37 to 4", "a1.weight 8x8"]),
        (
            layers(f1=(37, 8), f2=(8, 8), f3=(8, 1), f4=(8, 4)).state_dict(),
            ["ways", "f3.weight 1x8"],
        ),
        (layers(f1=(37, 8), f3=(8, 8), f2=(8, 8), f4=(8, 4)).state_dict(), ["2 ways"]),
        (
            nn.Sequential(nn.Linear(37, 8), nn.BatchNorm1d(8), nn.Linear(8, 4)).state_dict(),
            ["1.weight is no part"],
        ),
        ({"local": PLAIN, "target": PLAIN}, ["2 networks", "'target' has fc1.weight 8x37"]),
        ([1, 2], ["0 networks"]),
        (nn.Linear(37, 4), ["more than tensors"]),
    ],
)
def test_what_is_ambiguous_or_foreign_is_refused(refused, content, causes):
    torch.save(content, "c.pth")
    said = refused("evaluate banana c.pth")
    assert all(cause in said for cause in causes)


def test_a_pickle_runs_no_code(refused):
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save({"fc.weight": Payload()}, "c.pth")
    refused("evaluate banana c.pth")
    assert not Path("ran").exists()
