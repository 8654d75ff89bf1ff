"""`python tests/benchmarks [PART]...` measures the tables of the docs anew, and rewrites them.

Run it on an idle machine. Runs and studies are kept under `runs/` and used again.
"""

import argparse
import os
import platform
from functools import partial
from importlib.metadata import version

from beside_peer import banana, equal_settings, flappy, gym, pvz
from findings import findings
from results import results
from scaling import scaling
from simulators import simulators

PERFORMANCE = (equal_settings, banana, flappy, pvz, gym, simulators, scaling)

if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing onnxruntime starts its telemetry
    names = ["results", "findings", *(part.__name__ for part in PERFORMANCE)]
    parser = argparse.ArgumentParser("python tests/benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(names)}")
    parser.add_argument("--only", default="", help="a pattern in a result's or a study's command")
    given = parser.parse_args()
    if unknown := [name for name in given.parts if name not in names]:
        parser.error(f"unknown part '{unknown[0]}'; choose from {', '.join(names)}")
    parts = [partial(results, given.only), partial(findings, given.only), *PERFORMANCE]
    packages = [f"{name} {version(name)}" for name in ("torch", "numba", "stable-baselines3")]
    print(f"{os.cpu_count()} {platform.machine()} cores, {', '.join(packages)}\n")
    for name in given.parts or names:
        parts[names.index(name)]()
