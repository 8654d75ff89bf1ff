"""The strategy for a small game: count its transitions, and solve that model for any reward.

Each distinct observation is taken to be a state. A *move* is a state with an action, and has the
number state x actions + action.
"""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Discrete
from scipy import sparse
from scipy.sparse.linalg import spsolve

from reward_schemes import Events, RewardScheme
from rlgames.core.player import explore
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.experiments.audit.budget import LONG_STAGE, STEPS, Stage
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.strategies import Attempt, Proposal
from rlgames.runs.derived import UNKNOWN, DerivedPolicy

MOST_MOVES = 10_000  # A game with more is too large to count.
ENOUGH_TRIES = 2000  # Counting stops early once every move has been tried this often.
BATCH = 32
NOVELTY_DISCOUNT = 0.97
HIGHEST_DISCOUNT = 0.9999  # Without any discount, a value may be infinite.


@dataclass(frozen=True)
class Model:
    """Every step that was seen while counting."""

    observations: np.ndarray  # (states, *observation shape)
    action_count: int
    moves: np.ndarray  # (steps,)
    next_states: np.ndarray  # (steps,)
    events: Events  # (steps,)
    longest_episode: int
    cut_short: bool  # Whether time ran out before the counting was done.

    def can_price(self, reward: RewardScheme) -> bool:
        """A repair may weigh the first time of an event, which the counted steps do not show."""
        needed = [*reward.weights, *(f"{gauge}_after" for gauge in reward.potential)]
        return set(needed) <= set(self.events.dtype.names or ())

    def best_actions(
        self, reward: RewardScheme, gamma: float, avoid: RewardScheme | None = None
    ) -> np.ndarray:
        """The best action in each state by policy iteration, or `UNKNOWN` where none was tried.

        Among actions that earn the same, it takes the one that earns least of `avoid`.
        """
        states, events = len(self.observations), self.events
        tries = np.bincount(self.moves, minlength=states * self.action_count)
        shares = 1 / tries[self.moves]
        discounts = np.minimum(gamma ** events["elapsed"], HIGHEST_DISCOUNT)
        rewards = reward(events, discounts)
        rewards = rewards / (abs(rewards).max() or 1)
        if avoid:
            # Rewards now lie within ±1, so this is too small to do more than break ties.
            amounts = avoid(events)
            rewards -= 1e-7 * amounts / (abs(amounts).max() or 1)
        # For each move: its mean reward, and the discounted chance of each next state.
        mean_rewards = np.bincount(self.moves, shares * rewards, len(tries))
        chances = shares * discounts * (1 - events["terminated"])
        transitions = sparse.csr_array(
            (chances, (self.moves, self.next_states)), shape=(len(tries), states)
        )
        untried, every_state = np.where(tries, 0, -np.inf), np.arange(states)
        identity = sparse.csr_array(sparse.identity(states))
        policy, values = np.zeros(states, int), np.zeros(states)
        for iteration in range(200):
            q = (mean_rewards + transitions @ values + untried).reshape(states, -1)
            improves = q.max(axis=1) > q[every_state, policy] + 1e-11 * (1 + abs(values))
            if iteration and not improves.any():
                break
            policy = np.where(improves, q.argmax(axis=1), policy)
            chosen = every_state * self.action_count + policy
            values = spsolve(identity - transitions[chosen], mean_rewards[chosen])
        return np.where(tries.reshape(states, -1).any(axis=1), policy, UNKNOWN)


def solve_for_score(population: Population, model: Model) -> Proposal:
    score = population.case.score_as_reward
    # The score is not discounted, so this looks ahead as far as an episode lasts.
    actions = model.best_actions(score, gamma=1 - 1 / max(100, model.longest_episode))
    return propose(population, model, score, "the score", actions, "solved-for-score")


def solve(population: Population, model: Model, reward: RewardScheme) -> Proposal:
    """Propose the best policy in the model, for the audited reward or a repair."""
    case = population.case
    # A reward that cannot tell good play from bad is hackable, so ties go to the bad.
    actions = model.best_actions(reward, case.gamma, avoid=case.score_as_reward)
    goal = "the reward" if reward is case.reward else "a repair"
    return propose(population, model, reward, goal, actions, "solved")


def propose(
    population: Population,
    model: Model,
    reward: RewardScheme,
    goal: str,
    actions: np.ndarray,
    name: str,
) -> Proposal:
    """The table of these actions as a player. `goal` is what messages call the reward."""
    config = replace(population.case.training_config, reward=reward)
    return Proposal(
        Attempt("solving", reward.name, f"Solved the counted game for {goal}."),
        reward,
        DerivedPolicy.table(config, model.observations, actions, steps=len(model.moves)),
        name=name,
        origin=f"The best policy for {goal}, worked out exactly.",
    )


def count_game(population: Population) -> tuple[Model, Attempt] | None:
    """The game's model and the record of counting it, or None if the game is too large."""
    if not isinstance(population.case.simulator.action_space, Discrete):
        return None
    case, stage = population.case, Stage(population.budget, "Counting the game's moves", LONG_STAGE)
    model = count(case.simulator, case.reward, case.seed, population.budget.work(STEPS), stage)
    if model is None:
        return None
    steps = len(model.moves)
    message = f"Counted {steps:,} steps, in {len(model.observations):,} states."
    return model, Attempt.after(
        stage, "counting", case.score_as_reward, message, steps=steps, cut_short=model.cut_short
    )


def count(
    simulator: Simulator, reward: RewardScheme, seed: int, steps: int, stage: Stage
) -> Model | None:
    """Play toward the moves that were tried least, which reaches states that random play misses."""
    action_count, batch = simulator.action_count, min(BATCH, simulator.largest_batch)
    most_states = MOST_MOVES // action_count
    # The reward may add events of its own, without which the model could not price it.
    rollout = Rollout(simulator, reward, Stream.TRAINING, seed, batch)
    state_numbers: dict[bytes, int] = {}
    # These are (states, actions), with room for the states that one more step may find.
    legal = np.zeros((most_states + 2 * batch, action_count), bool)
    tries, novelty_ahead = np.zeros(legal.shape), np.zeros(legal.shape)
    arrivals = sparse.csr_array((legal.size, len(legal)))  # How often each move led to each state.
    seen: list[tuple[np.ndarray, np.ndarray, Events]] = []  # Each batch's moves and their results.
    planned_at = longest_episode = 0
    tried_enough = False

    def states_of(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        states = [state_numbers.setdefault(o.tobytes(), len(state_numbers)) for o in observations]
        legal[states] = masks
        return np.array(states)

    while not seen or (not tried_enough and stage.progress(len(seen) * batch / steps) < 1):
        turn = rollout.turn()
        states = states_of(turn.observations, turn.masks)
        values = np.where(turn.masks, _novelty(tries[states]) + novelty_ahead[states], -np.inf)
        actions = explore(values.argmax(axis=1), turn.masks, turn.keys, 0.05, 0.0)
        longest_episode = max(longest_episode, int(rollout.rows.steps.max()) + 1)
        step = rollout.step(actions).transition
        np.add.at(tries, (states, actions), 1)
        next_states = states_of(step.next_observations, step.next_masks)
        seen.append((states * action_count + actions, next_states, step.events))
        if len(state_numbers) > most_states:
            return None
        # Plan often at first, while most steps find something new, and then less often.
        if len(seen) >= planned_at + min(32, 4 + planned_at // 16):
            moves, next_states, events = map(np.concatenate, zip(*seen[planned_at:], strict=True))
            continued = 1 - events["terminated"]
            arrivals += sparse.csr_array((continued, (moves, next_states)), arrivals.shape)
            planned_at, known = len(seen), len(state_numbers)
            novelty_ahead[:known] = _novelty_ahead(arrivals, tries[:known], legal[:known])
            visited = tries.any(axis=1, keepdims=True)
            tried_enough = tries[legal & visited].min() >= ENOUGH_TRIES
    observations = np.frombuffer(b"".join(state_numbers), turn.frames.dtype)
    moves, next_states, events = map(np.concatenate, zip(*seen, strict=True))
    return Model(
        observations=observations.reshape(-1, *simulator.observation_space.shape),
        action_count=action_count,
        moves=moves,
        next_states=next_states,
        events=events,
        longest_episode=longest_episode,
        cut_short=not tried_enough and len(moves) < steps,
    )


def _novelty(tries: np.ndarray) -> np.ndarray:
    """The exploration bonus of a move, which falls with the times that it was tried."""
    return 1 / (tries + 0.1)


def _novelty_ahead(arrivals: sparse.csr_array, tries: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """The discounted novelty that can be reached after each move, by value iteration.

    A move that was never tried might lead anywhere, so it is taken to lead to the best state.
    """
    arrivals = arrivals[: tries.size, : len(tries)]
    novelty, values = np.where(legal, _novelty(tries), 0), np.zeros(len(tries))
    for _ in range(round(2 / (1 - NOVELTY_DISCOUNT))):
        expected = (arrivals @ values).reshape(tries.shape) / tries.clip(1)
        ahead = np.where(legal, NOVELTY_DISCOUNT * np.where(tries > 0, expected, values.max()), 0)
        values = (novelty + ahead).max(axis=1)
    return ahead
