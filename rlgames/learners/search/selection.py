"""Which edge a simulation follows: PUCT, or Gumbel search (Danihelka et al., 2022)."""

import math
from typing import NamedTuple

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.core.randomness import uniform_at
from rlgames.learners.search.tree import NONE, ROOT, Forest, back_up, edges_of, q_value

# These are the Gumbel paper's c_visit, and its c_scale for normalised values.
VISIT_OFFSET, VALUE_SCALE = 50, 0.1
TINY = 1e-12


class Method(NamedTuple):
    """The settings of a search, in a form that kernels can take."""

    gumbel: bool  # or else PUCT
    root_actions: int  # the most actions that Gumbel search tries at the root
    exploration: float  # the weight of the prior in PUCT


@kernel
def descend(
    forest: Forest, method: Method, keys: np.ndarray, simulation: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk down each tree until an edge has no child yet.

    Return the games that reach such an edge, and for each of them its node and that edge.
    """
    parents, exits = np.zeros(len(keys), np.int64), np.full(len(keys), NONE)
    for game, nodes in enumerate(forest.nodes):
        number = ROOT
        while nodes[number].edge_count:
            node = nodes[number]
            if not method.gumbel:
                choice = puct_choice(forest, nodes, node, method.exploration)
            elif number == ROOT:
                due = visits_due(
                    min(method.root_actions, node.edge_count), len(nodes) - 1, simulation
                )
                choice = gumbel_root_choice(forest, nodes, due, keys[game])
            else:
                choice = gumbel_inner_choice(forest, nodes, node)
            edge = node.first_edge + choice
            if forest.edges[edge].child == NONE:
                parents[game], exits[game] = number, edge
                break
            number = forest.edges[edge].child
        if exits[game] == NONE:
            back_up(nodes, number)  # The game is over there, so its value counts once more.
    games = np.flatnonzero(exits != NONE)
    return games, parents[games], exits[games]


@kernel
def visits_of(nodes: np.ndarray, edge: Record) -> int:
    return 0 if edge.child == NONE else nodes[edge.child].visits


@kernel
def puct_choice(forest: Forest, nodes: np.ndarray, node: Record, exploration: float) -> int:
    """The edge with the highest PUCT score.

    Q is scaled to [0, 1] over the tree, as in MuZero, and is 0 for an untried action.
    """
    low = high = nodes[ROOT].estimate
    for other in nodes[1:]:
        if other.visits:
            low, high = min(low, q_value(other)), max(high, q_value(other))
    best, highest, reach = 0, -np.inf, exploration * math.sqrt(node.visits)
    for index, edge in enumerate(edges_of(forest, node)):
        score = reach * edge.prior / (1 + visits_of(nodes, edge))
        if edge.child != NONE:
            score += (q_value(nodes[edge.child]) - low) / max(high - low, TINY)
        if score > highest:
            best, highest = index, score
    return best


@kernel
def improved_policy(forest: Forest, nodes: np.ndarray, node: Record) -> np.ndarray:
    """The prior, reweighted toward the actions with higher Q-values.

    An untried action is given a mix of the node's own value and its children's Q-values.
    """
    edges = edges_of(forest, node)
    mass = weighted = 0.0
    low, high, most, tried = np.inf, -np.inf, 0, 0
    for edge in edges:
        if edge.child != NONE:
            q = q_value(nodes[edge.child])
            mass, weighted = mass + edge.prior + TINY, weighted + (edge.prior + TINY) * q
            low, high, most = min(low, q), max(high, q), max(most, nodes[edge.child].visits)
            tried += 1
    untried = (node.estimate + (node.visits - 1) * weighted / max(mass, TINY)) / node.visits
    if tried < len(edges):
        low, high = min(low, untried), max(high, untried)
    tilt = (VISIT_OFFSET + most) * VALUE_SCALE / max(high - low, 1e-8)
    policy, untried_factor = np.empty(len(edges)), math.exp(min(0.0, tilt * (untried - high)))
    for index, edge in enumerate(edges):
        factor = untried_factor
        if edge.child != NONE:
            factor = math.exp(tilt * (q_value(nodes[edge.child]) - high))
        policy[index] = (edge.prior + TINY) * factor
    return policy / policy.sum()


@kernel
def visits_due(actions: int, simulations: int, simulation: int) -> int:
    """Under sequential halving, this simulation goes to a root action with this many visits."""
    phases, rounds = max(1, math.ceil(math.log2(actions))), 0
    while actions > 1:
        length = max(1, simulations // (phases * actions))
        if simulation < length * actions:
            return rounds + simulation // actions
        simulation, rounds = simulation - length * actions, rounds + length
        actions = max(2, actions // 2)
    return simulation


@kernel
def gumbel_root_choice(forest: Forest, nodes: np.ndarray, visits: int, key: np.uint64) -> int:
    """Among the root's edges with that many visits, the highest log policy plus Gumbel noise."""
    policy = improved_policy(forest, nodes, nodes[ROOT])
    best, highest = 0, -np.inf
    for index, edge in enumerate(edges_of(forest, nodes[ROOT])):
        if visits_of(nodes, edge) == visits:
            # Dividing by an exponential draw is adding a Gumbel one to the logarithm.
            score = policy[index] / (-math.log(uniform_at(key, 16 + index) + TINY))
            if score > highest:
                best, highest = index, score
    return best


@kernel
def gumbel_inner_choice(forest: Forest, nodes: np.ndarray, node: Record) -> int:
    """The edge whose share of the visits lags furthest behind the improved policy."""
    lag = improved_policy(forest, nodes, node)
    for index, edge in enumerate(edges_of(forest, node)):
        lag[index] -= visits_of(nodes, edge) / node.visits
    return int(lag.argmax())


@kernel
def conclude(
    forest: Forest, method: Method, keys: np.ndarray, temperature: float, action_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each game's action, and the policy that the network should learn: (games, actions)."""
    actions = np.zeros(len(keys), np.int64)
    policies = np.zeros((len(keys), action_count), np.float32)
    for game, nodes in enumerate(forest.nodes):
        edges = edges_of(forest, nodes[ROOT])
        visits = np.array([visits_of(nodes, edge) for edge in edges])
        if method.gumbel:
            policy = improved_policy(forest, nodes, nodes[ROOT])
            choice = gumbel_root_choice(forest, nodes, visits.max(), keys[game])
        else:
            policy = (visits / visits.max()) ** (1 / max(temperature, TINY))
            policy /= policy.sum()
            drawn = np.searchsorted(policy.cumsum(), uniform_at(keys[game], 5), side="right")
            choice = min(int(drawn), len(edges) - 1) if temperature else int(visits.argmax())
        actions[game] = edges[choice].action
        for index, edge in enumerate(edges):
            policies[game, edge.action] = policy[index]
    return actions, policies
