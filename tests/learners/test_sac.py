"""SAC's parts against plain versions of them, and its resume."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import robots
import torch
from scipy import stats
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from rlgames.games import find_game
from rlgames.learners.exploration import ActionNoise
from rlgames.learners.sac import Sac
from rlgames.nn.encoder import Standardizer
from rlgames.nn.hardware import tensors_for
from rlgames.runs import loop
from rlgames.runs.layers import resolve, with_code
from rlgames.runs.resume import resumed_config
from support import trainer_of

SMALL = {"envs": 4, "warmup": 40, "batch_size": 16, "hidden": [16], "validation_episodes": 2}


def aim(**changes):
    game = find_game("gym")
    return resolve(game, with_code(game, {"env": robots.Aim, "steps": 3000, **SMALL, **changes}))


@pytest.fixture
def learner():
    return trainer_of(aim(), 200).learner


def squashed(actor, inputs, noise):
    """The actions for this noise, and their log-probabilities as torch finds them."""
    gaussian = actor.gaussian(*inputs[:2])
    normal = Normal(gaussian.means.double(), gaussian.log_spreads.exp().double())
    actions = (normal.mean + normal.stddev * noise).tanh()
    policy = TransformedDistribution(normal, TanhTransform())
    return actions.float(), policy.log_prob(actions).sum(1).float()


def test_the_target_and_the_actors_loss_follow_the_papers_formulas(learner):
    actor, critics = learner.actor, learner.critics
    batch = tensors_for(actor, learner.sample(0.9, range(1)))
    batch = batch._replace(noise=batch.noise.clamp(-1, 1))
    actions, log_probabilities = squashed(actor, batch.inputs, batch.noise)
    first, second = critics(batch.inputs, actions)
    weight = actor.log_entropy_weight.exp().item()

    returns, discounts = torch.linspace(-1, 1, 16), torch.arange(16) % 2 * 0.9
    target = Sac.td_target(actor, critics, returns, discounts, batch.inputs, batch.noise)
    soft_values = torch.min(first, second) - weight * log_probabilities
    values = torch.where(soft_values > 0, 2 * soft_values, 1 - (1 - soft_values) ** 2)
    plain = returns + discounts * values
    assert (plain < 0).any() and (plain > 0).any()
    assert torch.allclose(
        target, torch.where(plain > 0, plain / 2, 1 - (1 - plain).sqrt()), atol=1e-4
    )

    last = actor.layers[-1].weight
    expected = (weight * log_probabilities - (first + second) / 2).mean()
    loss, entropy = Sac.actor_loss(actor, critics, batch, torch.tensor(-2.0))
    ours, at_weight = torch.autograd.grad(loss, [last, actor.log_entropy_weight])
    assert torch.allclose(ours, torch.autograd.grad(expected, last)[0], atol=1e-4)
    assert entropy.item() == pytest.approx(-log_probabilities.mean().item(), abs=1e-3)
    assert at_weight.item() == pytest.approx(entropy.item() + 2)


def test_every_part_of_the_update_is_compiled(learner):
    parts = learner.compiled_critics_gradient, learner.compiled_actor_gradient
    for compiled in (
        *parts,
        learner.compiled_targets,
        learner.acting.network.compiled_choose.compiled,
    ):
        assert compiled.programs


@pytest.mark.parametrize(("agent", "threads"), [("sac", 1), ("sac", 2), ("ppo", 1)])
def test_an_interrupted_run_equals_one_in_one_go(agent, threads, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_SECONDS", 0)
    own = {**SMALL, "n_step": 3, "drifting_noise": 0.5} if agent == "sac" else {"envs": 4}
    game = find_game(robots.Puck)
    config = resolve(game, {"agent": agent, "steps": 400, "threads": threads, **own})
    whole = loop.train(config, Path("whole"))
    assert loop.train(config, Path("run"), False, lambda now: now.clock.steps == 212).interrupted
    resumed = loop.train(resumed_config(game, Path("run")), Path("run"), resume=True)
    saved = [(run.path / "policy.safetensors").read_bytes() for run in (whole, resumed)]
    assert saved[0] == saved[1]
    assert whole.log["loss"].equals(resumed.log["loss"])


@pytest.mark.parametrize("agent", ["sac", "ppo"])
def test_observation_statistics_follow_training_and_survive_a_checkpoint(agent):
    game = find_game("gym")
    settings = {"env": "Pendulum-v1", "agent": agent, "envs": 8}
    config = resolve(game, settings, {"rollout_steps": 160} if agent == "ppo" else {})
    trainer, restored = trainer_of(config), trainer_of(config)
    statistics = trainer.learner.observation_statistics
    before = statistics.standardizers[0].running_scale.clone()
    while trainer.clock.steps < 1400:
        trainer.step()
    assert not torch.equal(statistics.standardizers[0].running_scale, before)
    assert len({tuple(each.running_scale.tolist()) for each in statistics.standardizers}) == 1
    restored.restore(trainer.state())
    np.testing.assert_equal(restored.learner.state(), trainer.learner.state())


def test_a_standardizer_that_follows_batches_has_the_statistics_of_them_all():
    values = (
        np.random.default_rng(0).normal(size=(4, 500, 1, 2)) + np.arange(4)[:, None, None, None]
    )
    standardizer = Standardizer(np.arange(2), np.full(2, np.nan))
    for count, batch in enumerate(values, 1):
        standardizer.follow(torch.from_numpy(batch), 1 / count)
    assert standardizer.running_mean.numpy() == pytest.approx(values.mean((0, 1, 2)), abs=1e-5)
    assert 1 / standardizer.running_scale.numpy() == pytest.approx(values.std((0, 1, 2)), abs=1e-5)


def test_noise_is_normal_and_lasts_only_where_it_drifts():
    noise = ActionNoise(np.uint64(1), envs=8000, entries=2)
    now, later = (noise.at(8000 * step, share=0.5).reshape(2, -1) for step in (0, 8))
    # Of the three drifting draws, those that last for 16 and 32 steps are still the same.
    for half, (variance, correlation) in enumerate([(3, 2 / 3), (1, 0)]):
        assert stats.kstest(now[half] / variance**0.5, "norm").pvalue > 0.01
        assert np.corrcoef(now[half], later[half])[0, 1] == pytest.approx(correlation, abs=0.04)
    noise.observe(SimpleNamespace(rewards=np.ones(20)))
    assert noise.at(0, share=0.5).var() == pytest.approx(1, abs=0.05)


def test_log_probabilities_stay_exact_where_tanh_is_flat(learner):
    inputs = tensors_for(learner.actor, learner.sample(0.9, range(1))).inputs
    spreads = learner.actor.gaussian(*inputs[:2]).log_spreads.exp()
    noise = (9 / spreads).detach()  # In single precision, tanh rounds such a draw to 1.
    _, expected = squashed(learner.actor, inputs, noise)
    assert torch.allclose(learner.actor.sample(inputs, noise)[1], expected, atol=0.01)
