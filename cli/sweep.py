"""`rlgames sweep`"""

from typing import Annotated, Any

import typer

from rlgames.core.errors import UserError
from rlgames.core.game import Game

from . import options, studies
from .options import option
from .tuning import tune

TRAINS = True


def command(
    game: Game,
    context: typer.Context,
    vary: Annotated[
        list[str],
        option(metavar="KEY=A,B|KEY=LOW..HIGH", help="Values to try, or a range. Repeatable."),
    ],
    trials: Annotated[
        int | None,
        option(metavar="N", help="Tune: search with this many trials, then test the winner."),
    ] = None,
    one_at_a_time: Annotated[
        bool, option("--one-at-a-time", help="Vary each setting alone, in place of the full grid.")
    ] = False,
    reward: options.Reward = None,
    *,
    study_options: studies.StudyOptions,
    training: options.Training,
    **settings: Any,
) -> None:
    from rlgames.experiments.sweep import parse_variations, sweep_study

    layers, axes = training.layers(game, {**settings, "reward": reward}), parse_variations(vary)
    if trials is None:
        study_options.run(sweep_study(game, axes, one_at_a_time, study_options.seeds, layers))
        return
    if one_at_a_time:
        raise UserError("tuning varies all the settings at once, so leave out --one-at-a-time")

    from rlgames.experiments.tuning import tuning_of

    tuning = tuning_of(game, axes, trials, study_options.seeds, layers)
    tune(tuning, study_options, str(context.info_name))
