"""`python tests/benchmarks/tune_peers.py "SBX PPO" banana --minutes 5` tunes one peer.

It starts from the settings in `peers.toml`, changes a few at random, and keeps a change that
reaches the goal sooner. With several races, it looks for one set of settings for them all. Times
are processor seconds on one core, so other jobs may run meanwhile. A later call goes on from the
best so far, which it prints for `peers.toml`.
"""

import argparse
import json
import math
import random
import time
import tomllib
from importlib import import_module
from statistics import geometric_mean

import tomli_w

from measurements import FOLDER
from race import run, warm_up
from races import RACES, TUNING_SEEDS

# Each setting moves to a neighbour in its list.
DOUBLING = [2**power for power in range(15)]
STEPS = [round(1000 * 1.5**power, -3) for power in range(1, 18)]
CHOICES = {
    "envs": DOUBLING[3:10],
    "batch_size": DOUBLING[5:12],
    "learning_rate": [2e-4, 3e-4, 5e-4, 7e-4, 1e-3, 1.5e-3, 2e-3, 3e-3, 4.5e-3, 7e-3, 1e-2, 1.5e-2],
    "decay_steps": [int(steps) for steps in STEPS],
    "gamma": [0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9995, 0.9998],
    "scale_rewards": [False, True],
    "bfloat16": [False, True],
    "stream": [[64], [128]],
}
CHOICES_OF_ALGORITHM = {
    "dqn": {
        "update_every": DOUBLING[1:11],
        "train_freq": DOUBLING[:7],
        "n_steps": [1, 2, 3, 5, 8, 12, 16, 24],
        "tau": [0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.5, 1.0],
        "epsilon_start": [0.1, 0.25, 0.5, 1.0],
        "epsilon_end": [0.002, 0.01, 0.02, 0.05, 0.1],
        "epsilon_steps": [int(steps) for steps in STEPS],
        "explore_idle": [0.0, 0.5, 0.72, 0.85],
        "learning_starts": [250, 500, 1000, 2000, 4000],
        "buffer_size": [10_000, 25_000, 50_000, 100_000, 200_000],
        "dueling": [False, True],
        "play_target": [False, True],
    },
    "ppo": {
        "n_steps": DOUBLING[2:9],
        "n_epochs": [1, 2, 3, 4, 6, 10, 20],
        "gae_lambda": [0.5, 0.7, 0.8, 0.9, 0.95, 0.98],
        "clip_range": [0.1, 0.2, 0.3, 0.4, 0.6],
        "ent_coef": [0.0, 0.001, 0.003, 0.01, 0.03],
        "vf_coef": [0.1, 0.25, 0.5, 1.0, 2.0],
    },
}
REWARDS = {"flappy": ["light-near-miss", "potential"], "pvz": ["wave-bonus", "kill-penalty"]}
RANDOM = random.Random()  # Building a peer seeds the global generator.
PATIENCE = 1.6  # A run is stopped at this multiple of the best settings' time.
FAILURE = 1.3  # A run that was stopped counts as this multiple of its time.
LARGEST_LAG = 0.2  # Settings are dropped once their log times sum to this much over the best's.


def neighbour(settings, choices):
    changed = dict(settings)
    for key in RANDOM.sample([key for key in settings if key in choices], RANDOM.randint(2, 4)):
        value, values = settings[key], choices[key]
        if value not in values:
            values = sorted([*values, value])
        place = values.index(value)
        changed[key] = RANDOM.choice(values[max(0, place - 1) : place] + values[place + 1 :][:1])
    return changed


class Search:
    def __init__(self, name, races, seeds):
        self.name, self.races, self.seeds = name, races, seeds
        self.fewest_steps = {}  # in which any run has finished each race
        game = RACES[races[0]].game
        self.path = FOLDER / "tuning" / f"{game} {name}.json"
        self.record = {"best": None, "times": {}, "tried": [], "seconds": 0.0}
        if self.path.exists():
            self.record = json.loads(self.path.read_text())
        (entry,) = (each for each in RACES[races[0]].peer_entries() if each.name == name)
        import_module(f"peer_{entry.peer['library']}").use_cores(1)
        self.choices = CHOICES | CHOICES_OF_ALGORITHM[entry.peer["algorithm"]]
        self.choices["reward"] = REWARDS.get(game)
        self.start = RACES[races[0]].peer_tables()[name]

    def seconds(self, settings, race, seed, limit):
        """Fewer and smaller checks than a race has leave more of the time for training."""
        entry = RACES[race].peer_entry(self.name, settings)
        goal = RACES[race].goal
        first_check = max(goal.first_check, self.fewest_steps.get(race, 0) * 2 // 3)
        goal = goal._replace(episodes=30, growth=1.15, first_check=first_check)
        warm_up(entry)
        finish = run(entry, goal, seed, limit, time.process_time)
        if finish.reached:
            self.fewest_steps[race] = min(finish.steps, self.fewest_steps.get(race, math.inf))
        return finish.seconds * (1 if finish.reached else FAILURE)

    def challenge(self, settings):
        """Race these settings on a few seeds, and keep them if they beat the best so far."""
        best = {race: geometric_mean(times) for race, times in self.record["times"].items()}
        times, lag = {race: [] for race in self.races}, 0.0
        seeds = RANDOM.sample(TUNING_SEEDS, self.seeds + 1)
        for seed, race in [(seed, race) for seed in seeds for race in self.races]:
            limit = min(RACES[race].limit / 3, PATIENCE * best.get(race, math.inf))
            times[race].append(self.seconds(settings, race, seed, limit))
            lag += math.log(times[race][-1] / best[race]) if race in best else 0
            # The last seed confirms a lead, and is spared where there is none.
            if lag > (0 if seed == seeds[-1] else LARGEST_LAG):
                break
        self.record["tried"].append({"settings": settings, "times": times})
        changes = {k: v for k, v in settings.items() if v != (self.record["best"] or {}).get(k)}
        shown = {race: [round(each, 2) for each in times[race]] for race in times if times[race]}
        print("Kept" if lag <= 0 else "Dropped", changes, shown, flush=True)
        if lag <= 0:
            self.record |= {"best": settings, "times": times}

    def measure_best_again(self):
        """Or settings that were once lucky would never be beaten."""
        for race in self.races:
            times = self.record["times"].setdefault(race, [])
            seed, limit = RANDOM.choice(TUNING_SEEDS), RACES[race].limit / 3
            times.append(self.seconds(self.record["best"], race, seed, limit))

    def go_on(self, minutes, suggestions):
        began, spent = time.process_time(), self.record["seconds"]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.record["best"]:
            self.record["times"] = {}  # The machine's speed may have changed since the last call.
            for _ in range(self.seeds + 1):
                self.measure_best_again()
            print("Best so far", self.record["times"], flush=True)
        while time.process_time() - began < 60 * minutes:
            if (best := self.record["best"]) is None:
                self.challenge(self.start)
            elif suggestions:
                self.challenge(best | suggestions.pop(0))
            else:
                self.challenge(neighbour(best, self.choices))
            if len(self.record["tried"]) % 4 == 0:
                self.measure_best_again()
            self.record["seconds"] = spent + time.process_time() - began
            self.path.write_text(json.dumps(self.record))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="its name in peers.toml")
    parser.add_argument("races", nargs="+", choices=RACES)
    parser.add_argument("--minutes", type=float, default=5, help="of processor time")
    parser.add_argument("--seeds", type=int, default=3, help="that a change must do well on")
    parser.add_argument(
        "--suggest", action="append", default=[], help="changes to try first, as in 'envs=8, tau=1'"
    )
    given = parser.parse_args()
    search = Search(given.peer, given.races, given.seeds)
    search.go_on(given.minutes, [tomllib.loads(f"_ = {{{each}}}")["_"] for each in given.suggest])
    record = search.record
    print(f"# {len(record['tried'])} settings in {record['seconds'] / 60:.1f} processor minutes")
    print(tomli_w.dumps(record["best"]))
