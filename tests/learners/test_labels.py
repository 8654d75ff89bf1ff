from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rlgames.core.errors import UserError
from rlgames.core.player import RandomPlayer
from rlgames.learners.labelled import bernoulli_kl, mean_over
from support import rollout_of, simulator_of, tiny, trainer_of


def labels_after_one_click(games):
    config = tiny("odds")
    simulator = config.game.simulator(config.options)
    rollout = rollout_of(simulator, games)
    rollout.step(np.zeros(games, np.int64))
    state = rollout.turn().state
    safe, chances, rewards = (
        torch.from_numpy(trainer_of(config).learner.label(state)).float().unbind(1)
    )
    return config, simulator, state, SimpleNamespace(safe=safe, chances=chances, rewards=rewards)


def test_exact_odds_are_the_frequency_of_safety():
    *_, state, labels = labels_after_one_click(3000)
    alike = (state["shown"][:, 0] == 1) & (state["shown"][:, 1:] == -1).all(axis=1)
    assert alike.sum() > 1000
    safe, chances = labels.safe[alike, 1:].float(), labels.chances[alike, 1:]
    assert chances[:, 0] == pytest.approx(2 / 3, abs=1e-3)
    assert torch.allclose(safe.mean(dim=0), chances[0], atol=0.05)


def test_dense_rewards_are_what_each_action_pays_and_disturb_no_game():
    config, simulator, state, labels = labels_after_one_click(20)
    assert len(labels.rewards.unique()) > 1
    for action in range(simulator.action_count):
        paid = config.reward(simulator.step(state.copy(), np.full(20, action)))
        assert labels.rewards[:, action].numpy() == pytest.approx(paid, abs=1e-3)
    assert state["game"]["clicks"].max() == 1


def test_the_label_loss_is_torchs_divergence():
    logits, chances = torch.tensor([[2.0, -1, 9]]), torch.tensor([[0.7, 0.1, 0.5]])
    coin = torch.distributions.Bernoulli
    expected = torch.distributions.kl_divergence(coin(chances), coin(logits=logits))[:, :2].mean()
    assert torch.allclose(
        mean_over(torch.tensor([[1, 1, 0]]), bernoulli_kl(logits, chances)), expected
    )


def test_dense_rewards_teach_that_a_corner_opens_more_often_than_the_middle():
    reward = {"name": "area", "weights": {"share": 5}, "clip": 1}
    config = tiny("odds", reward=reward, channels=8, learning_rate=3e-3, replay_size=2000)
    trainer = trainer_of(config, 1200)
    blank = [torch.from_numpy(each) for each in rollout_of(trainer.simulator, 1).turn().inputs]
    values = trainer.learner.online.predict(*blank)[0].reshape(4, 5)
    assert values[0, 0] > values[1, 2] + 0.05


def test_dense_rewards_cannot_look_ahead():
    with pytest.raises(UserError, match="needs gamma=0"):
        tiny("odds", gamma=0.9)


@pytest.mark.parametrize("frames", [1, 2])
def test_any_flappy_move_labelled_safe_survives_and_some_others_do_not(frames):
    simulator = simulator_of("flappy", frames_per_decision=frames)
    careful, careless = (rollout_of(simulator, 16) for _ in range(2))
    for _ in range(400):
        turn = careful.turn()
        safe = simulator.labels(turn.state)
        assert safe.any(axis=1).all()
        assert not len(careful.step(RandomPlayer().act(turn._replace(masks=safe))).episodes)
        careless.step(RandomPlayer().act(careless.turn()))
    assert careless.started > 16
