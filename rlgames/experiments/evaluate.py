"""Measuring players on the same episodes, none of which training saw."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rlgames.core.episodes import play_episodes
from rlgames.core.errors import require_within
from rlgames.core.metrics import Metric
from rlgames.core.player import ExploringPlayer
from rlgames.experiments.accounting import account, means
from rlgames.experiments.statistics import Estimate, estimate
from rlgames.experiments.tables import metric_columns
from rlgames.games import Game
from rlgames.runs.lineup import (
    Choice,
    Lineup,
    built_in_players,
    line_up,
    line_up_with_latest,
)
from rlgames.runs.settings import LARGEST_SEED, MOST_EPISODES


@dataclass(frozen=True)
class Standing:
    name: str
    metrics: dict[str, Estimate]
    terms: dict[str, float] = field(default_factory=dict)  # each reward term's mean in an episode

    def as_json(self) -> dict[str, Any]:
        metrics = {name: value.as_json() for name, value in self.metrics.items()}
        return {
            "name": self.name,
            "metrics": metrics,
            **({"terms": self.terms} if self.terms else {}),
        }

    def as_row(self) -> dict[str, Any]:
        terms = {f"return_from_{term}": amount for term, amount in self.terms.items()}
        return {"player": self.name, **metric_columns(self.metrics), **terms}


@dataclass(frozen=True)
class Evaluation:
    lineup: Lineup
    episodes: int
    seed: int
    epsilon: float
    players: list[Standing]

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.lineup.game.metrics(self.lineup.options)

    @property
    def settings(self) -> dict[str, Any]:
        options = self.lineup.options.model_dump(mode="json", exclude_none=True)
        return {**options, **self.lineup.play_settings}

    def as_json(self) -> dict[str, Any]:
        return {
            "game": self.lineup.game.name,
            "episodes": self.episodes,
            "seed": self.seed,
            "epsilon": self.epsilon,
            "reward": self.lineup.reward.name,
            "settings": self.settings,
            "players": [player.as_json() for player in self.players],
        }

    def as_frame(self) -> pd.DataFrame:
        return pd.DataFrame(player.as_row() for player in self.players)


def evaluate(
    game: Game,
    choices: Sequence[Choice] = (),
    changes: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
) -> Evaluation:
    """`random` first, then `choices`; with none, the built-in players and the latest run."""
    require_within("episodes", 1 if episodes is None else episodes, 1, MOST_EPISODES)
    require_within("seed", seed, 0, LARGEST_SEED)
    require_within("epsilon", epsilon, 0, 1)
    if choices:
        lineup = line_up(game, list(dict.fromkeys(["random", *choices])), changes or {})
    else:
        lineup = line_up_with_latest(game, built_in_players(game), changes or {})
    episodes = episodes or game.evaluation_episodes(lineup.options)
    players = []
    for entrant in lineup.entrants:
        player = ExploringPlayer(entrant.player, epsilon) if epsilon else entrant.player
        with closing(game.simulator(entrant.options)) as simulator:
            if breakdown:
                played = account(simulator, player, lineup.reward, episodes, seed)
                totals, terms = played.totals, means(played.terms)
            else:
                totals, terms = play_episodes(simulator, player, lineup.reward, episodes, seed), {}
        metrics = {m.name: estimate(m, totals) for m in game.metrics(lineup.options)}
        players.append(Standing(entrant.name, metrics, terms))
    return Evaluation(lineup, episodes, seed, epsilon, players)
