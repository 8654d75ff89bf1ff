"""From the players that a user names to players under agreed game settings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from reward_schemes import RewardScheme
from reward_schemes.scheme import unknown
from rlgames.core.errors import UserError, require_type
from rlgames.core.game import Game
from rlgames.core.outside import names_code, object_name, outside
from rlgames.core.player import Player, RandomPlayer
from rlgames.core.references import Code, code_within
from rlgames.core.settings import Settings
from rlgames.core.storage import is_safetensors
from rlgames.foreign.functions import as_player
from rlgames.foreign.state_dict import Reading
from rlgames.games.protocols import HasPlayers, HasPretrained, HasProbes
from rlgames.runs.config import Table, dump, require_known_keys, rules_of, validated
from rlgames.runs.derived import with_recipe
from rlgames.runs.layers import ENTRY_POINTS, merged
from rlgames.runs.policy_file import PRETRAINED, SavedPolicy
from rlgames.runs.presets import agents_of
from rlgames.runs.registry import AGENTS
from rlgames.runs.rewards import TRUSTED, choose_reward, functions_in
from rlgames.runs.run_folder import is_run, latest_run
from rlgames.runs.study_folder import find_setup
from rlgames.runs.trust import saved_settings, trusted_function, trusted_settings, vouched_for


class BuiltIn(str):
    """The name of a built-in player, even where a run has the same."""


@dataclass(frozen=True)
class NamedPlayer:
    """A player, with its name in tables and the game's options under which it plays."""

    name: str
    player: Player
    options: Any
    saved: SavedPolicy | None = None


@dataclass(frozen=True)
class Lineup:
    """The players that a command measures or shows, in one game and under one reward."""

    game: Game
    options: Any  # Each player's own options differ from these only in personal settings.
    reward: RewardScheme
    players: list[NamedPlayer]
    play_settings: Table = field(default_factory=dict)  # agents' settings that the user changed
    notes: list[str] = field(default_factory=list)


def built_in_players(game: Game, probes: bool = False) -> list[BuiltIn]:
    """The trained one, if the game has it, comes last."""
    names = ["random"]
    if probes and isinstance(game, HasProbes):
        names += game.probes
    if isinstance(game, HasPlayers):
        names += game.players
    if isinstance(game, HasPretrained):
        names.append(PRETRAINED)
    return [BuiltIn(name) for name in names]


def line_up(game: Game, choices: Sequence[Any], changes: Mapping[str, Any]) -> Lineup:
    """Saved players bring their game settings and reward, and `changes` override them.

    A choice is what a user may type, a path, a study's set-up, an object that can play, a
    `NamedPlayer` of an earlier lineup, or a pair of a label and any of those. In `changes`, `agent`
    and `network` name the user's code that saved players were made with, each once or as a list.
    """
    read = partial(_read_policy, game, changes)
    trusted = [TRUSTED] if changes.get("trust_code") else []
    changes = {key: value for key, value in changes.items() if key != "trust_code"}
    notes: list[str] = []
    sources = [_source(game, choice, read, notes) for choice in choices]
    saved = [getattr(source, "saved", source) for _, source in sources]
    saved = [each for each in saved if isinstance(each, SavedPolicy)]
    groups: list[type[Settings]] = [AGENTS[agent].settings for agent in agents_of(game)]
    groups += [Reading, *(type(policy.config.learner) for policy in saved)]
    play_keys = [key for group in groups for key in group.marked("play")]
    play_keys.append("sample")
    require_type("sample", changes.get("sample"), bool | None, "true or false")
    require_known_keys(changes, ["reward", *ENTRY_POINTS, *game.options.model_fields, *play_keys])
    for group in groups:
        validated(group, changes)

    games = [  # a loaded policy brings the game that it was loaded for
        rules_of(source.options if isinstance(source, NamedPlayer) else source.config.options)
        for _, source in sources
        if isinstance(source, NamedPlayer | SavedPolicy)
    ]
    theirs = games[0] if games else {}
    changes = merged([{key: theirs[key] for key in changes if key in theirs}, changes])  # tables
    options = _agreed_options(game, games, changes)
    if rules_of(options) != theirs or not games:
        game.check(options)
    brought = [p.config.reward for p in saved[:1] if not p.config.reward.missing_code]
    reward = choose_reward(game, options, *trusted, *brought, changes.get("reward", ()))
    if saved and not brought and not changes.get("reward"):
        notes.append(
            f"Returns are under the reward {reward.name}, since {saved[0].config.reward.name} "
            "needs its code. Name that again with --reward."
        )
    options = game.reporting(options, reward)
    play_settings = {key: changes[key] for key in play_keys if key in changes}
    lineup = Lineup(game, options, reward, [], play_settings, notes)
    for name, source in sources:
        taken = [named.name for named in lineup.players]
        labels = (name, *(f"{name} ({number})" for number in range(2, len(sources) + 1)))
        label = next(each for each in labels if each not in taken)
        named = _named_player(lineup, label, source, changes)
        own = game.reporting(named.options, reward)
        lineup.players.append(replace(named, options=own))
    if changes.get("sample") and not any(named.player.can_sample for named in lineup.players):
        raise UserError("--sample needs a policy with probabilities, such as that of ppo")
    return lineup


def _named_code(game: Game, changes: Mapping[str, Any], path: Path) -> list[Code]:
    """The user's code that the saved player at `path` may be given."""
    code = [
        outside(each, group)
        for key, group in ENTRY_POINTS.items()
        for each in (changes[key] if isinstance(changes.get(key), list) else [changes.get(key)])
        if each is not None
    ]
    code += [changes.get(key) for key in game.options.marked("code")]
    functions = functions_in(changes.get("reward"))
    if changes.get("trust_code"):
        saved = saved_settings(path)
        code += trusted_settings(game, saved, unless=changes).values()
        return vouched_for([*code_within(code), *trusted_function(saved, functions)])
    return [*code_within(code), *functions]


def line_up_with_latest(game: Game, others: Sequence[Any], changes: Mapping[str, Any]) -> Lineup:
    """`others`, and the latest run if it can play under `changes`."""
    notes = []
    if latest := latest_run(game):
        try:
            # Nobody named this run, so it plays only in the environment that it was trained in.
            SavedPolicy.read(latest, game, _named_code(game, changes, latest))
            return line_up(game, [*others, latest], changes)
        except UserError as error:
            notes.append(f"The latest run is left out: {error}")
    lineup = line_up(game, others, changes)
    return replace(lineup, notes=notes + lineup.notes)


def line_up_one(game: Game, changes: Mapping[str, Any]) -> Lineup:
    """The latest run, or else the last built-in player."""
    latest = line_up_with_latest(game, [], changes)
    if latest.players:
        return latest
    built_in = line_up(game, built_in_players(game)[-1:], changes)
    return replace(built_in, notes=latest.notes + built_in.notes)


def line_up_standalone(game: Game, choice: Any, changes: Mapping[str, Any]) -> Lineup:
    """One player for use outside our own rollout, where it gets observations alone."""
    # Nothing is paid out there, so the player's own reward need not be at hand.
    lineup = line_up(game, [choice], {"reward": game.rewards.schemes[0], **changes})
    (named,) = lineup.players
    player = named.player.standalone()
    if player is not named.player:
        if lineup.play_settings.keys() - {"sample"}:
            raise UserError("search needs the game itself, so here simulations can only be 0")
        lineup.notes.append("It is the network alone, and plays as with --simulations 0.")
    return replace(lineup, players=[replace(named, player=player)])


def _read_policy(game: Game, changes: Mapping[str, Any], path: Path) -> SavedPolicy:
    return with_recipe(SavedPolicy.read(path, game, _named_code(game, changes, path), changes))


def _source(
    game: Game, choice: Any, read: Callable[[Path], SavedPolicy], notes: list[str]
) -> tuple[str, Any]:
    """A label, and a built-in name, a saved policy, a foreign file, or an object."""
    if isinstance(choice, tuple):
        return choice[0], _source(game, choice[1], read, notes)[1]
    if isinstance(choice, BuiltIn | NamedPlayer):
        return str(getattr(choice, "name", choice)), choice
    if isinstance(choice, SavedPolicy):
        return str(choice.path.parent), choice
    if not isinstance(choice, str | Path):
        return getattr(choice, "__name__", type(choice).__name__), choice
    name, path = str(choice), Path(choice).expanduser()
    if isinstance(choice, str) and name in built_in_players(game, True) and not is_run(path):
        return name, BuiltIn(name)
    if path.is_file() and not is_safetensors(path):
        return name, path
    if not (is_run(path) or names_code(name)) and (setup := find_setup(path)):
        trial, note = setup[0].player(setup[1])
        notes.append(note)
        return setup[1] or name, read(trial)
    if path.exists():
        return "./random" if name == "random" else name, read(path)
    label, equals, rest = name.partition("=")
    if label and equals and rest:
        return _source(game, (label, rest), read, notes)
    if names_code(name):
        return object_name(name), outside(name).target
    problem = unknown("player", name, built_in_players(game, True))
    raise UserError(f"no such run folder or policy file, and {problem}")


def _named_player(
    lineup: Lineup, name: str, source: Any, changes: Mapping[str, Any]
) -> NamedPlayer:
    game, options = lineup.game, lineup.options
    if isinstance(source, NamedPlayer):  # it plays as it was loaded, in the game that is agreed
        own = validated(game.options, {**rules_of(source.options), **changes})
        if source.saved is None or (own == source.options and "sample" not in changes):
            return replace(source, name=name, options=own)
        player = source.saved.player({**changes, **dump(own)})
        return NamedPlayer(name, player.standalone(), own, source.saved)
    if isinstance(source, SavedPolicy):
        own = validated(game.options, {**rules_of(source.config.options), **changes})
        return NamedPlayer(name, source.player(changes), own, source)
    if not isinstance(source, BuiltIn):
        # A file's readings are tried in our own simulator, even for play in another program.
        portable = {k: v for k, v in dump(options).items() if k not in options.marked("local")}
        with closing(game.simulator(validated(game.options, portable))) as simulator:
            if not isinstance(source, Path):
                return NamedPlayer(name, as_player(source, simulator), options)
            from rlgames.foreign.state_dict import load_player  # which brings torch

            score, reading = game.metrics(options)[0], validated(Reading, changes)
            player, note = load_player(source, simulator, score, reading)
        lineup.notes.append(note)
        return NamedPlayer(name, player, options)
    if isinstance(game, HasPretrained) and source == PRETRAINED:
        return _pretrained(lineup, name, SavedPolicy.read(game.pretrained(options), game), changes)
    if isinstance(game, HasPlayers) and source != "random":
        return NamedPlayer(name, game.player(source, options), options)
    return NamedPlayer(name, RandomPlayer(), options)


def _pretrained(
    lineup: Lineup, name: str, policy: SavedPolicy, changes: Mapping[str, Any]
) -> NamedPlayer:
    """It plays whichever game the others do, and keeps only its personal settings."""
    options, learned = lineup.options, policy.config.options
    personal = learned.model_dump(include=set(options.marked("personal")))
    own = {**dump(options), **personal, **changes}
    return NamedPlayer(name, policy.player(own), validated(type(options), own), policy)


def _agreed_options(game: Game, tables: list[Table], changes: Mapping[str, Any]) -> Any:
    for key in game.options.model_fields.keys() - {*changes, *game.options.marked("personal")}:
        values = list(dict.fromkeys(str(table.get(key)) for table in tables))
        if len(values) > 1:
            raise UserError(
                f"the players were trained with different {key} ({', '.join(values)}); "
                f"choose one with --set {key}=VALUE"
            )
    return validated(game.options, {**(tables[0] if tables else {}), **changes})
