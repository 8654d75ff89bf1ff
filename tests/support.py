"""Small set-ups that several test modules share."""

import sys
from pathlib import Path

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

from reward_schemes import RewardScheme
from rlgames.core.episodes import play_episodes
from rlgames.core.memory import NO_MEMORY
from rlgames.core.player import RandomPlayer
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.games import all_games, find_game
from rlgames.runs.layers import resolve
from rlgames.runs.trainer import Trainer

GAMES = [name for name in all_games() if name != "gym"]  # those that need no --env
ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TOY = f"{ROOT / 'tests' / 'toy_game.py'}:Toy"
UNPAID = RewardScheme("none")
RLGAMES = [sys.executable, "-m", "rlgames_cli"]

ODD_SPACES = st.recursive(
    st.sampled_from(
        [
            spaces.Discrete(300, start=-4),
            spaces.MultiDiscrete([[2, 9], [4, 3]]),
            spaces.MultiBinary(3),
            spaces.Box(-1, 1, ()),
            spaces.Box(0, 255, (5, 5, 3), np.uint8),
        ]
    ),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)

_RUN = {"steps": 400, "envs": 4, "log_every": 40, "validate_every": 200, "validation_episodes": 2}
_DQN = {**_RUN, "warmup": 20, "batch_size": 8, "update_every": 8, "replay_size": 160}
_HYBRID = {
    "simulations": 3,
    "training_simulations": 3,
    "search_buffer": 40,
    "search_update_every": 16,
}
_RAINBOW = {"noisy": True, "quantiles": 3, "batch_norm": True, "target_every": 50}
_ODDS = {
    "agent": "labelled",
    "dense_rewards": True,
    "gamma": 0,
    "dueling": False,
    "prioritized": True,
}
_IMITATION = {"agent": "imitation", "channels": 4, "blocks": 1, "rounds": 1, "batch_size": 60}
_IMITATION |= {"update_every": 40}
TINY = {
    "banana": ("banana", {**_DQN, "double": True, "dueling": True, "prioritized": True}),
    "rainbow": ("banana", {**_DQN, **_RAINBOW, "memory": False}),
    "minesweeper": ("minesweeper", {**_DQN, "channels": 16, "blocks": 1}),
    "odds": ("minesweeper", {**_DQN, **_ODDS, "board": "5x4/4", "blocks": 1}),
    "imitation": ("minesweeper", {**_RUN, **_IMITATION, "board": "6x5/5"}),
    "q-table": ("minesweeper", {**_RUN, "agent": "q-table"}),
    "flappy": ("flappy", {**_DQN, "units": 8, "max_pipes": 2}),
    "convolutions": ("flappy", {**_DQN, "channels": 2, "units": 8, "max_pipes": 2}),
    "pvz": ("pvz", {**_DQN, **_HYBRID, "units": 16}),
    "ppo": ("pvz", {**_RUN, "agent": "ppo", "units": 16, "rollout_steps": 7, "batch_size": 8}),
    "puct": ("pvz", {**_DQN, **_HYBRID, "units": 16, "search": "puct"}),
}


def tiny(name, **changes):
    game, settings = TINY[name]
    return resolve(find_game(game), settings, changes)


def tiny_options(name):
    return " ".join(f"--set {key}={str(value).lower()}" for key, value in TINY[name][1].items())


def trainer_of(config, steps=0):
    trainer = Trainer(config, config.game.simulator(config.options))
    while trainer.clock.steps < steps:
        trainer.step()
    trainer.learner.policy()  # This waits for any update in the background.
    return trainer


def batch_of(trainer, draw=0):
    return trainer.learner.sample(trainer.learner.replay, 0.9, 0.5, range(draw, draw + 1))


def simulator_of(name, **options):
    game = find_game(name)
    return game.simulator(game.options(**options))


def seeds(count, start=0):
    return np.arange(start, start + count, dtype=np.uint64)


def rollout_of(simulator, batch, history=1, seed=0, limit=None, reward=UNPAID, memory=NO_MEMORY):
    return Rollout(simulator, reward, Stream.EVALUATION, seed, batch, history, limit, memory=memory)


def totals_of(name, player, episodes, **options):
    """The episodes of a built-in player."""
    game = find_game(name)
    options = game.options(**options)
    chosen = RandomPlayer() if player == "random" else game.player(player, options)
    return play_episodes(game.simulator(options), chosen, game.rewards.schemes[0], episodes)


def snapshot(folder):
    return {path: path.read_bytes() for path in sorted(Path(folder).rglob("*")) if path.is_file()}
