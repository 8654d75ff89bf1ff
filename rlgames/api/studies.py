"""Comparisons, sweeps and tuning."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.api.arguments import (
    Location,
    as_layers,
    as_list,
    as_path,
    as_text,
)
from rlgames.core.errors import UserError, require_type
from rlgames.experiments import compare
from rlgames.experiments import sweep as sweeps
from rlgames.experiments.ranges import parse_range
from rlgames.experiments.ranking import Ranking
from rlgames.experiments.study import Execution, run_study
from rlgames.experiments.tuning import run_tuning, tuning_of
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude_study
from rlgames.reports.tuning_plot import plot_tuning


def compare_rewards(
    game: Any,
    rewards: Iterable[Location | RewardScheme] = (),
    *,
    seeds: int | None = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each scheme, best first. `frame.attrs` has the folder, notes and failures."""
    chosen = find_game(game)
    schemes = [as_text(each) for each in as_list("rewards", rewards)]
    study = compare.reward_study(chosen, schemes, seeds, as_layers(chosen, settings))
    return _concluded(run_study(study, _execution(out, workers, ray)))


def sweep(
    game: Any,
    vary: Mapping[str, Iterable[Any]],
    *,
    trials: int | None = None,
    one_at_a_time: bool = False,
    seeds: int | None = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each set-up, as from `compare_rewards`.

    With `trials` it tunes, and `vary` may hold ranges such as `"1e-4..1e-2"`. The rows are then
    `tuned` and `untuned`, and `attrs` also has the winner, the verdict, the search and its files.
    """
    chosen, execution = find_game(game), _execution(out, workers, ray)
    require_type("vary", vary, Mapping, "a dict of lists")
    axes: dict[str, sweeps.Axis] = {
        str(key): parse_range(values) or list(map(as_text, as_list(key, values)))
        for key, values in vary.items()
    }
    layers = as_layers(chosen, settings)
    if trials is None:
        study = sweeps.sweep_study(chosen, axes, one_at_a_time, seeds, layers)
        return _concluded(run_study(study, execution))
    if one_at_a_time:
        raise UserError("tuning varies all the settings at once, so leave out one_at_a_time")
    tuned = run_tuning(tuning_of(chosen, axes, trials, seeds, layers), execution)
    plot_tuning(tuned)
    frame = _concluded(tuned.ranking)
    frame.attrs |= {**tuned.as_json(), "winner": tuned.winner.values, "files": tuned.files}
    return frame


def _execution(out: Location | None, workers: int | None, ray: str | None) -> Execution:
    require_type("ray", ray, (str, type(None)), "an address")
    return Execution(as_path("out", out), workers, ray)


def _concluded(ranking: Ranking) -> pd.DataFrame:
    conclude_study(ranking)
    frame = ranking.as_frame().set_index("name")
    frame.attrs = {
        key: getattr(ranking, key) for key in ("folder", "settings", "notes", "failures")
    }
    return frame
