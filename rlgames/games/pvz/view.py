"""The lawn, the plant cards above it, and the panel of figures below."""

import functools
import random
from collections.abc import Iterator

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.core.kernels import Record
from rlgames.drawing import canvas
from rlgames.drawing.canvas import BAD, GOLD, GOOD, MUTED, NIGHT, PANEL, TRACK, Point, box, text
from rlgames.drawing.view import Scene, View, are_shares
from rlgames.games.pvz import art, pieces
from rlgames.games.pvz.options import Options
from rlgames.games.pvz.pieces import CELLS, COLUMNS, COST, PLANT_KINDS, ROWS, TICKS_PER_SECOND, WAIT
from rlgames.games.pvz.rules import MINE_ARMING
from rlgames.games.pvz.simulator import PvzSimulator
from rlgames.games.pvz.waves import WAVES

CELL_WIDTH, CELL_HEIGHT = 88, 96
LAWN = Rect(64, 128, COLUMNS * CELL_WIDTH, ROWS * CELL_HEIGHT)
SIZE = (1040, LAWN.bottom + 64)
BLAST_TICKS = 14
SUGGESTIONS = 5  # The overlay shows the best planting on this many cells.
READY, WAITING = (240, 232, 204), (186, 190, 198)
TICKS_PER_FRAME = 2  # An agent's game runs at twice the speed of a person's.


def card(kind: int) -> Rect:
    return Rect(120 + 96 * (kind - 1), 8, 90, 100)


def square(cell: int) -> Rect:
    row, column = divmod(cell, COLUMNS)
    return Rect(
        LAWN.left + column * CELL_WIDTH, LAWN.top + row * CELL_HEIGHT, CELL_WIDTH, CELL_HEIGHT
    )


def _on_screen(row: int, x: float) -> Point:
    return LAWN.left + (x + 0.5) * CELL_WIDTH, LAWN.top + (row + 0.5) * CELL_HEIGHT


class PvzView(View):
    size = SIZE
    video_seconds = 60.0
    overlay_by_default = False
    has_heat_map = True

    def __init__(self, options: Options) -> None:
        one_tick = options.model_copy(update={"decision_ticks": 1, "skip_waits": False})
        self.one_tick = PvzSimulator(one_tick)

    def moments(self, before: np.ndarray, action: int, after: np.ndarray) -> Iterator[Record]:
        for tick in range(1, after["tick"][0] - before["tick"][0]):
            self.one_tick.step(before, np.array([action if tick == 1 else WAIT]))
            if tick % TICKS_PER_FRAME == 0:
                yield before.copy()[0]
        yield after[0]

    def draw(self, surface: Surface, scene: Scene) -> None:
        game = scene.state
        surface.blit(_backdrop(), (0, 0))
        _draw_cards(surface, game)
        if scene.values is not None and not scene.over:
            _draw_values(surface, scene, scene.values)
        _draw_plants(surface, game)
        _draw_zombies(surface, game)
        for pea in game["peas"][: game["pea_count"]]:
            colour = art.FROST if pea["source"] == pieces.SNOW_PEA else art.PEA_GREEN
            x, y = _on_screen(int(pea["row"]), float(pea["x"]))
            for offset in (-18, -2) if pea["source"] == pieces.REPEATER else (-10,):
                canvas.place(surface, art.ball(colour, 7), (x - 24, y + offset))
        _draw_blasts(surface, game)
        if scene.values is not None and not scene.over:
            _draw_value_tags(surface, scene, scene.values)
        _draw_panel(surface, scene)
        if scene.over:
            verdict = "Out of time" if game["zombie_count"] else "The lawn holds!"
            verdict = "The zombies got in" if game["lost"] else verdict
            canvas.banner(surface, verdict, LAWN.center, BAD if game["zombie_count"] else GOOD, 36)


def _draw_cards(surface: Surface, game: Record) -> None:
    text(surface, str(game["sun"]), (60, 88), 22, GOLD, "center", bold=True)
    for kind in range(1, PLANT_KINDS):
        area, ticks, poor = card(kind), int(game["recharge"][kind]), game["sun"] < COST[kind]
        surface.blit(_card_face(kind, ready=not (ticks or poor)), area)
        cost = (176, 32, 32) if poor else NIGHT
        text(surface, str(COST[kind]), (area.centerx, area.top + 88), 15, cost, "center", True)
        if ticks:
            gauge = Rect(area.left + 8, area.top + 26, area.width - 16, 20)
            charged = gauge.width * (1 - ticks / pieces.RECHARGE[kind])
            box(surface, NIGHT, tuple(gauge), 5)
            box(surface, (46, 120, 74), (*gauge.topleft, charged, gauge.height), 5)
            wait = f"{ticks / TICKS_PER_SECOND:.1f} s"
            text(surface, wait, gauge.center, 13, anchor="center", bold=True)


@functools.cache
def _card_face(kind: int, ready: bool) -> Surface:
    face = Surface(card(kind).size)
    face.fill(PANEL)
    area = face.get_rect()
    box(face, READY if ready else WAITING, tuple(area), 8)
    canvas.place(face, _faded(kind, 0.75, 255 if ready else 130), (area.centerx, 34))
    text(face, pieces.PLANT_NAMES[kind], (area.centerx, 71), 12, NIGHT, "center")
    return face


@functools.cache
def _faded(kind: int, zoom: float, alpha: int) -> Surface:
    sprite = art.plant(kind, zoom).copy()
    sprite.set_alpha(alpha)
    return sprite


def suggestions(scene: Scene, values: np.ndarray) -> list[int]:
    """The move that was chosen, and the best planting on each of the next best cells."""
    plantings = np.nan_to_num(values[1:], nan=-np.inf).reshape(-1, CELLS)
    actions = 1 + CELLS * plantings.argmax(axis=0) + np.arange(CELLS)
    least = 0.005 if are_shares(scene.value_name) else -np.inf
    ranked = [action for action in actions[np.argsort(-values[actions])] if values[action] > least]
    by_cell: dict[int, int] = {}
    for action in [*([scene.action] if scene.action else []), *ranked]:
        by_cell.setdefault((action - 1) % CELLS, int(action))
    return list(by_cell.values())[:SUGGESTIONS]


def _draw_values(surface: Surface, scene: Scene, values: np.ndarray) -> None:
    """Tint each suggested cell by its value, and show a faded plant in it."""
    for action in suggestions(scene, values):
        kind, cell = pieces.kind_and_cell(action)
        area = square(cell).inflate(-6, -6)
        box(surface, (*canvas.heat(values[action], scene.scale), 245), tuple(area), 8)
        if action == scene.action:
            pygame.draw.rect(surface, (255, 255, 255), area, 3, 8)
        if not scene.state["plants"][cell]["kind"]:
            canvas.place(surface, _faded(kind, 0.65, 200), (area.centerx, area.centery + 6))


def _draw_value_tags(surface: Surface, scene: Scene, values: np.ndarray) -> None:
    def label(value: float) -> str:
        return f"{value:.0%}" if are_shares(scene.value_name) else canvas.figure(value)

    for action in suggestions(scene, values):
        kind, cell = pieces.kind_and_cell(action)
        tag = Rect(square(cell).left + 3, square(cell).top - 8, CELL_WIDTH - 6, 30)
        box(surface, (*NIGHT, 220), tuple(tag), 6)
        text(surface, pieces.PLANT_NAMES[kind], (tag.centerx, tag.top + 8), 11, anchor="center")
        text(surface, label(values[action]), (tag.centerx, tag.top + 21), 12, GOLD, "center", True)
    key = Rect(0, 0, 228, 48)
    key.topright = SIZE[0] - 8, 62
    colour = GOLD if scene.action == WAIT else MUTED
    waiting = f"waiting: {scene.value_name} {label(values[WAIT])}"
    text(surface, waiting, (key.centerx, key.top + 14), 13, colour, "center")
    canvas.heat_legend(surface, (key.centerx, key.top + 36), *map(label, scene.scale))


def _draw_plants(surface: Surface, game: Record) -> None:
    for cell in game["planted"][: game["plant_count"]].tolist():
        kind, health, timer = game["plants"][["kind", "health", "timer"]][cell].tolist()
        arming, area = kind == pieces.POTATO_MINE and timer < MINE_ARMING, square(cell)
        canvas.place(surface, art.plant(kind, ready=not arming), area.center)
        _health_bar(
            surface, (area.centerx, area.bottom - 8), health / pieces.PLANT_HEALTH[kind], GOOD
        )


def _draw_zombies(surface: Surface, game: Record) -> None:
    for zombie in sorted(
        game["zombies"][: game["zombie_count"]], key=lambda z: (z["row"], -z["x"])
    ):
        x, y = _on_screen(int(zombie["row"]), float(zombie["x"]))
        stride = abs(int(20 * zombie["x"] + zombie["chewing"] / 2) % 8 - 4) - 2
        looks = int(zombie["kind"]), stride, bool(zombie["slowed"]), bool(zombie["has_pole"])
        canvas.place(surface, art.zombie(*looks), (x + 16, y - 10))
        _health_bar(surface, (x + 18, y + 44), zombie["health"] / zombie["full_health"], BAD)


def _health_bar(surface: Surface, centre: Point, share: float, colour: canvas.Colour) -> None:
    left, top = centre[0] - 22, centre[1] - 3
    box(surface, NIGHT, (left - 1, top - 1, 46, 7), 3)
    box(surface, colour, (left, top, max(2, 44 * share), 5), 2)


def _draw_blasts(surface: Surface, game: Record) -> None:
    ages = game["tick"] - game["plants"]["blasted_at"]
    for cell in np.flatnonzero(ages < BLAST_TICKS).tolist():
        canvas.place(surface, art.blast(110 + 20 * (int(ages[cell]) // 2)), square(cell).center)


def _draw_panel(surface: Surface, scene: Scene) -> None:
    game = scene.state
    text(surface, scene.player, (SIZE[0] - 16, 48), 14, MUTED, "midright", width=220)
    figures = {
        "sun": game["sun"],
        "score": game["score"],
        "kills": game["kills"],
        "wave": game["wave"] if game["endless"] else f"{game['wave']} of {WAVES}",
        "tick": game["tick"],
        "zombies": game["zombie_count"],
    }
    for place, (name, figure) in enumerate(figures.items()):
        x = SIZE[0] * (place + 0.5) / len(figures)
        text(surface, str(figure), (x, LAWN.bottom + 24), 22, anchor="center", bold=True)
        text(surface, name, (x, LAWN.bottom + 48), 13, MUTED, "center")


@functools.cache
def _backdrop() -> Surface:
    surface, chance = Surface(SIZE), random.Random(1)
    surface.fill(PANEL)
    yard = Rect(0, LAWN.top - 12, SIZE[0], LAWN.height + 12)
    surface.fill((150, 148, 142), yard)
    for top in range(LAWN.top, LAWN.bottom, CELL_HEIGHT):
        pygame.draw.line(surface, (128, 126, 122), (LAWN.right, top), (SIZE[0], top), 2)
    surface.fill((52, 112, 56), (0, yard.top, LAWN.right, 12))
    surface.fill((200, 196, 186), (LAWN.right, yard.top, 10, yard.height))
    for cell in range(CELLS):
        surface.fill(((104, 172, 78), (92, 160, 70))[cell % 2], square(cell))
    for _ in range(160):
        x, y = (
            chance.randrange(LAWN.left, LAWN.right - 4),
            chance.randrange(LAWN.top + 8, LAWN.bottom),
        )
        pygame.draw.aalines(surface, (76, 140, 60), False, [(x - 3, y - 5), (x, y), (x + 2, y - 6)])
    surface.fill((120, 56, 44), (0, yard.top, LAWN.left - 8, yard.height))
    surface.set_clip((0, yard.top, LAWN.left - 8, yard.height))
    for course, top in enumerate(range(yard.top, yard.bottom, 20)):
        for left in range(-16 * (course % 2), LAWN.left, 32):
            box(surface, (178, 88, 66), (left + 1, top + 1, 30, 18), 2)
    surface.set_clip(None)
    surface.fill((232, 222, 200), (LAWN.left - 8, yard.top, 8, yard.height))

    box(surface, TRACK, (12, 8, 96, 100), 8)
    canvas.place(surface, art.ball(art.SUN, 22), (60, 42))
    text(surface, "Plants vs. Zombies", (SIZE[0] - 16, 22), 20, GOOD, "midright", bold=True)
    return surface
