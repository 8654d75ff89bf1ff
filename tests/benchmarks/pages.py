"""Measuring in a fresh process, and writing tables into the docs."""

import json
import multiprocessing
import re
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rlgames.reports.wording import number

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"


def isolated(function, *arguments):
    """Its result, and the peak memory of the process that computed it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return result, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB"


def rlgames(*arguments):
    """What the command prints; with `--json`, as data."""
    command = [sys.executable, "-m", "rlgames_cli", *arguments]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(printed) if "--json" in arguments else printed


def as_cell(estimate, is_fraction, lower_bound="No crash in"):
    mean, low, high = (number(estimate[key], is_fraction) for key in ("mean", "low", "high"))
    if estimate.get("lower_bound"):
        return f"{lower_bound} {mean}"
    return mean if low == high else f"{mean} ({low.rstrip('%')} to {high.rstrip('%')})"


def cells_of(line):
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def as_line(cells):
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def show(headers, rows, page=DOCS / "performance.md"):
    """Print a table, and put it in place of the page's table that has the same first header."""
    lines = [as_line(headers), "|---" * len(headers) + "|", *map(as_line, rows), ""]
    print(table := "\n".join(lines), flush=True)
    old = rf"^\| {re.escape(headers[0])} \|.*\n(\|.*\n)+"
    text, count = re.subn(old, lambda _: table, page.read_text("utf-8"), flags=re.MULTILINE)
    if count != 1:
        raise LookupError(f"{page.name} has {count} tables that begin with {headers[0]}")
    page.write_text(text, "utf-8")
