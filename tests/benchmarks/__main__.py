"""`python tests/benchmarks [PART]...` measures the tables of the docs anew, and rewrites them.

Run it on an idle machine. Runs and studies are kept under `runs/` and used again.
"""

import argparse
import os
import platform
from functools import partial
from importlib.metadata import version

from beside_peer import banana, flappy, gym, pvz, robots
from commands import commands
from equal_settings import equal_settings
from findings import findings
from measurements import SIDES
from results import results
from robot_scores import robot_scores
from scaling import scaling
from simulators import simulators

BESIDE_PEERS = (equal_settings, banana, flappy, pvz, gym, robots)
ALONE = (simulators, scaling, commands, robot_scores)

if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing onnxruntime starts its telemetry
    names = ["results", "findings", *(part.__name__ for part in (*BESIDE_PEERS, *ALONE))]
    parser = argparse.ArgumentParser("python tests/benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(names)}")
    parser.add_argument("--only", default="", help="a pattern in a result's or a study's command")
    parser.add_argument(
        "--measure",
        choices=SIDES,
        default="both",
        help="the side of a comparison to measure anew; the other's last results serve again",
    )
    given = parser.parse_args()
    if unknown := [name for name in given.parts if name not in names]:
        parser.error(f"unknown part '{unknown[0]}'; choose from {', '.join(names)}")
    parts = [partial(results, given.only), partial(findings, given.only)]
    parts += [*(partial(part, SIDES[given.measure]) for part in BESIDE_PEERS), *ALONE]
    packages = [f"{name} {version(name)}" for name in ("torch", "numba", "stable-baselines3")]
    print(f"{os.cpu_count()} {platform.machine()} cores, {', '.join(packages)}\n")
    for name in given.parts or names:
        parts[names.index(name)]()
