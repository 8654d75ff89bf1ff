"""Each learner improves on each game that it supports, in seconds, on an easy setting."""

import pytest

from rlgames.core.episodes import play_episodes
from rlgames.core.player import RandomPlayer
from rlgames.games import find_game
from rlgames.runs.layers import resolve
from rlgames.runs.presets import agents_of
from rlgames.runs.registry import AGENTS
from support import GAMES, trainer_of

_BOARD = {"board": "4x4/2", "envs": 32, "channels": 16, "blocks": 1}
_BOARD_DQN = {**_BOARD, "batch_size": 32, "update_every": 32}
_IMITATION = {"board": "6x6/4", "channels": 16, "blocks": 1, "rounds": 2, "batch_size": 512}
_PIXELS = {"units": 32, "envs": 16, "batch_size": 32, "max_pipes": 3}
_PIXELS |= {"reward": "potential", "learning_rate": {"start": 2e-3}, "frames_per_decision": 3}
_PIXELS_DQN = {**_PIXELS, "update_every": 16, "replay_size": 8000, "warmup": 200, "tau": 0.1}
_LAWN = {"units": 24, "envs": 32, "batch_size": 64, "learning_rate": {"start": 3e-3}}
_LAWN_DQN = {**_LAWN, "update_every": 32, "tau": 0.1, "replay_size": 8000}
_SEARCH = {
    "simulations": 2,
    "training_simulations": 2,
    "search_update_every": 32,
    "search_share": 0.3,
}

# The steps, the settings, and the total that must rise by at least this much.
CASES = {
    ("banana", "dqn"): (30_000, {"envs": 32, "update_every": 64}, "yellow", 4),
    ("banana", "ppo"): (60_000, {"envs": 32, "batch_size": 256}, "yellow", 4),
    ("minesweeper", "dqn"): (10_000, _BOARD_DQN, "win", 0.25),
    ("minesweeper", "labelled"): (6000, _BOARD_DQN, "win", 0.4),
    ("minesweeper", "imitation"): (800, _IMITATION, "win", 0.4),
    ("minesweeper", "ppo"): (12_000, {**_BOARD, "rollout_steps": 8, "batch_size": 64}, "win", 0.25),
    ("minesweeper", "q-table"): (100_000, {"board": "4x4/2", "envs": 256}, "win", 0.5),
    ("flappy", "dqn"): (12_000, _PIXELS_DQN, "alive", 10),
    ("flappy", "labelled"): (5000, _PIXELS_DQN, "alive", 10),
    ("flappy", "ppo"): (8000, {**_PIXELS, "rollout_steps": 16}, "alive", 10),
    ("pvz", "dqn"): (16_000, _LAWN_DQN, "kill", 2),
    ("pvz", "ppo"): (20_000, {**_LAWN, "rollout_steps": 8}, "kill", 2),
    ("pvz", "mcts-ddqn"): (24_000, {**_LAWN_DQN, **_SEARCH}, "kill", 2),
}


def test_there_is_a_case_for_each_game_each_agent_and_each_pair_that_has_a_preset():
    assert {game for game, _ in CASES} == set(GAMES)
    assert {agent for _, agent in CASES} == set(AGENTS) - {"sac"}  # See test_gym_actions.py.
    assert set(CASES) >= {(game, agent) for game in GAMES for agent in agents_of(find_game(game))}


@pytest.mark.parametrize(("game", "agent"), CASES)
def test_it_beats_both_random_play_and_its_own_start(game, agent):
    steps, settings, event, gain = CASES[game, agent]
    config = resolve(find_game(game), settings, {"agent": agent, "steps": steps})
    simulator, episodes = config.game.simulator(config.options), 300 if event == "win" else 30
    players = RandomPlayer(), *(trainer_of(config, n).policy() for n in (0, steps))
    *before, after = (
        play_episodes(simulator, player, config.reward, episodes)[event].mean()
        for player in players
    )
    assert after > max(before) + gain
