import copy
import functools
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rlgames
from rlgames.core.errors import UserError
from rlgames.core.player import ExploringPlayer
from rlgames.core.randomness import Stream
from rlgames.foreign.state_dict import Reading, choice, load_player
from rlgames.games import find_game
from support import SHARED, rollout_of, simulator_of

BANANA = find_game("banana")
SIMULATOR, [SCORE] = simulator_of("banana"), BANANA.metrics(BANANA.options())
FUNCTIONS = {"relu": torch.relu, "tanh": torch.tanh, "leaky": functional.leaky_relu}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def plainest_only(monkeypatch):
    """Spares the time that other wirings would spend playing."""
    monkeypatch.setattr(choice, "MOST_WIRED_NETWORKS", 1)


def layers(**parts):
    """A pair of sizes stands for a linear layer."""
    return nn.ModuleDict(
        {
            name: nn.Linear(*each) if isinstance(each, tuple) else each
            for name, each in parts.items()
        }
    )


def through(network, names, signal):
    for name in names.split():
        signal = (FUNCTIONS.get(name) or network[name])(signal)
    return signal


def q_values(network, forward, inputs):
    """`forward` names the steps to the actions; and after a plus, those to the state's value."""
    actions, *value = (through(network, names, inputs) for names in forward.split("+"))
    return value[0] + actions - actions.mean(dim=1, keepdim=True) if value else actions


@functools.cache
def lessons():
    """Stacks of four observations, and what the scripted player does after each."""
    teacher = BANANA.player("scripted", BANANA.options())
    rollout, frames, actions = rollout_of(SIMULATOR, 32, history=4), [], []
    for _ in range(200):
        frames.append(rollout.turn().frames.copy())
        actions.append(teacher.act(rollout.turn()))
        rollout.step(ExploringPlayer(teacher, 0.1).act(rollout.turn()))
    return torch.from_numpy(np.concatenate(frames)), torch.from_numpy(np.concatenate(actions))


def teach(network, forward, view=lambda frames: frames[:, -1]):
    """Train by imitation, so that the network plays well only if it is read as `forward` says."""
    frames, actions = lessons()
    optimizer = torch.optim.Adam(network.parameters(), 0.01, fused=True)
    for rows in torch.randint(len(frames), (300, 128)):
        optimizer.zero_grad()
        outputs = q_values(network, forward, view(frames[rows]))
        functional.cross_entropy(outputs, actions[rows]).backward()
        optimizer.step()
    return network.eval()


def read(content, **settings):
    torch.save(content, "c.pth")
    return load_player(Path("c.pth"), SIMULATOR, SCORE, Reading(**settings))


def assert_computes(player, expected, tolerance=1e-4):
    frames = lessons()[0][::50]
    with torch.no_grad():
        assert np.allclose(player.preference_network()(frames), expected(frames), atol=tolerance)


def assert_plays_as(player, network, forward, tolerance=1e-4):
    assert_computes(player, lambda frames: q_values(network, forward, frames[:, -1]), tolerance)


def the_reports(**norms):
    """The layers of QNetDueling in snhwang/p1_navigation_SNH, which never calls fc2 and fc3."""
    return layers(
        **{"fc1": (37, 64), "fc2": (64, 64), "fc3": (64, 4), **norms},
        **{"fc2_state_values": (64, 64), "fc3_state_values": (64, 1)},
        **{"fc2_advantage_values": (64, 64), "fc3_advantage_values": (64, 4)},
    )


def the_reports_forward(first, second):
    return "+".join(
        f"fc1 {first} fc2_{stream}_values {second} fc3_{stream}_values"
        for stream in ("advantage", "state")
    )


def two_norms():
    return {"bn1": nn.BatchNorm1d(64), "bn2": nn.BatchNorm1d(64)}


def chain(**more):
    return layers(fc1=(37, 64), fc2=(64, 64), fc3=(64, 4), **more)


CHAIN = "fc1 relu fc2 relu fc3"


@pytest.mark.parametrize(
    ("sizes", "wiring"),
    [
        ({"fc1": (37, 8), "fc2": (8, 8), "fc3": (8, 8), "fc4": (8, 4)}, "fc1-fc2-fc3-fc4"),
        ({"only": (37, 4)}, "only"),
        ({"out": (5, 4), "first": (37, 9), "mid": (9, 5)}, "first-mid-out"),
        ({"f1": (37, 8), "f3": (8, 8), "f2": (8, 8), "f4": (8, 4)}, "f1-f2-f3-f4"),
        ({"0": (37, 8), "3": (8, 8), "10": (8, 8), "13": (8, 4)}, "0-3-10-13"),
        ({"fc1": (37, 37), "fc2": (37, 74), "fc3": (74, 4)}, "fc1-fc2-fc3"),
        ({"fc1": (37, 8), "fc2": (8, 8), "V": (8, 1), "A": (8, 4)}, "fc1-fc2-A+fc1-fc2-V"),
        ({"f1": (37, 8), "f2": (8, 8), "f3": (8, 1), "f4": (8, 4)}, "f1-f2-f4+f1-f2-f3"),
        ({"v1": (37, 8), "v2": (8, 1), "a1": (37, 8), "a2": (8, 4)}, "a1-a2+v1-v2"),
        (
            {"fc": (37, 8), "adv1": (8, 8), "fc1_val": (8, 8), "adv2": (8, 4), "fc2_val": (8, 1)},
            "fc-adv1-adv2+fc-fc1_val-fc2_val",
        ),
        (
            {"fc": (37, 8), "adv1": (8, 8), "val1": (8, 8), "adv2": (8, 1), "val2": (8, 4)},
            "fc-val1-val2+fc-adv1-adv2",
        ),
        (
            {"l1": (37, 8), "l2": (8, 6), "l3": (6, 1), "l4": (8, 6), "l5": (6, 4)},
            "l1-l4-l5+l1-l2-l3",
        ),
        (
            {"fc0": (37, 8), **{f"{s}{n}": (8, 8) for s in ("fc", "v", "a") for n in (1, 2, 3)}}
            | {"v4": (8, 1), "a4": (8, 4)},
            "fc0-fc1-fc2-fc3-a1-a2-a3-a4+fc0-fc1-fc2-fc3-v1-v2-v3-v4",
        ),
        (
            {"h0": (37, 8), **{f"h{n}": (8, 8) for n in range(1, 20)}, "h20": (8, 4)},
            "-".join(f"h{n}" for n in range(21)),
        ),
    ],
)
def test_shapes_and_names_give_the_plain_wiring(sizes, wiring, plainest_only):
    network = layers(**sizes)
    player, said = read(network.state_dict(), activation="relu")
    assert re.search(r"wiring=([^,;.]+)", said)[1] == wiring
    assert_plays_as(player, network, wiring.replace("-", " relu "))


def test_an_unskilled_network_keeps_the_plain_reading():
    network = the_reports()
    player, said = read(network.state_dict(), activation="relu")
    assert "leaving out fc2, fc3; " in said
    assert_plays_as(player, network, the_reports_forward("relu", "relu"))


@pytest.mark.parametrize(
    ("make", "forward", "fact"),
    [
        (the_reports, the_reports_forward("relu", "relu"), "activation=relu, leaving out fc2, fc3"),
        (
            lambda: the_reports(**two_norms()),
            the_reports_forward("relu bn1", "relu bn2"),
            "norm_side=after",
        ),
        (the_reports, CHAIN, "wiring=fc1-fc2-fc3"),
        (lambda: chain(**two_norms()), "fc1 bn1 relu fc2 bn2 relu fc3", "norm_side=before"),
        (lambda: chain(**two_norms()), "fc1 relu fc2 bn2 relu fc3", "leaving out bn1"),
        (lambda: chain(bn=nn.BatchNorm1d(37)), f"bn {CHAIN}", "wiring=bn-fc1-fc2-fc3"),
        (lambda: chain(ln1=nn.LayerNorm(64)), "fc1 ln1 relu fc2 relu fc3", "fc1-ln1-fc2"),
        (chain, "fc1 relu fc3", "leaving out fc2"),
    ],
)
def test_a_trained_network_is_read_as_it_was_trained(make, forward, fact):
    network = teach(make(), forward)
    player, said = read(network.state_dict(), activation="relu")
    assert fact in said
    assert_plays_as(player, network, forward)


def test_play_finds_a_leftover_layer_that_does_not_look_untrained():
    network = teach(chain(), "fc1 relu fc3")
    nn.init.orthogonal_(network["fc2"].weight)
    player, said = read(network.state_dict(), activation="relu")
    assert "and the plainest" in said
    assert_plays_as(player, network, "fc1 relu fc3")


def test_play_finds_the_side_of_a_norm_whose_means_mislead():
    forward = "fc1 relu bn1 fc2 relu bn2 fc3"
    network = teach(chain(**two_norms()), forward)
    network["bn1"].running_mean[network["bn1"].running_mean.argmin()] = -1e-3
    assert_plays_as(read(network.state_dict(), activation="relu")[0], network, forward)


def relying_on(activation):
    """A trained network with two constant units, which any other activation would put off."""
    network = teach(layers(fc1=(37, 64), fc2=(64, 4)), f"fc1 {activation} fc2")
    first, last = network.requires_grad_(False).values()
    first.weight[:2], first.bias[:2] = 0, torch.tensor([-500, 5])
    last.weight[:, :2] = torch.tensor([[0, 5], [30, 0], [-30, 0], [0, -5]])
    last.bias -= last.weight[:, :2] @ FUNCTIONS[activation](first.bias[:2])
    return network


def test_tanh_is_found():
    network = relying_on("tanh")
    assert_plays_as(read(network.state_dict())[0], network, "fc1 tanh fc2")


def test_relu_stays_where_another_activation_only_happens_to_help():
    network = teach(layers(fc1=(37, 64), fc2=(64, 4)), "fc1 relu fc2")
    assert_plays_as(read(network.state_dict())[0], network, "fc1 relu fc2")


def test_leaky_relu_is_found_and_a_setting_overrides_it(cli):
    network = relying_on("leaky")
    torch.save(network.state_dict(), "c.pth")

    def own(observation):
        return (
            q_values(network, "fc1 leaky fc2", torch.from_numpy(observation)[None]).argmax().item()
        )

    def evaluated(options):
        outcome = cli("evaluate banana c.pth --episodes 4 --json", options)
        return json.loads(outcome.out)["players"][1]["metrics"]["score"]["mean"], outcome.err

    (found, said), (forced, obeyed) = evaluated(""), evaluated("--set activation=relu")
    assert found == rlgames.evaluate("banana", own, episodes=4).loc["own", "score"] > forced
    assert "wiring=fc1-fc2, activation=leaky_relu;" in " ".join(said.split())
    assert "activation=relu." in obeyed


def test_readings_are_tried_on_validation_episodes_only(monkeypatch):
    start, streams = SIMULATOR.start, set()
    monkeypatch.setattr(SIMULATOR, "start", lambda s: streams.update(s >> 62) or start(s))
    read(layers(fc1=(74, 4)).state_dict())
    assert streams == {Stream.VALIDATION}


def test_what_is_printed_can_be_given_as_settings():
    network = the_reports(**two_norms()).eval()
    for norm in network["bn1"], network["bn2"]:
        norm.running_mean.normal_()
    settings = {
        "weights_key": "7",
        "wiring": "fc1-bn2-fc2-bn1-fc3+fc1-bn2-fc3_state_values",
        "activation": "leaky_relu:0.01",
        "norm_side": "after",
    }
    content = {6: chain().state_dict(), 7: network.state_dict()}
    player, said = read(content, **settings | {"weights_key": 7})
    assert dict(re.findall(r"(\w+)=([^,]+)", said)) == settings
    assert_plays_as(
        player, network, "fc1 leaky bn2 fc2 leaky bn1 fc3 + fc1 leaky bn2 fc3_state_values"
    )


@pytest.mark.parametrize(
    ("order", "view"),
    [
        ("oldest", lambda frames: frames.flatten(1)),
        ("newest", lambda frames: torch.cat(frames.unbind(1)[::-1], dim=1)),
        ("interleaved", lambda frames: torch.stack(frames.unbind(1), dim=2).flatten(1)),
    ],
)
def test_stacked_observations(order, view):
    network = teach(layers(fc1=(148, 64), fc2=(64, 4)), "fc1 relu fc2", view)
    player, said = read(network.state_dict(), activation="relu")
    assert (player.history, f"frame_order={order}" in said) == (4, True)
    assert_computes(player, lambda frames: q_values(network, "fc1 relu fc2", view(frames)))


@pytest.mark.parametrize("distribution", ["categorical", "quantiles"])
def test_distributional_heads(distribution):
    network, support = layers(fc=(37, 16), value=(16, 51), adv=(16, 204)), torch.linspace(-5, 9, 51)
    content = {"support": support, **network.state_dict()}
    player, _ = read(content, activation="relu", distribution=distribution)

    def expected(frames):
        gains = through(network, "fc relu adv", frames[:, -1]).view(-1, 4, 51)
        value = through(network, "fc relu value", frames[:, -1]).view(-1, 1, 51)
        atoms = value + gains - gains.mean(1, keepdim=True)
        return atoms.mean(2) if distribution == "quantiles" else (atoms.softmax(2) * support).sum(2)

    assert_computes(player, expected)


def renamed(tensors, **spellings):
    """Each tensor under its first spelling, and noise under the others."""
    return {
        name.replace(part, spelling): torch.randn_like(tensor) if number else tensor
        for name, tensor in tensors.items()
        for part in [name.rpartition(".")[2]]
        for number, spelling in enumerate(spellings[part].split())
    }


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def optimizer_state():
    optimizer = torch.optim.Adam([weight := nn.Parameter(torch.ones(4, 37))])
    weight.sum().backward()
    optimizer.step()
    return optimizer.state_dict()


FORMS = {
    "local and target": lambda own, other: {
        "qnetwork_target": other,
        "qnetwork_local": own,
        "optimizer": optimizer_state(),
        "scores": [np.float64(13.1), np.arange(3)],
    },
    "one agent": lambda own, other: under("targetNet.", other) | under("net.", own),
    "a tuple": lambda own, other: (own, other, 500),
    "actor and critic": lambda own, _: {"critic": nn.Linear(41, 1).state_dict(), "actor": own},
    "parallel": lambda own, _: under("module._orig_mod.", own),
    "two names": lambda own, _: own | under("layers.", copy.deepcopy(own)),
    "weight_mu": lambda own, _: renamed(
        own, weight="weight_mu weight_sigma weight_epsilon", bias="bias_mu bias_sigma bias_epsilon"
    ),
    "W_mu": lambda own, _: renamed(own, weight="W_mu W_sig", bias="b_mu b_sig"),
    "mu_w": lambda own, _: renamed(own, weight="mu_w sigma_w", bias="mu_b sigma_b"),
    "sigma_weight": lambda own, _: renamed(own, weight="weight sigma_weight", bias="bias eps_bias"),
    "double": lambda own, _: {name: tensor.double() for name, tensor in own.items()},
    "half": lambda own, _: {name: tensor.half() for name, tensor in own.items()},
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_network(form, plainest_only):
    network = chain().half().float()
    player, _ = read(FORMS[form](network.state_dict(), chain().state_dict()), activation="relu")
    assert_plays_as(player, network, CHAIN)


def test_stable_baselines(refused):
    baselines = pytest.importorskip("stable_baselines3")
    model = baselines.DQN("MlpPolicy", "rlgames/Banana-v0", buffer_size=1, device="cpu")
    nn.init.normal_(model.q_net_target.q_net[0].weight)
    player, _ = read(model.policy.state_dict(), activation="relu")
    assert_computes(player, lambda frames: model.q_net(frames[:, -1]))
    model.save("model.zip")
    said = " ".join(refused("evaluate banana model.zip").split())
    assert "FILE.py:model" in said
    assert "model.policy.state_dict()" in said
    assert "damaged" not in said


def test_students_policies_keep_their_relu():
    files = sorted(SHARED.glob("data/banana_policies/*.npz"))
    if not files:
        pytest.skip("the policies trained on the Unity build are absent")
    for file in files:
        with np.load(file) as arrays:
            tensors = {
                f"fc{name[1]}.{'weight' if name[0] == 'w' else 'bias'}": torch.tensor(array)
                for name, array in arrays.items()
            }
        wiring = "-".join(f"fc{number}" for number in range(len(tensors) // 2))
        assert f"wiring={wiring}, activation=relu;" in read(tensors)[1]


def test_export_of_a_stacked_network_with_norms(cli):
    pytest.importorskip("onnxscript")
    network = layers(fc1=(74, 8), bn=nn.BatchNorm1d(8), adv=(8, 40), value=(8, 10))
    network["bn"].running_mean.normal_()
    torch.save(network.state_dict(), "c.pth")
    settings = "activation=elu frame_order=newest norm_side=after distribution=categorical"
    outcome = cli("export banana c.pth -o c.onnx", *(f"--set {each}" for each in settings.split()))
    assert outcome.status == 0  # it checks the model's choices against the player's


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
    player = rlgames.load_policy("c.pth", "banana", activation="tanh").player
    assert_plays_as(player, network, "fc1 tanh fc2")
    assert cli("render-video banana c.pth --set activation=relu --seconds 0.2 -o c.mp4").status == 0


PLAIN = layers(fc1=(37, 8), fc2=(8, 4)).state_dict()


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        (layers(a1=(8, 8), a2=(8, 4)).state_dict(), ["from 37 to 4", "a1.weight 8x8"]),
        (layers(fc1=(37, 64), fc2=(64, 64), fc3=(64, 2)).state_dict(), ["from 37 to 4"]),
        (chain(memory=nn.GRU(64, 64)).state_dict(), ["memory.weight_ih_l0 is no part"]),
        (chain(eyes=nn.Conv2d(3, 8, 3)).state_dict(), ["eyes.weight is no part"]),
        (chain(slope=nn.PReLU()).state_dict(), ["slope is neither"]),
        (PLAIN | {"fc2.bias": torch.full([4], torch.nan)}, ["not finite"]),
        (PLAIN | {"fc2.bias": torch.zeros(3)}, ["fc2 differ in size"]),
        ([1, 2], ["no network"]),
        (nn.Linear(37, 4), ["more than tensors"]),
    ],
)
def test_what_is_foreign_is_refused(refused, content, causes):
    torch.save(content, "c.pth")
    said = refused("evaluate banana c.pth")
    assert all(cause in said for cause in causes)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"wiring": "fc1-fc9"}, "'fc9', which is none of fc1, fc2"),
        ({"wiring": "fc2-fc1"}, "do not lead from 37 to 4"),
        ({"wiring": "fc1"}, "do not lead from 37 to 4"),
        ({"wiring": "fc1-fc2+fc1"}, "do not lead from 37 to 4"),
        ({"weights_key": "best"}, "has 'local', 'target'"),
        ({"activation": "leaky"}, "choose from relu, leaky_relu"),
    ],
)
def test_a_wrong_setting_is_refused(setting, cause):
    torch.save({"local": PLAIN, "target": PLAIN}, "c.pth")
    with pytest.raises(UserError, match=cause):
        rlgames.load_policy("c.pth", "banana", **setting)


def test_a_pickle_runs_no_code(refused):
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save({"fc.weight": Payload()}, "c.pth")
    refused("evaluate banana c.pth")
    assert not Path("ran").exists()
