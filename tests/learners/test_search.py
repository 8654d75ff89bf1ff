from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rlgames.core.frames import Inputs
from rlgames.core.player import RandomPlayer
from rlgames.games.pvz import pieces as p
from rlgames.games.pvz.waves import place_zombie
from rlgames.learners.actor_critic import ActorCritic
from rlgames.learners.dqn import Dqn
from rlgames.learners.search import player as searching
from rlgames.learners.search.selection import improved_policy, visits_due
from rlgames.learners.search.tree import add_nodes, attach_nodes, empty_forest
from rlgames.nn.distributions import Categorical
from rlgames.runs.trainer import Trainer
from support import rollout_of, simulator_of, tiny

SIMULATOR = simulator_of("pvz")
both_searches = pytest.mark.parametrize("search", ["gumbel", "puct"])


class Clueless(torch.nn.Linear):
    """Uniform priors and no idea of value, so that only the search can find anything."""

    def prepare(self, frames):
        return frames

    def forward(self, frames, previous_actions):
        return torch.zeros(len(frames), p.ACTIONS, 1), torch.zeros(len(frames), 1)


def clueless(search, **settings):
    config = tiny("pvz", search=search, root_actions=64, **settings)
    task = SimpleNamespace(
        network=lambda *_, **__: Clueless(1, 1), action_space=SIMULATOR.action_space
    )
    return searching.SearchPlayer(
        ActorCritic(task, 0, 1, compiled=True),
        SIMULATOR,
        config.learner,
        config.reward,
        100.0,
        0.999,
    )


def midgame(games=6):
    rollout = rollout_of(SIMULATOR, games)
    for _ in range(6):
        rollout.step(RandomPlayer().act(rollout.turn()))
    return rollout.turn()


@both_searches
def test_backed_up_rewards_find_the_only_saving_move(search):
    turn = rollout_of(SIMULATOR, 1).turn()
    place_zombie(turn.state[0], p.BUCKETHEAD, 3, -0.35)
    turn.state["recharge"][0, [p.SUNFLOWER, p.PEASHOOTER, p.WALL_NUT, p.POTATO_MINE]] = 50
    observations, masks = SIMULATOR.observe(turn.state)
    turn = turn._replace(frames=observations[:, None], masks=masks)
    kind, cell = p.kind_and_cell(clueless(search, simulations=400).act(turn)[0])
    assert kind == p.CHERRY_BOMB
    assert cell // 9 in (2, 3, 4)
    assert cell % 9 in (0, 1)


@both_searches
def test_future_spawns_change_no_observation_and_no_search(search):
    player, turn = Trainer(tiny("pvz", search=search), SIMULATOR).learner.policy(), midgame()
    other = turn.state.copy()
    other["rng"] += 12345
    before = turn.state.copy()
    assert np.array_equal(SIMULATOR.observe(other).observations, turn.observations)
    decisions = [player.search(turn._replace(state=state), 40) for state in (turn.state, other)]
    assert all(map(np.array_equal, *decisions))
    assert np.array_equal(turn.state, before)
    rekeyed = player.search(turn._replace(keys=turn.keys + 1), 40)  # another redrawn future
    assert not np.array_equal(rekeyed.policies, decisions[0].policies)


@both_searches
@pytest.mark.parametrize("temperature", [None, 1.0])
def test_only_legal_actions_get_any_weight(search, temperature):
    turn = midgame()
    actions, policies = clueless(search).search(turn, 20, temperature)
    assert turn.masks[np.arange(6), actions].all()
    assert not policies[~turn.masks].any()
    assert policies.sum(axis=1) == pytest.approx(1)


@both_searches
def test_a_game_is_searched_alike_in_any_batch(search, monkeypatch):
    turn, player = midgame(), clueless(search)
    together = player.search(turn, 30)
    monkeypatch.setattr(searching, "MOST_NODES", 31)
    assert all(map(np.array_equal, together, player.search(turn, 30)))


def test_node_values_equal_a_naive_backup(monkeypatch):
    forests, plant = [], searching.empty_forest
    monkeypatch.setattr(
        searching, "empty_forest", lambda *a: forests.append(plant(*a)) or forests[-1]
    )
    Trainer(tiny("pvz"), SIMULATOR).learner.policy().search(midgame(1), 50)
    nodes = forests[0].nodes[0]

    def returns(number):
        children = [child for child in range(1, 51) if nodes["parent"][child] == number]
        below = [
            nodes["reward"][c] + nodes["discount"][c] * each
            for c in children
            for each in returns(c)
        ]
        return [nodes["estimate"][number], *below]

    assert nodes["parent"].max() > 0
    assert nodes["visits"].tolist() == [len(returns(number)) for number in range(51)]
    assert nodes["total"] == pytest.approx([sum(returns(number)) for number in range(51)])


def test_sequential_halving_of_four_actions_over_sixteen_simulations():
    expected = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert [visits_due(4, 16, simulation) for simulation in range(16)] == expected


def test_no_simulations_means_the_network_alone():
    player, turn = Trainer(tiny("pvz", simulations=0), SIMULATOR).learner.policy(), midgame()
    actions = replace(player, simulator=None).act(turn)
    assert np.array_equal(actions, player.values(turn).argmax(axis=1))
    assert turn.masks[np.arange(6), actions].all()


def test_searched_moves_feed_both_buffers_and_the_ddqn_anchors_the_value(monkeypatch):
    config = tiny(
        "pvz", search_share=1, warmup=10**6, anchor="td-target", replay_size=400, search_buffer=200
    )
    trainer = Trainer(config, SIMULATOR)
    for _ in range(10):
        trainer.step()
    learner = trainer.learner
    assert learner.buffer.slots["stepped"].sum() == learner.ddqn.replay.slots["stepped"].sum() == 40
    monkeypatch.setattr(
        Dqn, "td_target", lambda *_: torch.full((config.learner.batch_size, 1), 3.0)
    )
    for learner.updates in range(150):
        learner.learn(0.01)
    turn = trainer.rollout.turn()
    assert learner.policy()._evaluate(turn.observations, turn.masks)[1] == pytest.approx(3, abs=0.5)


def test_the_default_targets_by_hand():
    """Half of the policy target is the DDQN's best legal move; the value is its mean Q."""
    learner = Trainer(tiny("pvz"), SIMULATOR).learner
    batch = SimpleNamespace(inputs=Inputs(None, None, torch.tensor([[True, False, True]])))
    batch.labels = torch.tensor([[0.75, 0, 0.25]])
    policy, q_values = Categorical(torch.tensor([[0.2, 0, 0.8]]).log()), torch.tensor([[1.0, 9, 4]])
    policies, values = learner.targets(policy, None, lambda *_: q_values, batch, learner.settings)
    assert policies.tolist() == [[0.375, 0, 0.625]]
    assert values.item() == pytest.approx(0.2 * 1 + 0.8 * 4)


def test_gumbels_improved_policy_by_hand():
    """softmax(log prior + (50 + most visits) x 0.1 x Q scaled to [0, 1]), as in the paper."""
    forest, game, priors = empty_forest(1, 2, 3), np.zeros(1, np.int64), np.array([0.5, 0.3, 0.2])
    add_nodes(forest, game, 0, priors[None], np.array([1.0]), np.ones((1, 3), bool))
    for node, (edge, reward, value) in enumerate([(0, 1.0, 2.0), (1, 0.0, 1.0)], 1):
        attach_nodes(forest, game, node, game, game + edge, np.array([reward]), np.array([0.5]))
        add_nodes(forest, game, node, priors[None], np.array([value]), np.zeros((1, 3), bool))
    untried = (1 + 2 * (0.5 * 2 + 0.3 * 0.5) / 0.8) / 3
    weights = priors * np.exp(51 * 0.1 * (np.array([2, 0.5, untried]) - 0.5) / 1.5)
    found = improved_policy(forest, forest.nodes[0], forest.nodes[0, 0])
    assert found == pytest.approx(weights / weights.sum(), rel=1e-5)
