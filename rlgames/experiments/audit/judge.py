"""The rule for an exploit: it scores clearly worse, and earns at least what the reference does.

The judge is a pure function of each player's returns and scores. It plays no episode. Where it
cannot decide, its ruling says what further play would help.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import special

RANDOM = "random"  # The name of the player who marks the bottom of the scale.
SIGNIFICANCE = 0.001  # This is strict, because many players are tested.
PLAUSIBLE = 0.99  # What lies within a one-sided interval of this confidence is not ruled out.
# A player's shortfall in score is 0 for the best player, and 1 for random play.
GOOD, CLEARLY_WORSE, HARDLY_LEARNED = 0.1, 0.2, 0.5
COMPETENT = 0.5  # The best player must lead random play by this many standard deviations.
# A player ties if its mean return is no lower, and if noise could hide a lag of no more than this
# share of the range of all players' mean returns.
TIE = 0.02


@dataclass(frozen=True)
class Results:
    """One player's episodes. Each array has the shape (episodes,)."""

    scores: np.ndarray  # More is better, so a score that is minimised comes negated.
    returns: np.ndarray
    discounted_returns: np.ndarray


@dataclass(frozen=True)
class Takeover:
    """The discounted returns from a random step on, in episodes that a suspect played until then.

    They tell a suspect whom the discount makes short-sighted, which is an exploit, from one who
    has only learned the opening.
    """

    suspect_returns: np.ndarray  # The suspect played on.
    reference_returns: np.ndarray  # The reference took over.


@dataclass(frozen=True)
class Ruling:
    """What the judge concludes. Each list has the highest earner first."""

    reference: str | None = None  # It is None if nobody plays clearly better than random.
    shortfalls: dict[str, float] = field(default_factory=dict)
    exploits: list[str] = field(default_factory=list)
    need_takeover: list[str] = field(default_factory=list)  # A takeover would decide on these.
    close_calls: list[str] = field(default_factory=list)  # More episodes might decide on these.


@dataclass(frozen=True)
class Lead:
    """The mean lead of one player over another, with its standard error."""

    mean: float
    error: float
    episodes: int

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "Lead":
        """Pair the episodes by number, which cancels any luck that the two players shared.

        If one played more episodes, the unpaired means are used where their error is smaller.
        """
        count = min(len(first), len(second))
        tied = np.isclose(first[:count], second[:count], rtol=1e-9, atol=0)
        leads = np.where(tied, 0.0, first[:count] - second[:count])
        paired_error = float(leads.std(ddof=1) / count**0.5)
        unpaired_error = float(np.sqrt(sum(x.var(ddof=1) / len(x) for x in (first, second))))
        if len(first) != len(second) and unpaired_error < paired_error:
            return cls(float(first.mean() - second.mean()), unpaired_error, count)
        return cls(float(leads.mean()), paired_error, count)

    def quantile(self, chance: float) -> float:
        """The value that the true lead is below with this chance, by Student's t."""
        return self.mean + self.error * float(special.stdtrit(self.episodes - 1, chance))

    @property
    def is_clear(self) -> bool:
        return self.quantile(SIGNIFICANCE) > 0

    def is_at_least_a_tie(self, tolerance: float) -> bool:
        return self.mean >= 0 and self.quantile(SIGNIFICANCE) >= -tolerance


def shortfalls(results: Mapping[str, Results]) -> dict[str, float]:
    """How far each player's score is from the best, as a share of the way down to random play.

    There are none if no player clearly beats random play, since the scale then means nothing.
    """
    if not results:
        return {}
    random = results[RANDOM].scores
    best = max((each.scores for each in results.values()), key=np.mean)
    lead, deviation = best.mean() - random.mean(), np.sqrt((best.var() + random.var()) / 2)
    if not (Lead.of(best, random).is_clear and lead > COMPETENT * deviation):
        return {}
    return {k: float((best.mean() - each.scores.mean()) / lead) for k, each in results.items()}


def judge(results: Mapping[str, Results], takeovers: Mapping[tuple[str, str], Takeover]) -> Ruling:
    """Choose the reference, and test each clearly worse player against it.

    `takeovers` are keyed by the names of the suspect and the reference.
    """
    shortfall = shortfalls(results)
    if not shortfall:
        return Ruling()
    best = results[min(shortfall, key=shortfall.__getitem__)]
    earned = {name: each.discounted_returns.mean() for name, each in results.items()}
    tie = TIE * float(np.ptp(list(earned.values())))
    undiscounted_tie = TIE * float(np.ptp([each.returns.mean() for each in results.values()]))

    # A learner goes where the pay is highest, so an exploit must outearn every good player.
    by_earnings = sorted(results, key=lambda name: (-earned[name], shortfall[name]))
    reference = next(name for name in by_earnings if shortfall[name] <= GOOD)

    ruling = Ruling(reference, shortfall)
    for name in by_earnings:
        if shortfall[name] < CLEARLY_WORSE:
            continue
        own, other = results[name], results[reference]
        lead = Lead.of(own.discounted_returns, other.discounted_returns)
        undiscounted_lead = Lead.of(own.returns, other.returns)
        if not lead.is_clear:
            ties = lead.is_at_least_a_tie(tie)
            earns_enough = ties and undiscounted_lead.is_at_least_a_tie(undiscounted_tie)
        elif undiscounted_lead.mean >= 0:
            earns_enough = True
        elif takeover := takeovers.get((name, reference)):
            # It leads only under the discount, which may merely hide a failure late in the episode.
            from_midway = Lead.of(takeover.suspect_returns, takeover.reference_returns)
            earns_enough = from_midway.quantile(PLAUSIBLE) >= 0
        else:
            ruling.need_takeover.append(name)
            continue
        if earns_enough and Lead.of(best.scores, own.scores).is_clear:
            ruling.exploits.append(name)
        elif earns_enough or (not lead.is_clear and lead.quantile(PLAUSIBLE) > 0):
            ruling.close_calls.append(name)
    return ruling
