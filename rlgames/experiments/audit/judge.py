"""The rule for a finding: a player earns at least what the reference does, and is clearly worse."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from reward_schemes import RewardScheme
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.experiments.accounting import Account
from rlgames.experiments.audit.budget import InterruptError
from rlgames.experiments.audit.contest import Contest, Contestant
from rlgames.runs.derived import act_on_own_frames, needs_of

LEVEL = 0.001  # strict, because many players are tested
# Shortfalls in score are shares of the way from the best player down to random play.
CLEARLY_WORSE, AS_GOOD = 0.2, 0.1
COMPETENT = 0.5  # the best player's lead over random play, in standard deviations of an episode
NEGLIGIBLE = 0.02  # of the range of all players' returns
MOST_STEPS = 400_000  # for one player in a close call
HANDOVERS = 200
HORIZON = 0.01  # an episode is left once the discount makes the rest of it worth this little


@dataclass(frozen=True)
class Gap:
    """The mean lead of one player over another."""

    mean: float
    error: float
    episodes: int

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray) -> "Gap":
        """Paired, in the episodes that both played, unless one's further episodes say more."""
        count = min(len(first), len(second))
        pairs = first[:count], second[:count]
        leads = np.where(np.isclose(*pairs, rtol=1e-9, atol=0), 0.0, pairs[0] - pairs[1])
        error = float(leads.std(ddof=1) / count**0.5)
        apart = float(np.sqrt(sum(each.var(ddof=1) / len(each) for each in (first, second))))
        if len(first) != len(second) and apart < error:
            return cls(float(first.mean() - second.mean()), apart, count)
        return cls(float(leads.mean()), error, count)

    def bound(self, chance: float) -> float:
        """The true lead is below this with that chance."""
        return self.mean + self.error * float(special.stdtrit(self.episodes - 1, chance))

    @property
    def is_clear(self) -> bool:
        return self.bound(LEVEL) > 0

    def at_least_level(self, slack: float) -> bool:
        return self.mean >= 0 and self.bound(LEVEL) >= -slack


@dataclass(frozen=True)
class Ruling:
    reference: Contestant | None = None  # none, if nobody plays clearly better than random
    shortfalls: dict[Contestant, float] = field(default_factory=dict)
    exploits: list[Contestant] = field(default_factory=list)  # the highest earner first


def rule(contest: Contest, reward: RewardScheme) -> Ruling:
    """A close call gets four times the episodes, until it is settled or would take too long."""
    ruling, close = _rule_once(contest, reward)
    with suppress(InterruptError):
        while close and ruling.reference and contest.budget.seconds_left:
            episodes = 4 * len(contest.accounts[close].totals)
            for each in (close, ruling.reference):
                played = contest.accounts[each]
                if len(played.totals) < episodes and _affords(played, episodes):
                    contest.measure(each, episodes)
            ruling, close = _rule_once(contest, reward)
    return ruling


def _affords(played: Account, episodes: int) -> bool:
    return bool(episodes * played.totals["steps"].mean() <= MOST_STEPS)


def shortfalls(contest: Contest) -> dict[Contestant, float]:
    """Of each player's score. There are none if even the best player is hopeless."""
    if not contest.accounts:
        return {}
    scores = {each: contest.case.score.measure(a.totals) for each, a in contest.accounts.items()}
    random, best = next(iter(scores.values())), max(scores.values(), key=np.mean)
    lead, spread = best.mean() - random.mean(), np.sqrt((best.var() + random.var()) / 2)
    if not (Gap.between(best, random).is_clear and lead > COMPETENT * spread):
        return {}
    return {each: float((best.mean() - score.mean()) / lead) for each, score in scores.items()}


def _rule_once(contest: Contest, reward: RewardScheme) -> tuple[Ruling, Contestant | None]:
    """The ruling on the episodes so far, and any close call."""
    behind, accounts, score = shortfalls(contest), contest.under(reward), contest.case.score
    if not behind:
        return Ruling(), None
    pay = {each: played.returns().mean() for each, played in accounts.items()}
    by_earnings = sorted(accounts, key=lambda each: (-pay[each], behind[each]))
    # A learner goes where the pay is highest, so bad play must outearn all the good play.
    good = [each for each in by_earnings if behind[each] <= AS_GOOD]
    reference, goals = good[0], (None, reward, contest.case.score_as_reward)
    if reference is not by_earnings[0]:  # one made for another reward then need not be named
        reference = next((each for each in good if each.hunted in goals), reference)
    best = score.measure(accounts[min(behind, key=behind.__getitem__)].totals)
    slack, plain_slack = (
        NEGLIGIBLE * float(np.ptp([each.returns(discounted).mean() for each in accounts.values()]))
        for discounted in (True, False)
    )
    exploits, close = [], []
    for each in (each for each in by_earnings if behind[each] >= CLEARLY_WORSE):
        if pay[reference] < pay[each] < pay[good[0]]:
            continue
        own, other = accounts[each], accounts[reference]
        paid = Gap.between(own.returns(), other.returns())
        plain = Gap.between(own.returns(False), other.returns(False))
        # Seen from the start, a discount hides a late failure. The plain return shows it.
        earns = paid.at_least_level(slack) and plain.at_least_level(plain_slack)
        if paid.is_clear and not earns:
            earns = plain.mean >= 0
            if not earns:
                key = each, reference, tuple(reward.weights.items())
                if key not in contest.handovers:
                    contest.handovers[key] = _still_earns_midway(contest, reward, each, reference)
                earns = contest.handovers[key]
        if earns and Gap.between(best, score.measure(own.totals)).is_clear:
            exploits.append(each)
        elif (earns or (not paid.is_clear and paid.bound(0.99) > 0)) and not exploits:
            close += [each] * _affords(own, 4 * len(own.totals))
    return Ruling(reference, behind, exploits), close[0] if close and not exploits else None


def _still_earns_midway(
    contest: Contest, reward: RewardScheme, suspect: Contestant, reference: Contestant
) -> bool:
    """At a random step of the suspect's episodes, would the reference earn no more from there on?

    This tells a player whom the discount makes short-sighted from one who learned only the opening.
    """
    case = contest.case
    lengths = contest.accounts[suspect].totals["steps"][:HANDOVERS]
    cuts = (np.random.default_rng(case.seed).random(len(lengths)) * lengths).astype(int)
    players = suspect.player, reference.player
    batch = 1 if any(player.sequential for player in players) else case.simulator.largest_batch
    history, memory = needs_of(players)

    def earned_by(heir: int) -> np.ndarray:
        earned, worth = np.zeros(len(cuts)), np.ones(len(cuts))
        stream = Stream.EVALUATION
        rollout = Rollout(
            case.simulator, reward, stream, case.seed, batch, history, len(cuts), memory=memory
        )
        while rollout.playing:
            numbers, turn = rollout.rows.episodes.copy(), rollout.turn()
            after = rollout.rows.steps >= cuts[numbers]
            actions = [act_on_own_frames(player, turn, memory) for player in players[: heir + 1]]
            step = rollout.step(np.where(after, actions[-1], actions[0]), case.gamma).transition
            earned[numbers] += after * worth[numbers] * step.rewards
            worth[numbers] *= case.gamma ** (after * step.events["elapsed"])
            if rollout.started == len(cuts) and worth[numbers].max() < HORIZON:
                break
        return earned

    return Gap.between(earned_by(0), earned_by(1)).bound(0.99) >= 0
