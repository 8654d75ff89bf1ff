"""Where a player's return comes from, term by term."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from reward_schemes import Events, RewardScheme
from rlgames.core.episodes import play_episodes
from rlgames.core.metrics import Totals
from rlgames.core.player import Player
from rlgames.core.simulator import Simulator

Terms = dict[str, np.ndarray]  # each term's sum in each episode


@dataclass(frozen=True)
class Account:
    totals: Totals
    terms: Terms
    discounted: Terms
    final: Terms  # paid on the last step alone


def account(
    simulator: Simulator,
    player: Player,
    reward: RewardScheme,
    episodes: int,
    seed: int = 0,
    gamma: float = 1.0,
) -> Account:
    plain, discounted, final = (
        defaultdict[str, np.ndarray](lambda: np.zeros(episodes)) for _ in range(3)
    )
    worth = np.ones(episodes)  # of a reward now, seen from the episode's start

    def book(numbers: np.ndarray, events: Events) -> None:
        discounts = gamma ** events["elapsed"]
        for name, amounts in reward.terms(events).items():
            plain[name][numbers] += amounts
            final[name][numbers] = amounts
        for name, amounts in reward.terms(events, discounts).items():
            discounted[name][numbers] += worth[numbers] * amounts
        worth[numbers] *= discounts

    totals = play_episodes(simulator, player, reward, episodes, seed, watch=book)
    return Account(totals, dict(plain), dict(discounted), dict(final))


def means(terms: Terms) -> dict[str, float]:
    return {name: float(amounts.mean()) for name, amounts in terms.items()}
