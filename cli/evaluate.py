"""`rlgames evaluate`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from rlgames.core.errors import UserError
from rlgames.core.game import Game

from . import options
from .options import option
from .output import err, print_evaluation, print_json, print_notes


def command(
    game: Game,
    players: options.Players = None,
    episodes: Annotated[int | None, option(metavar="N", help="Episodes for each player.")] = None,
    seed: options.EpisodeSeed = 0,
    epsilon: Annotated[float, option(metavar="E", help="Share of random moves. Default: 0.")] = 0,
    sample: options.Sample = None,
    reward: options.Reward = None,
    breakdown: Annotated[bool, option("--breakdown", help="Split each return by event.")] = False,
    as_json: options.Json = False,
    csv: Annotated[Path | None, option(metavar="FILE", help="Also write the table as CSV.")] = None,
    episodes_csv: Annotated[
        Path | None, option(metavar="FILE", help="Also write a row for each episode, as CSV.")
    ] = None,
    *,
    playing: options.Playing,
    **settings: Any,
) -> None:
    from rlgames.experiments.evaluate import Evaluation, evaluate
    from rlgames.experiments.tables import write_csv
    from rlgames.runs.outputs import output_file

    changes = playing.changes(game, reward=reward, sample=sample, **settings)
    if csv and episodes_csv and csv.resolve() == episodes_csv.resolve():
        raise UserError("--csv and --episodes-csv need a file each")
    with ExitStack() as stack:
        temporaries = [
            (table, stack.enter_context(output_file(path, ".csv")))
            for table, path in (
                (Evaluation.as_frame, csv),
                (Evaluation.episodes_frame, episodes_csv),
            )
            if path
        ]
        stack.enter_context(err.status("Playing..."))
        evaluation = evaluate(game, players or (), changes, episodes, seed, epsilon, breakdown)
        for table, temporary in temporaries:
            write_csv(table(evaluation), temporary)
    print_notes(evaluation.lineup.notes)
    if as_json:
        print_json(evaluation.as_json())
    else:
        print_evaluation(evaluation)
