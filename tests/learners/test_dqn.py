import copy
import re
from types import SimpleNamespace as Bag

import numpy as np
import pytest
import torch

from rlgames.core.frames import Inputs
from rlgames.core.outside import outside
from rlgames.core.player import best_legal
from rlgames.core.schedule import Clock
from rlgames.games import find_game
from rlgames.learners.dqn import Dqn
from rlgames.learners.settings import DqnSettings
from rlgames.nn.hardware import tensors_for
from rlgames.nn.optimizer import Optimizer, orthogonalize
from rlgames.runs.layers import resolve
from support import ROOT, batch_of, tiny, trainer_of


def td_loss(predicted, target, clip_error):
    return Dqn.td_loss(predicted, target, DqnSettings(clip_error=clip_error))


@pytest.mark.parametrize(("double", "expected"), [(False, 1 + 0.5 * 7), (True, 1 + 0.5 * 3)])
def test_the_target_ignores_illegal_actions_and_ended_games(double, expected):
    target, online = torch.tensor([[1e9, 3, 7]] * 2), torch.tensor([[1e9, 5, 2]] * 2)
    masks = torch.tensor([[False, True, True], [False] * 3])
    batch = Bag(next_inputs=Inputs(None, None, masks))
    batch.returns, batch.discounts = torch.ones(2), torch.tensor([0.5, 0])
    networks = (lambda *_: online), Bag(quantiles=lambda *_: target[..., None])
    found = Dqn.td_target(*networks, batch, DqnSettings(double=double))
    assert found[:, 0].tolist() == [expected, 1]
    assert best_legal(target.numpy(), masks.numpy())[0] == 2


def test_clipping_the_error_bounds_its_gradient():
    predicted = torch.zeros(3, 1, requires_grad=True)
    td_loss(predicted, torch.tensor([[0.5], [40], [-40]]), clip_error=True).sum().backward()
    assert predicted.grad[:, 0].tolist() == [-0.5, -1, 1]


def test_the_quantile_loss_is_least_at_the_quantiles():
    predicted = torch.tensor([[125.0, 375, 625, 875]], requires_grad=True)
    outcomes = torch.arange(0.5, 1000)[:, None].expand(-1, 4)
    td_loss(predicted.expand(1000, -1), outcomes, False).mean().backward()
    assert predicted.grad.abs().max() < 1e-3


def test_dueling_is_value_plus_centred_advantage_and_survives_one_legal_action():
    network = trainer_of(tiny("banana", memory=False, history=4)).learner.online
    frames, previous_actions = torch.rand(2, 4, 37), torch.zeros(2, 4, dtype=torch.long)
    masks = torch.tensor([[True] * 4, [False, True, False, False]])
    q = network(frames, previous_actions, masks)
    advantage, value = (each.squeeze(-1) for each in network.body(frames, previous_actions))
    assert torch.allclose(q[0], value[0] + advantage[0] - advantage[0].mean(), atol=1e-6)
    assert torch.allclose(q[1, 1], value[1], atol=1e-6)
    q[masks].sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("clip", [{}, {"clip_gradient_norm": 0.1}, {"clip_gradient_value": 0.01}])
def test_the_flat_optimizer_equals_torchs_adam_and_clipping(clip):
    ours = torch.nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    flat = Optimizer(ours, 0, clip.get("clip_gradient_norm", 0), clip.get("clip_gradient_value", 0))
    adam = torch.optim.Adam(theirs.parameters(), 0.01)
    for inputs in torch.randn(5, 4, 2, 3, 3):
        flat.step(flat.gradient(ours(inputs).square().sum()), 0.01)
        adam.zero_grad()
        theirs(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip.get("clip_gradient_norm", 1e9))
        torch.nn.utils.clip_grad_value_(theirs.parameters(), clip.get("clip_gradient_value", 1e9))
        adam.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-6)


def test_orthogonalizing_keeps_directions_and_evens_their_sizes():
    matrix = torch.randn(40, 16, generator=torch.Generator().manual_seed(0)) * torch.linspace(
        0.2, 3, 16
    )
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalize(matrix) @ right.T
    assert torch.allclose(core, core.diag().diag(), atol=1e-4)
    assert 0.6 < core.diag().min() < core.diag().max() < 1.25


@pytest.mark.parametrize("envs", [1, 7, 64])
def test_periods_do_not_drift_with_the_number_of_environments(envs, monkeypatch):
    config = tiny("banana", envs=envs, replay_size=2000, warmup=48, update_every=4, target_every=50)
    trainer, taus = trainer_of(config), []
    tau = trainer.learner.tau
    monkeypatch.setattr(trainer.learner, "tau", lambda *a: taus.append(tau(*a)) or taus[-1])
    while trainer.clock.steps < 448:
        trainer.step()
    trainer.learner.background.wait()
    assert (len(taus), sum(taus), set(taus)) == (100, 8, {0, 1})


def test_a_hard_copy_includes_batch_norm_statistics():
    trainer = trainer_of(tiny("banana", batch_norm=True), 60)
    update, batch = trainer.learner, batch_of(trainer)
    inputs = tensors_for(update.online, batch.inputs)
    assert not torch.allclose(update.online(*inputs), update.target.network(*inputs))
    update.tau = lambda *_: 1.0
    update.learn(batch, trainer.clock)
    assert torch.equal(update.online(*inputs), update.target.network(*inputs))


def test_a_time_limit_is_not_learned_as_death(toy):
    trainer = trainer_of(resolve(toy), 16_000)
    assert trainer.learner.policy().values(trainer.rollout.turn()) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    "extra", [{}, {"noisy": True, "epsilon": 0}, {"quantiles": 8}, {"muon": 2}]
)
def test_it_learns_the_toy(toy, extra):
    trainer = trainer_of(resolve(toy, {"reward": "merit", "dueling": True}, extra), 2400)
    trainer.validate()
    assert trainer.best_score == 5


def test_noise_varies_training_and_never_play():
    trainer = trainer_of(tiny("rainbow"), 40)
    turn, actor = trainer.rollout.turn(), trainer.learner.actor.network
    inputs = [torch.from_numpy(each) for each in turn.inputs]
    noisy, calm = [], []
    for steps in (100, 104):
        trainer.learner.act(turn, Clock(steps))
        noisy.append(actor(*inputs))
        calm.append(trainer.learner.policy().values(turn))
    assert not torch.equal(*noisy)
    assert np.array_equal(*calm)


def test_scaling_makes_learning_blind_to_the_unit_of_reward_and_clipping_does_not(toy):
    def values(weight, **settings):
        config = resolve(toy, settings, {"reward": {"weights": {"step": weight, "right": weight}}})
        trainer = trainer_of(config, 400)
        return trainer.learner.policy().values(trainer.rollout.turn())

    assert values(1024, scale_rewards=True) == pytest.approx(1024 * values(1, scale_rewards=True))
    assert np.array_equal(values(1024, clip_reward=True), values(1, clip_reward=True))


def test_the_banana_report_preset_is_the_reports_recipe():
    config = resolve(find_game("banana"), {"preset": "report"})
    settings = config.learner
    values = {"epsilon": 1.0, "gamma": 0.9, "beta": 0.4, "tau": 0.001}
    recipe = {
        "epsilon": (0.01, 0.005),
        "gamma": (0.99, 0.01),
        "beta": (1, 0.005),
        "tau": (0.1, 1e-5),
    }
    for name, (final, rate) in recipe.items():
        for _ in range(300):
            values[name] = final + (1 - rate) * (values[name] - final)
        assert getattr(settings, name).at(Clock(90_000, 300)) == pytest.approx(values[name])
    shapes = [tuple(p.shape) for p in trainer_of(config).learner.online.parameters() if p.ndim == 2]
    assert shapes == [(64, 37), (64, 64), (4, 64), (64, 64), (1, 64)]
    assert (settings.batch_size, settings.update_every, config.run.episodes) == (64, 4, 5000)


@pytest.mark.parametrize("clip", [{}, {"clip": 0.2}])
def test_stored_shaping_follows_the_gamma_of_the_update(clip):
    reward = {"extends": "potential", **clip}
    config = tiny("banana", reward=reward, gamma=0.3, n_step=1, envs=1, warmup=10**6)
    trainer, events = trainer_of(config), []
    observe = trainer.learner.observe
    trainer.learner.observe = lambda step, *rest: (events.append(step.events), observe(step, *rest))
    for _ in range(100):
        trainer.step()
    batch = trainer.learner.replay.sample(64, 0.9, 1.0, np.uint64(0), range(1))
    paid = [config.reward(np.concatenate(events)[batch.slots], gamma) for gamma in (0.9, 0.3)]
    assert batch.returns == pytest.approx(paid[0], abs=1e-6)
    assert batch.returns != pytest.approx(paid[1], abs=1e-2)


def test_a_subclass_with_a_loss_of_its_own_trains_by_it():
    class Halved(Dqn):
        @staticmethod
        def td_loss(predicted, targets, settings):
            return 0.5 * Dqn.td_loss(predicted, targets, settings)

    half, whole = (trainer_of(tiny("banana", agent=each), 28) for each in (outside(Halved), "dqn"))
    losses = [trainer.learner.statistics(trainer.clock)["loss"] for trainer in (half, whole)]
    assert 2 * losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_the_subclass_of_the_docs_learns_the_toy(toy):
    page, scope = (ROOT / "docs" / "dqn.md").read_text(encoding="utf-8"), {"__name__": "mine"}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], scope)
    settings = {"agent": outside(scope["AbsoluteError"]), "reward": "merit"}
    trainer = trainer_of(resolve(toy, settings), 2400)
    trainer.validate()
    assert trainer.best_score == 5
