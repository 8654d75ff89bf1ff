"""A window in which a person plays, or watches a player."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing

import pygame
from pygame import Surface

from rlgames.core.errors import UserError, require_within
from rlgames.drawing.canvas import GOLD, MUTED, NIGHT, text
from rlgames.drawing.view import Controls, Scene
from rlgames.games.protocols import HasControls
from rlgames.media.scenes import END_SECONDS, Playback, view_of
from rlgames.runs.lineup import Entrant, Lineup
from rlgames.runs.settings import LARGEST_SEED

FOOTER = 44
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
FASTER = (pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
SLOWER = (pygame.K_MINUS, pygame.K_KP_MINUS)


def open_display(size: tuple[int, int], title: str) -> Surface:
    try:
        pygame.display.init()
        # With no screen, SDL quietly falls back on a driver that shows nothing.
        blind = pygame.display.get_driver() in ("offscreen", "dummy")
        if blind and not os.environ.get("SDL_VIDEODRIVER"):
            raise pygame.error("none was found")
        pygame.display.set_caption(title)
        return pygame.display.set_mode(size)
    except pygame.error as error:
        pygame.display.quit()
        raise UserError(f"a window needs a display ({error}); render-video needs none") from None


def play(lineup: Lineup, seed: int = 0, overlay: bool | None = None) -> None:
    """Watch the lineup's first player. With none, the person plays."""
    require_within("seed", seed, 0, LARGEST_SEED)
    game = lineup.game
    if lineup.entrants:
        entrant = lineup.entrants[0]
    else:
        if not isinstance(game, HasControls):
            raise UserError(f"{game.name} has no controls for a person; name a player to watch")
        controls = game.controls(lineup.options)
        entrant = Entrant("you", controls, lineup.options.model_copy(update=controls.settings))
    view = view_of(game, entrant.options)
    overlay = view.overlay_by_default if overlay is None else overlay
    with closing(game.simulator(entrant.options)) as simulator:
        simulator.watched = "live"
        try:
            Window(Playback(entrant, simulator, view, seed, overlay), game.title).run()
        finally:
            pygame.display.quit()


class Window:
    def __init__(self, playback: Playback, title: str) -> None:
        self.playback, self.view, self.title = playback, playback.view, f"rlgames: {title}"
        player = playback.entrant.player
        self.controls = player if isinstance(player, Controls) else None
        self.speed, self.paused, self.open = SPEEDS.index(1), False, True
        self._fit()

    def _fit(self) -> None:
        width, height = self.view.canvas_size(self.playback.overlay)
        self.screen = open_display((width, height + FOOTER), self.title)
        self.pane = self.screen.subsurface(0, 0, width, height)

    def run(self) -> None:
        clock, scenes, due = pygame.time.Clock(), self._scenes(), 0.0
        scene = next(scenes)
        while self.open:
            for event in pygame.event.get():
                self._handle(event, scene)
            due += 0 if self.paused else SPEEDS[self.speed]
            while due >= 1:
                scene, due = next(scenes), due - 1
            self._draw(scene)
            clock.tick(self.view.fps)

    def _scenes(self) -> Iterator[Scene]:
        while True:
            for scene in self.playback.episode():
                yield scene
            yield from itertools.repeat(scene, round(END_SECONDS * self.view.fps))
            if self.controls:
                self.controls.reset()

    def _handle(self, event: pygame.event.Event, scene: Scene) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
            self.open = False
        elif key == pygame.K_p:
            self.paused = not self.paused
        elif key in FASTER + SLOWER:
            self.speed = min(max(self.speed + (1 if key in FASTER else -1), 0), len(SPEEDS) - 1)
        elif key == pygame.K_o:
            self.playback.overlay = not self.playback.overlay
            self._fit()
        elif self.controls:
            self.controls.handle(event, scene)

    def _draw(self, scene: Scene) -> None:
        self.screen.fill(NIGHT)
        self.view.draw(self.pane, scene)
        width, height = self.pane.get_size()
        if self.controls:
            self.controls.draw(self.pane, scene)
        first = self.controls.instructions if self.controls else "O overlay"
        second = f"P pause   +/- speed {SPEEDS[self.speed]:g}x   Esc quit"
        status = ("Paused; P goes on", GOLD) if self.paused else (second, MUTED)
        for line, (words, colour) in enumerate(((first, MUTED), status)):
            text(self.screen, words, (width / 2, height + 13 + 18 * line), 13, colour, "center")
        pygame.display.flip()
