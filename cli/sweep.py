"""`rlgames sweep`"""

from typing import Annotated, Any

from rlgames.core.game import Game

from . import options, studies
from .options import option

TRAINS = True


def command(
    game: Game,
    vary: Annotated[list[str], option(metavar="KEY=A,B,C", help="Values to try. Repeatable.")],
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

    layers = training.layers(game, {**settings, "reward": reward})
    study_options.run(
        sweep_study(game, parse_variations(vary), one_at_a_time, study_options.seeds, layers)
    )
