"""`rlgames play`"""

from typing import Annotated, Any

import typer

from rlgames.core.game import Game

from . import options, watching
from .options import option
from .output import err, print_results, say


def command(
    game: Game,
    player: Annotated[
        str | None,
        typer.Argument(
            metavar="PLAYER", help="Whom to watch. With none, you play.", show_default=False
        ),
    ] = None,
    seed: Annotated[
        int | None,
        option(metavar="N", help="Chooses the episodes. Default: any, or 0 with --episode."),
    ] = None,
    episode: watching.Episode = None,
    episodes: watching.Episodes = None,
    reward: watching.Reward = None,
    overlay: options.Overlay = None,
    sample: options.Sample = None,
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.api.media import window_lineup
    from rlgames.experiments.beside import beside_agents
    from rlgames.media.window import play

    lineup = window_lineup(
        game, player, **playing.changes(game, reward=reward, sample=sample, **settings)
    )
    if player and episode:
        say("Finding the episode...", "dim", err)
    first, finished = play(lineup, seed, overlay, episode, episodes, panel=reward is not None)
    if first.summary:
        say(first.summary)
    if finished:
        with err.status("The agents play your episodes (Ctrl-C skips this)..."):
            results = beside_agents(lineup, first, finished)
        count = f"the same {len(finished)} episodes" if len(finished) > 1 else "the same episode"
        say(f"{game.title}: you and the agents in {count}, seed {first.seed}", "bold")
        print_results("player", game.metrics(lineup.options), results)
        if len(finished) > 1:
            say("Under each mean is its 95% interval.", "dim")
    elif not player:
        say("Finish an episode to see how you do beside the agents.")
