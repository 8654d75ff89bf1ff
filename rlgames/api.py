"""The Python API. `**settings` are those of `rlgames list GAME`, as `--set` takes them."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.experiments import audit, compare
from rlgames.experiments import evaluate as evaluation
from rlgames.experiments import sweep as sweeps
from rlgames.experiments.study import Execution, Study, run_study
from rlgames.games import Game, find_game
from rlgames.interop.callables import CallablePlayer, Policy
from rlgames.reports.conclusion import conclude
from rlgames.runs import loop
from rlgames.runs.config import Table
from rlgames.runs.layers import read_config
from rlgames.runs.lineup import Choice, line_up, without_search
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy, means_pretrained
from rlgames.runs.resume import new_config, resumed_config

Location = str | PathLike[str]


def train(
    game: str, *, out: Location | None = None, resume: Location | None = None, **settings: Any
) -> loop.Run:
    """Train into `out` or a new folder, or go on with the run in `resume`."""
    chosen = find_game(game)
    layers = _layers(chosen, settings)
    config = (
        resumed_config(chosen, Path(resume), *layers) if resume else new_config(chosen, *layers)
    )
    folder = resume or out
    run = loop.train(config, Path(folder) if folder else None, resume is not None)
    conclude(run, test=False)
    if run.interrupted:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    return run


def evaluate(
    game: str,
    *players: Location | Callable[..., Any],
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """A row for `random` and each player: a name, path, run, loaded policy or function."""
    choices = [_choice(player) for player in players]
    loaded = [player.settings for player in players if isinstance(player, Policy)]
    changes = {key: value for layer in (*loaded, _plain(settings)) for key, value in layer.items()}
    result = evaluation.evaluate(
        find_game(game), choices, changes, episodes, seed, epsilon, breakdown
    )
    return result.as_frame().set_index("player")


def load_policy(path: Location, game: str | None = None, **settings: Any) -> Policy:
    """A saved player as a function. `pretrained` and foreign checkpoints need their `game`."""
    if game is None and path == PRETRAINED and not Path(path).exists():
        raise UserError(f'name the game too: load_policy("{PRETRAINED}", GAME)')
    chosen = find_game(game) if game else SavedPolicy.read(Path(path)).config.game
    changes = without_search(chosen, _plain(settings))
    source = PRETRAINED if means_pretrained(chosen, path) else Path(path)
    entrant = line_up(chosen, [source], changes).entrants[0]
    return Policy(source, changes, entrant.player, chosen.simulator(entrant.options))


def compare_rewards(
    game: str,
    rewards: Sequence[Location | RewardScheme] = (),
    *,
    seeds: int | None = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each scheme, best first. `frame.attrs` has the folder, notes and failures."""
    chosen = find_game(game)
    schemes = [each if isinstance(each, RewardScheme) else str(each) for each in rewards]
    study = compare.reward_study(chosen, schemes, seeds, _layers(chosen, settings))
    return _ranked(study, out, workers, ray)


def sweep(
    game: str,
    vary: Mapping[str, Sequence[Any]],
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
    study = sweeps.sweep_study(chosen, vary, one_at_a_time, seeds, _layers(chosen, settings))
    return _ranked(study, out, workers, ray)


def audit_reward(
    game: str, reward: Location | RewardScheme, *, episodes: int | None = None, **settings: Any
) -> pd.DataFrame:
    """A row for each player of the panel, worst first. `frame.attrs` has the findings."""
    chosen = find_game(game)
    result = audit.audit_reward(chosen, _layers(chosen, {**settings, "reward": reward}), episodes)
    frame = pd.DataFrame(player.as_row() for player in result.players).set_index("player")
    frame.attrs = {key: result.as_json()[key] for key in ("findings", "unconditional")}
    return frame


def _plain(settings: Table) -> Table:
    return {
        key: str(Path(value)) if isinstance(value, PathLike) else value
        for key, value in settings.items()
    }


def _layers(game: Game, settings: Table) -> list[Table]:
    settings = _plain(settings)
    file = settings.pop("config", None)
    return [read_config(game, Path(file)), settings] if file else [settings]


def _choice(player: Location | Callable[..., Any]) -> Choice:
    if isinstance(player, Policy):
        return player.path
    if callable(player):
        return getattr(player, "__name__", type(player).__name__), CallablePlayer(player)
    return player if isinstance(player, str) else Path(player)


def _ranked(
    study: Study, out: Location | None, workers: int | None, ray: str | None
) -> pd.DataFrame:
    ranking = run_study(study, Execution(Path(out) if out else None, workers, ray))
    frame = ranking.as_frame().set_index("name")
    frame.attrs = {"folder": ranking.folder, "notes": ranking.notes, "failures": ranking.failures}
    return frame
