"""An episode as the frames that show it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from rlgames.core.errors import UserError
from rlgames.core.frames import NO_ACTION
from rlgames.core.game import Game
from rlgames.core.metrics import Totals
from rlgames.core.player import Turn
from rlgames.core.randomness import Stream
from rlgames.core.reward_events import RewardEvents
from rlgames.core.rollout import Rollout
from rlgames.core.simulator import Simulator
from rlgames.drawing.view import SHARES, Controls, Ledger, Scene, View, are_shares
from rlgames.games.protocols import HasView
from rlgames.media.episodes import Episode, not_repeated
from rlgames.runs.lineup import Lineup, NamedPlayer

END_SECONDS = 1.5  # for which the end of an episode stays on screen
RECENT_STEPS = 56  # whose rewards a ledger keeps


def view_of(game: Game, options: Any) -> View:
    if not isinstance(game, HasView):
        raise UserError(f"{game.name} cannot be shown, because it has no view")
    return game.view(options)


def term_names(lineup: Lineup, simulator: Simulator) -> list[str]:
    nothing = np.zeros(1, RewardEvents(simulator, lineup.reward).event_type)
    with np.errstate(all="ignore"):
        return list(lineup.reward.terms(nothing))


class Playback:
    """One player in the episodes that `evaluate` would give it, from `first` on."""

    def __init__(
        self, lineup: Lineup, named: NamedPlayer, simulator: Simulator, first: Episode, valued: bool
    ) -> None:
        self.lineup, self.named, self.simulator = lineup, named, simulator
        self.first, self.valued = first, valued  # whether scenes have the player's values
        self.view = view_of(lineup.game, named.options)
        self.terms = term_names(lineup, simulator)
        self.rollout = self._rollout(first.number)
        self.finished: list[Totals] = []
        self.score = lineup.game.metrics(named.options)[0]
        self.best = None if self.is_replay else -self.score.sign * math.inf

    @property
    def is_replay(self) -> bool:
        """Of one episode, whose moves are given."""
        return self.first.actions is not None

    def episode(self) -> Iterator[Scene]:
        """The scenes of the next episode. The last is marked as over."""
        player, view, rollout = self.named.player, self.view, self.rollout
        number, nothing = int(rollout.rows.episodes[0]), dict.fromkeys(self.terms, 0.0)
        moves, scale = self._look_ahead(number)
        scene = Scene(None, np.empty(0), self.named.name, value_name=player.value_name)
        scene = scene._replace(episode=number, scale=scale, best=self.best)
        scene, frames = scene._replace(ledger=Ledger(nothing, nothing)), 0

        def timed(shown: Scene) -> Scene:
            nonlocal frames
            frames += shown.step > 0
            return shown._replace(seconds=frames / view.fps)

        while True:
            turn = rollout.turn()
            before, values = turn.state.copy(), self._values(turn)
            scene = scene._replace(state=before.copy()[0], frames=turn.frames[0].copy())
            if isinstance(player, Controls):
                action: Any = NO_ACTION
                while action == NO_ACTION:  # the person sees the position first
                    yield timed(scene._replace(action=None))
                    action = int(player.act(turn)[0])
            elif moves is not None and scene.step == len(moves):
                raise not_repeated(number)
            else:
                move = np.asarray(player.act(turn)[0] if moves is None else moves[scene.step])
                action = move.ravel() if move.ndim else int(move)
                scene = scene._replace(action=action, values=values)
                yield from map(timed, [scene] * max(1, view.thinking_frames))
            step = rollout.step(np.array([action]))
            after = (step.final_states if len(step.episodes) else turn.state).copy()
            for state in list(view.moments(before, action, after))[:-1]:  # the next shows `after`
                yield timed(scene._replace(state=state))
            scene = scene._replace(step=scene.step + 1, ledger=_booked(scene.ledger, step.terms))
            if len(step.episodes):
                self._finish(step.totals)
                yield timed(scene._replace(state=after[0], over=True, best=self.best))
                return

    def _rollout(self, first: int) -> Rollout:
        limit, player = first + 1 if self.is_replay else None, self.named.player
        episodes = Stream.EVALUATION, self.first.seed, 1, limit, first
        return Rollout.of(player, self.simulator, self.lineup.reward, *episodes)

    def _values(self, turn: Turn) -> np.ndarray | None:
        values = self.named.player.values(turn) if self.valued else None
        return None if values is None else np.where(turn.masks[0], values[0], np.nan)

    def _look_ahead(self, number: int) -> tuple[Any, tuple[float, float]]:
        """The moves, if they are known, and a heat map's scale: for that, it plays ahead."""
        player, moves = self.named.player, self.first.actions
        if not self.view.has_heat_map or are_shares(player.value_name):
            return moves, SHARES
        if self._values(self.rollout.turn()) is None:
            return moves, SHARES
        rollout, made, low, high = self._rollout(number), list[int](), math.inf, -math.inf
        while True:
            turn = rollout.turn()
            values = np.asarray(self._values(turn), float)
            values = values[np.isfinite(values)]
            low, high = values.min(initial=low), values.max(initial=high)
            made.append(int(player.act(turn)[0] if moves is None else moves[len(made)]))
            if len(rollout.step(np.array(made[-1:])).episodes):
                return made, (float(low), float(high))

    def _finish(self, totals: Totals) -> None:
        if isinstance(self.named.player, Controls):
            self.finished.append(totals)
        if self.best is not None:
            better = min if self.score.minimize else max
            self.best = better(float(self.score.measure(totals)[0]), self.best)


@contextmanager
def playback_of(
    lineup: Lineup,
    named: NamedPlayer,
    first: Episode,
    valued: bool,
    watched: Literal["live", "recorded"] = "recorded",
) -> Iterator[Playback]:
    simulator = lineup.game.simulator(named.options)
    simulator.watched = watched
    try:
        yield Playback(lineup, named, simulator, first, valued)
    finally:
        simulator.close()


def in_step(playbacks: list[Playback]) -> Iterator[list[Scene]]:
    """One episode of each. A player who finishes early stays on its last scene."""
    episodes = [playback.episode() for playback in playbacks]
    scenes = [next(episode) for episode in episodes]
    while not all(scene.over for scene in scenes):
        yield scenes
        scenes = [next(episode, last) for episode, last in zip(episodes, scenes, strict=True)]
    yield scenes


def paced(scenes: Iterable[list[Scene]], speed: float, hold: int) -> Iterator[list[Scene]]:
    """An episode's scenes for each frame of a video. The end stays for `hold` frames."""
    shown = 0
    for count, panes in enumerate(scenes, 1):
        due = hold if all(scene.over for scene in panes) else frames_for(count, speed) - shown
        shown += due
        yield from [panes] * due


def frames_for(scenes: int, speed: float) -> int:
    return math.ceil(scenes / speed - 1e-9)


def _booked(ledger: Ledger, terms: Mapping[str, np.ndarray]) -> Ledger:
    last = {name: float(np.sum(terms.get(name, 0))) for name in {**ledger.total, **terms}}
    total = {name: ledger.total.get(name, 0) + paid for name, paid in last.items()}
    return Ledger(last, total, (*ledger.recent, sum(last.values()))[-RECENT_STEPS:])
