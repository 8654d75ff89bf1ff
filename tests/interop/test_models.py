"""A Stable-Baselines3 model plays as it does in its own loop, whatever its observations are."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlgames


class Transcript(gymnasium.Env):
    """Its return spells out the eight actions that were taken, as the digits of one number."""

    observation_space, action_space = Box(0, 8, (1,), np.float32), Discrete(5)

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.observation(), {}

    def step(self, action):
        self.time += 1
        return self.observation(), float(action) * 5 ** (self.time - 1), self.time == 8, False, {}

    def observation(self):
        return np.float32([self.time])


class DictTranscript(Transcript):
    observation_space = Dict({"time": Transcript.observation_space})

    def observation(self):
        return {"time": super().observation()}


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
@pytest.mark.parametrize(("env", "inputs"), [(Transcript, "Mlp"), (DictTranscript, "MultiInput")])
@pytest.mark.parametrize("recurrent", [True, False])
def test_a_model_keeps_its_recurrent_state_or_its_normaliser(env, inputs, recurrent):
    envs = DummyVecEnv([env])
    if recurrent:
        model = RecurrentPPO(f"{inputs}LstmPolicy", envs, seed=0)
        for weights in model.policy.lstm_actor.parameters():
            weights.data.normal_()  # As initialised, its memory is too faint to change an action.
    else:
        envs = VecNormalize(envs, norm_reward=False)
        model = PPO(f"{inputs}Policy", envs, n_steps=64, seed=0).learn(64)
        envs.training = False
    expected, _ = evaluate_policy(model, envs, n_eval_episodes=1)
    played = rlgames.evaluate("gym", model, env=env, episodes=3)
    assert played["return"].iloc[-1] == expected
