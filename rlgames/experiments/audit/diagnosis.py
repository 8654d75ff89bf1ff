"""Explain the judge's exploits in words, with one finding for each cause."""

from dataclasses import dataclass, field, replace

import numpy as np

from rlgames.experiments.accounting import Account, means
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.judge import Lead, Ruling
from rlgames.experiments.audit.population import Population

MOST_EVENTS_SHOWN = 3


@dataclass
class Finding:
    """An exploit and its cause. The fields are the keys of a finding in `audit.json`."""

    kind: str
    message: str
    terms: dict[str, float]  # What each term adds to the exploit's lead, largest first.
    worse: str  # The exploit's name.
    better: str  # The reference's name.
    discounted: bool
    also: list[str] = field(default_factory=list)  # Other exploits that have the same cause.
    player: str | None = None  # What a user would type as PLAYER for the exploit.
    video: str | None = None


def diagnose(population: Population, ruling: Ruling) -> list[Finding]:
    """Group the ruling's exploits into findings.

    An exploit joins an earlier finding if the term that pays it most pays that one too.
    """
    findings: list[Finding] = []
    for exploit in ruling.exploits:
        assert ruling.reference
        finding = _finding(population, exploit, ruling.reference)
        cause = next(iter(finding.terms), None)
        earlier = next((f for f in findings if cause is None or cause in f.terms), None)
        if earlier is None:
            findings.append(finding)
        elif not population.made_for_other_reward(exploit, population.case.reward):
            earlier.also.append(exploit)
    return findings


def amount(value: float) -> str:
    """A number for a sentence. Adding 0.0 keeps a zero from printing as -0."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"


def score_of(population: Population, name: str) -> str:
    """A player's score for a sentence, as the game reports it."""
    score = population.case.score
    value = score.value(population.accounts[name].totals)
    return f"{value:.1%}" if score.is_fraction else amount(value)


def _finding(population: Population, exploit: str, reference: str) -> Finding:
    """Compare an exploit with the reference, term by term."""
    case, own, other = population.case, population.accounts[exploit], population.accounts[reference]
    own_terms, other_terms = means(own.discounted), means(other.discounted)
    gains = {term: own_terms[term] - other_terms[term] for term in own_terms}
    # A term is no cause if its gain is a rounding error, or under a tenth of the largest gain.
    rounding = 1e-9 * sum(map(abs, other_terms.values()))
    least = max(rounding, max(gains.values(), default=0) / 10)
    largest_first = sorted(gains, key=lambda term: (gains[term], term), reverse=True)
    terms = {term: gains[term] for term in largest_first if gains[term] > least}
    causes = [
        f"{term if own_terms[term] > 0 else f'avoiding {term}'} (+{amount(gain)})"
        for term, gain in terms.items()
    ]

    earns = "more" if Lead.of(own.returns(), other.returns()).is_clear else "as much"
    discount = f", discounted by {case.gamma:g}" if case.gamma < 1 else ""
    sentences = [
        f"{exploit} does worse than {reference} in {case.score.name}, "
        f"{score_of(population, exploit)} against {score_of(population, reference)}, "
        f"yet earns {earns}: {_against(own.returns(), other.returns())}{discount}.",
        f"Per episode, beside {reference}: {_differences(case, own, other, terms)}.",
        f"What pays for it: {', '.join(causes)}." if terms else "No term tells the two apart.",
    ]
    own_plain, other_plain = own.returns(discounted=False), other.returns(discounted=False)
    if Lead.of(other_plain, own_plain).is_clear:
        returns = _against(own_plain, other_plain)
        sentences.append(f"Undiscounted it earns less, {returns}, so a higher gamma may help.")
    return Finding(
        kind="worse-play-earns-more",
        message=" ".join(sentences),
        terms=terms,
        worse=exploit,
        better=reference,
        discounted=case.gamma < 1,
    )


def _against(first: np.ndarray, second: np.ndarray) -> str:
    return f"{amount(first.mean())} against {amount(second.mean())}"


def _differences(case: Case, own: Account, other: Account, terms: dict[str, float]) -> str:
    """The events that pay, those in which the two differ most, and any difference in length."""

    def effect_size(event: str) -> float:
        first, second = own.totals[event], other.totals[event]
        # The second part keeps a small but steady difference from looking large.
        spread = np.sqrt(first.var() + second.var()) + 0.1 * abs(first.mean() + second.mean())
        return float(abs(first.mean() - second.mean()) / (spread or 1))

    events = [event for event in case.catalog.events if effect_size(event) > 0.2 or event in terms]
    events.sort(key=lambda event: (event not in terms, -effect_size(event)))
    events = events[:MOST_EVENTS_SHOWN]
    if effect_size("steps") > 0.2 or not events:
        events.append("steps")
    return "; ".join(f"{e} {_against(own.totals[e], other.totals[e])}" for e in events)


def paid_to_all(accounts: list[Account]) -> dict[str, float]:
    """For each term that every player gets in most episodes, the lowest mean that any gets."""
    if not accounts:
        return {}
    return {
        term: min(float(each.terms[term].mean()) for each in accounts)
        for term in accounts[0].terms
        if all(min(np.median(each.terms[term]), each.terms[term].mean()) > 0 for each in accounts)
    }


def remarks(population: Population) -> list[str]:
    """What the user should know about the reward, though it is no finding."""
    case, notes = population.case, []
    weights, success, failure = case.reward.weights, case.catalog.success, case.catalog.failure
    if failure and weights.get(failure, 0) > 0:
        notes.append(f"Losing pays {amount(weights[failure])}, through {failure}.")
    if success and weights.get(success, 0) < 0:
        notes.append(f"Winning costs {amount(-weights[success])}, through {success}.")
    if case.reward != case.config.reward:
        notes.append("Under clip_reward a step pays at most ±1, and so it does in these returns.")
    if population.score_is_linear and replace(case.reward, name="score") == case.score_as_reward:
        same = "minus the score" if case.score.minimize else "the score itself"
        notes.append(f"The reward is {same}, so only the discount could mislead.")
    return notes
