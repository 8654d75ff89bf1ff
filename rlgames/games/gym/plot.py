"""The observations and actions of an environment that has no picture, plotted over time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pygame
from pygame import Rect, Surface

from rlgames.drawing.canvas import GOLD, MUTED, NIGHT, TEXT, TRACK, Colour, blend, box, figure, text
from rlgames.games.gym.description import Description
from rlgames.games.gym.trace import TRACED_STEPS, Moment

COLOURS = ((86, 180, 233), (86, 200, 120), (240, 150, 90), (204, 141, 220))
MOST_ROWS, MOST_LANES = 6, 8  # of panels, and of actions that each get a lane of their own
FEWEST_STEPS = 30  # across the plot, however short the episode is so far
GAP, LANE, AXIS, HEADING = 6, 15, 18, 17  # in pixels
MARGIN = 136  # on the left, for the names where there is one column


def draw_plot(
    surface: Surface, area: Rect, description: Description, trace: Sequence[Moment], steps: int
) -> None:
    """A panel for each entry of the observation, above the actions and an axis of steps."""
    span = min(TRACED_STEPS, FEWEST_STEPS * max(1, math.ceil(steps / FEWEST_STEPS)))
    values = np.array([moment.entries for moment in trace]).T
    is_numbered, count = description.actions.kind == "numbered", len(description.action_names)
    lanes = count if count <= MOST_LANES else MOST_LANES // 2
    height = lanes * LANE + 8 if is_numbered else min(2 * count, MOST_LANES) * LANE + 8
    strip = Rect(area.left + MARGIN, area.bottom - AXIS - height, area.width - MARGIN, height)
    room = Rect(area.left, area.top, area.width, strip.top - area.top)
    columns = math.ceil(len(values) / MOST_ROWS)
    rows = math.ceil(len(values) / columns)
    for entry, series in enumerate(values):
        width, height = (room.width + GAP) // columns, room.height // rows
        left, top = room.left + width * (entry // rows), room.top + height * (entry % rows)
        panel, name = Rect(left, top, width - GAP, height - GAP), description.entry_name(entry)
        draw = _wide_panel if columns == 1 else _small_panel
        draw(surface, panel, name, series, span, COLOURS[entry % len(COLOURS)])
    draw_actions = _draw_actions if is_numbered else _draw_entries
    draw_actions(surface, strip, description, [moment.action for moment in trace[1:]], span)
    _draw_axis(surface, strip, steps + 1 - len(trace), span)
    if (entries := description.layout.space.low.size) > len(values):
        note = f"{len(values)} of {entries:,} entries"
        text(surface, note, (area.left, strip.bottom + 12), 11, MUTED)


def _wide_panel(
    surface: Surface, panel: Rect, name: str, series: np.ndarray, span: int, colour: Colour
) -> None:
    """Its name and latest value stand on the left, so that its steps line up with the actions."""
    right = panel.left + MARGIN - 10
    text(surface, name, (right, panel.centery - 10), 13, MUTED, "midright", width=MARGIN - 10)
    text(surface, figure(series[-1]), (right, panel.centery + 9), 16, colour, "midright")
    area = Rect(panel.left + MARGIN, panel.top, panel.width - MARGIN, panel.height)
    box(surface, NIGHT, tuple(area), 5)
    _draw_series(surface, _plotted(area).inflate(0, -14), series, span, colour)
    if np.ptp(series):
        for value, y in ((series.max(), area.top + 8), (series.min(), area.bottom - 8)):
            text(surface, figure(value), (area.right - 5, y), 10, MUTED, "midright")


def _small_panel(
    surface: Surface, panel: Rect, name: str, series: np.ndarray, span: int, colour: Colour
) -> None:
    box(surface, NIGHT, tuple(panel), 5)
    text(surface, name, (panel.left + 7, panel.top + 10), 11, MUTED, width=panel.width - 58)
    text(surface, figure(series[-1]), (panel.right - 7, panel.top + 10), 11, colour, "midright")
    area = Rect(panel.left, panel.top + HEADING, panel.width, panel.height - HEADING)
    _draw_series(surface, area.inflate(-14, -10), series, span, colour)


def _plotted(area: Rect) -> Rect:
    """The part that the steps take up. The rest, on the right, is for the scale."""
    return Rect(area.left + 6, area.top, area.width - 54, area.height)


def _draw_series(
    surface: Surface, area: Rect, series: np.ndarray, span: int, colour: Colour
) -> None:
    low, spread = series.min(), np.ptp(series)
    heights = (series - low) / spread if spread else np.full(len(series), 0.5)
    xs = area.left + area.width * np.arange(len(series)) / span
    points = np.column_stack([xs, area.bottom - area.height * heights]).tolist()
    if low < 0 < series.max():
        zero = area.bottom + area.height * low / spread
        pygame.draw.line(surface, TRACK, (area.left, zero), (area.right, zero))
    if len(points) > 1:
        for offset in (-0.5, 0.5):  # Smooth lines are one pixel wide, so two make a bolder one.
            pygame.draw.aalines(surface, colour, False, [(x, y + offset) for x, y in points])
    pygame.draw.circle(surface, blend(colour, TEXT, 0.5), points[-1], 3)


def _draw_actions(
    surface: Surface, strip: Rect, description: Description, actions: list[int], span: int
) -> None:
    """Each action has a lane. If there are too many, a mark's height gives its number."""
    names, area = description.action_names, _plotted(strip).inflate(0, -8)
    box(surface, NIGHT, tuple(strip), 5)
    lane, labels = area.height / len(names), names if len(names) <= MOST_LANES else ["action"]
    for row, label in enumerate(labels):
        y = area.top + area.height * (row + 0.5) / len(labels)
        text(surface, label, (strip.left - 10, y), 12, MUTED, "midright", width=MARGIN - 10)
    edges = np.round(area.left + area.width * np.arange(len(actions) + 1) / span)
    for action, left, right in zip(actions, edges, edges[1:], strict=False):
        box(surface, GOLD, (left, area.top + lane * action + 2, right - left, max(3, lane - 4)), 0)


def _draw_entries(
    surface: Surface, strip: Rect, description: Description, actions: list[Any], span: int
) -> None:
    """Each of an action's first entries has a lane, whose height spans the entry's bounds."""
    names, area = description.action_names[:MOST_LANES], _plotted(strip).inflate(0, -8)
    box(surface, NIGHT, tuple(strip), 5)
    lane = area.height / len(names)
    xs = area.left + area.width * np.arange(len(actions) + 1).repeat(2)[1:-1] / span
    for entry, name in enumerate(names):
        middle = area.top + lane * (entry + 0.5)
        text(surface, name, (strip.left - 10, middle), 12, MUTED, "midright", width=MARGIN - 10)
        pygame.draw.line(surface, TRACK, (area.left, middle), (area.right, middle))
        if actions:
            shares = description.actions.shares(np.array(actions))[:, entry].repeat(2)
            points = np.column_stack([xs, middle - (shares - 0.5) * (lane - 4)])
            pygame.draw.lines(surface, GOLD, False, points.tolist(), 2)


def _draw_axis(surface: Surface, strip: Rect, first: int, span: int) -> None:
    area, every = _plotted(strip), 10 if span <= 60 else 20
    for step in range(first + -first % every, first + span + 1, every):
        x = area.left + area.width * (step - first) / span
        pygame.draw.line(surface, TRACK, (x, strip.bottom), (x, strip.bottom + 3))
        text(surface, f"{step:,}", (x, strip.bottom + 12), 11, MUTED, "center")
    text(surface, "step", (strip.right, strip.bottom + 12), 11, MUTED, "midright")
