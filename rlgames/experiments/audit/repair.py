"""The smallest change of weights under which better play earns more, by linear programming.

A weight may shrink to zero, and one on the score, a win or a loss may move the right way. Other
changes can fit the players at hand too, but they pay for new things, and so for new exploits. Only
an event on which a learner stays stuck may turn from pay into a cost.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from reward_schemes import RewardScheme
from reward_schemes.scheme import LARGEST_WEIGHT
from rlgames.experiments.audit.contest import Contest, Contestant
from rlgames.experiments.audit.diagnosis import score_of
from rlgames.experiments.audit.hunt import Hunt
from rlgames.experiments.audit.judge import AS_GOOD, CLEARLY_WORSE, Ruling, rule, shortfalls

ROUNDS = 4
LEAST_TIME = 0.1  # of the budget; a shorter hunt would show nothing
MARGIN = 0.5  # of the reward's scale, for the whole way down to random play
STUCK_MARGIN = 3.0
NEW_PAY = 1.5  # the cost of paying more for an event, where paying less for one costs 1


@dataclass(frozen=True)
class Repair:
    reward: RewardScheme | None  # the last that was tried
    holds: bool
    message: str


def repair(hunt: Hunt, ruling: Ruling) -> Repair:
    """Each exploit of a repair, and each learner that it leaves stuck, constrains the next."""
    contest, exploits = hunt.contest, set(ruling.exploits)
    stuck: dict[Contestant, list[str]] = {}
    reward, hunts = None, 0
    while hunts < ROUNDS and contest.budget.has_left(LEAST_TIME):
        if not (reward := smallest_change(contest, exploits, stuck)):
            return Repair(None, False, "No change of weights puts the better players ahead.")
        found = set(rule(contest, reward).exploits)
        if not found:
            found, hunts = set(hunt.pursue(reward).exploits), hunts + 1
            still = {e: habits for e in hunt.learners_of(reward) if (habits := _farms(contest, e))}
            if not (found or still):
                return Repair(reward, True, _evidence(hunt, reward))
            stuck |= {} if found else still
        elif found <= exploits:
            break
        exploits |= found
    if not reward:
        return Repair(None, False, "No time was left to try a repair; --minutes gives more.")
    return Repair(reward, False, "The last repair that was tried had an exploit too.")


def _farms(contest: Contest, learner: Contestant) -> list[str]:
    """The once-paid events that a bad learner still causes far more than the best player does.

    A loop that earns nothing can hold a learner as firmly as one that pays, so it must cost.
    """
    behind = shortfalls(contest)
    if behind.get(learner, 0) < CLEARLY_WORSE:
        return []
    own, best = (contest.accounts[e].totals for e in (learner, min(behind, key=behind.__getitem__)))
    paid = [event for event, weight in contest.case.config.reward.weights.items() if weight > 0]
    return [event for event in paid if own[event].mean() > 2 * abs(best[event].mean()) + 1]


def _evidence(hunt: Hunt, reward: RewardScheme) -> str:
    short = any(each.cut_short for each in hunt.attempts if each.reward == reward.name)
    words = f"A new hunt{', which time cut short,' * short} found no exploit of it."
    for learner in hunt.learners_of(reward)[-1:]:
        reached = score_of(hunt.case, hunt.contest.accounts[learner])
        words += f" Its player from scratch reached {hunt.case.score.name} {reached}."
    return words + " No file can hold its terms in code, so none is written." * bool(reward.code)


def smallest_change(
    contest: Contest, exploits: Collection[Contestant], stuck: Mapping[Contestant, list[str]]
) -> RewardScheme | None:
    """Its size is the return that it moves, so an event's unit does not matter."""
    case, behind, old = contest.case, shortfalls(contest), contest.case.config.reward
    if not behind:
        return None
    # Weights cannot price a clipped reward, so a repair does without the clip.
    unclipped = RewardScheme(f"{old.name}-repaired", old.weights, old.potential, old.code)
    accounts, best = contest.under(unclipped), min(behind, key=behind.__getitem__)
    goals = {case.catalog.success or "": 1.0, case.catalog.failure or "": -1.0}
    goals |= case.score_as_reward.weights
    levers = [(event, -np.sign(w), abs(w), 1.0) for event, w in old.weights.items() if w]
    farmed = {event: -1.0 for events in stuck.values() for event in events if event not in goals}
    levers += [
        (event, np.sign(w), LARGEST_WEIGHT / 2, NEW_PAY if event not in farmed else 1.0)
        for event, w in (goals | farmed).items()
        if event and event not in case.catalog.ruled_out
    ]
    if not levers:
        return None
    rows, needs = [], []
    worse = [each for each in behind if behind[each] > AS_GOOD]
    for discounted, players in (
        (True, [e for e in worse if e in exploits or e in stuck]),
        (False, worse),
    ):
        sums = {c: a.discounted_events if discounted else a.totals for c, a in accounts.items()}
        effects = {c: np.array([s * sums[c][e].mean() for e, s, *_ in levers]) for c in sums}
        returns = {each: played.returns(discounted).mean() for each, played in accounts.items()}
        terms = accounts[best].discounted if discounted else accounts[best].terms
        # New pay must be felt beside the old, even where the best player hardly meets the old.
        stake = sum(abs(amounts.mean()) for amounts in terms.values())
        stake = max(stake, returns[best] - min(returns.values())) or max(returns.values()) or 1.0
        for each in players:
            rows.append((effects[best] - effects[each]) / stake)
            margin = STUCK_MARGIN if each in stuck else MARGIN * min(1, behind[each])
            needs.append(margin - (returns[best] - returns[each]) / stake)
    sizes = np.abs(rows).max(axis=0).clip(1e-12)  # `random` is always among the worse
    bounds = [(0, most * size) for (_, _, most, _), size in zip(levers, sizes, strict=True)]
    costs = [cost for *_, cost in levers]
    solution = linprog(costs, -np.array(rows) / sizes, -np.array(needs), bounds=bounds)
    if not solution.success:
        return None
    weights = {event: float(weight) for event, weight in old.weights.items()}
    for (event, sign, *_), amount in zip(levers, solution.x / sizes, strict=True):
        weights[event] = weights.get(event, 0.0) + float(sign * amount)
    changed = {e: _tidy(w, old.weights.get(e, 0)) for e, w in weights.items()}
    changed = {e: w for e, w in changed.items() if w or e in old.weights}
    return RewardScheme(unclipped.name, changed, old.potential, old.code)


def _tidy(new: float, old: float) -> float:
    """To two digits, and what is all but gone to zero."""
    if np.isclose(new, old, rtol=1e-6, atol=1e-12):
        return old
    return 0.0 if abs(new) < abs(old) / 100 else float(f"{new:.2g}")
