"""Our learners beside those of Stable-Baselines3 and SBX, each in a process of its own."""

import time
from statistics import median

import gymnasium

from pages import isolated, show
from race import Entry, Goal, race, rate

RACE_HEADERS = ("Seconds", "Times ours", "Steps", "Steps/s", "Peak memory")
BANANA_SEEDS = range(5)
BANANA_LIMIT = 30  # seconds for a seed
SPRINT = {"preset": "sprint"}
# Fewer and larger updates spread the peer's cost for each update.
COARSE_SPRINT = {**SPRINT, "envs": 256, "batch_size": 256, "update_every": 128}
BANANA_PPO = {
    "envs": 128,
    "threads": 1,
    "network": {"net_arch": [64, 32]},
    "n_steps": 16,
    "batch_size": 512,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "gae_lambda": 0.9,
    "ent_coef": 0.003,
}
ROUNDS = 3
FLAPPY_PPO = {
    "envs": 32,
    "threads": 1,
    "network": {"net_arch": [128, 128, 128]},
    "n_steps": 32,
    "batch_size": 128,
    "n_epochs": 3,
    "learning_rate": 5e-4,
    "ent_coef": 0.005,
}
PVZ_PPO = {
    "envs": 128,
    "threads": 0,
    "network": {"units": 96},
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 2,
    "learning_rate": 1.5e-3,
    "gae_lambda": 0.9,
    "ent_coef": 0.005,
}
# The RL Zoo's tuned DQN for each task (DLR-RM/rl-baselines3-zoo).
ZOO_KEYS = (
    *("learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "gradient_steps", "train_freq", "final_epsilon", "share", "budget"),
)
ZOO = {
    "CartPole-v1": (2.3e-3, 64, 100_000, 1000, 0.99, 10, 128, 256, 0.04, 0.16, 50_000),
    "Acrobot-v1": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.1, 0.12, 100_000),
    "MountainCar-v0": (4e-3, 128, 10_000, 1000, 0.98, 600, 8, 16, 0.07, 0.2, 120_000),
    "LunarLander-v3": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.1, 0.12, 100_000),
}
ZOO_SEEDS, ZOO_PATIENCE = range(3), 4  # the peer is stopped after this many times our median


def equal_settings():
    """Steps a second under Banana's report preset."""
    report = {"preset": "report"}
    runs = [
        (Entry("rlgames, compiled", "banana", report), 1_500_000),
        (Entry("rlgames, torch", "banana", {**report, "compiled": False}), 20_000),
        (Entry("SBX DQN", "banana", report, "sbx_dqn"), 200_000),
        (Entry("SB3 DQN", "banana", report, "dqn"), 40_000),
    ]
    # The machine's speed wanders, so the entries take turns.
    rounds = [[isolated(rate, entry, steps) for entry, steps in runs] for _ in range(ROUNDS)]
    results = [
        (entry.name, *sorted(measured)[ROUNDS // 2])
        for (entry, _), *measured in zip(runs, *rounds, strict=True)
    ]
    peers = [rate for _, rate, _ in results[-2:]]
    show(
        ("Banana, `report` settings", "Steps/s", "Times SBX", "Times SB3", "Peak memory"),
        [
            (name, f"{rate:,.0f}", *(f"{rate / peer:.1f}" for peer in peers), peak)
            for name, rate, peak in results
        ],
    )


def banana():
    entries = [
        Entry("rlgames `sprint`", "banana", SPRINT),
        Entry("SB3 DQN, `sprint` settings", "banana", SPRINT, "dqn"),
        Entry("SB3 DQN, larger updates", "banana", COARSE_SPRINT, "dqn"),
        Entry("SB3 PPO", "banana", SPRINT, "ppo", BANANA_PPO),
    ]
    goal = Goal("score", 13, episodes=100, first_check=30_000)
    results = [isolated(race, entry, goal, BANANA_SEEDS, BANANA_LIMIT) for entry in entries]
    _show_race("Banana, to a score of 13", entries, results)


def flappy():
    peers = [
        Entry("SB3 DQN, our centred view", "flappy", {}, "dqn"),
        Entry("SB3 PPO, our centred view", "flappy", {"agent": "ppo"}, "ppo", FLAPPY_PPO),
    ]
    goal = Goal("pipes_per_crash", 100, episodes=10, first_check=20_000)
    _within_twice_our_time("Flappy Bird, to 100 pipes a crash", "flappy", peers, goal)


def pvz():
    peers = [Entry("SB3 MaskablePPO, our lane network", "pvz", {"agent": "ppo"}, "ppo", PVZ_PPO)]
    goal = Goal("win_rate", 0.9, episodes=100, first_check=50_000)
    _within_twice_our_time("Plants vs. Zombies, to 90% wins", "pvz", peers, goal)


def gym(tasks=ZOO):
    """To Gymnasium's own threshold. Both sides have one thread, so the clock is CPU time."""
    rows = []
    for task in tasks:
        settings = {"env": task, "processes": 1}
        ours = Entry("rlgames `default`", "gym", settings)
        zoo = dict(zip(ZOO_KEYS, ZOO[task], strict=True))
        peer = Entry("SB3 DQN", "gym", settings, "zoo_dqn", zoo)
        threshold = gymnasium.spec(task).reward_threshold
        goal = Goal("score", threshold, 100, first_check=4000, screen=10, clock=time.process_time)
        results = [isolated(race, ours, goal, ZOO_SEEDS, 120)]
        limit = ZOO_PATIENCE * median(finish.seconds for finish in results[0][0])
        results.append(isolated(race, peer, goal, ZOO_SEEDS, limit))
        rows += _race_rows([ours, peer], results, f"{task} to {threshold:g}: ")
    show(("Gymnasium's tasks", *RACE_HEADERS), rows)


def _within_twice_our_time(title, game, peers, goal):
    ours = Entry("rlgames `default`", game)
    results = [isolated(race, ours, goal, [0], 900)]
    limit = 2 * results[0][0][0].seconds
    results += [isolated(race, entry, goal, [0], limit) for entry in peers]
    _show_race(title, [ours, *peers], results)


def _show_race(title, entries, results):
    show((title, *RACE_HEADERS), _race_rows(entries, results))


def _race_rows(entries, results, prefix=""):
    """The median of the seeds. A seed that ran out of time counts as the slowest."""
    our_seconds, rows = median(finish.seconds for finish in results[0][0]), []
    for entry, (finishes, peak) in zip(entries, results, strict=True):
        middle = sorted(finishes, key=lambda each: (not each.reached, each.seconds))[
            len(finishes) // 2
        ]
        seconds, ratio = f"{middle.seconds:.3g}", f"{middle.seconds / our_seconds:.1f}"
        if not middle.reached:
            seconds, ratio = f"Not in {seconds}; at best {middle.best:.3g}", f"Over {ratio}"
        elif len(finishes) > 1:
            times = [finish.seconds for finish in finishes]
            seconds += f" ({min(times):.3g} to {max(times):.3g})"
        speed = f"{middle.steps / middle.seconds:,.0f}"
        rows.append((prefix + entry.name, seconds, ratio, f"{middle.steps:,}", speed, peak))
    return rows
