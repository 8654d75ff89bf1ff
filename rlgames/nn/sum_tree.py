"""A sum tree in one array: node i has children 2i and 2i + 1, and the second half is leaves."""

import numpy as np

from rlgames.core.kernels import kernel


def empty_tree(capacity: int) -> np.ndarray:
    """A tree with room for `capacity` leaves, which are all 0."""
    return np.zeros(2 << max(1, capacity - 1).bit_length())


def sum_leaves(tree: np.ndarray) -> None:
    """Fill in every inner node, after the leaves have been written directly."""
    level = len(tree) // 2
    while level > 1:
        tree[level // 2 : level] = tree[level : 2 * level].reshape(-1, 2).sum(axis=1)
        level //= 2


@kernel
def leaf(tree: np.ndarray, index: int) -> float:
    return tree[len(tree) // 2 + index]


@kernel
def set_leaf(tree: np.ndarray, index: int, value: float) -> None:
    node = len(tree) // 2 + index
    if tree[node] == value:
        return
    tree[node] = value
    while node > 1:
        # Each parent is summed afresh, since adding the change would pile up rounding errors.
        value += tree[node ^ 1]
        node //= 2
        tree[node] = value


@kernel
def find_leaves(tree: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The leaf at each share of the total. Rounding never leads to an empty one."""
    masses = shares * tree[1]
    nodes = np.ones(len(shares), np.int64)
    # All searches descend together, so that their reads of memory overlap.
    while nodes[0] < len(tree) // 2:
        for search in range(len(shares)):
            left = 2 * nodes[search]
            # This has no `if`, because a processor could not predict which way it goes.
            go_right = (masses[search] >= tree[left]) & (tree[left + 1] > 0)
            masses[search] -= tree[left] * go_right
            nodes[search] = left + go_right
    return nodes - len(tree) // 2
