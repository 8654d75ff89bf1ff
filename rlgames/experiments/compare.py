"""The study that compares reward schemes, and what any study that varies the reward must heed."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game
from rlgames.experiments.study import Study
from rlgames.runs.config import Config, Table
from rlgames.runs.launch import Launch
from rlgames.runs.layers import amend, merged
from rlgames.runs.loop import unseen_notes
from rlgames.runs.presets import read_presets
from rlgames.runs.registry import find_agent
from rlgames.runs.resume import new_config
from rlgames.runs.rewards import RewardInFile, brought_reward, is_amendment

Layers = Sequence[Mapping[str, Any]]
SEEDS = 3


def reward_study(
    game: Game,
    rewards: Sequence[Any] = (),
    seeds: int | None = None,
    layers: Layers = (),
) -> Study:
    """Each of `rewards`, or of the built-in schemes, under otherwise equal settings.

    Layers that change part of a reward change it in each.
    """
    given = [layer["reward"] for layer in layers if "reward" in layer]
    if any(not is_amendment(each) and not isinstance(each, RewardInFile) for each in given):
        raise UserError("a comparison takes its rewards from --rewards, and not from `reward`")
    amendments = [each for each in given if is_amendment(each)]
    setups: dict[str, Config] = {}
    choices = [
        *map(brought_reward, rewards or game.catalog(study_base(game, layers).options).schemes)
    ]
    for choice in choices:
        name = study_base(game, [*layers, {"reward": choice}]).reward.name
        # Two files may share a stem, and a file may share one with a built-in scheme.
        name = str(choice) if name in setups and isinstance(choice, str) else name
        if name in setups:
            raise UserError(f"the reward '{name}' is named twice")
        setups[name] = study_base(game, [*layers, {"reward": (choice, *amendments)}])
    notes = [f"Each reward has the change {each}." for each in amendments if isinstance(each, dict)]
    study = study_of("compare", setups, seeds, layers, notes)
    launch = Launch.of("compare-rewards", study.first, layers)
    words = [launch.reward_word(study.first, layers, choice) for choice in choices]
    launch.words += ["--rewards", ",".join(words)]
    return replace(study, launch=launch)


def study_base(game: Game, layers: Layers) -> Config:
    return new_config(game, *layers, preset="compare")


def study_of(
    kind: str, setups: dict[str, Config], seeds: int | None, layers: Layers, notes: list[str]
) -> Study:
    first = next(iter(setups.values()))
    for config in setups.values():
        bypasses = not find_agent(config.agent).from_reward
        if bypasses and (kind == "compare" or _varies_reward(setups)):
            raise UserError(
                f"{config.agent} learns from labels, which bypass the reward, "
                "so comparing rewards needs another agent"
            )
    allowing, reasons = fair_settings(kind, setups, layers)
    setups = {name: amend(config, allowing) for name, config in setups.items()}
    unseen = [note for config in setups.values() for note in unseen_notes(config)]
    notes = [*notes, *reasons, *dict.fromkeys(unseen)]
    for one, other, moot in _twins(setups):
        cause = f"they differ only on {', '.join(moot)}, which cannot happen here"
        cause = cause if moot else "they have the same weights"
        notes.append(f"{one} and {other} are identical by construction: {cause}.")
    usual = read_presets(first.game)["compare"].get("seeds", SEEDS)
    return Study(kind, setups, usual if seeds is None else seeds, notes)


def fair_settings(
    kind: str, setups: Mapping[str, Config], layers: Layers
) -> tuple[Table, list[str]]:
    """The settings that every set-up needs for its reward to be judged fairly, with notes.

    Where rewards are compared, a trial must keep the policy that earns most of its own reward.
    Keeping the one that scores best would hide what a bad reward teaches.
    """
    settings, notes = _allowance(setups, layers)
    if (kind == "compare" or _varies_reward(setups)) and "select_by" not in merged(layers):
        settings["select_by"] = "return"
    return settings, notes


def _allowance(setups: Mapping[str, Config], layers: Layers) -> tuple[Table, list[str]]:
    """The settings that let in a ruled-out event on which alone two set-ups differ, with notes."""
    first, given = next(iter(setups.values())), merged(layers)
    ruled_out, settings, notes = first.game.catalog(first.options).ruled_out, dict[str, Any](), []
    for event in sorted({event for _, _, moot in _twins(setups) for event in moot}):
        if (allowing := ruled_out.get(event)) and not allowing.keys() & given.keys():
            settings |= allowing
            changed = ", ".join(f"{key}={str(value).lower()}" for key, value in allowing.items())
            notes.append(f"All play with {changed}, because some differ only on {event}.")
    return settings, notes


def _varies_reward(setups: Mapping[str, Config]) -> bool:
    rewards = [config.reward_as_paid for config in setups.values()]
    return any(reward != rewards[0] for reward in rewards)


def _twins(setups: Mapping[str, Config]) -> list[tuple[str, str, list[str]]]:
    """Pairs that must give equal runs, with the events on which they differ to no effect."""
    twins = []
    for (first, one), (second, other) in itertools.combinations(setups.items(), 2):
        if _in_effect(one) == _in_effect(other):
            weights = one.reward.weights, other.reward.weights
            events = sorted({*weights[0], *weights[1]})
            moot = [e for e in events if weights[0].get(e, 0) != weights[1].get(e, 0)]
            twins.append((first, second, moot))
    return twins


def _in_effect(config: Config) -> Config:
    scheme, ruled_out = config.reward, config.game.catalog(config.options).ruled_out
    weights = {event: w for event, w in scheme.weights.items() if w and event not in ruled_out}
    potential = {gauge: weight for gauge, weight in scheme.potential.items() if weight}
    return replace(config, reward=replace(scheme, name="", weights=weights, potential=potential))
