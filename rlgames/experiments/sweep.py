"""The study that varies settings: over a grid, or one at a time."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.experiments.compare import study_base, study_of
from rlgames.experiments.study import MOST_SETUPS, Study
from rlgames.runs.config import Config
from rlgames.runs.layers import as_layer, parse_value, with_code

FIXED = {"seed": "use --seeds", "game": "run one sweep for each game", "threads": "trials take one"}
OUTER_COMMA = re.compile(r",(?![^\[{]*[\]}])")  # not inside a list or a table


def parse_variations(texts: Iterable[str]) -> dict[str, list[Any]]:
    """From `KEY=A,B,C` for each setting."""
    variations: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = text.partition("=")
        values = [value for value in OUTER_COMMA.split(listed) if value.strip()]
        if not values:
            raise UserError(f"'{text}' should look like KEY=A,B,C")
        variations.setdefault(key.strip(), []).extend(map(parse_value, values))
    return variations


def sweep_study(
    game: Game,
    variations: Mapping[str, Sequence[Any]],
    one_at_a_time: bool = False,
    seeds: int | None = None,
    layers: Sequence[Mapping[str, Any]] = (),
) -> Study:
    """One at a time, the other settings keep the values that `layers` give them."""
    for key in variations.keys() & FIXED.keys():
        raise UserError(f"{key} cannot be varied: {FIXED[key]}")
    if not variations or not all(variations.values()):
        raise UserError("a sweep needs settings to vary, and values for each")
    axes = [[(key, value) for value in values] for key, values in variations.items()]
    count = (sum if one_at_a_time else math.prod)(map(len, axes))
    if count > MOST_SETUPS:
        raise UserError(f"this sweep has {count:,} set-ups, and {MOST_SETUPS} is the most")
    points = (
        [(each,) for axis in axes for each in axis] if one_at_a_time else itertools.product(*axes)
    )
    setups: dict[str, Config] = {}
    notes = []
    if any(key.partition(".")[0] == "reward" for key in variations):
        layers = [*layers, {"reward": ()}]  # so that every set-up gets an agent that heeds it
    for point in points:
        name = " ".join(f"{key}={_shown(value)}" for key, value in point)
        config = study_base(
            game, [*layers, *(with_code(game, as_layer(*change)) for change in point)]
        )
        twin = next((other for other in setups if setups[other] == config), None)
        if twin is None:
            setups[name] = config
        elif twin != name:
            notes.append(f"{name} is the same set-up as {twin}, and is listed under that name.")
    if len({game.metrics(config.options)[0].name for config in setups.values()}) > 1:
        raise UserError("these set-ups have different kinds of score, so they cannot be ranked")
    return study_of("sweep", setups, seeds, [*layers, dict.fromkeys(variations, True)], notes)


def _shown(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, separators=(",", "="), default=str).replace('"', "")
    return str(getattr(value, "name", getattr(value, "__name__", value)))
