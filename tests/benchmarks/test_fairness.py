"""The benchmarks are run by hand. These tests hold that the peer gets a fair game."""

import numpy as np
import pytest
import torch

import peer
from race import Entry, Goal, race
from support import tiny, trainer_of


def test_the_peer_gets_the_input_of_our_network_and_the_true_last_observation():
    config = tiny("banana")
    games, trainer = peer.Games(config, 4), trainer_of(config)
    network, inputs = trainer.learner.online.body, []
    network.trunk.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    for actions in np.random.default_rng(0).integers(4, size=(300, 4)):
        before, turn = games.reset(), trainer.rollout.turn()
        network(*map(torch.from_numpy, (turn.frames, turn.previous_actions)))
        assert np.allclose(before, inputs.pop())
        _, rewards, done, infos = games.step(actions)
        step = trainer.rollout.step(actions).transition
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
def test_the_peer_updates_as_often_as_we_do(envs, update_every):
    config = tiny("banana", envs=envs, update_every=update_every, warmup=48)
    theirs = peer.dqn(config)
    for steps in (80, 128):
        theirs.train_to(steps)
    assert theirs.model._n_updates == trainer_of(config, 128).learner.updates == 80 // update_every


def test_the_peer_plays_pvz_with_our_lane_network():
    config = tiny("ppo")
    theirs = peer.ppo(config, 4, 1, {"units": 16}, n_steps=4, batch_size=8, n_epochs=1)
    ours = trainer_of(config).learner.network
    shapes = [[each.shape for each in side.parameters()] for side in (theirs.model.policy, ours)]
    assert sorted(shapes[0]) == sorted(shapes[1])
    before = [each.clone() for each in theirs.model.policy.parameters()]
    theirs.train_to(32)
    assert not any(map(torch.equal, before, theirs.model.policy.parameters()))


def test_a_race_ends_at_the_goal_or_the_limit():
    entry = Entry("ours", "banana", {"preset": "sprint"})
    (easy,) = race(entry, Goal("score", -5, 4, 256), [0])
    (hard,) = race(entry, Goal("score", 99, 4, 256), [0], limit=0)
    assert (easy.reached, easy.steps, hard.reached) == (True, 256, False)
