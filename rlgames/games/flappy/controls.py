"""Flapping with the space bar. A game waits for the first flap."""

from types import MappingProxyType

import pygame
from pygame import Surface

from rlgames.core.frames import NO_ACTION
from rlgames.drawing.canvas import banner
from rlgames.drawing.view import Controls, Scene
from rlgames.games.flappy.rules import FLAP, IDLE
from rlgames.games.flappy.view import SCREEN


class FlappyControls(Controls):
    instructions = "Space or a click flaps"
    settings = MappingProxyType({"frames_per_decision": 1})

    def handle(self, event: pygame.event.Event, scene: Scene) -> None:
        pressed = event.type == pygame.KEYDOWN and event.key in (pygame.K_SPACE, pygame.K_UP)
        if pressed or (event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT):
            self.pending, self.default = FLAP, IDLE

    def reset(self) -> None:
        self.pending = self.default = NO_ACTION

    def draw(self, surface: Surface, scene: Scene) -> None:
        if self.default == NO_ACTION:
            banner(surface, "Press space", (SCREEN.centerx, 200), size=22)
