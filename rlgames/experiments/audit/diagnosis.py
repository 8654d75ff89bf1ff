"""The findings in words: one for each cause."""

from dataclasses import dataclass, field, replace

import numpy as np

from rlgames.experiments.accounting import Account, means
from rlgames.experiments.audit.case import Case
from rlgames.experiments.audit.contest import Contest, Contestant
from rlgames.experiments.audit.judge import Gap, Ruling

MOST_CONTRASTS = 3


@dataclass
class Finding:
    kind: str
    message: str
    terms: dict[str, float]  # those that pay for the exploit, and what each adds to its lead
    worse: str
    better: str
    discounted: bool
    also: list[str] = field(default_factory=list)  # other players who profit from the same cause
    player: str | None = None
    video: str | None = None


def diagnose(contest: Contest, ruling: Ruling) -> list[Finding]:
    """Exploits have one cause if the term that pays one of them most pays the other too."""
    findings: list[Finding] = []
    for exploit in ruling.exploits:
        assert ruling.reference
        finding = _finding(contest, exploit, ruling.reference)
        cause = next(iter(finding.terms), None)
        if same := next((f for f in findings if cause is None or cause in f.terms), None):
            same.also += [exploit.name] * contest.concerns_the_reward(exploit)
        else:
            findings.append(finding)
    return findings


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"


def score_of(case: Case, played: Account) -> str:
    value = case.score.value(played.totals)
    return f"{value:.1%}" if case.score.is_fraction else amount(value)


def _finding(contest: Contest, exploit: Contestant, reference: Contestant) -> Finding:
    case, own, other = contest.case, contest.accounts[exploit], contest.accounts[reference]
    more, less = means(own.discounted), means(other.discounted)
    gains = sorted(((more[term] - less[term], term) for term in more), reverse=True)
    least = max(1e-9 * sum(map(abs, less.values())), max(gains, default=(0, ""))[0] / 10)
    terms = {term: gain for gain, term in gains if gain > least}
    paid, plain = (
        " against ".join(amount(each.returns(discounted).mean()) for each in (own, other))
        for discounted in (True, False)
    )
    lead = "more" if Gap.between(own.returns(), other.returns()).is_clear else "as much"
    causes = [f"{'avoiding ' * (more[t] <= 0)}{t} (+{amount(gain)})" for t, gain in terms.items()]
    sentences = [
        f"{exploit.name} does worse than {reference.name} in {case.score.name}, "
        f"{score_of(case, own)} against {score_of(case, other)}, yet earns {lead}: {paid}"
        f"{f', discounted by {case.gamma:g}' if case.gamma < 1 else ''}.",
        f"Per episode, beside {reference.name}: {_contrasts(case, own, other, terms)}.",
        f"What pays for it: {', '.join(causes)}." if terms else "No term tells the two apart.",
    ]
    if Gap.between(other.returns(False), own.returns(False)).is_clear:
        sentences.append(f"Undiscounted it earns less, {plain}, so a higher gamma may help.")
    message = " ".join(sentences)
    names = exploit.name, reference.name
    return Finding("worse-play-earns-more", message, terms, *names, discounted=case.gamma < 1)


def _contrasts(case: Case, own: Account, other: Account, terms: dict[str, float]) -> str:
    """The events that pay, those in which the two differ most, and any difference in length."""

    def contrast(event: str) -> float:
        first, second = own.totals[event], other.totals[event]
        spread = np.sqrt(first.var() + second.var()) + 0.1 * abs(first.mean() + second.mean())
        return float(abs(first.mean() - second.mean()) / (spread or 1))

    events = [event for event in case.catalog.events if contrast(event) > 0.2 or event in terms]
    events.sort(key=lambda event: (event not in terms, -contrast(event)))
    events = events[:MOST_CONTRASTS] + ["steps"] * (contrast("steps") > 0.2 or not events)
    return "; ".join(
        f"{event} {amount(own.totals[event].mean())} against {amount(other.totals[event].mean())}"
        for event in events
    )


def paid_to_all(accounts: list[Account]) -> dict[str, float]:
    """The lowest mean of each term that every player gets in most episodes, so not by luck."""
    return {
        term: min(float(each.terms[term].mean()) for each in accounts)
        for term in (accounts[0].terms if accounts else ())
        if all(min(np.median(each.terms[term]), each.terms[term].mean()) > 0 for each in accounts)
    }


def remarks(case: Case) -> list[str]:
    """Worth a word, though no finding unless some player profits."""
    reward, catalog = case.config.reward, case.catalog
    endings = (catalog.failure, 1, "Losing pays"), (catalog.success, -1, "Winning costs")
    notes = [
        f"{words} {amount(abs(reward.weights[event]))}, through {event}."
        for event, sign, words in endings
        if event and sign * reward.weights.get(event, 0) > 0
    ]
    if replace(reward, name="score") == case.score_as_reward:
        notes.append("The reward is the score itself, so only the discount could mislead.")
    return notes
