"""The benchmarks are run by hand. These tests hold that a peer gets a fair race."""

import math

import numpy as np
import pytest
import torch

import beside_peer
import measurements
import peer
import peer_sb3
from equal_settings import QUANTILES, REPORT, USERS
from peer_games import Games
from race import Entry, Finish, Goal, check, run, warm_up
from races import FINAL_SEEDS, PEERS, RACES, TUNING_SEEDS
from rlgames.runs.tasks import learner_and_task
from support import tiny, trainer_of

GAMES = ["banana", "flappy", "pvz", "cartpole"]


def peer_entry(race, name, **changes):
    if name.startswith("SBX"):
        pytest.importorskip("sbx")
    return RACES[race].peer_entry(name, RACES[race].peer_tables()[name] | changes)


def our_network(config):
    _, task = learner_and_task(config, config.game.simulator(config.options))
    return task.network(task.key, history=config.learner.history, per_state=1)


def copy_weights(source, target):
    with torch.no_grad():
        for given, taken in zip(source.parameters(), target.parameters(), strict=True):
            taken.copy_(given)


def legal_moves(games, generator):
    masks = games.rollout.rows.masks
    return (generator.random(masks.shape) * masks).argmax(axis=1)


@pytest.mark.parametrize("race", GAMES)
def test_with_our_weights_a_peer_computes_what_our_network_does(race):
    config = RACES[race].our_entries({"envs": 4})[0].config(0)
    games, ours, generator = Games(config, 4), our_network(config), np.random.default_rng(0)
    theirs = peer_sb3.LogitsAndValue(peer.layout_of(config, games, has_value=True))
    copy_weights(ours, theirs)
    for _ in range(30):
        inputs, *_ = games.step(legal_moves(games, generator))
        turn = games.rollout.turn()
        per_action, value = ours(*map(torch.from_numpy, (turn.frames, turn.previous_actions)))
        logits, their_value = theirs(torch.from_numpy(inputs))
        assert torch.allclose(logits[turn.masks], per_action[..., 0][turn.masks], atol=1e-5)
        assert torch.allclose(their_value, value, atol=1e-5)
        assert not logits.softmax(dim=1)[~turn.masks].any()


@pytest.mark.parametrize("race", GAMES)
def test_the_networks_in_flax_equal_those_in_torch(race):
    theirs = peer_entry(race, "SBX DQN", dueling=True, envs=4).start(0)
    model, games = theirs.model, theirs.model.env.unwrapped
    in_torch, weights = peer_sb3.QValues(model.qf.layout), {}
    layers = [each for each in in_torch.modules() if isinstance(each, torch.nn.Linear)]
    for number, layer in enumerate(layers):
        weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
        weights[f"Dense_{number}"] = {"kernel": weight.T, "bias": bias}
    weights = {"params": model.policy.qf_state.params["params"] | weights}
    for _ in range(10):
        inputs, *_ = games.step(legal_moves(games, np.random.default_rng(0)))
    expected = in_torch(torch.from_numpy(inputs)).detach()
    assert np.allclose(model.qf.apply(weights, inputs), expected, atol=1e-5)


def test_a_peer_gets_our_games_and_their_true_last_observation():
    config = tiny("banana")
    games, ours = Games(config, 4), trainer_of(config).rollout
    for actions in np.random.default_rng(0).integers(4, size=(300, 4)):
        before = games.reset()
        _, rewards, done, infos = games.step(actions)
        step = ours.step(actions).transition
        assert np.array_equal(rewards, step.rewards)
    assert done.all()
    size = step.next_observations.shape[1]  # of a frame, with its remembered map
    for row, info in enumerate(infos):
        last = info["terminal_observation"]
        assert info["TimeLimit.truncated"]
        assert np.array_equal(last[:size], before[row, size : 2 * size])
        assert np.array_equal(last[size : size + 35], step.next_observations[row, :35])
        assert np.array_equal(last[size + 37 : 2 * size], step.next_observations[row, 37:])


@pytest.mark.parametrize(("envs", "update_every"), [(8, 2), (2, 8)])
@pytest.mark.parametrize("case", [REPORT, USERS, QUANTILES])
def test_under_equal_settings_a_peer_updates_as_often_as_we_do(envs, update_every, case):
    changes = {"envs": envs, "update_every": update_every, "warmup": 48, "batch_size": 8}
    config = Entry("ours", "banana", case | changes | {"replay_size": 200}).config(0)
    theirs = peer.like_ours(config, "sb3")
    for steps in (80, 128):
        theirs.train_to(steps)
    assert theirs.model._n_updates == trainer_of(config, 128).learner.updates == 80 // update_every


@pytest.mark.parametrize("name", ["SBX DQN", "SBX PPO"])
def test_after_its_warm_up_sbx_compiles_nothing_in_training(name, caplog):
    entry = peer_entry("banana", name, envs=8)
    import jax

    with jax.log_compiles():
        warm_up(entry)
        learner = entry.start(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        learner.train_to(3000)  # This is past the first time limit.
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("race", [*GAMES, "acrobot", "mountaincar", "lunarlander"])
def test_every_race_has_both_algorithms_of_both_peers(race):
    names = {entry.name for entry in RACES[race].peer_entries()}
    assert names >= {"SB3 DQN", "SB3 PPO", "SBX DQN", "SBX PPO", PEERS["fastest"][race]}


def test_nobody_tunes_on_the_seeds_of_the_final_races():
    assert not set(FINAL_SEEDS) & set(TUNING_SEEDS)


def test_a_run_ends_at_the_goal_or_the_limit():
    entry = Entry("ours", "banana", {"preset": "sprint"})
    easy = run(entry, Goal("score", -5, screen=-9, first_check=256), seed=0)
    hard = run(entry, Goal("score", 99, screen=90, first_check=256), seed=0, limit=0.01)
    assert (easy.reached, easy.steps, hard.reached) == (True, 256, False)


@pytest.mark.parametrize(("later_pipes", "meets_goal"), [(60, False), (120, True)])
def test_ten_lucky_episodes_do_not_decide_flappy_bird(monkeypatch, later_pipes, meets_goal):
    def play_episodes(simulator, policy, reward, episodes, seed):
        totals = np.zeros(episodes, [("pipe", float), ("crash_pipe", float), ("crash", float)])
        totals["pipe"], totals["crash"] = later_pipes, 1
        totals["pipe"][:10] = 150
        return totals

    monkeypatch.setattr("race.play_episodes", play_episodes)
    flappy = RACES["flappy"]
    score = check(flappy.our_entries()[0].config(0), None, flappy.goal)
    assert (score >= flappy.goal.value) == meets_goal


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """Races in which each entry needs the seconds that it is given, and a list of those run."""
    needs, raced = {}, []

    def isolated(race, entry, goal, seeds):
        limit = race.keywords["limit"]
        raced.append(entry.name)
        times = needs.get(entry.name, [math.inf] * 5)
        finishes = [Finish(each <= limit, min(each, limit), 1, 0, 0)._asdict() for each in times]
        return {"seeds": 5, "limit": limit, "cores": 1, "setup": 0, "finishes": finishes}, "1 GB"

    monkeypatch.setattr(measurements, "FOLDER", tmp_path)
    monkeypatch.setattr(measurements, "isolated", isolated)
    monkeypatch.setitem(PEERS["fastest"], "banana", "SBX PPO")
    return needs, raced


def test_the_fastest_peer_runs_to_the_goal_even_if_it_was_not_expected_to_win(pretend):
    needs, _ = pretend
    needs |= {"SBX PPO": [2] * 5, "SB3 PPO": [1, 1, 1, 1, 9], "rlgames `sprint`": [0.5] * 5}
    table = {row[0]: row[1:3] for row in beside_peer.rows("banana", anew=())}
    assert table["SB3 PPO"] == ("1 (1 to 9)", "1.0")
    assert table["SB3 DQN"] == ("Not in 3 s", "Under 0.33")
    assert table["rlgames `sprint`"] == ("0.5 (0.5 to 0.5)", "2.0")


def test_one_side_is_measured_anew_and_a_peer_whose_settings_changed(pretend, monkeypatch):
    needs, raced = pretend
    needs["SBX PPO"] = [2] * 5
    beside_peer.rows("banana", anew=())
    raced.clear()
    monkeypatch.setitem(PEERS["banana"]["SB3 DQN"], "envs", 3)
    beside_peer.rows("banana", anew=("ours",))
    assert raced == ["SB3 DQN", "rlgames `sprint`"]
