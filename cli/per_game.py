"""Gives a command one subcommand for each game, with that game's own options.

A command's module has `command(game, ..., **settings)`. Its `settings` receive the options that
come from the game's and agents' settings; `TRAINS = True` adds those that only training takes.
A parameter whose type is a dataclass stands for the options that are its fields. A game of the
user's own gets its subcommand when it is named.
"""

from __future__ import annotations

import importlib
import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args, get_origin

import typer
from typer.main import get_command

from rlgames.core.outside import exit_as_error

from .help_pages import Command, Group

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from rlgames.core.game import Game


def per_game(name: str, summary: str) -> typer.Typer:
    class Games(Group):
        def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
            self.list_commands(context)
            if arguments and arguments[0] not in self.commands and arguments[0][:1] != "-":
                from rlgames.games import find_game

                self.add_command(_command(name, summary, find_game(arguments[0]), arguments[0]))
            return super().parse_args(context, arguments)

        def list_commands(self, context: Any) -> list[str]:
            from rlgames.games import all_games

            if not self.commands:
                for game in all_games().values():
                    self.add_command(_command(name, summary, game, game.name))
            return list(self.commands)

    app = typer.Typer(
        cls=Games,
        help=summary,
        epilog=f"For the options, name a game: rlgames {name} GAME --help",
        no_args_is_help=name != "list",
        subcommand_metavar="GAME [ARGS]...",
    )
    if name == "list":
        app.callback(invoke_without_command=True)(_list_games)
    return app


def _list_games(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        _module("list").show_games()


def _module(name: str) -> Any:
    module = "listing" if name == "list" else name.replace("-", "_")
    return importlib.import_module(f".{module}", __package__)


def _command(name: str, summary: str, game: Game, typed: str) -> Any:
    module = _module(name)
    parameters = []
    bundles: dict[str, Any] = {}
    for each in _declared(module.command)[1:]:
        if is_dataclass(each.annotation):
            bundles[each.name] = each.annotation
            parameters += _declared(each.annotation)
        else:
            parameters.append(each)
    own = [_parameter(*each) for each in _option_fields(game, getattr(module, "TRAINS", False))]
    tables = [each.name for each in own if get_args(each.annotation)[1].metavar == "KEY=VALUE"]
    parameters += own
    for each in parameters:
        kind, *marks = get_args(each.annotation) or (each.annotation,)
        if marks and int in (kind, *get_args(kind)):
            marks[0].parser = _whole_number

    def run(**values: Any) -> None:
        values = {k: v.expanduser() if isinstance(v, Path) else v for k, v in values.items()}
        values |= {key: _table(values[key]) for key in tables if values[key]}
        for key, bundle in bundles.items():
            values[key] = bundle(**{field.name: values.pop(field.name) for field in fields(bundle)})
        with exit_as_error():
            module.command(game, **{k: value for k, value in values.items() if value is not None})

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False)
    about = f"{summary}\n\n{game.summary}"
    app.command(typed, cls=Command, help=about, short_help=game.summary)(run)
    return get_command(app)


def _whole_number(text: Any) -> int:
    """Also as 1e6 or 1,000,000."""
    from rlgames.runs.layers import parse_value

    number = int(text) if str(text).isdecimal() else parse_value(str(text))
    if type(number) not in (int, float) or number % 1 != 0:
        raise typer.BadParameter(f"'{text}' is not a whole number")
    return int(number)


def _table(assignments: list[str]) -> dict[str, Any]:
    """Values as in `--set`, and Python's True and False too."""
    from rlgames.runs.layers import merged, parse_assignments

    table = merged(parse_assignments(assignments))
    return {
        key: value == "True" if value in ("True", "False") else value
        for key, value in table.items()
    }


def _declared(function: Any) -> list[inspect.Parameter]:
    declared = inspect.signature(function, eval_str=True).parameters.values()
    return [
        each.replace(kind=each.KEYWORD_ONLY) for each in declared if each.kind != each.VAR_KEYWORD
    ]


def _option_fields(game: Game, trains: bool) -> list[tuple[str, str, FieldInfo]]:
    from rlgames.runs.presets import agents_of
    from rlgames.runs.registry import AGENTS

    found = dict.fromkeys(game.options.marked("option"), (game.title, game.options))
    for settings in (AGENTS[agent].settings for agent in agents_of(game)):
        for key in settings.marked("option"):
            if trains or key in settings.marked("play"):
                found[key] = ("Agent", settings)
    return [(panel, key, group.model_fields[key]) for key, (panel, group) in found.items()]


def _parameter(panel: str, key: str, field: FieldInfo) -> inspect.Parameter:
    """The settings check the value, so that a file and an option get the same message."""
    flag = f"--{key.replace('_', '-')}"
    kinds = [get_origin(each) or each for each in (field.annotation, *get_args(field.annotation))]
    kind: Any = next((each for each in (bool, int) if each in kinds), str)
    description, extra = str(field.description), cast(dict, field.json_schema_extra)
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if kind is bool:
        flag += "/" + (extra.get("opposite") or f"--no-{flag[2:]}")
    elif choices:
        description += f" One of {', '.join(choices)}."
    if kind is not bool and field.default is not None:
        description += f" Default: {field.default}, or a saved player's own."
    metavar = extra.get("metavar") or ("N" if kind is int else "NAME" if choices else "VALUE")
    if dict in kinds:
        kind, metavar = list[str], "KEY=VALUE"
    option = typer.Option(
        flag, help=description, metavar=metavar, rich_help_panel=panel, show_default=False
    )
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
