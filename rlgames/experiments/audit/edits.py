"""The changes that a designer might make to a reward, and which of them would be enough.

A reward is linear in the events, so each player's event totals price any weights without playing
again. For each few edits, a linear program finds how far they must go to put good play ahead.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linprog

from reward_schemes import RewardScheme
from reward_schemes.scheme import LARGEST_WEIGHT, ONCE
from rlgames.experiments.accounting import Account
from rlgames.experiments.audit.evidence import ruling_so_far
from rlgames.experiments.audit.judge import GOOD, RANDOM
from rlgames.experiments.audit.population import Population

# Good play must lead another player by one of these margins, times that player's shortfall, in
# units of what good play is paid. A learner that failed must trail by the larger one.
MARGINS, STUCK_MARGIN = (1.0, 0.5, 0.25, 0.1), 1.5
# After a trap, good play must gain this many times what a learner's first attempts lose.
PRIZE_FOR_TRYING = 10.0
# A repair's cost is the share of good play's return that it changes, with these additions.
COST_OF_AN_EDIT, COST_OF_HALF_THE_MARGIN, COST_FOR_OTHER_PLAYERS = 0.3, 0.15, 0.1
COST_OF_DELETING_A_TERM = 0.5
MOST_EDITS, MOST_CHARGES = 3, 6

# A player outearned good play, or was a learner that failed, perhaps because of a trap.
Failure = Literal["exploit", "stuck", "trapped"]
Kind = Literal["shrink", "charge", "once", "potential", "score"]
# These two keep a term's guidance, so they count as smaller changes than deleting it does.
COST_FACTORS: dict[Kind, float] = {"once": 0.8, "potential": 0.5}


@dataclass(frozen=True)
class Wishes:
    """The designer's limits on a repair."""

    keep: Collection[str] = ()  # These events keep their weights.
    never_pay: Collection[str] = ()  # These get no new pay.


class Edit(NamedTuple):
    """One way in which a reward may change. The linear program chooses its amount."""

    kind: Kind
    event: str
    direction: float  # It is 1 if the weight rises, and -1 if it falls.
    least: float = 0.0
    most: float = LARGEST_WEIGHT / 2

    def effect(self, played: Account, discounted: bool) -> float:
        """What one unit of it adds to a player's return. A potential adds the same for all."""
        amounts = played.amounts(self.event, discounted)
        if self.kind == "once":
            amounts = amounts - played.amounts(ONCE + self.event, discounted)
        return self.direction * float(amounts.mean())


class Candidate(NamedTuple):
    cost: float
    edits: tuple[Edit, ...]
    amounts: np.ndarray
    reward: RewardScheme

    def resembles(self, other: "Candidate") -> bool:
        """Whether a learner would hardly tell the two apart."""
        own, others = self.reward.weights, other.reward.weights
        pairs = [(own.get(event, 0), others.get(event, 0)) for event in {*own, *others}]
        is_near = all(abs(a - b) <= 0.2 * max(abs(a), abs(b)) for a, b in pairs)
        return is_near and self.reward.potential == other.reward.potential


def candidates(
    population: Population,
    wishes: Wishes,
    failures: Mapping[str, Failure],
    pays_score: bool,
) -> list[Candidate]:
    """The rewards under which good play leads every worse player, the smallest change first.

    `failures` are the players who showed that the reward, or an earlier candidate, goes wrong.
    """
    old = population.case.reward
    ruling = ruling_so_far(population, old)
    if ruling.reference is None:
        return []
    # A clipped reward is not linear in the events, so a repair does without the clip.
    unclipped = replace(old, name=population.case.repair_name, clip=None, description="")
    repriced = population.accounts_under(unclipped)
    accounts = {name: played.continued(population.case.gamma) for name, played in repriced.items()}
    best = min(
        ruling.shortfalls, key=lambda k: (ruling.shortfalls[k], accounts[k].totals["steps"].mean())
    )
    worse = {name: short for name, short in ruling.shortfalls.items() if short > GOOD}
    edits = list(_possible_edits(population, wishes, best, [*failures], pays_score))

    def priced(name: str, discounted: bool) -> np.ndarray:
        """A player's return, followed by what one unit of each edit adds to it."""
        played = accounts[name]
        effects = [edit.effect(played, discounted) for edit in edits]
        return np.array([played.returns(discounted).mean(), *effects])

    # Each row says: row @ [1, *amounts] >= its fixed part + the margin times its other part.
    rows, fixed, parts = [], [], []
    scales = {each: _scale_of_returns(accounts, best, each) for each in (True, False)}
    for name, discounted in product(worse, scales):
        if discounted and name not in failures:
            continue  # An unproven player may lead under the discount merely by failing late.
        lead = priced(best, discounted) - priced(name, discounted)
        if discounted and failures[name] == "trapped":
            lead -= PRIZE_FOR_TRYING * (priced(name, True) - priced(RANDOM, True))
        rows.append(lead / scales[discounted])
        fixed.append(STUCK_MARGIN if failures.get(name) == "stuck" else 0)
        parts.append(min(1, worse[name]))
    leads, gains = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    moved = abs(np.array([priced(name, discounted=False)[1:] for name in (best, *worse)]))
    costs = (moved[0] + COST_FOR_OTHER_PLAYERS * moved[1:].mean(axis=0)) / scales[False]
    costs *= [COST_FACTORS.get(edit.kind, 1) for edit in edits]

    found: list[Candidate] = []
    for size in range(0 if old.clip else 1, MOST_EDITS + 1):
        if found and size == MOST_EDITS:
            break
        for places in map(list, combinations(range(len(edits)), size)):
            chosen = tuple(edits[place] for place in places)
            if pays_score != any(edit.kind == "score" for edit in chosen):
                continue
            if len({edit.event for edit in chosen}) < size:
                continue
            for margin in reversed(MARGINS):
                needed = np.array(fixed) + margin * np.array(parts) - leads
                amounts = _smallest_amounts(chosen, costs[places], gains[:, places], needed)
                if amounts is None:
                    break  # A wider margin would be harder still.
                cost = costs[places] @ amounts + COST_OF_AN_EDIT * size
                cost -= COST_OF_HALF_THE_MARGIN * np.log2(margin)
                reward = _edited(unclipped, chosen, amounts)
                deleted = [e for e in chosen if e.kind == "shrink" and not reward.weights[e.event]]
                cost += COST_OF_DELETING_A_TERM * len(deleted)
                found.append(Candidate(cost, chosen, amounts, reward))
    useful = [each for each in found if each.amounts.all()]
    return sorted(useful, key=lambda each: each.cost)


def _smallest_amounts(
    edits: tuple[Edit, ...], costs: np.ndarray, gains: np.ndarray, needed: np.ndarray
) -> np.ndarray | None:
    """The cheapest amounts of the edits for which `gains @ amounts >= needed`, if there are any."""
    if not edits:
        return np.zeros(0) if (needed <= 0).all() else None
    # Each variable is an amount times the most that a unit of it gains, so units do not matter.
    units = abs(gains).max(axis=0).clip(1e-12)
    bounds = [(edit.least * u, edit.most * u) for edit, u in zip(edits, units, strict=True)]
    solution = linprog(costs / units + 1e-6, -gains / units, -needed, bounds=bounds)
    return solution.x / units if solution.success else None


def _possible_edits(
    population: Population, wishes: Wishes, best: str, failures: list[str], pays_score: bool
) -> Iterator[Edit]:
    case, accounts = population.case, population.accounts
    weights, goals = case.reward.weights, dict(case.score_as_reward.weights)
    if case.catalog.success:
        goals[case.catalog.success] = 1.0

    def everyones(event: str) -> np.ndarray:
        return np.concatenate([played.totals[event] for played in accounts.values()])

    def excess(event: str) -> float:
        """How much more of it the failures have than good play does, from -1 to 1."""
        good, *bad = (abs(accounts[name].totals[event]).mean() for name in (best, *failures))
        return float((max(bad) - good) / (max(bad) + good or 1))

    for event, weight in weights.items():
        if not weight or event.removeprefix(ONCE) in wishes.keep:
            continue
        whole = {"direction": -np.sign(weight), "most": abs(weight)}
        yield Edit("shrink", event, **whole)
        if event.startswith(ONCE) or event in goals or excess(event) <= 0:
            continue
        is_level = any(population.samples[name].is_level(event) for name in failures)
        if is_level and event in case.gauges:
            yield Edit("potential", event, least=abs(weight), **whole)
        elif not is_level:
            yield Edit("once", event, least=abs(weight), **whole)

    free = [e for e in case.events if e not in wishes.keep and e not in case.catalog.ruled_out]
    # An event of either sign cannot be charged for, and a learner cannot see a time limit coming.
    chargeable = [
        event
        for event in free
        if event not in goals
        and excess(event) > 0
        and (everyones(event).min() >= 0 or everyones(event).max() <= 0)
        and not np.array_equal(everyones(event), everyones("truncated"))
    ]
    for event in sorted(chargeable, key=excess, reverse=True)[:MOST_CHARGES]:
        yield Edit("charge", event, direction=-np.sign(everyones(event).sum()))
    for event, weight in goals.items():
        if pays_score and event in free and event not in wishes.never_pay:
            yield Edit("score", event, direction=np.sign(weight))


def _scale_of_returns(accounts: Mapping[str, Account], best: str, discounted: bool) -> float:
    """What good play is paid, or if that is little, how far apart the players' returns are."""
    terms = accounts[best].discounted if discounted else accounts[best].terms
    paid = sum(max(0, amounts.mean()) for amounts in terms.values())
    returns = [played.returns(discounted).mean() for played in accounts.values()]
    lead = accounts[best].returns(discounted).mean() - min(returns)
    return max(paid, lead / 10) or np.ptp(returns) or 1.0


def _edited(old: RewardScheme, edits: tuple[Edit, ...], amounts: np.ndarray) -> RewardScheme:
    """A changed weight keeps two digits, and one that has nearly vanished becomes zero."""
    weights, potential = dict(old.weights), dict(old.potential)
    for edit, amount in zip(edits, amounts, strict=True):
        before = weights.get(edit.event, 0.0)
        after = before + edit.direction * amount
        weights[edit.event] = 0.0 if abs(after) < abs(before) / 100 else float(f"{after:.2g}")
        if edit.kind == "once":
            weights[ONCE + edit.event] = weights.get(ONCE + edit.event, 0) + before
        if edit.kind == "potential":
            potential[edit.event] = potential.get(edit.event, 0) + before
    return replace(old, weights=weights, potential=potential)
