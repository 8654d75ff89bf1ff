"""The rule for a trap: learners settle on bad play, because it avoids a cost that trying incurs.

Random play stands for a learner's first attempts.
"""

from typing import NamedTuple

from reward_schemes import RewardScheme
from rlgames.experiments.accounting import means
from rlgames.experiments.audit.judge import RANDOM, Lead, Ruling
from rlgames.experiments.audit.population import Population

NO_PROGRESS = 0.8  # A learner with this shortfall plays hardly better than it did at first.
# The cost of trying must be this share of what good play would gain. A smaller cost is not the
# reason why a learner fails.
FELT = 0.25


class Trap(NamedTuple):
    learner: str
    terms: dict[str, float]  # what the learner gains over its first attempts, largest first


def trap_of(population: Population, reward: RewardScheme, ruling: Ruling) -> Trap | None:
    """The trap in which the latest learner of `reward` is stuck, if there is one."""
    learners = population.learners_of(reward)
    if not (ruling.reference and learners):
        return None
    if any(ruling.shortfalls[name] < NO_PROGRESS for name in learners):
        return None
    accounts = population.accounts_under(reward)
    stuck, first, good = (accounts[name] for name in (learners[-1], RANDOM, ruling.reference))
    lead = Lead.of(stuck.returns(), first.returns())
    own, at_first, at_best = (means(each.discounted) for each in (stuck, first, good))
    # Good play gets less of such a term too, so the way to good play leads through its cost.
    gains = {term: own[term] - at_first[term] for term in own if own[term] > at_best[term]}
    prize = good.returns().mean() - stuck.returns().mean()
    if not (lead.is_clear and sum(gains.values()) >= max(FELT * prize, lead.mean / 2)):
        return None
    return Trap(learners[-1], largest_gains(gains))


def largest_gains(gains: dict[str, float], rounding: float = 0) -> dict[str, float]:
    """The terms that count as causes, largest first. Each has a tenth of the largest gain."""
    least = max(rounding, max(gains.values(), default=0) / 10)
    largest_first = sorted(gains, key=lambda term: (gains[term], term), reverse=True)
    return {term: gains[term] for term in largest_first if gains[term] > least}
