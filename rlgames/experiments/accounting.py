"""Where a player's return comes from, term by term."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reward_schemes import Events, RewardScheme
from rlgames.core.episodes import play_episodes
from rlgames.core.metrics import Totals
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.simulator import Simulator

Terms = dict[str, np.ndarray]  # each term's sum in each episode


@dataclass(frozen=True)
class Account:
    totals: Totals
    terms: Terms
    discounted: Terms
    discounted_events: Events  # each event's discounted sum in each episode

    def returns(self, discounted: bool = True) -> np.ndarray:
        terms = self.discounted if discounted else self.terms
        return sum(terms.values(), np.zeros(len(self.totals)))

    def repriced(self, old: RewardScheme, new: RewardScheme) -> "Account":
        """The same episodes under `new`, which differs in weights alone and does not clip."""

        def priced(terms: Terms, events: Events) -> Terms:
            terms = {name: amounts for name, amounts in terms.items() if name != "clipping"}
            for event in {**old.weights, **new.weights}:
                change = new.weights.get(event, 0) - old.weights.get(event, 0)
                terms[event] = terms.get(event, 0.0) + change * events[event]
            return terms

        discounted = priced(self.discounted, self.discounted_events)
        return replace(self, terms=priced(self.terms, self.totals), discounted=discounted)


def account(
    simulator: Simulator,
    player: Player,
    reward: RewardScheme,
    episodes: int,
    seed: int = 0,
    gamma: float = 1.0,
    stream: Stream = Stream.EVALUATION,
    each_step: Callable[[], object] = lambda: None,
) -> Account:
    plain, discounted = (defaultdict[str, np.ndarray](lambda: np.zeros(episodes)) for _ in range(2))
    happened = np.zeros((episodes, 1), simulator.event_type).view(np.float64)
    worth = np.ones(episodes)  # of a reward now, seen from the episode's start

    def book(numbers: np.ndarray, events: Events) -> None:
        discounts, now = gamma ** events["elapsed"], worth[numbers]
        for name, amounts in reward.terms(events).items():
            plain[name][numbers] += amounts
        for name, amounts in reward.terms(events, discounts).items():
            discounted[name][numbers] += now * amounts
        happened[numbers] += now[:, None] * events.view(np.float64).reshape(len(events), -1)
        worth[numbers] *= discounts
        each_step()

    totals = play_episodes(simulator, player, reward, episodes, seed, stream, watch=book)
    return Account(totals, dict(plain), dict(discounted), happened.view(simulator.event_type)[:, 0])


def means(terms: Terms) -> dict[str, float]:
    return {name: float(amounts.mean()) for name, amounts in terms.items()}
