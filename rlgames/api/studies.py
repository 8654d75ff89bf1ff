"""Comparisons, sweeps and tuning."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.api.arguments import (
    Location,
    as_choices,
    as_layers,
    as_list,
    as_path,
    as_text,
)
from rlgames.core.errors import UserError, require_type
from rlgames.core.game import Game
from rlgames.experiments import compare
from rlgames.experiments import sweep as sweeps
from rlgames.experiments.ranges import parse_range
from rlgames.experiments.ranking import Ranking
from rlgames.experiments.study import Execution, Reporter, Study, run_study
from rlgames.experiments.tuning import Tuned, Tuning, run_tuning, tuning_of
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude_study
from rlgames.reports.tuning_plot import plot_tuning


def compare_rewards(
    game: Any,
    rewards: Iterable[Location | RewardScheme | Callable[[Any], Any]] = (),
    *,
    seeds: int | None = None,
    baseline: Any = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train under each of `rewards` on several seeds, and rank them by the game's own score.

    With no `rewards`, it takes the game's built-in ones. The table has a row for each, best first,
    and its `attrs` have the study's `folder`, `notes` and `failures`. `baseline` is a player, a
    list of them or `{LABEL: PLAYER}`, and each gets a row too.
    """
    chosen = find_game(game)
    schemes = [as_text(each) for each in as_list("rewards", rewards)]
    study = compare.reward_study(chosen, schemes, seeds, as_layers(chosen, settings))
    return _as_frame(carry_out(study, _execution(out, workers, ray, baseline)))


def sweep(
    game: Any,
    vary: Mapping[str, Iterable[Any]],
    *,
    trials: int | None = None,
    one_at_a_time: bool = False,
    seeds: int | None = None,
    baseline: Any = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train under each combination of the values in `vary`, and rank them as rewards are ranked.

    With `trials` it tunes, and `vary` may hold ranges such as `"1e-4..1e-2"`. The rows are then
    `tuned` and `untuned`, and `attrs` also has the winner, the verdict, the search and its files.
    """
    chosen, execution = find_game(game), _execution(out, workers, ray, baseline)
    require_type("vary", vary, Mapping, "a dict of lists")
    axes: dict[str, sweeps.Axis] = {
        str(key): parse_range(values) or list(map(as_text, as_list(key, values)))
        for key, values in vary.items()
    }
    plan = plan_sweep(chosen, axes, trials, one_at_a_time, seeds, as_layers(chosen, settings))
    if isinstance(plan, Study):
        return _as_frame(carry_out(plan, execution))
    tuned = tune(plan, execution)
    frame = _as_frame(tuned.ranking)
    frame.attrs |= {**tuned.as_json(), "winner": tuned.winner.values, "files": tuned.files}
    return frame


def plan_sweep(
    game: Game,
    axes: Mapping[str, sweeps.Axis],
    trials: int | None,
    one_at_a_time: bool,
    seeds: int | None,
    layers: compare.Layers,
) -> Study | Tuning:
    """A study of every set-up, or with `trials`, a search among them."""
    if trials is None:
        return sweeps.sweep_study(game, axes, one_at_a_time, seeds, layers)
    if one_at_a_time:
        raise UserError("tuning varies all the settings at once, so leave out --one-at-a-time")
    return tuning_of(game, axes, trials, seeds, layers)


def carry_out(study: Study, execution: Execution, report: Reporter = lambda *_: None) -> Ranking:
    """Run the trials that are missing, rank them, and plot them."""
    ranking = run_study(study, execution, report)
    conclude_study(ranking)
    return ranking


def tune(tuning: Tuning, execution: Execution, *reporters: Reporter) -> Tuned:
    """The same for a search and the test of its winner, each of which may have a reporter."""
    tuned = run_tuning(tuning, execution, *reporters)
    conclude_study(tuned.ranking)
    plot_tuning(tuned)
    return tuned


def _execution(
    out: Location | None, workers: int | None, ray: str | None, baseline: Any
) -> Execution:
    require_type("ray", ray, (str, type(None)), "an address")
    players = baseline if isinstance(baseline, list) else [] if baseline is None else [baseline]
    return Execution(as_path("out", out), workers, ray, as_choices(players))


def _as_frame(ranking: Ranking) -> pd.DataFrame:
    frame = ranking.as_frame().set_index("name")
    frame.attrs = {
        key: getattr(ranking, key) for key in ("folder", "settings", "notes", "failures")
    }
    return frame
