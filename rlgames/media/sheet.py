"""A video's picture: the players side by side, under a caption, at the size that is asked for."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pygame
from pygame import Rect

from rlgames.core.errors import UserError, require_type, require_within
from rlgames.drawing.canvas import MUTED, NIGHT, new_frame, pixels, text, wrapped
from rlgames.drawing.view import Scene
from rlgames.media.stage import Stage

WIDEST_ROW, NARROWEST_TEXT = 2100, 360
SMALLEST_SIDE, LARGEST_SIDE, LONGEST_CAPTION = 64, 3840, 200
NOTE_SIZE, NOTE_LINE = 14, 20
Size = int | str | Sequence[int]  # a width, or a width and a height


def as_sides(size: Size | None) -> tuple[int, ...]:
    if size is None:
        return ()
    typed = "x".join(map(str, size)) if isinstance(size, list | tuple) else str(size)
    if not re.fullmatch(r"\d{1,9}([xX]\d{1,9})?", typed):
        raise UserError(f"a size is a width or WIDTHxHEIGHT, such as 640 or 1280x720; not {size!r}")
    sides = tuple(map(int, typed.lower().split("x")))
    for name, side in zip(("the width", "the height"), sides, strict=False):
        require_within(name, side, SMALLEST_SIDE, LARGEST_SIDE)
    return sides


def as_caption(caption: str) -> str:
    require_type("the caption", caption, str, "text")
    require_within("the caption's length", len(caption), 0, LONGEST_CAPTION)
    return " ".join("".join(c if c.isprintable() else " " for c in caption).split())


class Sheet:
    def __init__(
        self,
        stages: Sequence[Stage],
        sides: tuple[int, ...] = (),
        caption: str = "",
        notes: Sequence[str] = (),  # one under each player
    ) -> None:
        self.stages, (width, height) = stages, stages[0].size
        width = max(width, NARROWEST_TEXT) if caption or notes else width
        rows = math.ceil(len(stages) / max(1, WIDEST_ROW // width))
        columns = math.ceil(len(stages) / rows)
        full = columns * width
        size = min(max(full // 40, 18), 32)
        lines = wrapped(caption, size, full - 24) if caption else []
        top = round(size * (1.3 * len(lines) + 0.8)) if lines else 0
        below = [wrapped(note, NOTE_SIZE, width - 24) for note in notes]
        pitch = height + (NOTE_LINE * max(map(len, below)) + 12 if below else 0)

        self.surface = new_frame((_even(full), _even(top + rows * pitch)))
        self.surface.fill(NIGHT)
        for number, line in enumerate(lines):
            middle = full / 2, size * (1.3 * number + 1.1)
            text(self.surface, line, middle, size, anchor="center", width=full - 24)
        self.panes = []
        for index, stage in enumerate(stages):
            pane = Rect((0, 0), stage.size)
            pane.midtop = index % columns * width + width // 2, top + index // columns * pitch
            self.panes.append(self.surface.subsurface(pane))
            for number, line in enumerate(below[index] if below else ()):
                middle = pane.centerx, pane.bottom + 14 + NOTE_LINE * number
                text(self.surface, line, middle, NOTE_SIZE, MUTED, "center")
        self._fit(sides)

    def _fit(self, sides: tuple[int, ...]) -> None:
        """The picture keeps its shape, with bars where both sides are given."""
        own = self.surface.get_rect()
        width = sides[0] if sides else own.width
        height = sides[1] if len(sides) > 1 else max(1, round(width * own.height / own.width))
        if sides:
            require_within("the height", height, 1, LARGEST_SIDE)
        self.size = _even(width), _even(height)
        self.frame = new_frame(self.size)
        self.frame.fill(NIGHT)
        whole = self.frame.get_rect()
        self.window = self.frame.subsurface(own.fit(whole) if len(sides) > 1 else whole)

    def picture(self, scenes: Sequence[Scene]) -> np.ndarray:
        for stage, pane, scene in zip(self.stages, self.panes, scenes, strict=True):
            stage.draw(pane, scene)
        if self.size == self.surface.get_size():
            return pixels(self.surface)
        self.window.blit(pygame.transform.smoothscale(self.surface, self.window.get_size()), (0, 0))
        return pixels(self.frame)


def _even(side: int) -> int:
    """As H.264 needs."""
    return side + side % 2
