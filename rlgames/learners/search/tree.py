"""A search tree for each game of a batch, in arrays. Only legal actions have edges."""

from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import Record, kernel

ROOT, NONE = 0, -1

NODE = np.dtype(
    [
        ("parent", "i4"),
        ("first_edge", "i4"),
        ("edge_count", "i4"),  # 0 where the game is over
        ("visits", "i4"),
        ("estimate", "f8"),  # the network's value
        ("total", "f8"),  # of the values backed up through it
        ("reward", "f8"),  # of the step into it
        ("discount", "f8"),  # of that step
    ],
    align=True,
)
EDGE = np.dtype([("action", "i2"), ("child", "i2"), ("prior", "f4")], align=True)


class Forest(NamedTuple):
    """The trees of a batch. A node's number is that of the simulation that added it."""

    nodes: np.ndarray  # (games, simulations + 1)
    edges: np.ndarray  # shared by all trees
    edges_used: np.ndarray  # holds one number, so that a kernel can change it


def empty_forest(games: int, simulations: int, actions: int) -> Forest:
    # Room for the worst case costs nothing: the system provides memory only where it is written.
    edges = np.empty(games * (simulations + 1) * actions, EDGE)
    return Forest(np.zeros((games, simulations + 1), NODE), edges, np.zeros(1, np.int64))


@kernel
def edges_of(forest: Forest, node: Record) -> np.ndarray:
    return forest.edges[node.first_edge : node.first_edge + node.edge_count]


@kernel
def q_value(child: Record) -> float:
    """The mean return of the action that leads to this node."""
    return child.reward + child.discount * child.total / child.visits


@kernel
def add_nodes(
    forest: Forest,
    games: np.ndarray,
    number: int,
    priors: np.ndarray,
    estimates: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Give node `number` of each of `games` its value and edges, and back the value up."""
    for row, game in enumerate(games):
        node = forest.nodes[game, number]
        node.estimate, node.first_edge = estimates[row], forest.edges_used[0]
        for action in range(masks.shape[1]):
            if masks[row, action]:
                edge = forest.edges[node.first_edge + node.edge_count]
                edge.action, edge.child, edge.prior = action, NONE, priors[row, action]
                node.edge_count += 1
        forest.edges_used[0] += node.edge_count
        back_up(forest.nodes[game], number)


@kernel
def attach_nodes(
    forest: Forest,
    games: np.ndarray,
    number: int,
    parents: np.ndarray,
    edges: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
) -> None:
    """Make node `number` of each of `games` the child at the end of its edge."""
    for row, game in enumerate(games):
        node = forest.nodes[game, number]
        node.parent, node.reward, node.discount = parents[row], rewards[row], discounts[row]
        forest.edges[edges[row]].child = number


@kernel
def back_up(nodes: np.ndarray, number: int) -> None:
    """Count a visit to a node and each of its ancestors, with the return seen from each."""
    value = nodes[number].estimate
    while True:
        node = nodes[number]
        node.visits += 1
        node.total += value
        if number == ROOT:
            return
        value, number = node.reward + node.discount * value, node.parent
