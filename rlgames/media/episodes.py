"""Finding an episode of an evaluation, so that it can be shown again."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from reward_schemes import Events
from rlgames.core.episodes import play_episodes
from rlgames.core.errors import UserError, require_within
from rlgames.core.player import Player, Turn
from rlgames.runs.lineup import Entrant, Lineup
from rlgames.runs.settings import LARGEST_SEED, MOST_EPISODES


class Episode(NamedTuple):
    """A network rounds otherwise in a batch than alone, and one changed move changes all that
    follows. So an episode that was found keeps its moves."""

    number: int = 0
    seed: int = 0
    actions: np.ndarray | None = None  # without them, the player chooses afresh
    score: float | None = None


class _Recorded(Player):
    def __init__(self, player: Player) -> None:
        self.player, self.history, self.sequential = player, player.history, player.sequential
        self.actions: list[np.ndarray] = []
        self.numbers: list[np.ndarray] = []  # of the episodes in which they were taken

    def act(self, turn: Turn) -> np.ndarray:
        actions = self.player.act(turn)
        self.actions.append(np.array(actions, np.int32))
        return actions

    def watch(self, numbers: np.ndarray, events: Events) -> None:
        self.numbers.append(numbers.astype(np.int32))


def find_episodes(
    lineup: Lineup,
    entrant: Entrant,
    picks: Sequence[int | str],
    seed: int = 0,
    episodes: int | None = None,
) -> list[Episode]:
    """Evaluate the entrant. A pick is a number, `worst`, `typical` (the median) or `best`."""
    game = lineup.game
    episodes = game.evaluation_episodes(lineup.options) if episodes is None else episodes
    require_within("episodes", episodes, 1, MOST_EPISODES)
    require_within("seed", seed, 0, LARGEST_SEED)
    ranks = {"worst": 0, "typical": episodes // 2, "best": episodes - 1}
    for pick in picks:
        if pick not in ranks and not (isinstance(pick, int | np.integer) and 0 <= pick < episodes):
            raise UserError(f"there is no episode {pick}")
    player = _Recorded(entrant.player)
    with closing(game.simulator(entrant.options)) as simulator:
        totals = play_episodes(simulator, player, lineup.reward, episodes, seed, watch=player.watch)
    score, *others = game.metrics(entrant.options)
    scores = score.measure(totals)
    order = np.lexsort([*(m.measure(totals) for m in others[::-1] if m.breaks_ties), scores])
    numbers, actions = np.concatenate(player.numbers), np.concatenate(player.actions)
    chosen = [int(order[ranks[pick]] if isinstance(pick, str) else pick) for pick in picks]
    return [Episode(n, seed, actions[numbers == n], float(scores[n])) for n in chosen]
