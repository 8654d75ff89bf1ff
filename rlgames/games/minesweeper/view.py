"""The board, optionally under a heat map of the player's values."""

import functools
import math

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing import canvas
from rlgames.drawing.canvas import BAD, GOLD, GOOD, MUTED, NIGHT, Colour, Sketch, blend, box, text
from rlgames.drawing.view import Scene, View
from rlgames.games.minesweeper.options import Board
from rlgames.games.minesweeper.rules import HIDDEN, MINE, NO_CELL

HEADER, LEGEND, MARGIN, NARROWEST = 64, 36, 16, 480
COVER, OPEN = (92, 110, 146), (226, 230, 238)
CLUE_COLOURS = (
    OPEN,
    (25, 100, 210),
    (40, 135, 60),
    (210, 45, 45),
    (110, 45, 160),
    (150, 70, 20),
    (0, 135, 150),
    (30, 30, 30),
    (110, 110, 110),
)
HEAT = ((200, 70, 60), (236, 204, 130), (50, 165, 170))  # worst to best; not red against green


class MinesweeperView(View):
    fps = 20
    video_seconds = 20.0

    def __init__(self, board: Board) -> None:
        self.board = board
        self.side = max(15, min(112, 540 // board.height, 1020 // board.width))
        width, height = board.width * self.side, board.height * self.side
        self.size = (max(NARROWEST, width + 2 * MARGIN), HEADER + height + LEGEND)
        self.area = Rect((self.size[0] - width) // 2, HEADER, width, height)
        self.thinking_frames = max(1, round(72 / math.sqrt(board.cells)))

    def moments(self, before: np.ndarray, action: int, after: np.ndarray) -> list[Record]:
        """A click takes no time: the next decision shows its result."""
        return []

    def square(self, cell: int) -> Rect:
        row, column = divmod(cell, self.board.width)
        left, top = self.area.left + column * self.side, self.area.top + row * self.side
        gap = max(1, self.side // 16)
        return Rect(left, top, self.side, self.side).inflate(-gap, -gap)

    def cell_at(self, point: tuple[int, int]) -> int:
        if not self.area.collidepoint(point):
            return NO_CELL
        column, row = (point[0] - self.area.left) // self.side, (point[1] - HEADER) // self.side
        return row * self.board.width + column

    def draw(self, surface: Surface, scene: Scene) -> None:
        surface.fill(NIGHT)
        game, shown = scene.state["game"], scene.state["shown"]
        for cell, clue in enumerate(shown.tolist()):
            self._tile(surface, cell, COVER if clue == HIDDEN else OPEN)
            if clue > 0:
                centre, size = self.square(cell).center, round(0.6 * self.side)
                text(surface, str(clue), centre, size, CLUE_COLOURS[clue], "center", bold=True)
        safe_cells = self.board.cells - self.board.mines
        won = game["opened"] == safe_cells
        if scene.over or won or game["blast"] != NO_CELL:
            self._reveal(surface, scene.state, won)
        else:
            if scene.values is not None:
                self.draw_heat(surface, scene.values, scene.value_name, shown)
            if scene.action is not None:
                self.ring(surface, scene.action)
        right = self.size[0] - MARGIN
        text(surface, f"Minesweeper {self.board}", (MARGIN, 22), 20, bold=True)
        text(surface, scene.player, (MARGIN, 46), 14, MUTED, width=right - 200)
        text(surface, f"{game['opened']} of {safe_cells} open", (right, 46), 14, MUTED, "midright")

    def _tile(self, surface: Surface, cell: int, colour: Colour) -> None:
        surface.blit(_tile(self.square(cell).width, colour), self.square(cell))

    def _reveal(self, surface: Surface, state: Record, won: bool) -> None:
        blast = int(state["game"]["blast"])
        if blast != NO_CELL:
            self._tile(surface, blast, BAD)
        for cell in np.flatnonzero(state["clues"] == MINE).tolist():
            canvas.place(surface, (flag if won else _mine)(self.side), self.square(cell).center)
        verdict = "Won" if won else "Stuck" if blast == NO_CELL else "Lost"
        text(
            surface,
            verdict,
            (self.size[0] - MARGIN, 22),
            20,
            GOOD if won else BAD,
            "midright",
            True,
        )

    def ring(self, surface: Surface, cell: int) -> None:
        width = max(2, self.side // 16)
        pygame.draw.rect(surface, (255, 255, 255), self.square(cell), width, self.side // 8)

    def draw_heat(self, surface: Surface, values: np.ndarray, name: str, shown: np.ndarray) -> None:
        cells = np.flatnonzero((shown == HIDDEN) & np.isfinite(values)).tolist()
        is_chance = name.startswith("chance")
        low, high = (0, 1) if is_chance else (values[cells].min(), values[cells].max())
        for cell in cells:
            self._tile(
                surface, cell, _heat((values[cell] - low) / (high - low) if high > low else 0.5)
            )
            if self.side >= 30:
                label = f"{100 * values[cell]:.0f}" if is_chance else f"{values[cell]:.2f}"
                size = max(10, self.side // 5)
                text(surface, label, self.square(cell).center, size, NIGHT, "center")
        middle, left = self.size[1] - LEGEND / 2, self.size[0] / 2 + 20
        text(surface, name + ", %" * is_chance, (left - 64, middle), 13, GOLD, "midright")
        ends = ("0", "100") if is_chance else (f"{low:.2f}", f"{high:.2f}")
        text(surface, ends[0], (left - 8, middle), 13, MUTED, "midright")
        text(surface, ends[1], (left + 128, middle), 13, MUTED)
        for step in range(30):
            box(surface, _heat(step / 29), (left + 4 * step, middle - 5, 4, 10), 0)


def _heat(share: float) -> Colour:
    position = round(32 * share) / 16
    return blend(*HEAT[:2], position) if position <= 1 else blend(*HEAT[1:], position - 1)


@functools.lru_cache(maxsize=256)
def _tile(side: int, colour: Colour) -> Surface:
    sketch = Sketch(32, 32, side / 32, NIGHT)
    raised = colour != OPEN
    sketch.box(blend(colour, NIGHT, 0.3 * raised), (0, 0, 32, 32), 3.5)
    sketch.box(colour, (0, 0, 32, 30), 3.5)
    return sketch.finish()


@functools.cache
def _mine(side: int) -> Surface:
    sketch = Sketch(32, 32, side / 32)
    for dx, dy in ((11, 0), (0, 11), (7.8, 7.8), (7.8, -7.8)):
        sketch.line(NIGHT, [(16 - dx, 15 - dy), (16 + dx, 15 + dy)], 2)
    sketch.oval(NIGHT, 16, 15, 8)
    sketch.oval(OPEN, 13.3, 12.3, 2)
    return sketch.finish()


@functools.cache
def flag(side: int) -> Surface:
    sketch = Sketch(32, 32, side / 32)
    sketch.polygon(BAD, [(12, 5.5), (25, 11), (12, 16.5)])
    sketch.line(OPEN, [(12, 6), (12, 24)], 2)
    sketch.line(OPEN, [(8, 24), (17, 24)], 2.4)
    return sketch.finish()
