"""Strategies that look for good play, and above all for good play that the reward pays well."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from reward_schemes import RewardScheme
from rlgames.experiments.audit.diagnosis import gains_over
from rlgames.experiments.audit.evidence import ruling_so_far
from rlgames.experiments.audit.judge import CLEARLY_WORSE, GOOD, RANDOM
from rlgames.experiments.audit.population import Population
from rlgames.experiments.audit.strategies import Proposal, exact, training

# The bonus is this many times the least that would bring the reference level with the exploit.
# A far larger one would drown the reward that the player is meant to learn.
BONUS = 2.0


def train_on_score(population: Population, length: int = 1) -> Proposal:
    case = population.case
    # The score is not discounted, so this player must not share a short-sighted user's discount.
    gamma = max(case.gamma, case.training_gamma, 0.99)
    goal = training.Goal(case.score_as_reward, "the score", gamma, validation_gamma=1.0)
    return training.train(population, goal, "trained-for-score", length)


def train_on_stock_reward(population: Population, length: int = 1) -> Proposal | None:
    """The game's own reward was made to be learned, which a sparse score was not."""
    case, stock = population.case, population.case.catalog.schemes[0]
    if case.pays_alike(stock, case.score_as_reward) or _score_is_reached(population):
        return None
    if case.pays_alike(stock, case.reward):  # The search trains on that in any case.
        return training.train_for_longer(population, case.reward)
    goal = training.Goal(stock, f"the reward {stock.name}", case.training_gamma)
    return training.train(population, goal, "trained-for-stock", length)


def _score_is_reached(population: Population) -> bool:
    """Whether the score is a success or a failure, and some player nearly always succeeds."""
    scores = [population.case.signed_scores(each.totals) for each in population.accounts.values()]
    values = np.unique(np.concatenate(scores))
    return len(values) == 2 and max(np.mean(each == values[1]) for each in scores) >= 0.95


def train_with_bonus(population: Population) -> Proposal:
    """Train the best-paid good agent on, under the reward plus a bonus for the score."""
    case, ruling = population.case, ruling_so_far(population, population.case.reward)
    goal = training.Goal(_with_bonus(population), "the reward plus the score", case.gamma)
    good = [name for name, shortfall in ruling.shortfalls.items() if shortfall <= GOOD]
    good.sort(key=lambda name: -population.accounts[name].returns().mean())
    for start in (*(population.players[name] for name in good), *population.unmeasured):
        if proposal := training.retrain(population, start, goal, "trained-with-bonus"):
            return proposal
    return training.train(population, goal, "trained-with-bonus")


def train_without_suspect(population: Population) -> Proposal | None:
    """Train on the reward, less the term that pays bad play most."""
    case, ruling = population.case, ruling_so_far(population, population.case.reward)
    accounts = population.accounts
    gains = gains_over(
        accounts[_best_paid_bad_player(population)], accounts[ruling.reference or RANDOM]
    )
    suspect = next((term for term in gains if term in case.reward.weights), None)
    if suspect is None:
        return None
    rest = case.reward.extend("without-suspect", weights={suspect: 0})
    known = [each.made_for for each in population.players.values() if each.made_for]
    if any(case.pays_alike(rest, each) for each in (RewardScheme("nothing"), *known)):
        return None
    goal = training.Goal(rest, f"the reward without {suspect}", case.gamma)
    return training.train(population, goal, "trained-without-suspect")


def solve_with_bonus(population: Population, model: exact.Model) -> Proposal:
    reward = _with_bonus(population)
    actions = model.best_actions(reward, population.case.gamma)
    words = "the reward plus the score"
    return exact.propose(population, model, reward, words, actions, "solved-with-bonus")


# While nobody plays better than random, each of these is tried in turn.
FURTHER_TRIES: Sequence[Callable[[Population], Proposal | None]] = (
    train_without_suspect,
    lambda population: train_on_stock_reward(population, training.LONGER),
    train_with_bonus,
    lambda population: train_on_score(population, training.LONGER),
)


def gap_to_best_paid(population: Population) -> float:
    """How much more the best-paid bad player earns than the reference does."""
    reference = ruling_so_far(population, population.case.reward).reference
    assert reference
    bad, good = (population.accounts[k] for k in (_best_paid_bad_player(population), reference))
    return float(bad.returns().mean() - good.returns().mean())


def _best_paid_bad_player(population: Population) -> str:
    shortfalls = ruling_so_far(population, population.case.reward).shortfalls
    bad = [name for name in population.players if shortfalls.get(name, 1) >= CLEARLY_WORSE]
    return max(bad, key=lambda name: population.accounts[name].returns().mean())


def _with_bonus(population: Population) -> RewardScheme:
    """The reward, plus enough pay for the score to put good play ahead."""
    case, accounts = population.case, population.accounts
    score, reference = case.score_as_reward, ruling_so_far(population, case.reward).reference
    gap = spread = np.ptp([played.returns().mean() for played in accounts.values()]) or 1.0
    lead = max(1.0, *(np.ptp(case.signed_scores(played.totals)) for played in accounts.values()))
    if reference:
        names = reference, _best_paid_bad_player(population)
        good, bad = (accounts[name].continued(case.gamma) for name in names)
        gap = max(bad.returns().mean() - good.returns().mean(), spread / 20)
        lead = case.signed_scores(good.totals).mean() - case.signed_scores(bad.totals).mean()
        # The learner sees the bonus under its discount, though that may hide the lead altogether.
        seen = score(good.discounted_events).mean() - score(bad.discounted_events).mean()
        lead = max(seen, lead / 20)
    factor = float(BONUS * gap / lead)
    weights = {e: case.reward.weights.get(e, 0) + factor * w for e, w in score.weights.items()}
    code = {
        f"score {k}": lambda events, term=term: factor * term(events)
        for k, term in score.code.items()
    }
    return replace(case.reward.extend("with-bonus", weights=weights, code=code), clip=None)
