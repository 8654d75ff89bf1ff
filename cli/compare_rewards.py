"""`rlgames compare-rewards`"""

from typing import Annotated, Any

from rlgames.core.game import Game

from . import options, studies
from .options import option

TRAINS = True


def command(
    game: Game,
    rewards: Annotated[
        str | None,
        option(metavar="A,B,FILE", help="Schemes, files and FILE.py:NAME. Default: all built-in."),
    ] = None,
    *,
    study_options: studies.StudyOptions,
    training: options.Training,
    **settings: Any,
) -> None:
    from rlgames.experiments.compare import reward_study

    names = [name.strip() for name in (rewards or "").split(",") if name.strip()]
    study_options.run(
        reward_study(game, names, study_options.seeds, training.layers(game, settings))
    )
