"""From the players that a user names to players under agreed game settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reward_schemes import RewardScheme
from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError
from rlgames.core.player import Player, RandomPlayer
from rlgames.core.storage import is_safetensors
from rlgames.foreign.state_dict import Reading, load_player
from rlgames.games import Game
from rlgames.runs.config import Table, require_known_keys, validated
from rlgames.runs.layers import choose_reward
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy, means_pretrained
from rlgames.runs.registry import AGENTS
from rlgames.runs.run_folder import latest_run

# What a user may type, or a name with its player. With None for a player, the name is built in.
Choice = str | Path | tuple[str, Player | None]


@dataclass(frozen=True)
class Entrant:
    name: str
    player: Player
    options: Any


@dataclass(frozen=True)
class Lineup:
    game: Game
    options: Any  # an entrant's own differ only in personal settings
    reward: RewardScheme
    entrants: list[Entrant]
    play_settings: Table = field(default_factory=dict)  # agents' settings that the user changed
    notes: list[str] = field(default_factory=list)


def built_in_players(game: Game) -> list[str]:
    """The trained one, if the game has it, comes last."""
    return ["random", *game.players, *[PRETRAINED] * game.pretrained_folder.is_dir()]


def line_up(game: Game, choices: Sequence[Choice], changes: Mapping[str, Any]) -> Lineup:
    """Saved players bring their game settings and reward, and `changes` override them."""
    play_keys = [key for agent in game.agents for key in AGENTS[agent].settings.marked("play")]
    play_keys += Reading.marked("play") * game.reads_state_dicts
    require_known_keys(changes, ["reward", *game.options.model_fields, *play_keys])
    for agent in game.agents:
        validated(AGENTS[agent].settings, changes)
    notes: list[str] = []
    sources = [_source(game, choice, validated(Reading, changes), notes) for choice in choices]
    saved = [source for _, source in sources if isinstance(source, SavedPolicy)]
    options = _agreed_options(game, saved, changes)
    reward = saved[0].config.reward if saved else game.rewards.schemes[0]
    if saved and saved[0].reward_has_code:
        reward = game.rewards.schemes[0]  # the file holds only part of its scheme

    entrants = []
    for name, source in sources:
        if isinstance(source, SavedPolicy):
            own = validated(game.options, {**source.config.options.model_dump(), **changes})
            entrants.append(Entrant(name, source.player(changes), own))
        elif source:
            entrants.append(Entrant(name, source, options))
        elif name == PRETRAINED:
            policy = SavedPolicy.read(game.pretrained(options), game)
            entrants.append(_pretrained(policy, options, changes))
            notes += _misfits(policy, options)
        else:
            built_in = RandomPlayer() if name == "random" else game.player(name, options)
            entrants.append(Entrant(name, built_in, options))
    reward = choose_reward(game, changes.get("reward", reward), reward)
    play_settings = {key: changes[key] for key in play_keys if key in changes}
    return Lineup(game, options, reward, entrants, play_settings, notes)


def _pretrained(policy: SavedPolicy, options: Any, changes: Mapping[str, Any]) -> Entrant:
    """It plays whichever game the others do, and keeps only its personal settings."""
    personal = policy.config.options.model_dump(include=set(options.marked("personal")))
    own = {**options.model_dump(), **personal, **changes}
    return Entrant(PRETRAINED, policy.player(own), validated(type(options), own))


def _misfits(policy: SavedPolicy, options: Any) -> list[str]:
    learned = policy.config.options
    return [
        f"{PRETRAINED} learned with {key}={getattr(learned, key)}, and may play badly here. "
        f"`train --from {PRETRAINED}` adapts it."
        for key in options.marked("shape")
        if getattr(learned, key) != getattr(options, key)
    ]


def line_up_with_latest(game: Game, built_in: Sequence[str], changes: Mapping[str, Any]) -> Lineup:
    """Built-in players, and the latest run if it can play under `changes`."""
    others: list[Choice] = [(name, None) for name in built_in]
    lineup = line_up(game, others, changes)
    if latest := latest_run(game):
        try:
            return line_up(game, [*others, latest], changes)
        except UserError as error:
            lineup.notes.append(f"The latest run is left out: {error}")
    return lineup


def line_up_one(game: Game, changes: Mapping[str, Any]) -> Lineup:
    """The latest run, or else the last built-in player."""
    latest = line_up_with_latest(game, [], changes)
    if latest.entrants:
        return latest
    built_in = line_up(game, [(built_in_players(game)[-1], None)], changes)
    return replace(built_in, notes=latest.notes + built_in.notes)


def without_search(game: Game, changes: Mapping[str, Any]) -> Table:
    """Search needs the game's state, so outside our own rollout its network plays alone."""
    if not any("simulations" in AGENTS[agent].settings.model_fields for agent in game.agents):
        return dict(changes)
    if changes.get("simulations"):
        raise UserError("search needs the game itself, so here simulations can only be 0")
    return {**changes, "simulations": 0}


def _source(
    game: Game, choice: Choice, reading: Reading, notes: list[str]
) -> tuple[str, SavedPolicy | Player | None]:
    if isinstance(choice, tuple):
        return choice
    if choice in ("random", *game.players) or means_pretrained(game, choice):
        return str(choice), None
    path = Path(choice).expanduser()
    if not path.exists():
        problem = unknown("player", str(choice), built_in_players(game))
        raise UserError(f"no such run folder or policy file, and {problem}")
    if game.reads_state_dicts and path.is_file() and not is_safetensors(path):
        options = game.options()
        player, note = load_player(path, game.simulator(options), game.metrics(options)[0], reading)
        notes.append(note)
        return str(choice), player
    return str(choice), SavedPolicy.read(path, game)


def _agreed_options(game: Game, saved: list[SavedPolicy], changes: Mapping[str, Any]) -> Any:
    tables = [policy.config.options.model_dump() for policy in saved]
    for key in game.options.model_fields.keys() - {*changes, *game.options.marked("personal")}:
        values = list(dict.fromkeys(str(table[key]) for table in tables))
        if len(values) > 1:
            raise UserError(
                f"the players were trained with different {key} ({', '.join(values)}); "
                f"choose one with --set {key}=VALUE"
            )
    return validated(game.options, {**(tables[0] if tables else {}), **changes})
