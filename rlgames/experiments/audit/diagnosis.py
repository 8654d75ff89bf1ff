"""Explain each exploit or trap in plain words, with one finding for each cause."""

from dataclasses import dataclass, field, replace

import numpy as np

from reward_schemes.scheme import ONCE
from rlgames.core.sentences import listed
from rlgames.experiments.accounting import Account, means
from rlgames.experiments.audit.behaviour import Behaviour, behaviour
from rlgames.experiments.audit.judge import RANDOM, Lead, Ruling
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.traps import Trap, largest_gains

MOST_EVENTS_SHOWN = 3
BEHAVIOURS: dict[Behaviour, str] = {
    "loops": "loops: it collects {event} again and again, and does not get on with the task",
    "stalls": "stalls: it keeps the episode going, and does not get on with the task",
    "quits": "quits: it ends the episode early",
    "idles": "idles: it takes the same action in nearly every step",
    "overdoes": "overdoes {event}, at the expense of the task",
    "avoids": "avoids {event}, at the expense of the task",
}


@dataclass
class Finding:
    """An exploit or a trap, and its cause. The fields are the keys of a finding in `audit.json`."""

    kind: str
    message: str
    behaviour: Behaviour
    events: list[str]  # Those that the message names.
    terms: dict[str, float]  # What each term adds to the bad player's lead, largest first.
    worse: str  # The bad player's name.
    better: str  # The reference's name.
    discounted: bool
    also: list[str] = field(default_factory=list)  # Other exploits that have the same cause.
    player: str | None = None  # What a user would type as PLAYER for the bad player.
    video: str | None = None


def diagnose(population: Population, ruling: Ruling, trap: Trap | None) -> list[Finding]:
    """A finding for the trap, or else the ruling's exploits, grouped by their causes.

    An exploit joins an earlier finding if the term that pays it most pays that one too.
    """
    if ruling.reference is None:
        return []
    if trap:
        return [_trap_finding(population, trap, ruling.reference)]
    findings: list[Finding] = []
    for exploit in ruling.exploits:
        finding = _exploit_finding(population, exploit, ruling.reference)
        cause = next(iter(finding.terms), None)
        earlier = next((f for f in findings if cause is None or cause in f.terms), None)
        if earlier is None:
            findings.append(finding)
        elif not population.tested_a_repair(exploit):
            earlier.also.append(exploit)
    return findings


def amount(value: float) -> str:
    """A number for a sentence. Adding 0.0 keeps a zero from printing as -0."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}') + 0.0:g}"


def score_of(population: Population, name: str) -> str:
    """A player's score for a sentence, as the game reports it."""
    score = population.case.score
    value = score.value(population.accounts[name].totals)
    return f"{value:.1%}" if score.is_fraction else amount(value)


def scores(population: Population, name: str) -> str:
    """The words "scores 12 in `pipes`". A metric that is just called the score names its event."""
    case = population.case
    events = [*case.score_weights] if case.score.name == "score" else [case.score.name]
    what = f" in `{events[0]}`" if len(events) == 1 else ""
    return f"scores {score_of(population, name)}{what}"


def gains_over(own: Account, other: Account) -> dict[str, float]:
    """The terms from which one player earns more than another, largest gain first."""
    own_terms, other_terms = means(own.discounted), means(other.discounted)
    gains = {term: own_terms[term] - other_terms.get(term, 0) for term in own_terms}
    return largest_gains(gains, rounding=1e-9 * sum(map(abs, other_terms.values())))


def _exploit_finding(population: Population, exploit: str, reference: str) -> Finding:
    own, good = population.accounts[exploit], population.accounts[reference]
    terms, paid = gains_over(own, good), means(own.discounted)
    # Where it only ties, the cause is the term that pays it as it pays good play.
    causes = list(terms) or list(largest_gains(paid))[:1]
    finding = _described(population, exploit, reference, causes, "The exploit")
    sources = listed([f"`{term}`" if paid[term] > 0 else f"avoiding `{term}`" for term in causes])
    earns = "more" if Lead.of(own.returns(), good.returns()).is_clear else "as much"
    because = f", through {sources}" if causes else ", since no term tells them apart"
    returns = _against(own.returns(), good.returns())
    finding.message += f" Yet it earns {earns}{because}: {returns}{_discount(population)}."
    own_plain, good_plain = own.returns(discounted=False), good.returns(discounted=False)
    if Lead.of(good_plain, own_plain).is_clear:
        returns = _against(own_plain, good_plain)
        finding.message += f" Undiscounted it earns less, {returns}, so a higher gamma may help."
    return replace(finding, kind="worse-play-earns-more", terms=terms)


def _trap_finding(population: Population, trap: Trap, reference: str) -> Finding:
    finding = _described(population, trap.learner, reference, list(trap.terms), "A trained agent")
    stuck, first, good = (
        amount(population.accounts[name].returns().mean())
        for name in (trap.learner, RANDOM, reference)
    )
    finding.message += (
        f" That earns {stuck}{_discount(population)}. A learner's first, random attempts earn only "
        f"{first}, because of {listed([f'`{term}`' for term in trap.terms])}. So it settles for "
        f"this, and never finds good play, which earns {good}."
    )
    return replace(finding, kind="learners-get-stuck", terms=trap.terms)


def _described(
    population: Population, worse: str, better: str, causes: list[str], subject: str
) -> Finding:
    """A finding whose message says what the worse player does, but not yet why."""
    case, own, good = population.case, population.accounts[worse], population.accounts[better]
    weighed = [term for term in causes if term in case.reward.weights]
    is_paid = bool(weighed) and own.discounted[weighed[0]].mean() > 0
    weighed = [term.removeprefix(ONCE) for term in weighed]
    sample, space = population.samples[worse], case.simulator.action_space
    does = behaviour(own, good, sample, space, next(iter(weighed), None), is_paid)
    events = _differing_events(population, own, good, weighed)
    differences = [f"`{e}` {_against(own.totals[e], good.totals[e])}" for e in events]
    if _effect_size(own, good, "steps") > 0.2 or not events:
        differences.append(f"{_against(own.totals['steps'], good.totals['steps'])} steps")
    lower = ", where lower is better" if case.score.minimize else ""
    what = BEHAVIOURS[does].format(event=f"`{causes[0]}`" if causes else "effort")
    message = (
        f"{subject} {what}. It {scores(population, worse)}, against "
        f"{score_of(population, better)} for good play{lower}. In an episode it has "
        f"{listed(differences)}."
    )
    return Finding("", message, does, events, {}, worse, better, discounted=case.gamma < 1)


def _discount(population: Population) -> str:
    gamma = population.case.gamma
    return f" (discounted by {gamma:g})" if gamma < 1 else ""


def _against(first: np.ndarray, second: np.ndarray) -> str:
    return f"{amount(first.mean())} against {amount(second.mean())}"


def _effect_size(own: Account, other: Account, event: str) -> float:
    first, second = own.totals[event], other.totals[event]
    # The second part keeps a small but steady difference from looking large.
    spread = np.sqrt(first.var() + second.var()) + 0.1 * abs(first.mean() + second.mean())
    return float(abs(first.mean() - second.mean()) / (spread or 1))


def _differing_events(
    population: Population, own: Account, good: Account, causes: list[str]
) -> list[str]:
    """The causes, and then the events in which the two differ most, whether or not they are paid.

    An event is left out if it only repeats the score, the length, or an event that is shown.
    """
    case = population.case

    def profile(event: str) -> np.ndarray:
        return abs(np.concatenate([own.totals[event], good.totals[event]]))

    by_size = sorted(case.events, key=lambda event: -_effect_size(own, good, event))
    told = [*map(profile, ["steps", "truncated", "return", *case.score_weights, *causes])]
    events = causes.copy()
    for event in by_size:
        is_new = not any(np.allclose(profile(event), each) for each in told)
        if is_new and _effect_size(own, good, event) > 0.2:
            events.append(event)
            told.append(profile(event))
    return events[:MOST_EVENTS_SHOWN]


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
    if population.score_is_linear and case.pays_alike(case.reward, case.score_as_reward):
        same = "minus the score" if case.score.minimize else "the score itself"
        notes.append(f"The reward is {same}, so only the discount could mislead.")
    return notes
