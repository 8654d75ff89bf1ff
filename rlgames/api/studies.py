"""Comparisons and sweeps."""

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
from rlgames.core.errors import require_type
from rlgames.experiments import compare
from rlgames.experiments import sweep as sweeps
from rlgames.experiments.study import Execution, Study, run_study
from rlgames.games import find_game
from rlgames.reports.conclusion import conclude_study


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
    return _ranked(study, out, workers, ray)


def sweep(
    game: Any,
    vary: Mapping[str, Iterable[Any]],
    *,
    one_at_a_time: bool = False,
    seeds: int | None = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each set-up, as from `compare_rewards`."""
    chosen = find_game(game)
    require_type("vary", vary, Mapping, "a dict of lists")
    variations = {
        str(key): list(map(as_text, as_list(key, values))) for key, values in vary.items()
    }
    study = sweeps.sweep_study(
        chosen, variations, one_at_a_time, seeds, as_layers(chosen, settings)
    )
    return _ranked(study, out, workers, ray)


def _ranked(
    study: Study, out: Location | None, workers: int | None, ray: str | None
) -> pd.DataFrame:
    require_type("ray", ray, (str, type(None)), "an address")
    ranking = run_study(study, Execution(as_path("out", out), workers, ray))
    conclude_study(ranking)
    frame = ranking.as_frame().set_index("name")
    frame.attrs = {
        key: getattr(ranking, key) for key in ("folder", "settings", "notes", "failures")
    }
    return frame
