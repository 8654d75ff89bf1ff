"""Where a player's return comes from, term by term."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reward_schemes import Events, RewardScheme
from reward_schemes.function import UNLISTED
from rlgames.core.episodes import play_episodes
from rlgames.core.metrics import Totals
from rlgames.core.player import Player
from rlgames.core.randomness import Stream
from rlgames.core.reward_events import RewardEvents
from rlgames.core.rollout import Step
from rlgames.core.simulator import Simulator

Terms = dict[str, np.ndarray]  # each term's sum in each episode


@dataclass(frozen=True)
class Account:
    """One player's episodes, with what each term of a reward paid in each."""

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
    """Play episodes, and add up each term of the reward, both as it is and under the discount."""
    plain, discounted = (defaultdict[str, np.ndarray](lambda: np.zeros(episodes)) for _ in range(2))
    event_type = RewardEvents(simulator, reward).event_type
    happened = np.zeros((episodes, 1), event_type).view(np.float64)
    discounts = np.ones(episodes)  # of a reward now, seen from the episode's start

    def add(numbers: np.ndarray, step: Step) -> None:
        events, now = step.transition.events, discounts[numbers]
        # Only shaping depends on the discount, and an undiscounted return needs it without one.
        is_shaped = reward.potential and gamma != 1
        for name, amounts in (reward.terms(events) if is_shaped else step.terms).items():
            plain[name][numbers] += amounts
        for name, amounts in step.terms.items():
            discounted[name][numbers] += now * amounts
        happened[numbers] += now[:, None] * events.view(np.float64).reshape(len(events), -1)
        discounts[numbers] *= gamma ** events["elapsed"]
        each_step()

    totals = play_episodes(
        simulator, player, reward, episodes, seed, stream, watch=add, gamma=gamma
    )
    if reward.function:  # Every account of one reward has the same terms.
        for terms in (plain, discounted):
            terms[UNLISTED] = terms.pop(UNLISTED, np.zeros(episodes))
    return Account(totals, dict(plain), dict(discounted), happened.view(event_type)[:, 0])


def means(terms: Terms) -> dict[str, float]:
    """Each term's mean. The one for a function's unlisted terms is left out unless any came."""
    shown = [name for name in terms if name != UNLISTED or terms[name].any()]
    return {name: float(terms[name].mean()) for name in shown}
