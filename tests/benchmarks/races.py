"""Who races in each game, and to what goal."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import gymnasium

from race import Entry, Goal

PEERS = tomllib.loads(Path(__file__).with_name("peers.toml").read_text("utf-8"))
TUNING_SEEDS, FINAL_SEEDS = range(10), range(100, 105)
# These settings of a peer choose among the rewards and networks that our own entries use.
OUR_SETTINGS = ("reward", "stream", "units")
BUILDERS = {"rltools": "rltools"}


class Race(NamedTuple):
    title: str
    game: str
    settings: dict  # for every entry, since they decide the games, the inputs and the network
    ours: dict[str, dict]  # the name of each of our entries, and its further settings
    goal: Goal
    limit: float  # seconds after which any entry gives up
    seeds: range = FINAL_SEEDS

    def our_entries(self, changes=None):
        return [
            Entry(f"rlgames `{name}`", self.game, self.settings | settings | (changes or {}))
            for name, settings in self.ours.items()
        ]

    def peer_tables(self):
        """A robot has only its own peers, since the game's general ones take numbered actions."""
        general = {} if self in ROBOT_RACES.values() else PEERS[self.game]
        return general | PEERS.get(self.settings.get("env"), {})

    def peer_entries(self):
        return [self.peer_entry(name, settings) for name, settings in self.peer_tables().items()]

    def peer_entry(self, name, settings):
        """A name begins with the library and the algorithm, as in "SBX PPO, Zoo settings"."""
        library, algorithm = name.partition(",")[0].lower().split()
        ours = {key: value for key, value in settings.items() if key in OUR_SETTINGS}
        theirs = {key: value for key, value in settings.items() if key not in OUR_SETTINGS}
        theirs |= {"library": library, "algorithm": algorithm}
        return Entry(name, self.game, self.settings | ours, theirs, BUILDERS.get(library, "tuned"))


DEFAULT = {"default": {}}
SPRINT = {"sprint": {"preset": "sprint"}}
SPRINT_PPO = {"sprint --agent ppo": {"preset": "sprint", "agent": "ppo"}}


def _task(env, screen, first_check, limit):
    goal = Goal("score", gymnasium.spec(env).reward_threshold, screen, first_check)
    ours = DEFAULT | SPRINT | SPRINT_PPO
    return Race(f"{env} to {goal.value:g}", "gym", {"env": env}, ours, goal, limit)


def _robot(env, goal, ours, limit, seeds=FINAL_SEEDS):
    return Race(f"{env} to {goal.value:,g}", "gym", {"env": env}, ours, goal, limit, seeds)


UPRIGHT = Goal("score", -200, screen=-300, first_check=1000)
HOPPING = Goal("score", 2000, screen=1700, first_check=20_000, episodes=20)
ROBOT_RACES = {
    "pendulum": _robot("Pendulum-v1", UPRIGHT, DEFAULT | SPRINT, limit=20),
    "hopper": _robot("Hopper-v5", HOPPING, DEFAULT, limit=200, seeds=FINAL_SEEDS[:3]),
}
RACES = {
    "banana": Race(
        "Banana, to a score of 13",
        "banana",
        {"preset": "sprint"},
        {"sprint": {}},
        Goal("score", 13, screen=10, first_check=8000),
        limit=10,
    ),
    # At the goal, 100 episodes hold about 86 crashes, so the standard error is about a tenth.
    "flappy": Race(
        "Flappy Bird, to 100 pipes a crash",
        "flappy",
        {},
        DEFAULT | SPRINT,
        Goal("pipes_per_crash", 100, screen=45, first_check=5000),
        limit=60,
    ),
    "pvz": Race(
        "Plants vs. Zombies, to 90% wins",
        "pvz",
        {},
        DEFAULT | SPRINT,
        Goal("win_rate", 0.9, screen=0.7, first_check=20_000),
        limit=120,
    ),
    "cartpole": _task("CartPole-v1", screen=420, first_check=1000, limit=20),
    "acrobot": _task("Acrobot-v1", screen=-140, first_check=2000, limit=20),
    "mountaincar": _task("MountainCar-v0", screen=-125, first_check=10_000, limit=30),
    "lunarlander": _task("LunarLander-v3", screen=140, first_check=10_000, limit=60),
    **ROBOT_RACES,
}
