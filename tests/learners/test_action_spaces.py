"""What a learner needs to serve other action spaces: distributions, features and no masks."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete
from scipy import stats
from torch import nn
from torch.distributions import Normal

from rlgames.core.outside import outside
from rlgames.core.player import random_actions
from rlgames.core.randomness import derive_each, uniform_each
from rlgames.games import find_game
from rlgames.nn.distributions import Categorical, Gaussian
from rlgames.nn.hardware import tensors_for
from rlgames.nn.networks import Stream
from rlgames.nn.policy_heads import policy_head
from rlgames.runs.layers import resolve
from rlgames.runs.tasks import learner_and_task
from support import rollout_of, tiny, trainer_of

LOGITS = torch.tensor([[2.0, 0.5, -1, 0], [0, 3, 1, 1]])
MASKS = torch.tensor([[False, True, True, True], [True, False, False, False]])


@pytest.mark.parametrize("masks", [None, MASKS])
def test_a_categorical_policy_equals_torchs(masks):
    logits = LOGITS if masks is None else LOGITS.where(masks, -torch.inf)
    ours, theirs = Categorical(LOGITS, masks), torch.distributions.Categorical(logits=logits)
    actions = torch.tensor([2, 0])
    assert torch.equal(ours.mode(), theirs.mode)
    assert torch.allclose(ours.log_probability(actions), theirs.log_prob(actions))
    assert torch.allclose(ours.entropy(), theirs.entropy())


def test_actions_are_drawn_by_their_probabilities_and_illegal_ones_never():
    keys = derive_each(np.zeros(40_000, np.uint64), np.arange(40_000))
    logits = torch.tensor([9, 0.2, 9, 0.8, 9]).log().expand(len(keys), -1)
    policy = Categorical(logits, torch.tensor([False, True, False, True, False]))
    drawn = policy.sample(torch.from_numpy(uniform_each(keys, 0))).numpy()
    assert set(drawn) == {1, 3}
    assert (drawn == 1).mean() == pytest.approx(0.2, abs=0.01)


def test_a_gaussian_policy_equals_torchs():
    log_spreads, noise = LOGITS.flip(0) / 3, LOGITS.flip(1) - 1
    ours, theirs = Gaussian(LOGITS, log_spreads), Normal(LOGITS, log_spreads.exp())
    actions = ours.sample(noise)
    assert torch.allclose((actions - theirs.mean) / theirs.stddev, noise)
    assert torch.allclose(ours.log_probability(actions), theirs.log_prob(actions).sum(1))
    assert torch.allclose(ours.entropy(), theirs.entropy().sum(1))


def test_a_compound_policy_is_one_categorical_for_each_part():
    outputs = torch.linspace(-2, 3, 18).sin().view(2, 9)
    masks, actions = torch.arange(18).view(2, 9) % 4 != 1, torch.tensor([[0, 2, 1], [1, 0, 1]])
    ours = policy_head(MultiDiscrete([2, 4, 3]))(outputs, masks)
    parts = outputs.where(masks, -torch.inf).split([2, 4, 3], dim=1)
    theirs = [torch.distributions.Categorical(logits=part) for part in parts]
    assert torch.equal(ours.mode(), torch.stack([part.mode for part in theirs], dim=1))
    expected = sum(part.log_prob(chosen) for part, chosen in zip(theirs, actions.T, strict=True))
    assert expected.isfinite().all()
    assert torch.allclose(ours.log_probability(actions), expected)
    assert torch.allclose(ours.entropy(), sum(part.entropy() for part in theirs))


def test_random_actions_are_uniform_over_what_is_legal():
    keys = derive_each(np.zeros(20_000, np.uint64), np.arange(20_000))
    masks = np.tile([True, False, True, True, True], (len(keys), 1))
    drawn = random_actions(MultiDiscrete([3, 2]), masks, keys)
    pairs, counts = np.unique(drawn, axis=0, return_counts=True)
    assert pairs.tolist() == [[0, 0], [0, 1], [2, 0], [2, 1]]
    assert stats.chisquare(counts).pvalue > 0.01
    speeds = random_actions(Box(3, 7, (1,)), masks[:, :1], keys)[:, 0]
    assert stats.kstest(speeds, stats.uniform(3, 4).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "config",
    [
        tiny("banana"),
        tiny("banana", compiled=False),
        tiny("q-table", masking=False),
        resolve(find_game("banana"), {"agent": "ppo", "envs": 4, "rollout_steps": 8}),
    ],
    ids=["compiled", "dqn", "q-table", "ppo"],
)
def test_no_masks_are_the_same_as_masks_that_allow_everything(config):
    masked, bare = trainer_of(config, 120), trainer_of(config)
    act, observe = bare.learner.act, bare.learner.observe
    bare.learner.act = lambda turn, clock: act(turn._replace(masks=None), clock)
    bare.learner.observe = lambda step, *rest: observe(
        step._replace(masks=None, next_masks=None), *rest
    )
    while bare.clock.steps < 120:
        bare.step()
    np.testing.assert_equal(bare.learner.weights(), masked.learner.weights())
    turn, player = masked.rollout.turn(), masked.policy()
    for method in (player.act, player.values, player.state_values):
        assert method(turn._replace(masks=None)) == pytest.approx(method(turn), abs=1e-6)


def users_network(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), outputs))


@pytest.mark.parametrize(
    ("game", "settings", "role"),
    [
        ("banana", {}, "q-values"),
        ("banana", {"network": outside(users_network)}, "q-values"),
        ("flappy", {"channels": 4, "units": 32}, "q-values"),
        ("minesweeper", {"channels": 8}, "q-values"),
        ("minesweeper", {"network": "recurrent", "channels": 8, "rounds": 1}, "q-values"),
        ("pvz", {"units": 16}, "q-values"),
        ("pvz", {"preset": "report"}, "policy"),
    ],
)
def test_a_critic_of_continuous_actions_can_be_built_on_a_games_features(game, settings, role):
    config = resolve(find_game(game), settings)
    simulator = config.game.simulator(config.options)
    _, task = learner_and_task(config, simulator)
    body = task.network(task.key, per_action=0, role=role)
    assert not [each for each in body.modules() if isinstance(each, Stream) and len(each)]

    turn = rollout_of(simulator, 3, memory=task.memory).turn()
    frames, previous_actions, _ = tensors_for(body, turn.inputs)
    head, actions = nn.Linear(body.feature_size + 2, 1), torch.rand(3, 2)
    q = head(torch.cat([body.features(frames, previous_actions), actions], dim=1))
    q.sum().backward()
    assert q.shape == (3, 1)
    assert next(body.parameters()).grad.any()
