"""The game as a viewer sees it, optionally beside what the network sees."""

from collections.abc import Iterator

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing import canvas
from rlgames.drawing.canvas import BAD, GOLD, GOOD, MUTED, NIGHT, PANEL, TEXT, box, text
from rlgames.drawing.view import Scene, View
from rlgames.games.flappy.art import INK, paint
from rlgames.games.flappy.options import Options
from rlgames.games.flappy.rules import HEIGHT, IDLE, WIDTH
from rlgames.games.flappy.simulator import FlappySimulator

ZOOM = 1.25
SCREEN = Rect(0, 0, round(WIDTH * ZOOM), round(HEIGHT * ZOOM))
SIDE_PANEL = Rect(SCREEN.right + 16, 0, 252, SCREEN.height)


class FlappyView(View):
    size = SCREEN.size
    overlay_by_default = False

    def __init__(self, options: Options) -> None:
        self.options = options
        self.one_frame = FlappySimulator(options.model_copy(update={"frames_per_decision": 1}))

    def canvas_size(self, overlay: bool) -> tuple[int, int]:
        return (SIDE_PANEL.right + 16, SCREEN.height) if overlay else self.size

    def moments(self, before: np.ndarray, action: int, after: np.ndarray) -> Iterator[Record]:
        for frame in range(after["frame"][0] - before["frame"][0] - 1):
            if self.options.backend == "builtin":
                self.one_frame.step(before, np.array([IDLE if frame else action]))
            else:
                before[0]["pictures"] = [after[0]["pictures"][frame]]
            yield before.copy()[0]
        yield after[0]

    def draw(self, surface: Surface, scene: Scene) -> None:
        game, screen = scene.state, surface.subsurface(SCREEN)
        if self.options.backend == "builtin":
            paint(screen, game, self.options.background, ZOOM)
        else:
            screen.blit(_picture(game["pictures"][-1], SCREEN.size), (0, 0))
        score = str(game["score"])
        for dx, dy in ((-2, -2), (2, -2), (-2, 2), (2, 2), (0, 4)):
            text(screen, score, (SCREEN.centerx + dx, 64 + dy), 52, INK, "center", bold=True)
        text(screen, score, (SCREEN.centerx, 64), 52, (255, 255, 255), "center", bold=True)
        if scene.best is not None:
            best, tag = int(max(scene.best, game["score"])), Rect(0, 0, 104, 26)
            tag.topright = SCREEN.right - 12, 12
            box(screen, (*NIGHT, 190), tuple(tag), 13)
            text(screen, f"best {best}", tag.center, 14, GOLD, "center", bold=True)
        if scene.player:
            label = Rect(20, SCREEN.bottom - 56, SCREEN.width - 40, 32)
            box(screen, (*NIGHT, 190), tuple(label), 16)
            text(screen, scene.player, label.center, 15, TEXT, "center", width=label.width - 24)
        if scene.over:
            capped = game["score"] >= self.options.max_pipes
            verdict = "Reached the cap" if capped else "Crashed"
            canvas.banner(screen, verdict, (SCREEN.centerx, 260), GOOD if capped else BAD, 24)
        if surface.get_width() > SCREEN.width:
            _draw_side_panel(surface, scene)


def _picture(pixels: np.ndarray, size: tuple[int, int]) -> Surface:
    return pygame.transform.scale(pygame.surfarray.make_surface(pixels.swapaxes(0, 1)), size)


def _draw_side_panel(surface: Surface, scene: Scene) -> None:
    left, side = SIDE_PANEL.left, SIDE_PANEL.width
    surface.fill(PANEL, (SCREEN.right, 0, surface.get_width(), SCREEN.height))
    text(surface, "What the network sees", (left, 32), 18, bold=True)
    *earlier, newest = np.repeat(scene.frames[-4:, :, :, None], 3, axis=3)
    surface.blit(_picture(newest, (side, side)), (left, 56))
    for place, mask in enumerate(earlier):
        surface.blit(_picture(mask, (80, 80)), (left + 86 * place, 316))
    if earlier:
        text(surface, "and what came before", (left, 412), 13, MUTED)
    if scene.values is not None:
        text(surface, scene.value_name.capitalize(), (left, 470), 18, bold=True)
        canvas.value_bars(
            surface, Rect(left, 496, side, 104), ("wait", "flap"), scene.values, scene.action
        )
