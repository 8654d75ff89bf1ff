"""Measuring players on the same episodes, none of which training saw."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from reward_schemes.function import UNLISTED
from rlgames.core.episodes import play_episodes
from rlgames.core.errors import require_within
from rlgames.core.game import Game
from rlgames.core.metrics import CAPPED, LENGTH, RETURN, TERM, Metric, Totals
from rlgames.core.player import ExploringPlayer, SamplingPlayer
from rlgames.core.randomness import Stream
from rlgames.core.statistics import Estimate, estimate
from rlgames.experiments.accounting import Terms, account, means
from rlgames.experiments.tables import metric_columns
from rlgames.runs.config import Table, rules_of
from rlgames.runs.lineup import BuiltIn, Lineup, built_in_players, line_up, line_up_with_latest
from rlgames.runs.record import Trained
from rlgames.runs.run_folder import is_run
from rlgames.runs.settings import LARGEST_SEED, MOST_EPISODES
from rlgames.runs.trained import policy_trained


@dataclass(frozen=True)
class ResultRow:
    """How one player, or one set-up of a study, did. It is a row in a table of results."""

    name: str
    metrics: dict[str, Estimate]
    terms: dict[str, float] = field(default_factory=dict)  # each reward term's mean in an episode
    settings: Table = field(default_factory=dict)  # its own, where those of the players differ
    trained: Trained | None = None

    def as_json(self) -> dict[str, Any]:
        metrics = {name: value.as_json() for name, value in self.metrics.items()}
        trained = self.trained and self.trained.as_json()
        extras = {"terms": self.terms, "settings": self.settings, "trained": trained}
        return {"name": self.name, "metrics": metrics, **{k: v for k, v in extras.items() if v}}

    def as_row(self) -> dict[str, Any]:
        terms = {TERM + term: amount for term, amount in self.terms.items()}
        row = {"player": self.name, **metric_columns(self.metrics), **terms, **self.settings}
        trained = self.trained.as_json() if self.trained else {}
        return row | {f"trained_{unit}": amount for unit, amount in trained.items()}


@dataclass(frozen=True)
class Evaluation:
    lineup: Lineup
    episodes: int
    seed: int
    epsilon: float
    metrics: tuple[Metric, ...]
    settings: Table  # those under which all the players played
    players: list[ResultRow]
    played: list[tuple[Totals, Terms]]  # by each player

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

    def episodes_frame(self) -> pd.DataFrame:
        """A row for each player and episode."""
        return pd.concat(
            pd.DataFrame(
                {"player": player.name, "episode": np.arange(self.episodes)}
                | {metric.name: metric.each(totals) for metric in (*self.metrics, RETURN, LENGTH)}
                | {TERM + term: amounts for term, amounts in terms.items()}
            )
            for player, (totals, terms) in zip(self.players, self.played, strict=True)
        ).reset_index(drop=True)


def evaluate(
    game: Game,
    choices: Sequence[Any] = (),
    changes: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
) -> Evaluation:
    """`random` first, then `choices`; with none, the built-in players and the latest run."""
    require_within("episodes", 1 if episodes is None else episodes, 1, MOST_EPISODES)
    require_within("seed", seed, 0, LARGEST_SEED)
    require_within("epsilon", epsilon, 0, 1.0)
    if choices:
        lineup = line_up(game, [BuiltIn("random"), *_once_each(choices)], changes or {})
    else:
        lineup = line_up_with_latest(game, built_in_players(game), changes or {})
    episodes = episodes or game.evaluation_episodes(lineup.options)
    evaluation = measure(lineup, episodes, seed, Stream.EVALUATION, epsilon, breakdown)
    for event in game.catalog(lineup.options).unseen:
        if not any(totals[event].any() for totals, _ in evaluation.played):
            lineup.notes.append(f"The event {event} never came in these episodes.")
    return evaluation


def measure(
    lineup: Lineup,
    episodes: int,
    seed: int,
    stream: Stream,
    epsilon: float = 0.0,
    breakdown: bool = False,
) -> Evaluation:
    """Have each player of the lineup play the first `episodes` of a stream."""
    played: list[tuple[Totals, Terms]] = []
    for named in lineup.players:
        player = ExploringPlayer(named.player, epsilon) if epsilon else named.player
        with (
            closing(lineup.game.simulator(named.options)) as simulator,
            # An outside game's batches are too small to be worth sharing among threads.
            threadpool_limits(1 if simulator.external else None),
        ):
            simulator.skip_episodes(named.saved.episodes_used if named.saved else 0)
            what, title = (simulator, player, lineup.reward), f"Testing {named.name}"
            if breakdown:
                booked = account(*what, episodes, seed, stream=stream)
                played.append((booked.totals, booked.terms))
            else:
                played.append((play_episodes(*what, episodes, seed, stream, title=title), {}))

    if not any(np.any(terms.get(UNLISTED)) for _, terms in played):
        played = [
            (totals, {k: terms[k] for k in terms if k != UNLISTED}) for totals, terms in played
        ]
    metrics = _metrics(lineup, any(totals["truncated"].any() for totals, _ in played))
    shared, own = shared_and_own([rules_of(named.options) for named in lineup.players])
    for named, settings in zip(lineup.players, own, strict=True):
        if isinstance(named.player, SamplingPlayer):
            settings["sample"] = True
    players = [
        ResultRow(
            named.name,
            {metric.name: estimate(metric, totals) for metric in metrics},
            means(terms),
            settings,
            policy_trained(named.saved) if named.saved else None,
        )
        for named, (totals, terms), settings in zip(lineup.players, played, own, strict=True)
    ]
    settings = {**shared, **lineup.play_settings}
    return Evaluation(lineup, episodes, seed, epsilon, metrics, settings, players, played)


def shared_and_own(tables: Sequence[Table]) -> tuple[Table, list[Table]]:
    """The settings that all the tables agree on, and the rest of each."""
    shared = {k: v for k, v in tables[0].items() if all(each.get(k) == v for each in tables)}
    return shared, [{k: v for k, v in each.items() if k not in shared} for each in tables]


def _once_each(choices: Sequence[Any]) -> list[Any]:
    """A name that is given twice is one player. Each object is its own."""
    kept: list[Any] = [] if is_run(Path("random")) else ["random"]
    skipped = len(kept)
    for choice in choices:
        if not (isinstance(choice, str | Path) and choice in kept):
            kept.append(choice)
    return kept[skipped:]


def _metrics(lineup: Lineup, any_capped: bool) -> tuple[Metric, ...]:
    """Those of any player's game; and `capped`, if a game that should end by itself did not."""
    game, catalog = lineup.game, lineup.game.catalog(lineup.options)
    metrics = [metric for named in lineup.players for metric in game.metrics(named.options)]
    if any_capped and (catalog.success or catalog.failure):
        metrics.append(CAPPED)
    return tuple({metric.name: metric for metric in metrics}.values())
