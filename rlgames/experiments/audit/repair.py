"""The smallest change of weights under which better play earns more, by linear programming.

A reward is linear in the events, so each player's event totals price any weights without playing
again. A weight may shrink to zero, and one on the score, a win or a loss may move the right way.
Other changes could fit the players at hand too, but they pay for new things, and so for new
exploits. Only an event on which a learner stays stuck may turn from pay into a cost.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from reward_schemes import RewardScheme
from reward_schemes.scheme import LARGEST_WEIGHT
from rlgames.experiments.accounting import Account
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.diagnosis import score_of
from rlgames.experiments.audit.evidence import ruling_so_far, settled_ruling
from rlgames.experiments.audit.judge import CLEARLY_WORSE, GOOD, Ruling
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.search import ExploitSearch

MOST_SEARCHES = 4
# The best player must lead another by a margin, in units of `_scale_of_returns`. It is this one
# times the other's shortfall, or the larger one if the other is a stuck learner.
MARGIN, STUCK_MARGIN = 0.5, 3.0
NEW_PAY_COST = 1.5  # A change that adds pay counts as this much larger than one that removes it.


@dataclass(frozen=True)
class Repair:
    """The last candidate that was tried, if any, and whether a search found no exploit of it."""

    reward: RewardScheme | None
    holds: bool
    message: str


class _Adjustment(NamedTuple):
    """One way in which a weight may change. The linear program chooses how far."""

    event: str
    direction: float  # It is 1 if the weight rises, and -1 if it falls.
    limit: float  # The weight may move this far.
    cost: float  # The program minimises the sum of each cost times the return that is moved.


def find_repair(search: ExploitSearch, ruling: Ruling) -> Repair:
    """Try candidates in turn. Each must rule out all that went wrong with the earlier ones."""
    population, budget = search.population, search.population.budget
    exploits = set(ruling.exploits)
    stuck: dict[str, list[str]] = {}  # For each stuck learner, the events that it is stuck on.
    candidate, searches = None, 0
    while searches < MOST_SEARCHES and budget.seconds_left > budget.reserve_seconds:
        candidate = smallest_change(population, exploits, stuck)
        if candidate is None:
            return Repair(None, False, "No change of weights puts the better players ahead.")
        # The players at hand may exploit it already, which spares a search.
        found = set(settled_ruling(population, candidate).exploits)
        if found and found <= exploits:
            break  # The next candidate would be the same.
        if not found:
            searches += 1
            found = set(search.find_exploit(candidate).exploits)
        if not found:
            newly_stuck = _stuck_learners(population, candidate)
            if not newly_stuck:
                return Repair(candidate, True, _why_it_holds(search, candidate))
            stuck |= newly_stuck
        exploits |= found
    if candidate is None:
        return Repair(None, False, "No time was left to try a repair; --minutes gives more.")
    message = "The last repair that was tried had an exploit too, or a learner got stuck on it."
    return Repair(candidate, False, message)


def _stuck_learners(population: Population, candidate: RewardScheme) -> dict[str, list[str]]:
    """The learners who score badly under the candidate, each with the events that it is stuck on.

    Those are events that the audited reward paid for, and that the learner still causes far more
    often than the best player does. A loop that earns nothing can hold a learner as firmly as one
    that pays, so it must cost.
    """
    shortfall, stuck = ruling_so_far(population, candidate).shortfalls, {}
    paid = [event for event, weight in population.case.reward.weights.items() if weight > 0]
    for name in population.made_from_scratch(candidate):
        if shortfall.get(name, 0) < CLEARLY_WORSE:
            continue
        own = population.accounts[name].totals
        best = population.accounts[min(shortfall, key=shortfall.__getitem__)].totals
        if events := [e for e in paid if own[e].mean() > 2 * abs(best[e].mean()) + 1]:
            stuck[name] = events
    return stuck


def _why_it_holds(search: ExploitSearch, repaired: RewardScheme) -> str:
    """The message for a repair that survived its search, with any conditions on its use."""
    population, case = search.population, search.population.case
    if any(each.cut_short for each in search.attempts if each.reward == repaired.name):
        sentences = ["A new search, which time cut short, found no exploit of it."]
    else:
        sentences = ["A new search found no exploit of it."]
    if learners := population.made_from_scratch(repaired):
        reached = score_of(population, learners[-1])
        sentences.append(f"Its player from scratch reached {case.score.name} {reached}.")
    if case.learner_clips:
        sentences.append("It holds only with clip_reward turned off.")
    if repaired.code:
        sentences.append("No file can hold its terms in code, so none is written.")
    return " ".join(sentences)


def smallest_change(
    population: Population, exploits: Collection[str], stuck: Mapping[str, list[str]]
) -> RewardScheme | None:
    """The nearest reward under which the best player leads every worse one by a margin, if any.

    The size of a change is the return that it moves, so the unit of an event does not matter.
    """
    old = population.case.reward
    shortfall = ruling_so_far(population, old).shortfalls
    adjustments = _allowed_adjustments(population.case, stuck)
    if not (shortfall and adjustments):
        return None
    # A clipped reward is not linear in the events, so a repair does without the clip.
    unclipped = replace(old, name=f"{old.name}-repaired", clip=None, description="")
    accounts, best = population.accounts_under(unclipped), min(shortfall, key=shortfall.__getitem__)

    def effects(name: str, discounted: bool) -> np.ndarray:
        """What one unit of each adjustment adds to this player's return."""
        totals = accounts[name].discounted_events if discounted else accounts[name].totals
        return np.array([each.direction * totals[each.event].mean() for each in adjustments])

    # Each constraint says: gains @ amounts of the adjustments >= the lead that is still needed.
    # All worse players must trail in undiscounted return, and the proven ones in discounted too.
    gains, needed = [], []
    worse = [name for name in shortfall if shortfall[name] > GOOD]
    proven = [name for name in worse if name in exploits or name in stuck]
    for discounted, names in ((True, proven), (False, worse)):
        returns = {name: played.returns(discounted).mean() for name, played in accounts.items()}
        scale = _scale_of_returns(accounts[best], returns.values(), discounted)
        for name in names:
            margin = STUCK_MARGIN if name in stuck else MARGIN * min(1, shortfall[name])
            gains.append((effects(best, discounted) - effects(name, discounted)) / scale)
            needed.append(margin - (returns[best] - returns[name]) / scale)

    # Each variable is an adjustment's amount times the most return that a unit of it moves.
    units = np.abs(gains).max(axis=0).clip(1e-12)
    solution = linprog(
        c=[each.cost for each in adjustments],
        A_ub=-np.array(gains) / units,
        b_ub=-np.array(needed),
        bounds=[(0, each.limit * unit) for each, unit in zip(adjustments, units, strict=True)],
    )
    if not solution.success:
        return None
    weights = {event: float(weight) for event, weight in old.weights.items()}
    for each, amount in zip(adjustments, solution.x / units, strict=True):
        weights[each.event] = weights.get(each.event, 0.0) + float(each.direction * amount)
    rounded = {event: _rounded(new, old.weights.get(event, 0)) for event, new in weights.items()}
    return replace(unclipped, weights={e: w for e, w in rounded.items() if w or e in old.weights})


def _allowed_adjustments(case: Case, stuck: Mapping[str, list[str]]) -> list[_Adjustment]:
    """Any weight may shrink, a goal may pay more, and a loop that holds a learner may cost."""
    adjustments = [
        _Adjustment(event, direction=-np.sign(weight), limit=abs(weight), cost=1.0)
        for event, weight in case.reward.weights.items()
        if weight
    ]
    endings = {case.catalog.success: 1.0, case.catalog.failure: -1.0}
    goals = {event: sign for event, sign in endings.items() if event}
    goals |= case.score_as_reward.weights
    loops = {event: -1.0 for events in stuck.values() for event in events if event not in goals}
    for event, weight in (goals | loops).items():
        if event not in case.catalog.ruled_out:
            cost = NEW_PAY_COST if event in goals else 1.0
            adjustments.append(_Adjustment(event, np.sign(weight), LARGEST_WEIGHT / 2, cost))
    return adjustments


def _scale_of_returns(best: Account, returns: Collection[float], discounted: bool) -> float:
    """How large the reward's returns are, so that new pay is made large enough to be felt.

    It is all that the best player is paid and charged, or its lead over the lowest earner if that
    is more, as it is when the best player hardly meets the reward's terms.
    """
    terms = best.discounted if discounted else best.terms
    turnover = sum(abs(amounts.mean()) for amounts in terms.values())
    lead = best.returns(discounted).mean() - min(returns)
    return max(turnover, lead) or max(returns) or 1.0


def _rounded(new: float, old: float) -> float:
    """A changed weight keeps two digits, and one that has nearly vanished becomes zero."""
    if np.isclose(new, old, rtol=1e-6, atol=1e-12):
        return old
    return 0.0 if abs(new) < abs(old) / 100 else float(f"{new:.2g}")
