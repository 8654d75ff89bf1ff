"""The audit of a reward, from Python."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from reward_schemes import RewardScheme
from rlgames.api.arguments import Location, as_choice, as_layers, as_path, as_text
from rlgames.core.game import Game
from rlgames.experiments.audit import run
from rlgames.experiments.audit.budget import Reporter
from rlgames.experiments.audit.result import Audit
from rlgames.games import all_games, find_game
from rlgames.runs.config import Table


def audit_reward(
    game: Any,
    reward: Location | RewardScheme,
    *players: object,
    quick: bool = False,
    minutes: float | None = None,
    keep: str | Sequence[str] = (),
    never_pay: str | Sequence[str] = (),
    out: Location | None = None,
    episodes: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Look for a player who earns as much of `reward` as good play does, and yet scores worse.

    `players` are your own, and are measured beside the game's. `settings` are those of the run that
    you mean to train. The table has a row for each player, worst first, and its `attrs` hold the
    whole audit, with the `verdict`, the `findings` and any `repair`. That leaves the weights of
    the events in `keep` as they are, and adds no pay for those in `never_pay`.
    """
    own_options: Table = {"quick": quick, "minutes": minutes, "episodes": episodes}
    own_options |= {"keep": keep, "never_pay": never_pay}
    keywords = {key: value for key, value in own_options.items() if value} | settings
    arguments = [_as_python(value) for value in (game, reward, *players)]
    arguments += [f"{key}={_as_python(value)}" for key, value in keywords.items()]
    audit = run_audit(
        find_game(game),
        {**settings, "reward": reward},
        players,
        command=f"rlgames.audit_reward({', '.join(arguments)})",
        quick=quick,
        minutes=minutes,
        keep=[keep] if isinstance(keep, str) else keep,
        never_pay=[never_pay] if isinstance(never_pay, str) else never_pay,
        out=out,
        episodes=episodes,
    )
    rows = [
        {**result.as_row(), "episodes": audit.population.episodes_of(result.name)}
        for result in audit.results
    ]
    frame = pd.DataFrame(rows or {"player": []}).set_index("player")
    frame.attrs = audit.as_json()
    return frame


def run_audit(
    game: Game,
    settings: Table,
    players: Sequence[object],
    *,
    command: str,
    quick: bool,
    minutes: float | None,
    keep: Sequence[str],
    never_pay: Sequence[str],
    out: Location | None,
    episodes: int | None,
    on_top: Iterable[Table] = (),
    report: Reporter = lambda title, done: None,
) -> Audit:
    """Carry out an audit, for `audit_reward` and for the command line alike.

    `command` is saved with it, as the way to repeat it. The layers `on_top` override `settings`.
    """
    return run.audit_reward(
        game,
        as_layers(game, settings, on_top=on_top),
        [as_choice(player) for player in players],
        episodes=episodes,
        quick=quick,
        minutes=minutes,
        keep=keep,
        never_pay=never_pay,
        out=as_path("out", out),
        command=command,
        report=report,
    )


def _as_python(value: object) -> str:
    """An argument as it would be written where the caller's own functions and classes are known."""
    if isinstance(value, tuple):
        return f"({''.join(f'{_as_python(each)}, ' for each in value).removesuffix(' ')})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_python(value[key])}" for key in value) + "}"
    if isinstance(value, Game):
        return repr(value.name) if value.name in all_games() else f"{type(value).__name__}()"
    if isinstance(value, RewardScheme):
        parts = {key: getattr(value, key) for key in ("weights", "potential", "code", "clip")}
        parts["function"] = getattr(value.function, "call", value.function)
        keywords = "".join(f", {key}={_as_python(part)}" for key, part in parts.items() if part)
        return f"RewardScheme({value.name!r}{keywords})"
    return getattr(value, "__name__", None) or repr(as_text(value))
