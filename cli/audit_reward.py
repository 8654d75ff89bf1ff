"""`rlgames audit-reward`"""

from typing import Annotated, Any

import typer

from rlgames.core.game import Game
from rlgames.runs.layers import parse_assignments, with_code

from . import options
from .options import option
from .output import describe_settings, err, out, print_json, print_standings, print_terms, say


def command(
    game: Game,
    reward: options.Reward = None,
    episodes: Annotated[int | None, option(metavar="N", help="Episodes for each player.")] = None,
    seed: options.EpisodeSeed = 0,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
    **settings: Any,
) -> None:
    from rlgames.experiments.audit import audit_reward

    typed = options.given(reward=reward, seed=seed, **settings)
    layers = [with_code(game, each) for each in (typed, *parse_assignments(assignments or ()))]
    with err.status("Playing..."):
        audit = audit_reward(game, layers, episodes)
    document = audit.as_json()
    if as_json:
        print_json(document)
    else:
        say(f"{game.title} under {document['reward']}: {audit.episodes:,} episodes each", "bold")
        out.print(
            describe_settings({**document["settings"], "gamma": document["gamma"]}), style="dim"
        )
        print_standings("player", audit.metrics, audit.players)
        print_terms(audit.players)
        sources = f" (from {', '.join(audit.unconditional)})" if audit.unconditional else ""
        out.print(
            f"Paid whatever the player does: {audit.unconditional_share:.0%} of what "
            f"{audit.players[-1].name} is paid{sources}.\n"
        )
        for finding in audit.findings:
            out.print(f"- {finding.message}", style="yellow")
        if not audit.findings:
            out.print("No findings: in this panel, worse play never earns more.", style="green")
    if audit.findings:
        raise typer.Exit(1)
