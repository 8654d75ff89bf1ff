"""`python tests/benchmarks/tune_ours.py flappy --set batch_size=128` races our side alone.

It uses the tuning seeds, keeps nothing and changes no page.
"""

import argparse
import tomllib

from beside_peer import median_seconds
from pages import isolated
from race import race
from races import RACES, TUNING_SEEDS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="+", choices=RACES)
    parser.add_argument("--entry", default="", help="a part of the entry's name, such as ppo")
    parser.add_argument("--set", action="append", default=[], help="a setting, as a line of TOML")
    parser.add_argument("--seeds", type=int, nargs="+", choices=TUNING_SEEDS, default=range(5))
    parser.add_argument("--limit", type=float, help="seconds for a seed")
    given = parser.parse_args()
    changes = tomllib.loads("\n".join(given.set))
    for name in given.races:
        goal, limit = RACES[name].goal, given.limit or RACES[name].limit
        for entry in RACES[name].our_entries(changes):
            if given.entry in entry.name:
                result, peak = isolated(race, entry, goal, given.seeds, limit)
                print(f"{name}, {entry.name}: median {median_seconds(result):.3g} s, {peak}")
                for seed, finish in zip(given.seeds, result["finishes"], strict=False):
                    print(f"  seed {seed}: {finish}")
