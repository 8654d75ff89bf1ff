"""`rlgames sweep`"""

from typing import Annotated, Any

from rlgames.games import Game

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
    conduct: studies.Conduct,
    training: options.Training,
    **settings: Any,
) -> None:
    from rlgames.experiments.sweep import parse_variations, sweep_study

    layers = training.layers(game, {**settings, "reward": reward})
    conduct.run(sweep_study(game, parse_variations(vary), one_at_a_time, conduct.seeds, layers))
