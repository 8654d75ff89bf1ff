"""Playing by the actions' numbers. A fast game runs on once it has begun, and a slow one waits."""

import numpy as np
import pygame
from pygame import Surface

from rlgames.core.frames import NO_ACTION
from rlgames.core.player import Turn
from rlgames.drawing.canvas import banner
from rlgames.drawing.view import Controls, Scene
from rlgames.games.gym.description import Description
from rlgames.games.gym.view import STAGE

REAL_TIME = 10  # steps a second, above which nobody presses a key for each


class GymControls(Controls):
    def __init__(self, description: Description) -> None:
        self.first, self.count = int(description.actions.source.start), description.actions.count
        self.by_digit = self.first >= 0 and self.first + self.count <= 10
        self.runs_on = self.by_digit and description.steps_per_second > REAL_TIME
        actions = f"from {self.first} to {self.first + self.count - 1}"
        self.instructions, self.typed = f"Type an action {actions}, then Enter", ""
        if self.by_digit:
            self.instructions = f"{'Hold' if self.runs_on else 'Press'} a number {actions}"
            if self.runs_on:
                self.instructions += f"; with none held, it is {self.first}"
        elif self.first < 0:  # the minus key is the window's
            self.first = 0
            self.instructions = f"Type an action's place, from 0 to {self.count - 1}, then Enter"

    def handle(self, event: pygame.event.Event, scene: Scene) -> None:
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return
        key = pygame.key.name(event.key).strip("[]")  # the keypad's are named as "[1]"
        if event.type == pygame.KEYUP:
            if self.runs_on and key == str(self.first + self.default):
                self.default = 0
        elif key.isdecimal() and self.by_digit:
            self._choose(int(key))
        elif key.isdecimal() or key == "backspace":
            self.typed = self.typed + key if key.isdecimal() else self.typed[:-1]
        elif key in ("return", "enter") and self.typed:
            self._choose(int(self.typed))
            self.typed = ""

    def _choose(self, number: int) -> None:
        if 0 <= (action := number - self.first) < self.count:
            self.pending, self.default = action, action if self.runs_on else NO_ACTION

    def act(self, turn: Turn) -> np.ndarray:
        """An illegal choice waits for another."""
        actions = super().act(turn)
        return actions if turn.masks[0, actions[0]] else np.array([NO_ACTION])

    def reset(self) -> None:
        self.pending = self.default = NO_ACTION

    def draw(self, surface: Surface, scene: Scene) -> None:
        if self.typed or (self.runs_on and self.default == NO_ACTION):
            banner(
                surface, self.typed or "Press a number", (STAGE.centerx, STAGE.top + 50), size=22
            )
