"""Options that several commands share, and how they become layers of settings."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from rlgames.core.game import Game
from rlgames.runs.config import Table
from rlgames.runs.layers import merged, parse_assignments, with_code
from rlgames.runs.rewards import brought_reward


def option(*flags: str, metavar: str | None = None, help: str, **extra: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **{"show_default": False, **extra})


def _budget(metavar: str, help: str) -> Any:
    return option(metavar=metavar, help=help, rich_help_panel="Budget (give one at most)")


Players = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PLAYER",
        help="Built-in names such as pretrained, run folders, policy files or FILE.py:NAME.",
        show_default=False,
    ),
]
Reward = Annotated[
    str | None,
    option(metavar="NAME|FILE", help="A reward scheme, a TOML file, or your own FILE.py:NAME."),
]
Assignments = Annotated[
    list[str] | None, option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
EpisodeSeed = Annotated[int, option(metavar="N", help="Chooses the episodes. Default: 0.")]
Json = Annotated[bool, option("--json", help="Print one JSON document.")]
TrustCode = Annotated[
    bool | None, option("--trust-code", help="Import and run the code that a run or a file names.")
]
Sample = Annotated[
    bool | None,
    option("--sample/--greedy", help="Draw actions from the policy, or take the likeliest."),
]
Overlay = Annotated[bool | None, option("--overlay/--no-overlay", help="Show the player's values.")]


def given(**values: Any) -> Table:
    return {key: value for key, value in values.items() if value is not None}


@dataclass
class Training:
    """The options of every command that trains."""

    agent: Annotated[
        str | None, option(metavar="NAME", help="dqn, ppo and more, or your own FILE.py:NAME.")
    ] = None
    network: Annotated[
        str | None, option(metavar="NAME", help="Your own network, as FILE.py:NAME.")
    ] = None
    preset: Annotated[
        str | None,
        option(metavar="NAME", help="default, report, best and more; see `rlgames list GAME`."),
    ] = None
    steps: Annotated[int | None, _budget("N", "Train for this many decisions.")] = None
    episodes: Annotated[int | None, _budget("N", "Train for this many episodes.")] = None
    minutes: Annotated[float | None, _budget("M", "Train for this long.")] = None
    until: Annotated[
        float | None, option(metavar="SCORE", help="End early once the policy reaches this score.")
    ] = None
    sample: Sample = None
    test_episodes: Annotated[
        int | None, option(metavar="N", help="Episodes of the final test.")
    ] = None
    seed: Annotated[int | None, option(metavar="N", help="The (first) seed. Default: 0.")] = None
    device: Annotated[str | None, option(metavar="NAME", help="auto, cpu or cuda.")] = None
    start_from: Annotated[
        str | None,
        option("--from", metavar="PLAYER", help="Start from a saved player, or pretrained."),
    ] = None
    config: Annotated[Path | None, option(metavar="FILE", help="Settings, as TOML.")] = None
    assignments: Assignments = None
    trust_code: TrustCode = None

    def layers(self, game: Game, settings: Table, resume: Path | None = None) -> list[Table]:
        """The config file, then the options, then each `--set`."""
        from rlgames.api.arguments import as_layers

        chosen = given(**{**asdict(self), "assignments": None}, **settings)
        return as_layers(game, chosen, resume, parse_assignments(self.assignments or ()))


def _named_again(what: str) -> Any:
    return option(metavar="FILE.py:NAME", help=f"The {what} that a run was made with, if your own.")


@dataclass
class Playing:
    """The options of every command that takes players."""

    agent: Annotated[list[str] | None, _named_again("learner")] = None
    network: Annotated[list[str] | None, _named_again("network")] = None
    assignments: Assignments = None
    trust_code: TrustCode = None

    def changes(self, game: Game, **options: Any) -> Table:
        """What the user wants otherwise than a saved player or the game would have it."""
        layers = [given(**options), *parse_assignments(self.assignments or ())]
        table = with_code(game, merged(layers))
        if "reward" in table:
            table["reward"] = brought_reward(
                tuple(each["reward"] for each in layers if "reward" in each)
            )
        return {
            **table,
            **given(agent=self.agent, network=self.network, trust_code=self.trust_code),
        }
