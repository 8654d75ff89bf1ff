"""The study that varies settings: over a grid, or one at a time."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.experiments.compare import Layers, study_base, study_of
from rlgames.experiments.ranges import Range, parse_range
from rlgames.experiments.study import MOST_SETUPS, Study
from rlgames.runs.config import Config, Table
from rlgames.runs.launch import Launch
from rlgames.runs.layers import as_assignment, as_layer, parse_value, with_code
from rlgames.runs.rewards import brought_reward, is_amendment

FIXED = {"seed": "use --seeds", "game": "run one sweep for each game", "threads": "trials take one"}
OUTER_COMMA = re.compile(r",(?![^\[{]*[\]}])")  # not inside a list or a table

Axis = Sequence[Any] | Range


def parse_variations(texts: Iterable[str]) -> dict[str, Axis]:
    """From `KEY=A,B,C` or `KEY=LOW..HIGH` for each setting."""
    variations: dict[str, Axis] = {}
    for text in texts:
        key, _, listed = map(str.strip, text.partition("="))
        values = [parse_value(value) for value in OUTER_COMMA.split(listed) if value.strip()]
        if not values:
            raise UserError(f"'{text}' should look like KEY=A,B,C or KEY=LOW..HIGH")
        span, before = parse_range(listed), variations.get(key, [])
        if isinstance(before, Range) or (span and before):
            raise UserError(f"{key} takes either one range or a list of values")
        variations[key] = span or [*before, *values]
    return variations


def sweep_study(
    game: Game,
    variations: Mapping[str, Axis],
    one_at_a_time: bool = False,
    seeds: int | None = None,
    layers: Layers = (),
) -> Study:
    """One at a time, the other settings keep the values that `layers` give them."""
    layers, axes = sweep_layers(variations, layers), []
    for key, values in variations.items():
        if isinstance(values, Range):
            raise UserError(f"{key} is a range, so say how many trials to search it with: --trials")
        axes.append([(key, value) for value in values])
    count = (sum if one_at_a_time else math.prod)(map(len, axes))
    if count > MOST_SETUPS:
        raise UserError(f"this sweep has {count:,} set-ups, and {MOST_SETUPS} is the most")
    points = (
        [(each,) for axis in axes for each in axis] if one_at_a_time else itertools.product(*axes)
    )
    setups: dict[str, Config] = {}
    notes = []
    for point in map(dict, points):
        name, config = name_of(point), setup_at(game, layers, point)
        twin = next((other for other in setups if setups[other] == config), None)
        if twin is None:
            setups[name] = config
        elif twin != name:
            notes.append(f"{name} is the same set-up as {twin}, and is listed under that name.")
    require_one_score(setups.values())
    study = study_of("sweep", setups, seeds, [*layers, dict.fromkeys(variations, True)], notes)
    launch = sweep_launch(study.first, variations, layers)
    launch.words += ["--one-at-a-time"] if one_at_a_time else []
    return replace(study, launch=launch)


def sweep_launch(config: Config, variations: Mapping[str, Axis], layers: Layers) -> Launch:
    launch = Launch.of("sweep", config, layers)
    for key, axis in variations.items():
        if isinstance(axis, Range):
            typed = axis.typed
        elif key == "reward":
            typed = ",".join([launch.reward_word(config, layers, each) for each in axis])
        else:
            typed = ",".join(as_assignment("", each)[1:] for each in axis)
        launch.words += ["--vary", f"{key}={typed}"]
    return launch


def sweep_layers(variations: Mapping[str, Axis], layers: Layers) -> Layers:
    """The layers below the varied settings, once it is clear that these can be varied."""
    for key in variations.keys() & FIXED.keys():
        raise UserError(f"{key} cannot be varied: {FIXED[key]}")
    if not variations or not all(variations.values()):
        raise UserError("a sweep needs settings to vary, and values for each")
    if any(key.partition(".")[0] == "reward" for key in variations):
        return [*layers, {"reward": ()}]  # so that every set-up gets an agent that heeds it
    return layers


def setup_at(game: Game, layers: Layers, values: Table) -> Config:
    """A varied `reward` lies below all changes of its weights, whether set or varied."""
    changes = [with_code(game, as_layer(k, v)) for k, v in values.items() if k != "reward"]
    if "reward" in values:
        amendments = [each["reward"] for each in layers if is_amendment(each.get("reward"))]
        changes.insert(0, {"reward": (brought_reward(values["reward"]), *amendments)})
    return study_base(game, [*layers, *changes])


def require_one_score(setups: Iterable[Config]) -> None:
    def kind_of_score(config: Config) -> tuple[Any, ...]:
        score = config.game.metrics(config.options)[0]
        defining = [getattr(config.options, key) or None for key in config.options.marked("score")]
        return score.name, score.minimize, *defining

    if len(set(map(kind_of_score, setups))) > 1:
        raise UserError("these set-ups have different kinds of score, so they cannot be ranked")


def name_of(values: Table) -> str:
    return " ".join(f"{key}={shown(value)}" for key, value in values.items())


def shown(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, separators=(",", "="), default=str).replace('"', "")
    return str(getattr(value, "name", getattr(value, "__name__", value)))
