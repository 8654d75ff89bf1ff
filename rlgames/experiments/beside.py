"""A person's episodes, beside the agents' in the very same ones."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.metrics import Metric, Totals
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.statistics import Estimate, estimate
from rlgames.experiments.evaluate import ResultRow
from rlgames.media.episodes import Episode
from rlgames.runs.config import dump
from rlgames.runs.lineup import Lineup, NamedPlayer, built_in_players, line_up, line_up_with_latest


def beside_agents(lineup: Lineup, first: Episode, played: Sequence[Totals]) -> list[ResultRow]:
    """`you`, then the built-in players and the latest run, under the person's game and reward."""
    game, options = lineup.game, lineup.options
    shared = {k: v for k, v in dump(options).items() if k not in options.marked("personal")}
    try:
        agents = line_up_with_latest(game, built_in_players(game), shared)
    except UserError:  # the bundled policy, which comes last, cannot play under every setting
        agents = line_up(game, built_in_players(game)[:-1], shared)
    agents, metrics = replace(agents, reward=lineup.reward), game.metrics(options)
    rows = [("you", np.concatenate(played))]
    rows += [(each.name, _totals(agents, each, first, len(played))) for each in agents.players]
    return [ResultRow(name, {m.name: _estimate(m, each) for m in metrics}) for name, each in rows]


def _estimate(metric: Metric, totals: Totals) -> Estimate:
    """One episode is a result, and no sample."""
    found = estimate(metric, totals)
    return found if len(totals) > 1 else replace(found, low=None, high=None)


def _totals(lineup: Lineup, named: NamedPlayer, first: Episode, count: int) -> Totals:
    player, totals = named.player, []
    with closing(lineup.game.simulator(named.options)) as simulator:
        episodes = Stream.EVALUATION, first.seed, count, first.number + count, first.number
        rollout = Rollout.of(player, simulator, lineup.reward, *episodes)
        while rollout.playing:
            totals.append(rollout.step(player.act(rollout.turn())).totals)
    return np.concatenate(totals)
