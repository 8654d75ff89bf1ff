"""`rlgames sweep`"""

from typing import Annotated, Any

import typer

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
    from rlgames.api.studies import plan_sweep
    from rlgames.experiments.study import Study
    from rlgames.experiments.sweep import parse_variations

    layers, axes = training.layers(game, {**settings, "reward": reward}), parse_variations(vary)
    plan = plan_sweep(game, axes, trials, one_at_a_time, study_options.seeds, layers)
    if isinstance(plan, Study):
        study_options.run(plan)
    else:
        tune(plan, study_options, str(context.info_name))
