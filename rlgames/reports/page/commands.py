"""The commands that make a run or a study again.

Each is tried on today's presets, and is given only if it comes to the very settings on record.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import tomli_w

from reward_schemes.files import as_table
from rlgames.core.errors import UserError
from rlgames.experiments.compare import reward_study, study_base
from rlgames.experiments.ranges import parse_range
from rlgames.experiments.study import Study
from rlgames.experiments.sweep import parse_variations, sweep_study
from rlgames.experiments.tuning import SEARCH_FILE, UNTUNED, tuning_of
from rlgames.games import all_games
from rlgames.reports.comparison import Comparison, Contender
from rlgames.reports.saved_run import UNUSABLE, SavedRun
from rlgames.reports.wording import as_typed, shell_word
from rlgames.runs.config import Config, Table, code_keys
from rlgames.runs.layers import amend
from rlgames.runs.registry import AGENTS
from rlgames.runs.resume import new_config, saved_config
from rlgames.runs.settings import BUDGETS
from rlgames.runs.study_folder import StudyFolder

FLAGS = {key: f"--{key}" for key in ("agent", "network", "preset", "env", "seed", *BUDGETS)}
FLAGS["start_from"] = "--from"
OF_THE_MACHINE = ("device", "checkpoint_seconds", "tensorboard", "processes")


@dataclass
class Recipe:
    commands: list[tuple[str, str]] = field(default_factory=list)  # each under its heading
    files: dict[str, str] = field(default_factory=dict)  # the rewards that they name


def recipe_of(comparison: Comparison) -> Recipe:
    if comparison.study:
        with suppress(*UNUSABLE, OSError):
            recipe = Recipe()
            recipe.commands.append(("", _study_command(comparison, comparison.study, recipe)))
            return recipe
    recipe = Recipe()
    for each in comparison.contenders:
        seeds = ", ".join(str(run.settings.get("seed", 0)) for run in each.runs)
        heading = each.label + f", once with each --seed of {seeds}" * (len(each.runs) > 1)
        if code := each.settings["reward"].get("code"):
            heading += f". It needs Python, where its reward computes {', '.join(code)}"
        recipe.commands.append((heading, _train_command(each.runs[0], recipe)))
    return recipe


def game_word(run: SavedRun) -> str:
    """The user's own game is known to its runs by name alone."""
    return run.settings["game"] if run.settings["game"] in all_games() else "FILE.py:GAME"


def _train_command(run: SavedRun, recipe: Recipe) -> str:
    try:
        config = run.config
        layer = _shortest(config, partial(new_config, config.game))
        words = _words(config, layer, recipe)
    except UNUSABLE:
        code = {key: run.settings.get(key) for key in ("agent", "network", "env")}
        words = ["--config", str(run.folder.config)]
        words += [
            w for key, name in code.items() if ":" in str(name) for w in (FLAGS[key], str(name))
        ]
    return _command("train", run, words)


def _study_command(comparison: Comparison, study: StudyFolder, recipe: Recipe) -> str:
    run = comparison.first
    setups = {
        k: saved_config(run.game, table, run.config.code) for k, table in study.setups.items()
    }
    if "ranges" in study.plan:
        name, words = "sweep", _tuning(study, setups[UNTUNED], recipe)
    elif all("=" in name for name in setups):
        name, words = "sweep", _sweep(setups, recipe)
    else:
        name, words = "compare-rewards", _rewards(setups, recipe)
    seeds = max(len(each.runs) for each in comparison.contenders)
    return _command(name, run, [*words, "--seeds", str(seeds)])


def _rewards(setups: dict[str, Config], recipe: Recipe) -> list[str]:
    first = next(iter(setups.values()))
    layer = {key: value for key, value in _study_layer(first).items() if key != "reward"}
    _require_same(setups, reward_study(first.game, [c.reward for c in setups.values()], 1, [layer]))
    rewards = ",".join(_reward_word(config, recipe) for config in setups.values())
    return ["--rewards", rewards, *_words(first, layer, recipe)]


def _sweep(setups: dict[str, Config], recipe: Recipe) -> list[str]:
    """The names of its set-ups say what was varied."""
    points = [re.split(r" (?=[\w.-]+=)", name) for name in setups]
    values: dict[str, dict[str, None]] = {}
    for key, _, value in (change.partition("=") for point in points for change in point):
        values.setdefault(key, {})[value] = None
    texts = [f"{key}={','.join(each)}" for key, each in values.items()]
    first, *_, last = (*setups.values(),) * 2
    layer = _study_layer(first)
    if alone := len(points[0]) < len(values):  # then the last has what the first one varies
        varied = next(iter(values)).partition(".")[0]
        layer.pop(varied, None)
        layer |= {key: value for key, value in _study_layer(last).items() if key == varied}
    else:
        layer = {key: value for key, value in layer.items() if key not in values}
    _require_same(setups, sweep_study(first.game, _variations(first, texts), alone, 1, [layer]))
    return [
        *_repeated("--vary", texts),
        *["--one-at-a-time"] * alone,
        *_words(first, layer, recipe),
    ]


def _tuning(study: StudyFolder, untuned: Config, recipe: Recipe) -> list[str]:
    texts = [f"{key}={_as_axis(span)}" for key, span in study.plan["ranges"].items()]
    trials = len(pd.read_csv(study.path / SEARCH_FILE))
    untuned = amend(untuned, {"seed": untuned.run.seed - 1})  # the search has the seed before
    layer = _study_layer(untuned)
    tuning = tuning_of(untuned.game, _variations(untuned, texts), trials, 1, [layer])
    if tuning.ranges != study.plan["ranges"]:
        raise UserError("that would be another search")
    searched = study.plan["settings"].items()
    _require_same(
        {k: saved_config(untuned.game, t, untuned.code) for k, t in searched}, tuning.probes
    )
    return [*_repeated("--vary", texts), "--trials", str(trials), *_words(untuned, layer, recipe)]


def _as_axis(described: str) -> str:
    """A range as it is typed, from the words in which a plan keeps it."""
    if described.startswith("one of "):
        return described.removeprefix("one of ").replace(", ", ",")
    ends, *_, scale = described.replace(" to ", "..").split(", ")
    typed = (ends + suffix for suffix in ("", ":linear", ":log"))
    return next((text for text in typed if str(parse_range(text)).endswith(scale)), ends)


def _study_layer(config: Config) -> Table:
    return _shortest(config, lambda layer: study_base(config.game, [layer]))


def _require_same(setups: Mapping[str, Config], study: Study) -> None:
    if list(setups) != list(study.setups) or any(
        map(_gaps, setups.values(), study.setups.values())
    ):
        raise UserError("that would be another study")


def _variations(config: Config, texts: list[str]) -> Any:
    """These texts come from a file, and a sweep imports any code that it is given."""
    variations = parse_variations(texts)
    for key, values in variations.items():
        built_in = (
            key == "agent" and isinstance(values, list) and all(map(AGENTS.get, map(str, values)))
        )
        if key.replace("-", "_").partition(".")[0] in code_keys(config.game) and not built_in:
            raise UserError(f"its {key} may be code")
    return variations


def _gaps(wanted: Config, made: Config) -> Table:
    table, other = wanted.as_table(), made.as_table()
    gaps = {k: v for k, v in table.items() if v != other.get(k) and k not in OF_THE_MACHINE}
    return gaps | ({"reward": wanted.reward} if "reward" in gaps else {})


def _shortest(config: Config, make: Callable[[Table], Config]) -> Table:
    """The fewest settings from which `make` gives `config`. One may change another's default."""
    table = config.as_table()
    basis = ("agent", "preset", "network", *config.game.options.model_fields, "start_from")
    layer = {key: table[key] for key in (*basis, *BUDGETS) if key in table}
    for _ in range(3):
        layer |= _gaps(config, make(layer))
    if _gaps(config, make(layer)):
        raise UserError("no options give these settings")
    for key in list(layer):
        with suppress(*UNUSABLE):
            fewer = {name: value for name, value in layer.items() if name != key}
            if not (_gaps(config, made := make(fewer)) or _gaps(made, config)):
                layer = fewer
    return layer


def _words(config: Config, layer: Table, recipe: Recipe) -> list[str]:
    words = []
    for key, value in layer.items():
        if key == "reward":
            words += ["--reward", _reward_word(config, recipe)]
        elif key == "env_arg":
            words += _repeated("--env-arg", [f"{k}={as_typed(v, True)}" for k, v in value.items()])
        elif key in FLAGS:
            words += [FLAGS[key], as_typed(value, True)]
        else:
            words += ["--set", f"{key}={as_typed(value, True)}"]
    return words


def _reward_word(config: Config, recipe: Recipe) -> str:
    """A built-in name, or else a file, which joins the recipe."""
    reward = config.reward
    if reward in config.game.catalog(config.options).schemes:
        return reward.name
    text, stem = tomli_w.dumps(as_table(reward)), re.sub(r"\W+", "-", reward.name).strip("-")
    name = f"{stem or 'reward'}.toml"
    if recipe.files.setdefault(name, text) != text:
        recipe.files[name := f"{stem}-{len(recipe.files) + 1}.toml"] = text
    return name


def _repeated(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _command(name: str, run: SavedRun, words: list[str]) -> str:
    quoted = [word if re.fullmatch(r"--[a-z-]+", word) else shell_word(word) for word in words]
    return " ".join(["rlgames", name, shell_word(game_word(run)), *quoted])


def replay_command(contender: Contender, episode: int) -> str:
    run = contender.typical
    code = [word for pair in run.config.code_options for word in pair]
    return _command("play", run, [str(run.path), *code, "--episode", str(episode)])
