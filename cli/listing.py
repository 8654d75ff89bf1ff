"""`rlgames list`"""

from collections.abc import Iterable
from typing import Any

from rlgames.core.game import Game
from rlgames.core.settings import Settings
from rlgames.foreign.state_dict import Reading
from rlgames.games import all_games
from rlgames.games.protocols import HasPlayers, HasPretrained, HasProbes
from rlgames.reports.wording import as_typed
from rlgames.runs.config import Table, architecture_of
from rlgames.runs.layers import parse_assignments, resolve, with_code
from rlgames.runs.presets import agents_of, read_presets
from rlgames.runs.registry import AGENTS
from rlgames.runs.settings import RunSettings

from .options import Assignments
from .output import describe_settings, out, say, table


def show_games() -> None:
    rows = [(game.name, ", ".join(agents_of(game)), game.summary) for game in all_games().values()]
    _section("", ("game", "agents", "about"), rows)
    say("For a game's presets, rewards, events and settings: rlgames list GAME")


def command(game: Game, assignments: Assignments = None, **settings: Any) -> None:
    layers = [with_code(game, each) for each in (settings, *parse_assignments(assignments or ()))]
    defaults, rewards = resolve(game, *layers), []
    out.print(f"{game.title}: {game.summary}\n")
    agents = [(agent, AGENTS[agent].summary) for agent in agents_of(game)]
    _section("Agents (the default first)", ("--agent", "about"), agents)
    players = {
        "random": "Any legal action, with equal chances.",
    }
    players |= game.probes if isinstance(game, HasProbes) else {}
    players |= game.players if isinstance(game, HasPlayers) else {}
    if isinstance(game, HasPretrained):
        players["pretrained"] = "Comes with rlgames; trained by --preset best."
    _section("Built-in players", ("player", "about"), players.items())
    presets = [(name, preset.get("description", "")) for name, preset in read_presets(game).items()]
    _section("Presets", ("--preset", "about"), presets)
    catalog = game.catalog(defaults.options)
    for scheme in catalog.schemes:
        potential = {f"potential.{gauge}": weight for gauge, weight in scheme.potential.items()}
        terms = describe_settings({**scheme.weights, **potential})
        rewards.append((scheme.name, f"{scheme.description}\n{terms}"))
    _section(
        f"Rewards (the default preset trains on {defaults.reward.name})",
        ("--reward", "about, and weights"),
        rewards,
    )
    _section("Events, for a reward's [weights]", ("event", "counts"), catalog.events.items())
    _section("Gauges, for a reward's [potential]", ("gauge", "measures"), catalog.gauges.items())

    _settings("Game settings", game.options, defaults.as_table())
    _settings("Run settings", RunSettings, defaults.as_table())
    _settings("Network settings", architecture_of(game), defaults.as_table())
    for agent in agents_of(game):
        values = resolve(game, *layers, {"agent": agent}).as_table()
        _settings(f"Settings of {agent}", AGENTS[agent].settings, values)
    _settings("Settings for reading a PyTorch checkpoint", Reading, Reading().model_dump())


def _settings(title: str, group: type[Settings], values: Table) -> None:
    rows = [
        (key, as_typed(values.get(key, "")).replace(", ", ",\n"), str(field.description))
        for key, field in group.model_fields.items()
    ]
    _section(title, ("--set", "default preset", "about"), rows)


def _section(title: str, headers: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    grid = table(*headers, title=title)
    grid.columns[0].no_wrap = True
    for row in rows:
        grid.add_row(*row)
    if grid.row_count:
        out.print(grid)
