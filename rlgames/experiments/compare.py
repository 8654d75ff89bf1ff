"""The study that compares reward schemes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.experiments.study import Study
from rlgames.games import Game
from rlgames.runs.config import Config
from rlgames.runs.layers import amend, choose_reward
from rlgames.runs.resume import new_config


def reward_study(
    game: Game,
    rewards: Sequence[str | RewardScheme] = (),
    seeds: int | None = None,
    layers: Sequence[Mapping[str, Any]] = (),
) -> Study:
    """Each of `rewards`, or of the built-in schemes, under otherwise equal settings."""
    base = study_base(game, layers)
    if getattr(base.learner, "dense_labels", False):
        if any(layer.get("dense_labels") for layer in layers):
            raise UserError("dense labels bypass the reward, so a comparison needs them off")
        base = amend(base, {"dense_labels": False})
    setups: dict[str, Config] = {}
    for choice in rewards or game.rewards.schemes:
        scheme = choose_reward(game, choice)
        # Two files may share a stem, and a file may share one with a built-in scheme.
        name = str(choice) if scheme.name in setups and isinstance(choice, str) else scheme.name
        if name in setups:
            raise UserError(f"the reward '{name}' is named twice")
        setups[name] = replace(base, reward=scheme)
    return Study("compare", setups, game.study_seeds if seeds is None else seeds, _twins(setups))


def study_base(game: Game, layers: Sequence[Mapping[str, Any]]) -> Config:
    return new_config(game, *layers, preset="compare")


def _twins(setups: Mapping[str, Config]) -> list[str]:
    notes = []
    for (first, one), (second, other) in itertools.combinations(setups.items(), 2):
        impossible = one.game.impossible_events(one.options)
        if _in_effect(one.reward, impossible) == _in_effect(other.reward, impossible):
            weights = one.reward.weights, other.reward.weights
            moot = sorted(e for e in impossible if weights[0].get(e, 0) != weights[1].get(e, 0))
            cause = f"they differ only on {', '.join(moot)}, which cannot happen here"
            cause = cause if moot else "they have the same weights"
            notes.append(f"{first} and {second} are identical by construction: {cause}.")
    return notes


def _in_effect(scheme: RewardScheme, impossible: set[str]) -> RewardScheme:
    weights = {event: w for event, w in scheme.weights.items() if w and event not in impossible}
    potential = {gauge: weight for gauge, weight in scheme.potential.items() if weight}
    return replace(scheme, name="", weights=weights, potential=potential)
