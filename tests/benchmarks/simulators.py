"""The speed of each simulator on one core."""

import time

import numpy as np

from pages import show
from reward_schemes import RewardScheme
from rlgames.core.player import RandomPlayer
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.games import find_game

# Game, options, who plays, games in a batch, steps before timing, timed steps, unit of time.
CASES = [
    ("banana", {}, "random", 256, 10, 600, "steps"),
    ("minesweeper", {"board": "beginner"}, "random", 4096, 10, 200, "clicks"),
    ("flappy", {"frames_per_decision": 1}, "scripted", 64, 60, 1000, "frames"),
    ("pvz", {"starting_sun": 600}, "scripted", 256, 30, 30, "ticks"),  # ticks 1,100 to 2,200 or so
]


def rate(name, settings, player, batch, warmup, steps):
    game = find_game(name)
    options = game.options(**settings)
    simulator = game.simulator(options)
    player = RandomPlayer() if player == "random" else game.player(player, options)
    rollout = Rollout(simulator, RewardScheme("none"), Stream.EVALUATION, 0, batch)
    elapsed, seconds = [], []
    for _ in range(warmup + steps):
        turn = rollout.turn()
        state, actions = turn.state.copy(), player.act(turn)
        began = time.process_time()
        events = simulator.step(state, actions)
        stepped = time.process_time()
        simulator.observe(state)
        seconds.append((stepped - began, time.process_time() - began))
        elapsed.append(events["elapsed"].sum())
        rollout.step(actions)
    return np.sum(elapsed[warmup:]) / np.sum(seconds[warmup:], axis=0)


def simulators():
    rows = [
        (
            f"{find_game(case[0]).title}, {unit}/s",
            *(f"{each:,.0f}" for each in rate(*case).round(-3)),
        )
        for *case, unit in CASES
    ]
    show(("Simulator", "Rules only", "With observations"), rows)
