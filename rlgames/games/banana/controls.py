"""Driving by keyboard. The game has no action for doing nothing, so it waits for a key."""

import numpy as np
import pygame

from rlgames.core.frames import NO_ACTION
from rlgames.core.player import Turn
from rlgames.drawing.view import Controls, Scene
from rlgames.games.banana.rules import BACK, FORWARD, LEFT, RIGHT

KEYS = {
    **dict.fromkeys((pygame.K_UP, pygame.K_w), FORWARD),
    **dict.fromkeys((pygame.K_DOWN, pygame.K_s), BACK),
    **dict.fromkeys((pygame.K_LEFT, pygame.K_a), LEFT),
    **dict.fromkeys((pygame.K_RIGHT, pygame.K_d), RIGHT),
}


class BananaControls(Controls):
    instructions = "Arrows or WASD drive; time stands still while no key is down"

    def __init__(self) -> None:
        self.held: list[int] = []

    def handle(self, event: pygame.event.Event, scene: Scene) -> None:
        if event.type == pygame.KEYDOWN and event.key in KEYS:
            self.held.append(event.key)
            self.pending = KEYS[event.key]  # A tap between two steps still counts.
        elif event.type == pygame.KEYUP and event.key in self.held:
            self.held.remove(event.key)

    def act(self, turn: Turn) -> np.ndarray:
        self.default = KEYS[self.held[-1]] if self.held else NO_ACTION
        return super().act(turn)
