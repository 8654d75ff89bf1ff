"""Drawing tools and the colours that all games share."""

import functools
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pygame
from pygame import Rect, Surface

Colour = tuple[int, ...]
Point = tuple[float, float]

NIGHT = (22, 26, 35)
PANEL = (33, 39, 52)
TRACK = (52, 60, 78)
TEXT = (236, 239, 244)
MUTED = (150, 160, 180)
GOLD = (250, 204, 60)
GOOD = (86, 200, 120)
BAD = (235, 87, 87)
HEAT = ((200, 70, 60), (236, 204, 130), (50, 165, 170))  # worst to best; not red against green


class Sketch:
    """A sprite, drawn at several times its size so that its edges come out smooth."""

    def __init__(self, width: int, height: int, zoom: float = 1, background: Colour = (0, 0, 0, 0)):
        self.size = (round(width * zoom), round(height * zoom))
        self.scale = 4 * zoom
        self.surface = Surface((4 * self.size[0], 4 * self.size[1]), pygame.SRCALPHA)
        self.surface.fill(background)

    def _box(self, x: float, y: float, width: float, height: float) -> Rect:
        return Rect([round(value * self.scale) for value in (x, y, width, height)])

    def oval(
        self, colour: Colour, x: float, y: float, rx: float, ry: float = 0, edge: Colour = ()
    ) -> None:
        ry = ry or rx
        if edge:
            self.oval(edge, x, y, rx + 1.2, ry + 1.2)
        pygame.draw.ellipse(self.surface, colour, self._box(x - rx, y - ry, 2 * rx, 2 * ry))

    def box(
        self, colour: Colour, area: Sequence[float], radius: float = 0, edge: Colour = ()
    ) -> None:
        x, y, width, height = area
        if edge:
            self.box(edge, (x - 1.2, y - 1.2, width + 2.4, height + 2.4), radius + 1)
        rounding = round(radius * self.scale)
        pygame.draw.rect(self.surface, colour, self._box(*area), border_radius=rounding)

    def polygon(self, colour: Colour, points: Sequence[Point], edge: Colour = ()) -> None:
        if edge:
            self.line(edge, [*points, points[0]], 2.4)
        pygame.draw.polygon(
            self.surface, colour, [(x * self.scale, y * self.scale) for x, y in points]
        )

    def line(self, colour: Colour, points: Sequence[Point], width: float) -> None:
        scaled = [(x * self.scale, y * self.scale) for x, y in points]
        pygame.draw.lines(self.surface, colour, False, scaled, round(width * self.scale))
        for x, y in points:
            self.oval(colour, x, y, width / 2)

    def finish(self, angle: float = 0) -> Surface:
        """The sprite, turned anticlockwise by `angle` degrees."""
        large = pygame.transform.rotate(self.surface, angle) if angle else self.surface
        return pygame.transform.smoothscale(
            large, (large.get_width() // 4, large.get_height() // 4)
        )


@functools.cache
def _font(size: int, bold: bool) -> pygame.font.Font:
    pygame.font.init()
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return pygame.font.Font(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


@functools.lru_cache(maxsize=1024)
def _lettering(words: str, size: int, colour: Colour, bold: bool, width: int) -> Surface:
    font = _font(size, bold)
    while width and len(words) > 2 and font.size(words)[0] > width:
        words = "…" + words[2:]  # the end of a path says most
    return font.render(words, True, colour)


def text(
    surface: Surface,
    words: str,
    at: Point,
    size: int = 16,
    colour: Colour = TEXT,
    anchor: str = "midleft",
    bold: bool = False,
    width: int = 0,
) -> None:
    place(surface, _lettering(words, size, colour, bold, width), at, anchor)


def wrapped(words: str, size: int, width: int, gap: str = " ") -> list[str]:
    """Lines that fit the width, broken at gaps."""
    lines: list[str] = []
    for word in words.split(gap):
        if lines and _font(size, False).size(lines[-1] + gap + word)[0] <= width:
            lines[-1] += gap + word
        else:
            lines.append(word)
    return lines


def figure(value: float) -> str:
    """A number in few characters, whatever its size."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value + 0.0:.3g}"


def place(surface: Surface, sprite: Surface, at: Point, anchor: str = "center") -> None:
    surface.blit(sprite, sprite.get_rect(**{anchor: (round(at[0]), round(at[1]))}))


def box(surface: Surface, colour: Colour, area: Sequence[float], radius: int = 6) -> None:
    """A rounded rectangle, which may be translucent."""
    rect = Rect([round(value) for value in area])
    if len(colour) == 3:
        pygame.draw.rect(surface, colour, rect, border_radius=radius)
    else:
        film = Surface(rect.size, pygame.SRCALPHA)
        pygame.draw.rect(film, colour, film.get_rect(), border_radius=radius)
        surface.blit(film, rect)


def blend(first: Colour, second: Colour, share: float) -> Colour:
    return tuple(round(a + (b - a) * share) for a, b in zip(first, second, strict=True))


def heat(value: float, scale: tuple[float, float]) -> Colour:
    low, high = scale
    share = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
    position = round(32 * share) / 16
    return blend(*HEAT[:2], position) if position <= 1 else blend(*HEAT[1:], position - 1)


def heat_legend(surface: Surface, centre: Point, low: str, high: str) -> None:
    left, middle = centre[0] - 60, centre[1]
    text(surface, low, (left - 8, middle), 13, MUTED, "midright")
    text(surface, high, (left + 128, middle), 13, MUTED)
    for step in range(30):
        box(surface, heat(step, (0, 29)), (left + 4 * step, middle - 5, 4, 10), 0)


def banner(
    surface: Surface, words: str, centre: Point, colour: Colour = TEXT, size: int = 28
) -> None:
    area = _lettering(words, size, colour, True, 0).get_rect(center=centre).inflate(size + 8, size)
    box(surface, (*NIGHT, 215), tuple(area), 12)
    text(surface, words, centre, size, colour, "center", bold=True)


def value_bars(
    surface: Surface, area: Rect, names: Sequence[str], values: np.ndarray, chosen: int | None
) -> None:
    """A bar for each action. Values lie close together, so a bar shows the gap to the best."""
    reach = max(0.25 * float(np.abs(values).max()), 1.1 * float(np.ptp(values)), 1e-6)
    row = area.height / len(names)
    for action, (name, value) in enumerate(zip(names, values, strict=True)):
        top = area.top + action * row
        colour = GOLD if action == chosen else MUTED
        text(surface, name, (area.left, top + 9), 14, colour)
        text(surface, f"{value:.2f}", (area.right, top + 9), 14, colour, "midright")
        box(surface, TRACK, (area.left, top + 22, area.width, 8), 4)
        length = area.width * (1 - (values.max() - value) / reach)
        box(surface, colour, (area.left, top + 22, length, 8), 4)


def pixels(surface: Surface) -> np.ndarray:
    """RGB, as (height, width, 3)."""
    rgb = np.zeros((surface.get_height(), surface.get_width(), 3), np.uint8)
    pygame.image.frombuffer(rgb.data, surface.get_size(), "RGB").blit(surface, (0, 0))
    return rgb


def new_frame(size: tuple[int, int]) -> Surface:
    """A surface whose bytes are BGRX, whatever the display's own format."""
    return Surface(size, 0, 32, (0xFF0000, 0xFF00, 0xFF, 0))
