"""A small game, counted step by step, and then solved exactly for any reward."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from reward_schemes import Events, RewardScheme
from rlgames.core.player import explore
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.experiments.audit.budget import Stage

STEPS = 400_000
ENOUGH_TRIES = 2000  # of every move; counting then stops early
MOST_MOVES = 10_000  # pairs of an observation and an action
GAMES, CURIOSITY_DISCOUNT, EPSILON = 32, 0.97, 0.05
HIGHEST_DISCOUNT = 0.9999  # with none at all, a value may be endless


@dataclass(frozen=True)
class Model:
    """Every step that was seen. A move is numbered state x actions + action."""

    observations: np.ndarray  # (states, *observation shape)
    actions: int
    moves: np.ndarray  # (steps,)
    successors: np.ndarray  # (steps,)
    events: Events  # (steps,)
    longest_episode: int
    finished: bool  # or else time ran out

    def solve(
        self, reward: RewardScheme, gamma: float, ties: RewardScheme | None = None
    ) -> np.ndarray:
        """The best action in each state, by policy iteration; -1 where none was tried.

        Between equal actions, it takes the one that earns least of `ties`.
        """
        states, events = len(self.observations), self.events
        tries = np.bincount(self.moves, minlength=states * self.actions)
        shares = 1 / tries[self.moves]
        discounts = np.minimum(gamma ** events["elapsed"], HIGHEST_DISCOUNT)
        rewards = reward(events, discounts)
        rewards = rewards / (abs(rewards).max() or 1)
        if ties:
            amounts = ties(events)
            rewards -= 1e-7 * amounts / (abs(amounts).max() or 1)
        paid = np.bincount(self.moves, shares * rewards, len(tries))
        weights = shares * discounts * (1 - events["terminated"])
        onward = sparse.csr_array((weights, (self.moves, self.successors)), (len(tries), states))
        untried, everywhere = np.where(tries, 0, -np.inf), np.arange(states)
        policy, values = np.zeros(states, int), np.zeros(states)
        for sweep in range(200):
            q = (paid + onward @ values + untried).reshape(states, -1)
            better = q.max(axis=1) > q[everywhere, policy] + 1e-11 * (1 + abs(values))
            if sweep and not better.any():
                break
            policy = np.where(better, q.argmax(axis=1), policy)
            chosen = everywhere * self.actions + policy
            values = spsolve(
                sparse.csr_array(sparse.identity(states)) - onward[chosen], paid[chosen]
            )
        return np.where(tries.reshape(states, -1).any(axis=1), policy, -1)


def count(simulator: Simulator, seed: int, steps: int, stage: Stage) -> Model | None:
    """Play toward the moves that were tried least. None, if the game turns out to be large."""
    actions, batch = simulator.action_count, min(GAMES, simulator.largest_batch)
    most = MOST_MOVES // actions
    rollout = Rollout(simulator, RewardScheme("none"), Stream.TRAINING, seed, batch)
    numbers: dict[bytes, int] = {}
    legal = np.zeros((most + 2 * batch, actions), bool)
    tries, values = np.zeros(legal.shape), np.zeros(len(legal))
    prospects = np.zeros(legal.shape)  # the curiosity that each move's successors hold
    links = sparse.csr_array((legal.size, len(legal)))
    seen: list[tuple[np.ndarray, np.ndarray, Events]] = []
    planned = longest = 0

    def number(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        states = np.array([numbers.setdefault(o.tobytes(), len(numbers)) for o in observations])
        legal[states] = masks
        return states

    while stage.progress(len(seen) * batch / steps) < 1 or not seen:
        turn = rollout.turn()
        states = number(turn.observations, turn.masks)
        wishes = np.where(turn.masks, _novelty(tries[states]) + prospects[states], -np.inf)
        chosen = explore(wishes.argmax(axis=1), turn.masks, turn.keys, EPSILON, 0.0)
        longest = max(longest, int(rollout.rows.steps.max()) + 1)
        step = rollout.step(chosen).transition
        np.add.at(tries, (states, chosen), 1)
        successors = number(step.next_observations, step.next_masks)
        seen.append((states * actions + chosen, successors, step.events))
        if len(numbers) > most:
            return None
        if len(seen) >= planned + min(32, 4 + planned // 16):
            moves, successors, events = map(np.concatenate, zip(*seen[planned:], strict=True))
            links += sparse.csr_array((1 - events["terminated"], (moves, successors)), links.shape)
            planned, known = len(seen), len(numbers)
            _plan(links, tries[:known], legal[:known], values[:known], prospects[:known])
            if tries[legal & tries.any(axis=1, keepdims=True)].min() >= ENOUGH_TRIES:
                steps = 1
    space = simulator.observation_space
    observations = np.frombuffer(b"".join(numbers), turn.frames.dtype).reshape(-1, *space.shape)
    moves, successors, events = map(np.concatenate, zip(*seen, strict=True))
    return Model(observations, actions, moves, successors, events, longest, len(moves) >= steps)


def _novelty(tries: np.ndarray) -> np.ndarray:
    return 1 / (tries + 0.1)


def _plan(
    links: sparse.csr_array,
    tries: np.ndarray,
    legal: np.ndarray,
    values: np.ndarray,
    prospects: np.ndarray,
) -> None:
    """Value iteration on novelty, in place. An untried move may lead anywhere, so to the best."""
    links, novelty = links[: tries.size, : len(tries)], np.where(legal, _novelty(tries), 0)
    values[:] = 0
    for _ in range(round(2 / (1 - CURIOSITY_DISCOUNT))):
        ahead = (links @ values).reshape(tries.shape) / tries.clip(1)
        prospects[:] = CURIOSITY_DISCOUNT * np.where(tries > 0, ahead, values.max()) * legal
        values[:] = (novelty + prospects).max(axis=1)
