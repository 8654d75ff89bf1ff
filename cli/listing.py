"""`rlgames list`"""

from collections.abc import Iterable

from rlgames.core.settings import Settings
from rlgames.games import Game, all_games, find_game
from rlgames.runs.config import Table
from rlgames.runs.layers import read_presets, resolve
from rlgames.runs.registry import AGENTS
from rlgames.runs.settings import RunSettings

from .output import as_typed, describe_settings, out, say, table


def show(name: str | None) -> None:
    if name is None:
        rows = [(game.name, ", ".join(game.agents), game.summary) for game in all_games().values()]
        _section("", ("game", "agents", "about"), rows)
        say("For a game's presets, rewards, events and settings: rlgames list GAME")
    else:
        _show_game(find_game(name))


def _show_game(game: Game) -> None:
    out.print(f"{game.title}: {game.summary}\n")
    agents = [(agent, AGENTS[agent].summary) for agent in game.agents]
    _section("Agents (the default first)", ("--agent", "about"), agents)
    players = {"random": "Any legal action, with equal chances.", **game.players}
    if game.pretrained_folder.is_dir():
        players["pretrained"] = "Comes with rlgames; trained by --preset best."
    _section("Built-in players", ("player", "about"), players.items())
    presets = [(name, preset["description"]) for name, preset in read_presets(game).items()]
    _section("Presets", ("--preset", "about"), presets)
    rewards = []
    for scheme in game.rewards.schemes:
        potential = {f"potential.{gauge}": weight for gauge, weight in scheme.potential.items()}
        terms = describe_settings({**scheme.weights, **potential})
        rewards.append((scheme.name, f"{scheme.description}\n{terms}"))
    defaults = resolve(game)
    _section(
        f"Rewards (the default preset trains on {defaults.reward.name})",
        ("--reward", "about, and weights"),
        rewards,
    )
    _section("Events, for a reward's [weights]", ("event", "counts"), game.rewards.events.items())
    _section(
        "Gauges, for a reward's [potential]", ("gauge", "measures"), game.rewards.gauges.items()
    )

    _settings("Game settings", game.options, defaults.as_table())
    _settings("Run settings", RunSettings, defaults.as_table())
    _settings("Network settings", game.architecture, defaults.as_table())
    for agent in game.agents:
        values = resolve(game, {"agent": agent}).as_table()
        _settings(f"Settings of {agent}", AGENTS[agent].settings, values)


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
