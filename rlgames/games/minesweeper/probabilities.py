"""The exact chance of a mine in each cell, over all layouts that fit the clues.

Cells beside a clue are decided one at a time. Partial layouts that leave every clue needing the
same number of mines have the same futures, so they merge into one node, which counts them by the
mines they use. A forward and a backward pass over these nodes give every cell's share. The cells
beside no clue hold the remaining mines in a binomial number of ways.

A wide web of clues can need more nodes than any machine holds. Past the limits below, clues are
ignored until the rest fit. That only admits more layouts, so the chances become estimates, but a
cell that is called safe is safe.
"""

import math
from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.core.randomness import derive
from rlgames.games.minesweeper.position import MINED, UNKNOWN, Position, frontier_order
from rlgames.games.minesweeper.rules import NO_CELL

NO_NODE = NO_SLOT = -1
FEWEST, MOST = range(2)  # These are the columns of `Graph.spans`.
FEW_NODES, MOST_NODES, MOST_COUNTS = 2**9, 2**18, 2**22
MOST_SLOTS = 64  # At most this many clues can be partly decided at once.


class Odds(NamedTuple):
    """The result of counting a position's layouts."""

    chances: np.ndarray  # This is each cell's chance of a mine, which is 0 if it is open.
    log_layouts: float  # This is minus infinity if no layout fits.
    exact: bool  # This is false if some clues had to be ignored.
    work: int  # This is about the number of steps that the count took.


class Graph(NamedTuple):
    """Nodes are numbered step by step, and the last one ends every layout."""

    starts: np.ndarray  # It has each step's first node, the last node, and the number of nodes.
    links: np.ndarray  # (nodes, 2): where a node leads if its step's cell is safe, or mined.
    spans: np.ndarray  # (nodes, 2): the FEWEST and the MOST mines used on the way to a node.
    size: int  # Its nodes need this many counts in all. It is 0 if no layout fits.
    exact: bool


@kernel
def count_layouts(position: Position) -> Odds:
    """Count the layouts that fit a position, and find each cell's chance of a mine."""
    known, frontier = position.known, frontier_order(position)
    chances, mines, unknown = np.zeros(len(known)), position.mines, len(known)
    for cell in range(len(known)):
        chances[cell] = known[cell] == MINED
        mines -= known[cell] == MINED
        unknown -= known[cell] != UNKNOWN
    # The casts keep numba from compiling `link_nodes` again for these literal values.
    capacity, slots, work = int(np.int64(FEW_NODES)), int(np.int64(MOST_SLOTS)), len(known)
    while True:
        graph = link_nodes(position, frontier, mines, capacity, slots)
        work += 16 * graph.starts[-1]
        if graph.size <= MOST_COUNTS:
            break
        if capacity < MOST_NODES:
            capacity *= 8
        else:
            slots = slots * 2 // 3
    log_layouts = -np.inf
    if graph.size and 0 <= mines <= unknown:
        log_layouts = fill_chances(graph, frontier, known, mines, unknown, chances)
    return Odds(chances, log_layouts, graph.exact, work + graph.size)


@kernel
def link_nodes(
    position: Position, frontier: np.ndarray, mines: int, capacity: int, slots: int
) -> Graph:
    """Build the graph, with one step for each cell of the frontier.

    Each partly decided clue takes a slot, and one that finds no free slot is ignored. If the graph
    needs more than `capacity` nodes, it is returned unfinished with a size above MOST_COUNTS.
    """
    _, needs, room, neighbours, _ = position
    starts, links = np.zeros(len(frontier) + 2, np.int64), np.empty((capacity, 2), np.int64)
    spans, keys = np.empty((capacity, 2), np.int64), np.empty(capacity, np.uint64)
    placed = np.empty((capacity, MOST_SLOTS), np.int8)  # It counts the mines at each slot's clue.
    table = np.zeros(2 * capacity, np.int64)  # This finds a node by a hash of its `placed`.
    left, slot_of, taken = room.copy(), room.copy(), np.zeros(MOST_SLOTS, np.int8)
    clues, nodes, size, exact = np.zeros(8, np.int64), 1, 1, True
    spans[0, FEWEST] = spans[0, MOST] = keys[0] = 0
    for slot in range(MOST_SLOTS):
        placed[0, slot] = 0
    for step in range(len(frontier)):
        starts[step + 1], clue_count, mine_key = nodes, 0, np.uint64(0)
        for side in range(8):
            clue = neighbours[frontier[step], side]
            if clue == NO_CELL or not room[clue]:
                continue
            if left[clue] == room[clue]:
                slot_of[clue] = NO_SLOT
                for slot in range(slots):
                    if not taken[slot]:
                        slot_of[clue], taken[slot] = slot, 1
                        break
            left[clue] -= 1
            exact &= slot_of[clue] != NO_SLOT
            if slot_of[clue] != NO_SLOT:
                clues[clue_count] = clue
                clue_count += 1
                mine_key += derive(np.uint64(0), clue)
        for node in range(starts[step], starts[step + 1]):
            for mine in range(2):
                links[node, mine], possible = NO_NODE, spans[node, FEWEST] + mine <= mines
                for index in range(clue_count):
                    clue = clues[index]
                    possible &= 0 <= needs[clue] - placed[node, slot_of[clue]] - mine <= left[clue]
                if not possible:
                    continue
                key = keys[node] + mine_key if mine else keys[node]
                place = np.int64(key) & (len(table) - 1)
                while table[place] >= starts[step + 1] and keys[table[place]] != key:
                    place = (place + 1) & (len(table) - 1)
                if table[place] < starts[step + 1]:  # Entries of earlier steps count as empty.
                    if nodes == capacity:
                        starts[-1] = nodes
                        return Graph(starts, links, spans, MOST_COUNTS + 1, exact)
                    table[place], keys[nodes] = nodes, key
                    spans[nodes, FEWEST], spans[nodes, MOST] = mines, 0
                    for slot in range(MOST_SLOTS):
                        placed[nodes, slot] = placed[node, slot]
                    for index in range(clue_count):
                        slot = slot_of[clues[index]]
                        placed[nodes, slot] = placed[node, slot] + mine if left[clues[index]] else 0
                    nodes += 1
                links[node, mine] = target = table[place]
                spans[target, FEWEST] = min(spans[target, FEWEST], spans[node, FEWEST] + mine)
                spans[target, MOST] = max(spans[target, MOST], min(spans[node, MOST] + mine, mines))
        for index in range(clue_count):
            taken[slot_of[clues[index]]] = left[clues[index]] > 0
        for node in range(starts[step + 1], nodes):
            size += spans[node, MOST] - spans[node, FEWEST] + 1
        if nodes == starts[step + 1]:
            size = 0
            break
    starts[-1] = nodes
    return Graph(starts, links, spans, size, exact)


@kernel
def fill_chances(
    graph: Graph,
    frontier: np.ndarray,
    known: np.ndarray,
    mines: int,
    unknown: int,
    chances: np.ndarray,
) -> float:
    """Fill in the unknown cells' chances, and return the log of the number of layouts."""
    starts, links, spans, size, _ = graph
    last, interior = starts[-1] - 1, unknown - len(frontier)
    rows, filled = np.empty(last + 1, np.int64), 0  # A node's counts are at row + mines used.
    for node in range(last + 1):
        rows[node] = filled - spans[node, FEWEST]
        filled += spans[node, MOST] - spans[node, FEWEST] + 1
    # Each mine is weighted by the odds of one, and each step is rescaled, so no count overflows.
    odds, scales, log_scale = (mines + 1) / (unknown - mines + 1), np.zeros(len(frontier) + 1), 0.0
    # The forward pass counts the ways to reach each node, by the number of mines used.
    counts, futures = np.zeros(size), np.zeros(size)
    counts[0] = scales[0] = 1
    for step in range(len(frontier)):
        for node in range(starts[step], starts[step + 1]):
            for mine in range(2):
                target, weight = links[node, mine], (odds if mine else 1.0) / scales[step]
                if target != NO_NODE:
                    most = min(spans[node, MOST], mines - mine)
                    for used in range(spans[node, FEWEST], most + 1):
                        ways = counts[rows[node] + used] * weight
                        counts[rows[target] + used + mine] += ways
                        scales[step + 1] += ways
        log_scale += math.log(scales[step])

    # The mines that the frontier does not use lie in the interior, in a binomial number of ways.
    endings = range(max(spans[last, FEWEST], mines - interior), spans[last, MOST] + 1)
    peak = -np.inf
    for used in endings:
        log_ways = log_binomial(interior, mines - used) - used * math.log(odds)
        futures[rows[last] + used], peak = log_ways, max(peak, log_ways)
    layouts = interior_mines = 0.0
    for used in endings:
        futures[rows[last] + used] = math.exp(futures[rows[last] + used] - peak)
        ways = counts[rows[last] + used] * futures[rows[last] + used]
        layouts, interior_mines = layouts + ways, interior_mines + ways * (mines - used)
    if layouts == 0:
        return -np.inf
    for cell in range(len(known)):
        if known[cell] == UNKNOWN:
            chances[cell] = interior_mines / layouts / max(1, interior)

    # The backward pass counts the ways from each node to the end, and so each cell's share.
    for step in range(len(frontier) - 1, -1, -1):
        mined = total = 0.0
        for node in range(starts[step], starts[step + 1]):
            for mine in range(2):
                target, weight = links[node, mine], (odds if mine else 1.0) / scales[step]
                if target != NO_NODE:
                    most = min(spans[node, MOST], mines - mine)
                    for used in range(spans[node, FEWEST], most + 1):
                        ways = futures[rows[target] + used + mine] * weight
                        futures[rows[node] + used] += ways
                        total += counts[rows[node] + used] * ways
                        if mine:
                            mined += counts[rows[node] + used] * ways
        chances[frontier[step]] = mined / total
    return math.log(layouts) + peak + log_scale


@kernel
def log_binomial(cells: int, mines: int) -> float:
    return math.lgamma(cells + 1) - math.lgamma(mines + 1) - math.lgamma(cells - mines + 1)
