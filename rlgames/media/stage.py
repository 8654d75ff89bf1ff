"""A game's view, with the reward panel beside it."""

from pygame import Rect, Surface

from rlgames.drawing import canvas
from rlgames.drawing.canvas import BAD, GOLD, GOOD, MUTED, NIGHT, PANEL, TEXT, TRACK, box, text
from rlgames.drawing.view import Controls, Scene
from rlgames.media.scenes import RECENT_STEPS, Playback

PANEL_WIDTH, ROW = 300, 24
AROUND_ROWS = 296  # the panel's least height, besides a row for each term


class Stage:
    def __init__(self, playback: Playback, overlay: bool, panel: bool) -> None:
        self.view, self.overlay, self.panel = playback.view, overlay, panel
        self.shows_values = overlay or isinstance(playback.named.player, Controls)  # as hints
        self.reward = playback.lineup.reward.name
        self.game_area = Rect((0, 0), self.view.canvas_size(overlay))
        width, height = self.game_area.size
        least = AROUND_ROWS + ROW * len(playback.terms)
        self.size = (width + PANEL_WIDTH, max(height, least)) if panel else (width, height)

    def draw(self, surface: Surface, scene: Scene) -> None:
        if self.panel:
            surface.fill(NIGHT)
            area = Rect(self.game_area.right, 0, PANEL_WIDTH, self.size[1]).inflate(-20, -24)
            _draw_ledger(surface, area, self.reward, scene)
        scene = scene if self.shows_values else scene._replace(values=None)
        self.view.draw(surface.subsurface(self.game_area), scene)


def _draw_ledger(surface: Surface, area: Rect, reward: str, scene: Scene) -> None:
    box(surface, PANEL, tuple(area), 10)
    inner, (last, total, recent) = area.inflate(-32, -32), scene.ledger
    columns = inner.right - 68, inner.right
    text(surface, "Reward", (inner.left, inner.top + 12), 20, bold=True)
    text(surface, reward, (inner.right, inner.top + 14), 14, GOLD, "midright", width=150)
    y = inner.top + 52
    for x, header in zip(columns, (f"step {scene.step}", "so far"), strict=True):
        text(surface, header, (x, y), 13, MUTED, "midright")
    rows = [(name, last[name], total[name]) for name in last]
    rows.append(("all", sum(last.values()), sum(total.values())))
    for row, (name, now, so_far) in enumerate(rows):
        is_sum = row == len(last)
        y += ROW + 8 * is_sum
        if is_sum:
            box(surface, TRACK, (inner.left, y - ROW + 7, inner.width, 1), 0)
        colour = GOOD if now > 0 else BAD if now < 0 else MUTED
        if now:
            box(
                surface,
                canvas.blend(PANEL, colour, 0.16),
                (inner.left - 6, y - 11, inner.width + 12, 22),
            )
        text(surface, name, (inner.left, y), 13, TEXT, bold=is_sum, width=128)
        paid = f"+{_amount(now)}" if now > 0 else _amount(now)
        text(surface, paid, (columns[0], y), 13, colour, "midright", is_sum)
        text(surface, _amount(so_far), (columns[1], y), 13, TEXT, "midright", is_sum)
    text(surface, f"the last {RECENT_STEPS} steps", (inner.left, y + 40), 13, MUTED)
    height = min(inner.bottom - y - 56, inner.width)
    _draw_bars(surface, Rect(inner.left, y + 56, inner.width, height), recent)


def _amount(value: float) -> str:
    return canvas.figure(round(value, 4))


def _draw_bars(surface: Surface, area: Rect, rewards: tuple[float, ...]) -> None:
    box(surface, NIGHT, tuple(area))
    reach, pitch = max(map(abs, rewards), default=0), (area.width - 16) / RECENT_STEPS
    box(surface, TRACK, (area.left + 8, area.centery, area.width - 16, 1), 0)
    for age, reward in enumerate(reversed(rewards), 1):
        if reward and reach < float("inf") and abs(reward) <= reach:
            height = max(1, round((area.height / 2 - 8) * abs(reward) / reach))
            top = area.centery - height if reward > 0 else area.centery + 1
            bar = area.right - 8 - age * pitch, top, pitch - 1, height
            box(surface, GOOD if reward > 0 else BAD, bar, 0)
