"""The `rlgames` command. Nothing heavy is imported until a command needs it."""

import io
import logging
import sys
import warnings
from contextlib import suppress

import typer

from rlgames.core import lifetime
from rlgames.core.interrupts import INTERRUPTED, watchdog

from . import report, runs
from .help_pages import Command, Group
from .output import output_kept_for_json
from .per_game import per_game

COMMANDS = {
    "train": "Train an agent, and test it beside random play.",
    "evaluate": "Measure players on the same unseen episodes.",
    "play": "Play a game in a window, or watch a player.",
    "render-video": "Record players as an MP4 or a GIF.",
    "compare-rewards": "Train under several reward schemes, and rank them.",
    "audit-reward": "Search for play that earns the reward and misses the point.",
    "sweep": "Train under several values of settings, and rank them.",
    "export": "Write a player's network as an ONNX model or a PyTorch state dict.",
}

app = typer.Typer(
    cls=Group,
    help="Reinforcement learning on Banana, Minesweeper, Flappy Bird and Plants vs. Zombies.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _summary in COMMANDS.items():
    app.add_typer(per_game(_name, _summary), name=_name)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rlgames {version('rlgames')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


_LIST = "Show the games, or one game's agents, presets, rewards, events and settings."
app.add_typer(per_game("list", _LIST), name="list")
app.command("runs", cls=Command)(runs.command)
app.command("report", cls=Command)(report.command)


class _NoteHandler(logging.Handler):
    """Prints to the standard error of the moment, which a live progress bar may have taken over."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(record.getMessage(), file=sys.stderr, flush=True)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # Windows gives pipes and files cp1252, which lacks ≥
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    logging.getLogger("rlgames").addHandler(_NoteHandler())
    logging.getLogger("rlgames").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", message="Glyph .* missing from font")
    try:
        with watchdog(), output_kept_for_json("--json" in sys.argv), lifetime.command():
            app()
    except KeyboardInterrupt:  # while an environment was closing
        sys.exit(INTERRUPTED)
    except Exception as error:
        from reward_schemes import SchemeError
        from rlgames.core.errors import UserError
        from rlgames.core.outside import users_traceback

        if not isinstance(error, UserError | SchemeError) and (trace := users_traceback(error)):
            print(trace, file=sys.stderr)
            sys.exit(2)
        if not isinstance(error, UserError | SchemeError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
