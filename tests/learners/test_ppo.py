import numpy as np
import pytest
import torch

from rlgames.core.frames import Inputs
from rlgames.learners.ppo import Minibatch
from rlgames.nn.hardware import tensors_for
from rlgames.runs.layers import resolve
from support import tiny, trainer_of


def test_advantages_equal_stable_baselines3s():
    """Its learners add the value after a time limit to the reward, as this does for it."""
    from gymnasium.spaces import Discrete
    from stable_baselines3.common.buffers import RolloutBuffer

    settings = {"agent": "ppo", "envs": 1, "rollout_steps": 60, "scale_rewards": False}
    config = resolve(
        tiny("q-table").game,
        settings,
        {"gamma": 0.9, "bfloat16": False, "masking": False, "board": "2x2/1"},
    )
    trainer = trainer_of(config)
    ppo, observe = trainer.learner, trainer.learner.observe
    theirs = RolloutBuffer(60, Discrete(2), Discrete(2), "cpu", config.learner.gae_lambda, 0.9)

    def observe_too(step, extras, clock):
        following = Inputs(step.next_observations[:, None], step.actions[:, None], step.next_masks)
        _, after = ppo.network.evaluate(following)
        reward = step.rewards + 0.9 * after * step.events["truncated"]
        value = torch.from_numpy(ppo.buffer.values[ppo.filled])
        theirs.add(np.zeros(1), np.zeros(1), reward, step.first, value, torch.zeros(1))
        if theirs.full:
            ended = step.events["terminated"] + step.events["truncated"]
            theirs.compute_returns_and_advantage(torch.from_numpy(after), ended)
        observe(step, extras, clock)

    ppo.observe, ppo.learn = observe_too, lambda clock: None
    for _ in range(60):
        trainer.step()
    assert theirs.episode_starts.sum() > 5
    assert ppo.advantages() == pytest.approx(theirs.advantages, abs=1e-5)


@pytest.mark.parametrize(
    ("ratio", "advantage", "moves"),
    [(1.3, 1, False), (1.3, -1, True), (0.7, -1, False), (1.1, 1, True)],
)
def test_clipping_stops_only_the_updates_that_have_gone_far_enough(ratio, advantage, moves):
    trainer = trainer_of(tiny("ppo", bfloat16=False))
    ppo = trainer.learner
    turn = trainer.rollout.turn()
    actions, _ = ppo.act(turn, trainer.clock)
    before = ppo.buffer.log_probabilities[0] - np.float32(np.log(ratio))
    advantages = np.full(4, advantage, np.float32)
    batch = Minibatch(turn.inputs, actions, before, advantages, returns=ppo.buffer.values[0])
    batch = tensors_for(ppo.network, batch)
    gradient, _ = ppo.gradient(batch, torch.tensor(0.0))
    assert gradient.isfinite().all()
    assert bool(gradient.abs().max() > 1e-5) == moves


def test_a_time_limit_is_not_learned_as_death(toy):
    settings = {"agent": "ppo", "gamma": 0.9, "scale_rewards": False, "rollout_steps": 4}
    trainer = trainer_of(resolve(toy, settings, {"steps": 6000, "learning_rate": 0.02}), 6000)
    assert trainer.learner.policy().state_values(trainer.rollout.turn()) == pytest.approx(
        10, abs=0.3
    )


def test_the_log_has_its_statistics(trained):
    header = (trained("ppo") / "metrics.csv").read_text().partition("\n")[0]
    assert header.endswith("length,loss,entropy,value_loss,approx_kl,clip_fraction,validation")
