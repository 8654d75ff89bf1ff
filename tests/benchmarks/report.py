"""Measuring in a fresh process, and printing tables as the docs hold them."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor


def isolated(function, *arguments):
    """Its result, and the peak memory of the process that computed it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return result, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB"


def markdown(headers, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def show(headers, rows):
    print(markdown(headers, rows), end="\n\n", flush=True)
