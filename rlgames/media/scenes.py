"""An episode as the frames that show it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from reward_schemes import RewardScheme
from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.game import Game
from rlgames.core.randomness import Stream
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.drawing.view import Controls, Scene, View
from rlgames.games.protocols import HasView
from rlgames.media.episodes import Episode
from rlgames.runs.lineup import Entrant

END_SECONDS = 1.5  # for which the end of an episode stays on screen


def view_of(game: Game, options: Any) -> View:
    if not isinstance(game, HasView):
        raise UserError(f"{game.name} cannot be shown, because it has no view")
    return game.view(options)


class Playback:
    """One player in the episodes that `evaluate` would give it, one after another."""

    def __init__(
        self, entrant: Entrant, simulator: Simulator, view: View, seed: int, overlay: bool
    ) -> None:
        self.entrant, self.view, self.overlay = entrant, view, overlay
        history = entrant.player.history
        self.rollout = Rollout(simulator, RewardScheme("none"), Stream.EVALUATION, seed, 1, history)
        self.actions: np.ndarray | None = None
        self.valued = False
        self.paid: list[Mapping[str, float]] = []

    def replay(self, episode: Episode, reward: RewardScheme, valued: bool) -> None:
        self.rollout.started, self.rollout.reward = episode.number, reward
        self.rollout.rows = self.rollout._start(1)
        self.actions, self.valued = episode.actions, valued

    def episode(self) -> Iterator[Scene]:
        """The scenes of the next episode. The last is marked as over."""
        name, player = self.entrant.name, self.entrant.player
        while True:
            turn = self.rollout.turn()
            before = turn.state.copy()
            values = player.values(turn) if self.overlay else None
            if values is not None:
                values = np.where(turn.masks[0], values[0], np.nan)
            scene = Scene(before[0], turn.frames[0].copy(), name, None, values, player.value_name)
            number = int(self.rollout.rows.steps[0])
            value = player.state_values(turn) if self.valued else None
            scene = scene._replace(step=number, value=None if value is None else float(value[0]))
            actions = player.act(turn) if self.actions is None else self.actions[[number]]
            if actions[0] == NO_ACTION:
                yield scene
                continue
            scene = scene._replace(action=int(actions[0]))
            if not isinstance(player, Controls):
                yield from [scene] * self.view.thinking_frames
            step = self.rollout.step(actions)
            terms = self.rollout.reward.terms(step.transition.events)
            scene = scene._replace(paid={name: float(paid[0]) for name, paid in terms.items()})
            if self.valued:
                self.paid.append(scene.paid)
            ended = len(step.episodes) > 0
            after = (step.final_states if ended else turn.state).copy()
            for state in self.view.moments(before, int(actions[0]), after):
                yield scene._replace(state=state)
            if ended:
                yield scene._replace(state=after[0], over=True)
                return
