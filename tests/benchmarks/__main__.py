"""`python tests/benchmarks [PART]...` prints the tables of docs/performance.md.

Run it on an idle machine.
"""

import argparse
import os
import platform
from importlib.metadata import version

from beside_peer import banana, equal_settings, flappy, gym, pvz
from scaling import scaling
from simulators import simulators

PARTS = {
    part.__name__: part for part in (equal_settings, banana, flappy, pvz, gym, simulators, scaling)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python tests/benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in chosen if name not in PARTS]:
        parser.error(f"unknown part '{unknown[0]}'; choose from {', '.join(PARTS)}")
    packages = [f"{name} {version(name)}" for name in ("torch", "numba", "stable-baselines3")]
    print(f"{os.cpu_count()} {platform.machine()} cores, {', '.join(packages)}\n")
    for name in chosen:
        PARTS[name]()
