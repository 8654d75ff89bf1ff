"""Playing with the mouse, with flags and the solver's hints."""

import numpy as np
import pygame

from rlgames.drawing.view import Controls, Scene
from rlgames.games.minesweeper.options import Options
from rlgames.games.minesweeper.rules import HIDDEN, NO_CELL
from rlgames.games.minesweeper.solver import Solver
from rlgames.games.minesweeper.view import MinesweeperView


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

    def annotate(self, scene: Scene) -> Scene:
        cell, odds = self.hint or (None, None)
        scene = scene._replace(marks=frozenset(self.flags), action=cell, values=odds)
        return scene._replace(value_name=self.solver.value_name)
