"""Choosing a card and clicking a cell."""

from types import MappingProxyType

import pygame
from pygame import Surface

from rlgames.core.kernels import Record
from rlgames.drawing.canvas import GOLD, banner
from rlgames.drawing.view import Controls, Scene
from rlgames.games.pvz.pieces import (
    CELLS,
    COST,
    EMPTY,
    PLANT_KINDS,
    PLANT_NAMES,
    TICKS_PER_SECOND,
    WAIT,
    action_for,
)
from rlgames.games.pvz.view import LAWN, card, square

NOTICE_FRAMES = 60


def obstacle(game: Record, kind: int, cell: int) -> str | None:
    """A sentence on why the plant cannot go in the cell, or None if it can."""
    if kind == EMPTY:
        return "Choose a plant card first"
    if game["plants"][cell]["kind"] != EMPTY:
        return f"A {PLANT_NAMES[game['plants'][cell]['kind']]} grows there already"
    if game["sun"] < COST[kind]:
        return f"A {PLANT_NAMES[kind]} costs {COST[kind]} sun, and you have {game['sun']}"
    if game["recharge"][kind]:
        return f"{PLANT_NAMES[kind]} is ready in {game['recharge'][kind] / TICKS_PER_SECOND:.1f} s"
    return None


class PvzControls(Controls):
    instructions = "Click a card or press 1 to 7, then click a cell"
    settings = MappingProxyType({"decision_ticks": 1, "skip_waits": False})
    default = WAIT

    def __init__(self) -> None:
        self.kind, self.notice, self.notice_frames = EMPTY, "", 0

    def handle(self, event: pygame.event.Event, scene: Scene) -> None:
        if event.type == pygame.KEYDOWN and 0 < event.key - pygame.K_0 < PLANT_KINDS:
            self.kind = event.key - pygame.K_0
        if event.type != pygame.MOUSEBUTTONDOWN or event.button != pygame.BUTTON_LEFT:
            return
        for kind in range(1, PLANT_KINDS):
            if card(kind).collidepoint(event.pos):
                self.kind = kind
                return
        cell = next((cell for cell in range(CELLS) if square(cell).collidepoint(event.pos)), None)
        problem = (
            "Plants grow on the lawn" if cell is None else obstacle(scene.state, self.kind, cell)
        )
        self.notice, self.notice_frames = problem or "", NOTICE_FRAMES if problem else 0
        if cell is not None and not problem:
            self.pending = action_for(self.kind, 0, cell)

    def draw(self, surface: Surface, scene: Scene) -> None:
        if self.kind != EMPTY:
            pygame.draw.rect(surface, GOLD, card(self.kind).inflate(6, 6), 4, 10)
        if self.notice_frames:
            self.notice_frames -= 1
            banner(surface, self.notice, (LAWN.centerx, LAWN.bottom - 40), GOLD, 18)
