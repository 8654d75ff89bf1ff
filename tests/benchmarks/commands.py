"""The time of every command, from the command line and from Python, on a small and a large input.

The command line's time is that of the whole process. Python's calls follow each other in one
process that has already trained once, as in a notebook. A cold run starts with no compiled kernels.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import rlgames
from pages import isolated, show

FIELD = "minesweeper", ["structure-1", "structure-4"]
# Each row is a command, and the same as a call. OUT stands for a new path in each of its uses.
# Later rows read the runs `small` and `large`, which the first two leave behind.
ROWS = [
    ("train banana --steps 20000 --out OUT", "train('banana', steps=20_000, out='OUT')"),
    (
        "train gym --env Taxi-v4 --steps 100000 --out OUT",
        "train('gym', env='Taxi-v4', steps=100_000, out='OUT')",
    ),
    ("evaluate banana small --episodes 100", "evaluate('banana', 'small', episodes=100)"),
    (
        "evaluate minesweeper --board expert --episodes 1000",
        "evaluate('minesweeper', board='expert', episodes=1000)",
    ),
    (
        "compare-rewards minesweeper --rewards structure-1,structure-4 --seeds 2 --steps 100000 "
        "--out OUT",
        "compare_rewards(*FIELD, seeds=2, steps=100_000, out='OUT')",
    ),
    (
        "sweep banana --vary gamma=0.9,0.97 --seeds 2 --steps 150000 --out OUT",
        "sweep('banana', {'gamma': [0.9, 0.97]}, seeds=2, steps=150_000, out='OUT')",
    ),
    (
        "audit-reward banana --reward plain --quick --out OUT",
        "audit_reward('banana', 'plain', quick=True, out='OUT')",
    ),
    (
        "audit-reward minesweeper --reward structure-1 --out OUT",
        "audit_reward('minesweeper', 'structure-1', out='OUT')",
    ),
    (
        "render-video banana small --seconds 3 -o OUT.mp4",
        "render_video('banana', 'small', seconds=3, output='OUT.mp4')",
    ),
    (
        "render-video pvz pretrained --seconds 30 -o OUT.mp4",
        "render_video('pvz', 'pretrained', seconds=30, output='OUT.mp4')",
    ),
    ("report small -o OUT.html", "report('small', output='OUT.html')"),
    ("report small large -o OUT.html", "report('small', 'large', output='OUT.html')"),
    ("export gym large -o OUT.onnx", "export('gym', 'large', 'OUT.onnx')"),
    ("export pvz pretrained -o OUT.onnx", "export('pvz', 'pretrained', 'OUT.onnx')"),
    ("runs", "list_runs()"),
]
COLD_ROWS = (0, 2)


def command_seconds(command, out, **environment):
    words = [sys.executable, "-m", "rlgames_cli", *shlex.split(command.replace("OUT", out))]
    began = time.perf_counter()
    ended = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    # An audit that finds an exploit ends with the status 1.
    if ended.returncode > command.startswith("audit"):
        raise RuntimeError(f"{command} failed: {ended.stderr}")
    return time.perf_counter() - began


def call_seconds(calls):
    seconds = []
    for number, call in enumerate(calls):
        began = time.perf_counter()
        eval(
            f"rlgames.{call}".replace("OUT", f"call-{number}"), {"rlgames": rlgames, "FIELD": FIELD}
        )
        seconds.append(time.perf_counter() - began)
    return seconds


def commands():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        names = ["small", "large", *(f"command-{n}" for n in range(2, len(ROWS)))]
        warm = [command_seconds(row[0], name) for row, name in zip(ROWS, names, strict=True)]
        cold = {
            n: command_seconds(ROWS[n][0], f"cold-{n}", NUMBA_CACHE_DIR=f"{folder}/cache-{n}")
            for n in COLD_ROWS
        }
        calls, _ = isolated(call_seconds, [ROWS[0][1], *(call for _, call in ROWS)])
    rows = [
        (
            f"`{command.partition(' --out')[0].partition(' -o ')[0]}`",
            f"{warm[n]:.1f}",
            f"{cold[n]:.0f}" if n in cold else "",
            f"{calls[n + 1]:.1f}",
        )
        for n, (command, _) in enumerate(ROWS)
    ]
    show(("Command", "Seconds", "From a cold cache", "In Python"), rows)
