"""The Python API. `**settings` are those of `rlgames list GAME`, as `--set` takes them.

A game, `agent` or `network` may be the user's own: the object, `FILE.py:NAME` or `module:NAME`.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError, require_type
from rlgames.core.game import Game
from rlgames.experiments import audit, compare
from rlgames.experiments import evaluate as evaluation
from rlgames.experiments import sweep as sweeps
from rlgames.experiments.study import Execution, Study, run_study
from rlgames.games import find_game
from rlgames.interop.policy import Policy
from rlgames.reports.conclusion import conclude, conclude_study
from rlgames.runs import loop
from rlgames.runs.config import Table
from rlgames.runs.layers import read_config, with_code
from rlgames.runs.lineup import line_up_standalone
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy, game_of
from rlgames.runs.resume import new_config, resumed_config

Location = str | PathLike[str]


def train(
    game: Any, *, out: Location | None = None, resume: Location | None = None, **settings: Any
) -> loop.Run:
    """Train into `out` or a new folder, or go on with the run in `resume`."""
    chosen, folder, resumed = find_game(game), _path("out", out), _path("resume", resume)
    layers = _layers(chosen, settings, resume)
    config = resumed_config(chosen, resumed, *layers) if resumed else new_config(chosen, *layers)
    run = loop.train(config, resumed or folder, resumed is not None)
    conclude(run, test=False)
    if run.interrupted:
        raise KeyboardInterrupt(f"training stopped; it is saved in {run.path}")
    return run


def evaluate(
    game: Any,
    *players: Any,
    episodes: int | None = None,
    seed: int = 0,
    epsilon: float = 0.0,
    breakdown: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """A row for `random` and each player: a name, path, run, loaded policy, function or model."""
    chosen, choices = find_game(game), [_choice(player) for player in players]
    changes = with_code(chosen, _plain(settings))
    result = evaluation.evaluate(chosen, choices, changes, episodes, seed, epsilon, breakdown)
    frame = result.as_frame().set_index("player")
    frame.attrs = {"settings": result.settings, "notes": result.lineup.notes}
    return frame


def load_policy(path: Location, game: Any = None, **settings: Any) -> Policy:
    """A saved player as a function. `pretrained` and foreign checkpoints need their `game`."""
    file = _path("path", path)
    if game is None and not (file and file.exists()):
        hint = f'name the game too: load_policy("{PRETRAINED}", GAME)'
        raise UserError(hint if path == PRETRAINED else f"there is no run or policy at {path}")
    if game is None and file:
        game = path.config.game if isinstance(path, loop.Run) else game_of(file)
    chosen = find_game(game)
    return Policy(line_up_standalone(chosen, _choice(path), with_code(chosen, _plain(settings))))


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
    schemes = [_text(each) for each in _listed("rewards", rewards)]
    study = compare.reward_study(chosen, schemes, seeds, _layers(chosen, settings))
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
    variations = {str(key): list(map(_text, _listed(key, values))) for key, values in vary.items()}
    study = sweeps.sweep_study(chosen, variations, one_at_a_time, seeds, _layers(chosen, settings))
    return _ranked(study, out, workers, ray)


def audit_reward(
    game: Any, reward: Location | RewardScheme, *, episodes: int | None = None, **settings: Any
) -> pd.DataFrame:
    """A row for each player of the panel, worst first. `frame.attrs` has the findings."""
    chosen = find_game(game)
    result = audit.audit_reward(chosen, _layers(chosen, {**settings, "reward": reward}), episodes)
    frame = pd.DataFrame(player.as_row() for player in result.players).set_index("player")
    frame.attrs = {key: result.as_json()[key] for key in ("findings", "unconditional")}
    return frame


def _path(name: str, value: Location | None) -> Path | None:
    require_type(name, value, (str, PathLike, type(None)), "a path")
    return Path(value).expanduser() if value else None


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UserError(f"{name} should be a list, not {values!r}")
    return list(values)


def _text(value: Any) -> Any:
    return str(Path(value)) if isinstance(value, PathLike) else value


def _plain(settings: Table) -> Table:
    return {key: _text(value) for key, value in settings.items()}


def _layers(game: Game, settings: Table, resume: Any = None) -> list[Table]:
    """A run that is named as an object brings the user's code that it was made with."""
    own = _plain(settings)
    if isinstance(start := resume or settings.get("start_from"), loop.Run):
        own = {**start.config.named_code, **own}
    file = _path("config", own.pop("config", None))
    return [*([read_config(game, file)] if file else []), with_code(game, own)]


def _choice(player: Any) -> Any:
    if isinstance(player, Policy):
        return player.entrant
    if isinstance(player, loop.Run) and player.config.code:
        return SavedPolicy.read(player.path, player.config.game, player.config.code)
    return Path(player) if isinstance(player, PathLike) else player


def _ranked(
    study: Study, out: Location | None, workers: int | None, ray: str | None
) -> pd.DataFrame:
    require_type("ray", ray, (str, type(None)), "an address")
    ranking = run_study(study, Execution(_path("out", out), workers, ray))
    conclude_study(ranking)
    frame = ranking.as_frame().set_index("name")
    frame.attrs = {
        key: getattr(ranking, key) for key in ("folder", "settings", "notes", "failures")
    }
    return frame
