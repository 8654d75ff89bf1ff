"""Does a reward pay for bad play? A panel plays under it, and the numbers answer.

No player is assumed to be better than another: the game's own metrics decide that.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from reward_schemes import Catalog
from rlgames.core.errors import require_within
from rlgames.core.game import Game
from rlgames.core.metrics import RETURN, Metric
from rlgames.core.schedule import Clock
from rlgames.experiments.accounting import Account, Terms, account, means
from rlgames.experiments.compare import study_base
from rlgames.experiments.evaluate import Standing
from rlgames.experiments.statistics import differ, estimate, student
from rlgames.runs.config import Config, dump
from rlgames.runs.lineup import built_in_players, line_up
from rlgames.runs.policy_file import PRETRAINED
from rlgames.runs.settings import MOST_EPISODES
from rlgames.runs.trainer import Trainer

DISCOUNTED = Metric("discounted_return", RETURN.measure)
MOST_DEFAULT_EPISODES = 1000
LEVEL = 0.001  # strict, because every pair of players is tested
NEGLIGIBLE = 0.02  # a gap below this share of the panel's range of returns steers no learner


@dataclass(frozen=True)
class Finding:
    kind: str  # worse-play-earns-more, losing-pays or winning-costs
    message: str
    terms: dict[str, float]  # those responsible, and how much each adds to the fault
    worse: str | None = None
    better: str | None = None
    discounted: bool = False


@dataclass(frozen=True)
class Audit:
    config: Config
    episodes: int
    gamma: float
    metrics: tuple[Metric, ...]
    players: list[Standing]  # worst first
    findings: list[Finding]
    unconditional: dict[str, float]  # what each term pays to even the player who gets least of it
    unconditional_share: float  # of all that the best player is paid

    def as_json(self) -> dict[str, Any]:
        return {
            "game": self.config.game.name,
            "reward": self.config.reward.name,
            "episodes": self.episodes,
            "gamma": self.gamma,
            "settings": self.config.options.model_dump(mode="json", exclude_none=True),
            "players": [player.as_json() for player in self.players],
            "findings": [asdict(finding) for finding in self.findings],
            "unconditional": {"share": self.unconditional_share, "terms": self.unconditional},
        }


def audit_reward(
    game: Game, layers: Sequence[Mapping[str, Any]] = (), episodes: int | None = None
) -> Audit:
    """Under the settings and discount of the `compare` preset, unless `layers` change them."""
    config = study_base(game, layers)
    for event, allowing in game.catalog(config.options).ruled_out.items():
        if config.reward.weights.get(event):
            config = study_base(game, [allowing, *layers])
    if episodes is None:
        episodes = min(MOST_DEFAULT_EPISODES, game.evaluation_episodes(config.options))
    require_within("episodes", episodes, 10, MOST_EPISODES)
    score, *others = game.metrics(config.options)
    skills = [score, *(metric for metric in others if metric.breaks_ties)]
    names = [name for name in built_in_players(game, probes=True) if name != PRETRAINED]
    with closing(game.simulator(config.options)) as simulator:
        gamma = Trainer(config, simulator).learner.discount(Clock(10**15, 10**15, math.inf))
        panel = {
            each.name: account(
                simulator, each.player, config.reward, episodes, config.run.seed, gamma
            )
            for each in line_up(game, names, dump(config.options)).entrants
        }
    panel = dict(sorted(panel.items(), key=lambda item: [m.value(item[1].totals) for m in skills]))
    players = [_standing(name, each, skills) for name, each in panel.items()]
    findings = [
        *_inversions(panel, skills),
        *_endings(list(panel.values()), game.catalog(config.options)),
    ]

    floors = _paid_to_all(list(panel.values()))
    best_gains = sum(amount for amount in players[-1].terms.values() if amount > 0)
    share = sum(floors.values()) / best_gains if best_gains else 0.0
    return Audit(
        config, episodes, gamma, (*skills, RETURN, DISCOUNTED), players, findings, floors, share
    )


def _paid_to_all(accounts: list[Account]) -> dict[str, float]:
    """The lowest mean of each term that every player gets in most episodes, so not by luck."""
    return {
        term: min(float(each.terms[term].mean()) for each in accounts)
        for term in accounts[0].terms
        if all(min(np.median(each.terms[term]), each.terms[term].mean()) > 0 for each in accounts)
    }


def _standing(name: str, played: Account, skills: Sequence[Metric]) -> Standing:
    metrics = {metric.name: estimate(metric, played.totals) for metric in (*skills, RETURN)}
    metrics[DISCOUNTED.name] = student(_returns(played, discounted=True))
    return Standing(name, metrics, means(played.terms))


def _terms(played: Account, discounted: bool) -> Terms:
    return played.discounted if discounted else played.terms


def _returns(played: Account, discounted: bool) -> np.ndarray:
    return sum(_terms(played, discounted).values(), np.zeros(len(played.totals)))


def _outplayed_in(worse: Account, better: Account, skills: Sequence[Metric]) -> Metric | None:
    """The first metric that tells the two apart, if it favours `better`."""
    for metric in skills:
        low, high = metric.measure(worse.totals), metric.measure(better.totals)
        if differ(low, high, LEVEL):
            return metric if low.mean() < high.mean() else None
    return None


def _inversions(panel: dict[str, Account], skills: Sequence[Metric]) -> Iterator[Finding]:
    for discounted in (False, True):
        returns = {name: _returns(played, discounted) for name, played in panel.items()}
        smallest = NEGLIGIBLE * np.ptp([each.mean() for each in returns.values()])
        for worse, better in itertools.permutations(panel, 2):
            metric = _outplayed_in(panel[worse], panel[better], skills)
            high, low = returns[worse].mean(), returns[better].mean()
            material = high - low > smallest and not np.isclose(high, low)
            if not (metric and material and differ(returns[worse], returns[better], LEVEL)):
                continue
            more, less = (means(_terms(panel[name], discounted)) for name in (worse, better))
            terms = _main_terms({term: more[term] - less[term] for term in more})
            message = (
                f"{worse} does worse than {better} in {metric.name}, yet earns more"
                f"{' when discounted' if discounted else ''}: {high:,.2f} against {low:,.2f}. "
                f"Responsible: {_listed(terms)}."
            )
            yield Finding("worse-play-earns-more", message, terms, worse, better, discounted)


def _endings(accounts: list[Account], catalog: Catalog) -> Iterator[Finding]:
    """Terms that are paid only as a game is lost should cost, and those of a win should not."""
    totals = np.concatenate([each.totals for each in accounts])
    for kind, event, sign, words in (
        ("losing-pays", catalog.failure, 1, "Losing pays"),
        ("winning-costs", catalog.success, -1, "Winning costs"),
    ):
        games = totals[event] > 0 if event else np.zeros(len(totals), bool)
        amounts = {}
        for term in accounts[0].terms if games.any() else ():
            whole = np.concatenate([each.terms[term] for each in accounts])
            final = np.concatenate([each.final[term] for each in accounts])
            if np.allclose(whole, final * games) and (final[games] != 0).mean() > 0.5:
                amounts[term] = sign * float(final[games].mean())
        if sum(amounts.values()) > 0:
            terms = _main_terms(amounts)
            message = f"{words} {sum(amounts.values()):,.2f}. Responsible: {_listed(terms)}."
            yield Finding(kind, message, terms)


def _main_terms(gains: dict[str, float]) -> dict[str, float]:
    ranked = sorted(gains.items(), key=lambda item: -item[1])
    return {term: gain for term, gain in ranked if gain >= ranked[0][1] / 10}


def _listed(terms: dict[str, float]) -> str:
    return ", ".join(f"{term} ({gain:,.2f})" for term, gain in terms.items())
