"""The board, optionally under a heat map of the player's values."""

import functools
import math

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing import canvas
from rlgames.drawing.canvas import (
    BAD,
    GOLD,
    GOOD,
    MUTED,
    NIGHT,
    PANEL,
    TEXT,
    Colour,
    Sketch,
    blend,
    box,
    text,
)
from rlgames.drawing.view import Scene, View, are_shares
from rlgames.games.minesweeper.options import Board
from rlgames.games.minesweeper.rules import HIDDEN, MINE, NO_CELL

HEADER, LEGEND, MARGIN, NARROWEST = 68, 36, 16, 480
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


class MinesweeperView(View):
    fps = 20
    video_seconds = 20.0
    has_heat_map = True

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
        flags = {cell for cell in scene.marks if shown[cell] == HIDDEN}
        won = game["opened"] == self.board.cells - self.board.mines
        over = scene.over or won or game["blast"] != NO_CELL
        if over:
            flags = self._reveal(surface, scene.state, won, flags)
        else:
            if scene.values is not None:
                self._draw_heat(surface, scene, scene.values, flags)
            if scene.action is not None:
                self._ring(surface, scene.action)
        for cell in flags:
            canvas.place(surface, _flag(self.side), self.square(cell).center)
        self._draw_header(surface, scene, self.board.mines - len(flags))

    def _draw_header(self, surface: Surface, scene: Scene, unflagged: int) -> None:
        clock = Rect(self.size[0] - MARGIN - 88, 10, 88, 30)
        counter, (minutes, seconds) = clock.move(-96, 0), divmod(int(scene.seconds), 60)
        for area, icon, reading in (
            (counter, _mine(24, TEXT), str(unflagged)),
            (clock, _clock(), f"{minutes}:{seconds:02}"),
        ):
            box(surface, PANEL, tuple(area), 8)
            canvas.place(surface, icon, (area.left + 16, area.centery + 1))
            text(surface, reading, (area.right - 8, area.centery), 16, TEXT, "midright", bold=True)
        text(surface, f"Minesweeper {self.board}", (MARGIN, 24), 19, bold=True)
        opened = f"{scene.state['game']['opened']} of {self.board.cells - self.board.mines} open"
        text(surface, scene.player, (MARGIN, 52), 14, MUTED, width=counter.left - 2 * MARGIN)
        text(surface, opened, (clock.right, 52), 14, MUTED, "midright")

    def _tile(self, surface: Surface, cell: int, colour: Colour) -> None:
        surface.blit(_tile(self.square(cell).width, colour), self.square(cell))

    def _reveal(self, surface: Surface, state: Record, won: bool, flags: set[int]) -> set[int]:
        """Show the mines, and return the flags that stay: those that are right."""
        blast = int(state["game"]["blast"])
        if blast != NO_CELL:
            self._tile(surface, blast, BAD)
        mines = set(np.flatnonzero(state["clues"] == MINE).tolist())
        flags = mines if won else flags & mines
        for cell in mines - flags:
            canvas.place(surface, _mine(self.side, NIGHT), self.square(cell).center)
        verdict = "Won" if won else "Stuck" if blast == NO_CELL else "Lost"
        middle = self.size[0] / 2, self.size[1] - LEGEND / 2
        text(surface, verdict, middle, 20, GOOD if won else BAD, "center", bold=True)
        return flags

    def _ring(self, surface: Surface, cell: int) -> None:
        width = max(2, self.side // 16)
        pygame.draw.rect(surface, (255, 255, 255), self.square(cell), width, self.side // 8)

    def _draw_heat(
        self, surface: Surface, scene: Scene, values: np.ndarray, flags: set[int]
    ) -> None:
        is_share = are_shares(scene.value_name)

        def label(value: float) -> str:
            if is_share:  # Only certainty reads 0 or 100.
                percent = round(100 * value, 4)
                return f"{percent if percent in (0, 100) else min(max(percent, 1), 99):.0f}"
            return f"{value:.2f}" if abs(value) < 10 else canvas.figure(value)

        cells = np.flatnonzero((scene.state["shown"] == HIDDEN) & np.isfinite(values))
        for cell in set(cells.tolist()) - flags:
            self._tile(surface, cell, canvas.heat(values[cell], scene.scale))
            if self.side >= 30:
                size = max(10, self.side // (4 if is_share else 5))
                text(surface, label(values[cell]), self.square(cell).center, size, NIGHT, "center")
        middle, centre = self.size[1] - LEGEND / 2, self.size[0] / 2 + 80
        name = f"{scene.value_name}, %" if is_share else scene.value_name
        text(surface, name, (centre - 124, middle), 13, GOLD, "midright")
        canvas.heat_legend(surface, (centre, middle), *map(label, scene.scale))


@functools.lru_cache(maxsize=256)
def _tile(side: int, colour: Colour) -> Surface:
    sketch = Sketch(32, 32, side / 32, NIGHT)
    shadow = 0 if colour == OPEN else 0.3  # A hidden cell looks raised.
    sketch.box(blend(colour, NIGHT, shadow), (0, 0, 32, 32), 3.5)
    sketch.box(colour, (0, 0, 32, 30), 3.5)
    return sketch.finish()


@functools.cache
def _mine(side: int, colour: Colour) -> Surface:
    sketch = Sketch(32, 32, side / 32, (*colour, 0))
    for dx, dy in ((11, 0), (0, 11), (7.8, 7.8), (7.8, -7.8)):
        sketch.line(colour, [(16 - dx, 15 - dy), (16 + dx, 15 + dy)], 2)
    sketch.oval(colour, 16, 15, 8)
    sketch.oval(OPEN if colour == NIGHT else NIGHT, 13.3, 12.3, 2)
    return sketch.finish()


@functools.cache
def _clock() -> Surface:
    sketch = Sketch(24, 24, background=PANEL)
    sketch.oval(TEXT, 12, 11, 8.5)
    sketch.line(PANEL, [(12, 6), (12, 11), (15.5, 13)], 1.8)
    return sketch.finish()


@functools.cache
def _flag(side: int) -> Surface:
    sketch = Sketch(32, 32, side / 32)
    sketch.polygon(BAD, [(12, 5.5), (25, 11), (12, 16.5)])
    sketch.line(OPEN, [(12, 6), (12, 24)], 2)
    sketch.line(OPEN, [(8, 24), (17, 24)], 2.4)
    return sketch.finish()
