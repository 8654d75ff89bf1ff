"""The exact chance of a mine in each cell, over all layouts that fit the clues.

Cells beside a clue are decided one at a time. Partial layouts that leave every clue needing the
same number of mines have the same futures, so they merge into one node, which counts them by the
mines they use. A forward and a backward pass over these nodes give every cell's share. The cells
beside no clue hold the remaining mines in a binomial number of ways.
"""

import math

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL

UNKNOWN, SAFE, MINED = -1, 0, 1
NO_NODE = -1


@kernel
def deduce(shown: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What single clues settle; and for each clue, the mines it needs and its unknown cells."""
    known = np.where(shown == HIDDEN, UNKNOWN, SAFE)
    needs, room = np.zeros(len(shown), np.int8), np.zeros(len(shown), np.int8)
    changed = True
    while changed:
        changed = False
        for clue in range(len(shown)):
            if shown[clue] == HIDDEN:
                continue
            needed, unknown = shown[clue] + 0, 0
            for side in range(8):
                cell = neighbours[clue, side]
                if cell != NO_CELL:
                    needed -= known[cell] == MINED
                    unknown += known[cell] == UNKNOWN
            needs[clue], room[clue] = needed, unknown
            if unknown and (needed == 0 or needed == unknown):
                changed = True
                for cell in neighbours[clue]:
                    if cell != NO_CELL and known[cell] == UNKNOWN:
                        known[cell] = MINED if needed else SAFE
    return known, needs, room


@kernel
def mine_chances(shown: np.ndarray, neighbours: np.ndarray, mines: int) -> np.ndarray:
    """For each cell; 0 where it is open."""
    known, needs, room = deduce(shown, neighbours)
    chances = (known == MINED).astype(np.float64)
    mines, unknown = mines - (known == MINED).sum(), (known == UNKNOWN).sum()
    frontier = frontier_order(known, room, neighbours)
    interior = unknown - len(frontier)
    # Weighing each mine by the odds of one keeps the counts within floating-point range.
    odds = (mines + 1) / (unknown - mines + 1)
    most = min(mines, len(frontier))
    links = link_nodes(frontier, needs, room, neighbours)

    counts = [np.zeros((1, most + 1))]  # for each step: (nodes, mines used)
    counts[0][0, 0] = 1
    for link in links:
        before, after = counts[-1], np.zeros((link.max() + 1, most + 1))
        for node in range(len(link)):
            for mine in range(2):
                if link[node, mine] != NO_NODE:
                    for used in range(most + 1 - mine):
                        after[link[node, mine], used + mine] += before[node, used] * odds**mine
        counts.append(after)

    futures = interior_ways(interior, mines, most, odds).reshape(1, -1)
    layouts = counts[-1][0] * futures[0]
    interior_mines = (layouts * (mines - np.arange(most + 1))).sum() / layouts.sum()
    chances[known == UNKNOWN] = interior_mines / max(1, interior)
    for step in range(len(frontier) - 1, -1, -1):
        link, earlier, shares = links[step], np.zeros_like(counts[step]), np.zeros(2)
        for node in range(len(link)):
            for mine in range(2):
                if link[node, mine] != NO_NODE:
                    for used in range(most + 1 - mine):
                        ways = futures[link[node, mine], used + mine] * odds**mine
                        earlier[node, used] += ways
                        shares[mine] += counts[step][node, used] * ways
        chances[frontier[step]], futures = shares[1] / shares.sum(), earlier
    return chances


@kernel
def frontier_order(known: np.ndarray, room: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The unknown cells beside a clue, in an order that keeps few clues half decided at once."""
    clues, left, waiting = np.flatnonzero(room), room.copy(), known == UNKNOWN
    order = [0][:0]
    while True:
        best, lowest = NO_CELL, 99
        for clue in clues:
            rank = left[clue] + 8 * (left[clue] == room[clue])  # those already begun come first
            if left[clue] and rank < lowest:
                best, lowest = int(clue), rank
        if best == NO_CELL:
            return np.array(order)
        for cell in neighbours[best]:
            if cell != NO_CELL and waiting[cell]:
                waiting[cell] = False
                order.append(cell)
                for clue in neighbours[cell]:
                    if clue != NO_CELL and room[clue]:
                        left[clue] -= 1


@kernel
def link_nodes(
    frontier: np.ndarray, needs: np.ndarray, room: np.ndarray, neighbours: np.ndarray
) -> list[np.ndarray]:
    """For each frontier cell, the node that each node leads to if the cell is safe or mined."""
    links, left = [np.empty((0, 2), np.int64)][:0], room.copy()
    nodes = [(np.uint64(0), needs)]  # the needs of all clues, under a 64-bit hash of them
    for cell in frontier:
        clues = np.array([clue for clue in neighbours[cell] if clue != NO_CELL and room[clue]])
        left[clues] -= 1
        mine_hash = np.uint64(0)
        for clue in clues:
            mine_hash += derive(np.uint64(0), clue)
        link, following, numbers = np.full((len(nodes), 2), NO_NODE), nodes[:0], {}
        for node, (key, needed) in enumerate(nodes):
            for mine in range(2):
                possible = True
                for clue in clues:
                    possible &= 0 <= needed[clue] - mine <= left[clue]
                if not possible:
                    continue
                new_key = key + mine_hash if mine else key
                if new_key not in numbers:
                    numbers[new_key] = len(following)
                    following.append((new_key, needed.copy() if mine else needed))
                    for clue in clues:
                        following[-1][1][clue] -= mine
                link[node, mine] = numbers[new_key]
        links.append(link)
        nodes = following
    return links


@kernel
def interior_ways(interior: int, mines: int, most: int, odds: float) -> np.ndarray:
    """For each number of mines on the frontier, the relative ways to place the others."""
    logs = np.full(most + 1, -np.inf)
    for used in range(max(0, mines - interior), most + 1):
        rest = mines - used
        logs[used] = -math.lgamma(rest + 1) - math.lgamma(interior - rest + 1) - used * np.log(odds)
    return np.exp(logs - logs.max())
