"""A window in which a person plays, or watches a player."""

import os
import secrets
from contextlib import suppress
from typing import NamedTuple

import pygame
from pygame import Rect, Surface

from rlgames.core.errors import UserError, require_within
from rlgames.core.metrics import Totals
from rlgames.drawing.canvas import GOLD, MUTED, NIGHT, TEXT, text, wrapped
from rlgames.drawing.view import Controls, Scene
from rlgames.games.protocols import HasControls
from rlgames.media.episodes import Episode, Pick, as_pick, same_episode
from rlgames.media.scenes import Playback, playback_of, view_of
from rlgames.media.stage import Stage
from rlgames.media.timeline import Timeline
from rlgames.runs.lineup import Lineup, NamedPlayer
from rlgames.runs.settings import MOST_EPISODES

NARROWEST, LINE, LETTERS, GAP = 360, 17, 12, "   "
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
FASTER = (pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
SLOWER = (pygame.K_MINUS, pygame.K_KP_MINUS)
STEPS = {pygame.K_COMMA: -1, pygame.K_PERIOD: 1}
ARROWS = {pygame.K_LEFT: -1, pygame.K_RIGHT: 1}  # which a person needs for the game
REPEAT_SECONDS = 0.4  # after which a held key steps on


class Sitting(NamedTuple):
    first: Episode
    finished: list[Totals]  # the episodes that a person played to their ends


def open_display(size: tuple[int, int], title: str) -> Surface:
    _require_display()
    pygame.display.set_caption(title)
    return pygame.display.set_mode(size)


def _require_display() -> None:
    try:
        pygame.display.init()
        # With no screen, SDL quietly falls back on a driver that shows nothing.
        blind = pygame.display.get_driver() in ("offscreen", "dummy")
        if blind and not os.environ.get("SDL_VIDEODRIVER"):
            raise pygame.error("none was found")
    except pygame.error as error:
        pygame.display.quit()
        raise UserError(f"a window needs a display ({error}); render-video needs none") from None


def play(
    lineup: Lineup,
    seed: int | None = None,
    overlay: bool | None = None,
    episode: Pick | None = None,
    episodes: int | None = None,
    panel: bool = False,
) -> Sitting:
    """Watch the lineup's first player. With none, the person plays."""
    game, view = lineup.game, view_of(lineup.game, lineup.options)
    if seed is None:
        seed = secrets.randbelow(1_000_000) if episode is None else 0
    named = lineup.players[0] if lineup.players else _person(lineup)
    number = 0 if episode is None else as_pick(episode)
    if not lineup.players:
        if isinstance(number, str):
            raise UserError(f"name the player whose {number} episode you want to see")
        require_within("episode", number, 0, MOST_EPISODES)
    try:
        _require_display()  # before a long search
        if pygame.display.get_driver() == "x11":
            # There SDL would draw with OpenGL. MuJoCo does too, which leaves our window black.
            os.environ.update(SDL_FRAMEBUFFER_ACCELERATION="0", SDL_RENDER_DRIVER="software")
        (first,) = same_episode(lineup, episode, seed, episodes) or [Episode(int(number), seed)]
        with playback_of(lineup, named, first, True, "live") as playback:
            overlay = view.overlay_by_default if overlay is None else overlay
            with suppress(KeyboardInterrupt):
                Window(playback, game.title, overlay, panel).run()
            return Sitting(first, playback.finished)
    finally:
        pygame.display.quit()


def _person(lineup: Lineup) -> NamedPlayer:
    game = lineup.game
    if not isinstance(game, HasControls):
        raise UserError(f"{game.name} has no controls for a person; name a player to watch")
    controls = game.controls(lineup.options)
    return NamedPlayer("you", controls, lineup.options.model_copy(update=controls.settings))


class Window:
    def __init__(self, playback: Playback, title: str, overlay: bool, panel: bool) -> None:
        self.playback, self.view, self.title = playback, playback.view, f"rlgames: {title}"
        player = playback.named.player
        self.controls = player if isinstance(player, Controls) else None
        self.step_keys = STEPS if self.controls else STEPS | ARROWS
        self.speed, self.paused, self.open = SPEEDS.index(1), False, True
        self.held, self.held_frames = 0, 0  # the direction of a step key that is down
        self.timeline = Timeline(playback)
        self._fit(overlay, panel)

    def _fit(self, overlay: bool, panel: bool) -> None:
        self.stage = Stage(self.playback, overlay, panel)
        width, height = max(NARROWEST, self.stage.size[0]), self.stage.size[1]
        keys = ["< > look back"] if self.controls else ["← → step", "Home/End", "O overlay"]
        keys = ["P pause", *keys, "+/- speed", "R reward", "Esc quit"]
        about = self.controls.instructions if self.controls else self.playback.first.summary
        self.help = wrapped(about, LETTERS, width - 8) if about else []
        self.help += wrapped(GAP.join(keys), LETTERS, width - 8, GAP)
        self.screen = open_display((width, height + LINE * (len(self.help) + 1) + 10), self.title)
        self.area = Rect((0, 0), self.stage.size)
        if not self.controls:  # which place the mouse by the window's corner
            self.area.centerx = width // 2

    def run(self) -> None:
        clock, due = pygame.time.Clock(), 0.0
        while self.open:
            for event in pygame.event.get():
                self._handle(event)
            self.held_frames += 1
            if self.held and self.held_frames > REPEAT_SECONDS * self.view.fps:
                self._step(self.held)
            due += 0 if self.paused else SPEEDS[self.speed]
            while due >= 1:
                self.paused, due = not self.timeline.advance(), due - 1
            if self.controls and not self.timeline.behind:
                self.timeline.scenes[-1] = self.controls.annotate(self.timeline.scene)
            self._draw(self.timeline.scene)
            clock.tick(self.view.fps)

    def _handle(self, event: pygame.event.Event) -> None:
        key, timeline = event.key if event.type == pygame.KEYDOWN else None, self.timeline
        if event.type == pygame.KEYUP and event.key in self.step_keys:
            self.held = 0
        elif event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
            self.open = False
        elif key == pygame.K_p or (key == pygame.K_SPACE and not self.controls):
            self.paused = not self.paused
            if self.controls:  # who can look back, but takes no move back
                timeline.behind = 0
            elif self.playback.is_replay and timeline.scene.over:
                timeline.to_start()
        elif key is not None and key in self.step_keys:
            self.held, self.held_frames = self.step_keys[key], 0
            self._step(self.held)
        elif key == pygame.K_HOME:
            self.paused = True
            timeline.to_start()
        elif key == pygame.K_END:
            self.paused = True
            timeline.to_end(play_on=not self.controls)
        elif key in FASTER + SLOWER:
            self.speed = min(max(self.speed + (1 if key in FASTER else -1), 0), len(SPEEDS) - 1)
        elif key == pygame.K_o and not self.controls:
            self._fit(not self.stage.overlay, self.stage.panel)
        elif key == pygame.K_r:
            self._fit(self.stage.overlay, not self.stage.panel)
        elif self.controls and (not timeline.behind or event.type == pygame.KEYUP):
            self.controls.handle(event, timeline.scene)

    def _step(self, direction: int) -> None:
        self.paused = True
        if direction < 0:
            self.timeline.step_back()
        else:
            self.timeline.step_forward(play_on=not self.controls)

    def _draw(self, scene: Scene) -> None:
        self.screen.fill(NIGHT)
        pane = self.screen.subsurface(self.area)
        self.stage.draw(pane, scene)
        if self.controls and not self.timeline.behind:
            self.controls.draw(pane, scene)
        pace = "paused" if self.paused else f"{SPEEDS[self.speed]:g}x"
        place = f"seed {self.playback.first.seed}", f"episode {scene.episode}", f"step {scene.step}"
        lines = [(GAP.join([*place, pace]), GOLD if self.paused else TEXT)]
        for number, (words, colour) in enumerate([*lines, *((each, MUTED) for each in self.help)]):
            middle = self.screen.get_width() / 2, self.area.bottom + 13 + LINE * number
            text(self.screen, words, middle, LETTERS, colour, "center")
        pygame.display.flip()
