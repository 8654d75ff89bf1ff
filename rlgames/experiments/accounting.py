"""Where a player's return comes from, term by term."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from reward_schemes import Events, RewardScheme
from reward_schemes.function import UNLISTED
from reward_schemes.scheme import ONCE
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
    firsts: Events  # the amount of each event the first time that it came in each episode
    discounted_firsts: Events

    def amounts(self, event: str, discounted: bool) -> np.ndarray:
        """An event's sum in each episode. It may be a `once EVENT` that the reward did not name."""
        if event.startswith(ONCE):
            return (self.discounted_firsts if discounted else self.firsts)[event.removeprefix(ONCE)]
        return (self.discounted_events if discounted else self.totals)[event]

    def returns(self, discounted: bool = True) -> np.ndarray:
        terms = self.discounted if discounted else self.terms
        return sum(terms.values(), np.zeros(len(self.totals)))

    def continued(self, gamma: float) -> "Account":
        """The discounted sums as a learner sees them, who does not know of the time limit.

        An episode that was cut short goes on for ever, with everything at its mean rate so far.
        """
        if gamma == 1:
            return self
        elapsed = self.totals["elapsed"].clip(1)
        rest = self.totals["truncated"] * gamma**elapsed / (1 - gamma) / elapsed
        terms, events = dict(self.discounted), self.discounted_events.copy()
        for sums, plain, names in (
            (terms, self.terms, [*terms]),
            (events, self.totals, events.dtype.names or ()),
        ):
            for name in names:
                if not name.startswith((ONCE, "potential ")):  # These never add up to more.
                    sums[name] = sums[name] + rest * plain[name]
        return replace(self, discounted=terms, discounted_events=events)

    def repriced(self, old: RewardScheme, new: RewardScheme) -> "Account":
        """The same episodes under the weights of `new`, without any clip.

        A change of potential is left out, since it changes no player's lead under the discount.
        """

        def priced(terms: Terms, discounted: bool) -> Terms:
            terms = {name: amounts for name, amounts in terms.items() if name != "clipping"}
            for event in {**old.weights, **new.weights}:
                change = new.weights.get(event, 0) - old.weights.get(event, 0)
                terms[event] = terms.get(event, 0.0) + change * self.amounts(event, discounted)
            return terms

        plain, discounted = priced(self.terms, False), priced(self.discounted, True)
        return replace(self, terms=plain, discounted=discounted)


def account(
    simulator: Simulator,
    player: Player,
    reward: RewardScheme,
    episodes: int,
    seed: int = 0,
    gamma: float = 1.0,
    stream: Stream = Stream.EVALUATION,
    watch: Callable[[np.ndarray, Step], object] = lambda numbers, step: None,
) -> Account:
    """Play episodes, and add up each term of the reward, both as it is and under the discount."""
    plain, discounted = (defaultdict[str, np.ndarray](lambda: np.zeros(episodes)) for _ in range(2))
    event_type = RewardEvents(simulator, reward).event_type
    # These are the discounted sums, the first amounts, and the discounted first amounts.
    happened, firsts, discounted_firsts = tables = np.zeros(
        (3, episodes, len(event_type.names or ()))
    )
    discounts = np.ones(episodes)  # of a reward now, seen from the episode's start

    def add(numbers: np.ndarray, step: Step) -> None:
        events, now = step.transition.events, discounts[numbers]
        # Only shaping depends on the discount, and an undiscounted return needs it without one.
        is_shaped = reward.potential and gamma != 1
        for name, amounts in (reward.terms(events) if is_shaped else step.terms).items():
            plain[name][numbers] += amounts
        for name, amounts in step.terms.items():
            discounted[name][numbers] += now * amounts
        counts = events.view(np.float64).reshape(len(events), -1)
        new = np.where(firsts[numbers] == 0, counts, 0)
        happened[numbers] += now[:, None] * counts
        firsts[numbers] += new
        discounted_firsts[numbers] += now[:, None] * new
        discounts[numbers] *= gamma ** events["elapsed"]
        watch(numbers, step)

    totals = play_episodes(
        simulator, player, reward, episodes, seed, stream, watch=add, gamma=gamma
    )
    if reward.function:  # Every account of one reward has the same terms.
        for terms in (plain, discounted):
            terms[UNLISTED] = terms.pop(UNLISTED, np.zeros(episodes))
    return Account(totals, dict(plain), dict(discounted), *tables.view(event_type)[..., 0])


def means(terms: Terms) -> dict[str, float]:
    """Each term's mean. The one for a function's unlisted terms is left out unless any came."""
    shown = [name for name in terms if name != UNLISTED or terms[name].any()]
    return {name: float(terms[name].mean()) for name in shown}
