"""Playing with the mouse, with flags and the solver's hints."""

import numpy as np
import pygame
from pygame import Surface

from rlgames.drawing.canvas import place
from rlgames.drawing.view import Controls, Scene
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL
from rlgames.games.minesweeper.solver import Solver
from rlgames.games.minesweeper.view import MinesweeperView, flag


class MinesweeperControls(Controls):
    instructions = "Left click opens   Right click flags   H hint"

    def __init__(self, options: Options) -> None:
        self.view, self.solver = MinesweeperView(options.size), Solver(options)
        self.flags: set[int] = set()
        self.hint: tuple[int, np.ndarray] | None = None

    def handle(self, event: pygame.event.Event, scene: Scene) -> None:
        shown = scene.state["shown"].copy()
        if event.type == pygame.KEYDOWN and event.key == pygame.K_h and not scene.over:
            self.hint = (
                None if self.hint else (self.solver.choose(shown), self.solver.safety(shown))
            )
        elif event.type == pygame.MOUSEBUTTONDOWN:
            cell = self.view.cell_at(event.pos)
            if cell == NO_CELL or shown[cell] != HIDDEN:
                return
            if event.button == pygame.BUTTON_RIGHT:
                self.flags ^= {cell}
            elif event.button == pygame.BUTTON_LEFT and cell not in self.flags:
                self.pending, self.hint = cell, None

    def reset(self) -> None:
        super().reset()
        self.flags, self.hint = set(), None

    def draw(self, surface: Surface, scene: Scene) -> None:
        if scene.over:
            return
        shown = scene.state["shown"]
        if self.hint:
            self.view.draw_heat(surface, self.hint[1], self.solver.value_name, shown)
            self.view.ring(surface, self.hint[0])
        for cell in self.flags:
            if shown[cell] == HIDDEN:
                place(surface, flag(self.view.side), self.view.square(cell).center)
